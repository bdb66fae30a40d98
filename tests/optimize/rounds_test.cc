// The rounds of `sce optimize` as they go on a GPU, with a judge and a profiler that play a script.
#include <gmock/gmock.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "optimize/optimize.h"
#include "tests/optimize/ncu_output.h"

namespace sce::test {
namespace {

using testing::HasSubstr;

// Each generated kernel is a little faster than the last, and `time_ms` times each file.
class ScriptedJudge : public Judge {
 public:
  // Zero rejects it.
  std::function<double(const std::string& text, bool at_tuned_sizes)> time_ms;

  DeviceInfo Device() override {
    return {"Scripted",
            FindTarget("h100"),
            int64_t{80} << 30,
            {3e12, 3e12, 3e12, 5e13, 4e14, 8e14, 4e12}};
  }
  std::vector<Screening> Screen(const JudgeTask& /*task*/, std::span<const Executable> batch,
                                double /*best_ms*/) override {
    return std::vector<Screening>(batch.size(), {passed_, screened_ms_ *= 0.9, 5});
  }
  Verdict Verify(const JudgeTask& /*task*/, const Executable& /*executable*/) override {
    return passed_;
  }
  Measurement Measure(const JudgeTask& /*task*/, const Executable& /*executable*/) override {
    return Timed(screened_ms_);
  }
  Evaluation Evaluate(const JudgeTask& task, const CandidateFile& candidate) override {
    const double ms =
        time_ms(ReadText(candidate.file), task.source_json.find("ref.py") != std::string::npos);
    if (ms == 0) return {{Reason::kWrongResult, "by | the <script>"}};
    return {passed_, Timed(ms)};
  }
  void Prefetch(const JudgeTask& /*task*/) override {}
  std::vector<InjectedFault> InjectFaults(const JudgeTask& /*task*/,
                                          const Executable& /*executable*/) override {
    return {};
  }
  std::vector<std::string> Flags(const JudgeTask& /*task*/) override { return {}; }
  PhaseTimes Finish(const JudgeTask& /*task*/) override { return {}; }

 private:
  Measurement Timed(double ms) const {
    return {.verdict = passed_,
            .candidate = {.median_ms = ms, .calls = 5},
            .eager_ms = 2,
            .best_torch_ms = 1};
  }

  const Verdict passed_{Reason::kAccepted};
  double screened_ms_ = 1;
};

class RoundsTest : public testing::Test {
 protected:
  ~RoundsTest() override { setenv("PATH", path_.c_str(), 1); }

  nlohmann::json Run(const std::string& kernel, const std::string& ncu_script) {
    WriteFileAtomically(folder_.path() / "ncu",
                        "#!/bin/sh\necho \"$@\" >>\"$0.calls\"\n" + ncu_script);
    std::filesystem::permissions(folder_.path() / "ncu", std::filesystem::perms::owner_all);
    setenv("PATH", (folder_.path().string() + ":" + path_).c_str(), 1);
    OptimizeRequest request{.run = {.config = DefaultConfig()},
                            .kernel = {"docs/examples/" + kernel},
                            .profile = true,
                            .out = out_};
    request.reference = "docs/examples/" + request.kernel.file.stem().string() + "_ref.py";
    Config& config = request.run.config;
    config.device = "cuda:0";
    config.precision = "torch";
    config.history = folder_.path() / "history";
    config.search.epochs = 4;
    config.search.generations = 1;
    config.search.seeds = config.search.population = 3;
    config.llm.model = llm_;
    return nlohmann::json::parse(Optimize(request, judge_).report.json);
  }

  const std::string path_ = std::getenv("PATH");
  const std::string profiles_ =
      "cat <<'END'\n" +
      NcuOutput({{"DRAM Throughput", "%", "30"},
                 {"smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct", "%", "12"}}) +
      "END\n";
  const TempDir folder_;
  const std::filesystem::path out_ = folder_.path() / "out";
  ScriptedJudge judge_;
  std::string llm_ = "none";
};

TEST_F(RoundsTest, ARightKernelStandsBehindEachVersionUntilTheGainsAreSmall) {
  judge_.time_ms = [](const std::string& text, bool) {
    return text.starts_with("// v0") ? 8.0 : 0.5;
  };
  const nlohmann::json report = Run("transpose.cu", profiles_);
  EXPECT_EQ(report["best"], "v1");
  EXPECT_EQ(report["stopped_by"], "small_gains");
  EXPECT_EQ(report["rounds"], 3);
  EXPECT_THAT(ReadText(out_ / "v1/kernel.cu"),
              HasSubstr("return sce_original_solve(input, output, rows, columns)"));
  EXPECT_THAT(ReadText(out_ / "final_report.md"),
              testing::AllOf(HasSubstr("P0 Coalesce the stores"), HasSubstr("93.8%")));
  EXPECT_THAT(ReadText(out_ / "benchmark.md"), HasSubstr("| DRAM throughput | 30% | 30% |"));
  EXPECT_THAT(ReadText(out_ / "search/journal.jsonl"), HasSubstr("\"advice\""));
  const std::string calls = ReadText(folder_.path() / "ncu.calls");
  EXPECT_THAT(calls, testing::StartsWith("--clock-control none"));
  EXPECT_EQ(std::ranges::count(calls, '\n'), report["versions"].size() + 1);
}

TEST_F(RoundsTest, AWrongKernelIsReplacedBeforeTuningAndTheFloorEndsIt) {
  judge_.time_ms = [](const std::string& text, bool) {
    return text.starts_with("// v0") ? 0 : text.starts_with("// v1") ? 9 : 0.045;
  };
  const nlohmann::json report = Run("softmax.cu", profiles_);
  EXPECT_EQ(report["versions"][0]["status"], "rejected");
  EXPECT_EQ(report["versions"][1]["other_sizes"].size(), 3);
  EXPECT_EQ(report["best"], "v2");
  EXPECT_EQ(report["stopped_by"], "no_actions");
  EXPECT_THAT(ReadText(out_ / "v0/correctness.md"), HasSubstr(R"(by \| the \<script\>)"));
  EXPECT_THAT(ReadText(out_ / "v2/kernel.cu"), testing::Not(HasSubstr("sce_original_solve")));
}

TEST_F(RoundsTest, AVersionThatIsWrongAtOtherSizesCannotWin) {
  judge_.time_ms = [](const std::string& text, bool tuned) {
    return text.starts_with("// v0") ? 8 : tuned ? 0.5 : 0;
  };
  EXPECT_EQ(Run("transpose.cu", profiles_)["best"], "v0");
}

TEST_F(RoundsTest, TritonsSettingsAreSearched) {
  judge_.time_ms = [](const std::string& text, bool) {
    const auto has = [&](const char* setting) {
      return text.find(setting) != std::string::npos ? 1.0 : 0.0;
    };
    return 4 - has("BLOCK=1024") - has("num_warps=8");
  };
  const nlohmann::json report = Run("layer_norm.py", profiles_);
  EXPECT_EQ(report["best"], "v2");
  EXPECT_THAT(ReadText(out_ / "v2/kernel.py"), HasSubstr("BLOCK=1024, num_warps=8, num_stages=3)"));
}

TEST_F(RoundsTest, AModelsRewriteOfTritonIsRepairedAndThenWins) {
  const std::filesystem::path model = folder_.path() / "model";
  WriteFileAtomically(model, R"(#!/bin/sh
cat >/dev/null
case $SCE_AGENT in revisor) body=mended ;; *) body=slipped ;; esac
printf '```python\ndef solve():\n    %s\n```\n' $body
)");
  std::filesystem::permissions(model, std::filesystem::perms::owner_all);
  llm_ = "command/" + model.string();
  CreateDirectories(out_);
  judge_.time_ms = [](const std::string& text, bool) {
    const auto has = [&](const char* word) { return text.find(word) != std::string::npos; };
    return has("slipped") ? 0.0 : has("mended") ? 1.0 : 4.0;
  };
  const nlohmann::json report = Run("layer_norm.py", profiles_);
  EXPECT_EQ(report["best"], "v1");
  EXPECT_THAT(ReadText(out_ / "v1/kernel.py"), HasSubstr("mended"));
}

TEST_F(RoundsTest, AFailingProfilerStopsItWithTheFix) {
  judge_.time_ms = [](const std::string&, bool) { return 1.0; };
  EXPECT_THAT([&] { Run("layer_norm.py", "echo '==ERROR== ERR_NVGPUCTRPERM'; exit 1"); },
              testing::ThrowsMessage<EnvironmentError>(
                  testing::AllOf(HasSubstr("SYS_ADMIN"), HasSubstr("--profiler none"))));
  EXPECT_THAT(ReadText(out_ / "v0/correctness.md"), HasSubstr("verified"));
}

}  // namespace
}  // namespace sce::test

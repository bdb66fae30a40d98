// Resources with the real schedulers, and a compiler and a judge that only pretend.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "agents/evolution.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

namespace sce::test {

inline Argument TensorArgument(int tensor) {
  return {.kind = Argument::Kind::kTensor, .integer = tensor};
}

inline TensorType Matrix(int64_t rows, int64_t columns) {
  return {.shape = {rows, columns}, .strides = {columns, 1}};
}

inline Operation Softmax(int input, int dim, int result) {
  return {"aten._softmax.default",
          {{"self", TensorArgument(input)},
           {"dim", {.kind = Argument::Kind::kInt, .integer = dim}},
           {"half_to_float", {.kind = Argument::Kind::kBool}}},
          {result}};
}

inline Operation Product(int left, int right, int result) {
  return {"aten.mm.default",
          {{"self", TensorArgument(left)}, {"mat2", TensorArgument(right)}},
          {result}};
}

// A softmax along each of `dims` in turn: one region for each.
inline Problem SoftmaxProblem(const std::vector<int>& dims = {1}) {
  Graph graph;
  graph.tensors.push_back(Matrix(2048, 4096));
  graph.inputs.push_back({"x", InputKind::kUser, 0, ""});
  int last = 0;
  for (const int dim : dims) {
    graph.tensors.push_back(Matrix(2048, 4096));
    graph.operations.push_back(Softmax(last, dim, last + 1));
    ++last;
  }
  graph.outputs.push_back({last});
  return {.id = 7,
          .name = "Softmax",
          .family = "activation",
          .digest = "softmax",
          .graph = std::make_shared<const Graph>(std::move(graph))};
}

inline Task FakeTask(const Problem& problem, bool measured = true) {
  const Target target = FindTarget("h100");
  Hardware hardware{target, DatasheetCeilings(target)};
  hardware.ceilings.measured = measured;
  return MakeTask(problem, "tf32", "Fake GPU", hardware);
}

inline SearchOptions SmallSearch() {
  return {.seed = 1,
          .epochs = 2,
          .generations = 2,
          .population = 3,
          .seeds = 4,
          .tournament = 2,
          .crossover_rate = 0.4,
          .repair_tries = 2,
          .noise = 0.015,
          .roofline_margin = 0.01,
          .roofline = true,
          .rag = true,
          .cpu_compile_share = 0.5};
}

inline bool Has(const std::string& strategy, std::string_view text) {
  return strategy.find(text) != std::string::npos;
}

// A launch's entry holds its region's strategy or call, and its binary the plan's hash. Rules see
// the strategy of the first region.
class FakeJudge : public Judge {
 public:
  using Rule = std::function<Verdict(const std::string& strategy)>;
  static Verdict Accept(const std::string& /*strategy*/) { return {.reason = Reason::kAccepted}; }

  Rule screen = Accept;
  Rule verify = Accept;
  Rule measure = Accept;
  std::function<double(const std::string&)> step_ms = [](const std::string& strategy) {
    const std::string kernel = ReplaceAll(strategy, "resident_blocks(blocks=1) ", "");  // The same.
    return 1 + static_cast<double>(StableHash(kernel) % 1000) / 1000;
  };
  std::vector<std::string> screened;
  std::vector<std::string> verified;

  DeviceInfo Device() override { return {}; }
  void Prefetch(const JudgeTask& /*task*/) override {}
  std::vector<Screening> Screen(const JudgeTask& /*task*/, std::span<const Executable> batch,
                                double /*best_ms*/) override {
    const std::lock_guard turn(turns_);
    std::vector<Screening> screenings;
    for (const Executable& executable : batch) {
      screened.push_back(First(executable).binary);
      Screening screening{screen(First(executable).entry)};
      for (const Step& step : executable.steps) {
        screening.step_ms.push_back(step_ms(std::get<Launch>(step).entry));
        screening.latency_ms += screening.step_ms.back();
      }
      screenings.push_back(screening);
    }
    return screenings;
  }
  Verdict Verify(const JudgeTask& /*task*/, const Executable& executable) override {
    const std::lock_guard turn(turns_);
    verified.push_back(First(executable).binary);
    return verify(First(executable).entry);
  }
  Measurement Measure(const JudgeTask& /*task*/, const Executable& executable) override {
    return {.verdict = measure(First(executable).entry),
            .candidate = {.median_ms = 2, .calls = 5},
            .eager_ms = 8,
            .best_torch_ms = 4};
  }
  std::vector<InjectedFault> InjectFaults(const JudgeTask& /*task*/,
                                          const Executable& /*kernel*/) override {
    return {};
  }
  std::vector<std::string> Flags(const JudgeTask& /*task*/) override { return {}; }
  Evaluation Evaluate(const JudgeTask& /*task*/, const CandidateFile& /*file*/) override {
    return {};
  }
  PhaseTimes Finish(const JudgeTask& /*task*/) override { return {}; }

 private:
  static const Launch& First(const Executable& executable) {
    return std::get<Launch>(executable.steps.front());
  }

  std::mutex turns_;
};

struct FakeResources {
  explicit FakeResources(const std::string& earlier_journal = "") {
    WriteFileAtomically(ptx, "\tld.shared.f32 %f12, [%r3+16]; // shfl.sync\n");
    WriteFileAtomically(journal_file, earlier_journal);
    journal.emplace(journal_file);
  }

  SearchResources Get(const Retriever* retriever = nullptr) {
    return {[this](const ProgramPlan& plan, Backend /*backend*/) { return Compile(plan); },
            pool,
            judge,
            *journal,
            model,
            retriever};
  }

  Compilation Compile(const ProgramPlan& plan) const {
    CompiledProgram program;
    program.executable.buffers = plan.program.buffers;
    for (const RegionPlan& region : plan.regions) {
      const std::string strategy = ToString(region.realised);
      const Region& own = plan.program.regions[program.kernels.size()];
      if (const auto* call = std::get_if<FallbackRegion>(&own)) {
        program.executable.steps.emplace_back(
            Launch{.binary = plan.hash, .entry = call->call_json});
      }
      if (!compiles(strategy)) return CompileFailure{"note: x\nkernel.cu(3): error: planted"};
      program.kernels.emplace_back();
      for (size_t i = 0; i < region.kernels.size(); ++i) {
        const KernelResources resources{.registers = 32, .spill_bytes = spill_bytes(strategy)};
        program.kernels.back().push_back({.ptx = ptx, .resources = resources});
        program.executable.steps.emplace_back(Launch{.binary = plan.hash, .entry = strategy});
      }
    }
    return program;
  }

  std::function<bool(const std::string&)> compiles = [](const std::string&) { return true; };
  std::function<int64_t(const std::string&)> spill_bytes = [](const std::string&) { return 0; };
  TempDir folder;
  std::filesystem::path ptx = folder.path() / "kernel.ptx";
  std::filesystem::path journal_file = folder.path() / "journal.jsonl";
  std::optional<Journal> journal;
  ThreadPool pool{2};
  FakeJudge judge;
  CostModel model;
};

}  // namespace sce::test

// The whole path on the CPU: a problem file, generated kernels, the runner and the verdict.

#include "judge/judge.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

#include "base/files.h"
#include "base/subprocess.h"
#include "kernelbench/suite.h"
#include "strategy/ir/partition.h"
#include "strategy/schedule/resolve.h"
#include "tests/support/kernel_check.h"

namespace sce {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Key;

constexpr std::string_view kProblem = R"(
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return {}
def get_inputs():
    return [torch.rand(9, 700)]
)";

struct Case {
  JudgeTask task;
  Executable executable;
};

// Starting PyTorch takes seconds, so the tests share one judge. That it survives them is a test
// too.
class JudgeTest : public ::testing::Test {
 protected:
  struct Shared {
    TempDir folder{"sce judge"};
    std::unique_ptr<Judge> judge =
        Judge::Start({.work_dir = folder.path(), .cache_dir = folder.path(), .timeout_s = 3});
    std::vector<Case> cases;
  };

  static void SetUpTestSuite() {
    shared_ = std::make_unique<Shared>();
    ProblemSelection selection;
    for (const char* forward : {"x.abs() + 1", "x.abs() + 2", "(x * 2).logcumsumexp(-1) + 1"}) {
      selection.files.push_back(shared_->folder.path() /
                                fmt::format("p{}.py", selection.files.size()));
      WriteFileAtomically(selection.files.back(), fmt::format(kProblem, forward));
    }
    for (const Problem& problem : LoadProblems(selection)) {
      ASSERT_NE(problem.graph, nullptr) << problem.error;
      const auto plan = Resolve(*problem.graph, {}, FindTarget("h100"), Precision::kStrict);
      const auto compiled =
          test::TestCompiler().Compile(std::get<ProgramPlan>(plan), Backend::kEmulator);
      shared_->cases.push_back({{.name = problem.name, .source_json = problem.spec},
                                std::get<CompiledProgram>(compiled).executable});
    }
  }
  static void TearDownTestSuite() { shared_.reset(); }

  static Judge& judge() { return *shared_->judge; }
  static const Case& PlusOne() { return shared_->cases.at(0); }
  static const Case& PlusTwo() { return shared_->cases.at(1); }
  static const Case& Sorting() { return shared_->cases.at(2); }

  // PlusOne's executable, with a library that runs `statement` as soon as it is loaded.
  static Executable Planted(const std::string& name, std::string_view statement) {
    Executable planted = PlusOne().executable;
    const auto binary = shared_->folder.path() / (name + ".so");
    const ProcessResult built =
        RunProcess({.argv = {FindToolchain(Backend::kEmulator).path, "-shared", "-fPIC", "-xc++",
                             "-", "-o", binary}},
                   kNoDeadline, fmt::format("int planted = [] {{ {}; return 0; }}();", statement));
    EXPECT_TRUE(built.status.ok()) << built.error_output;
    std::get<Launch>(planted.steps.at(0)).binary = binary;
    return planted;
  }

 private:
  static inline std::unique_ptr<Shared> shared_;
};

TEST_F(JudgeTest, AcceptsAGeneratedKernel) {
  const Verdict verdict = judge().Verify(PlusOne().task, PlusOne().executable);
  EXPECT_TRUE(verdict.accepted()) << verdict.detail;
  EXPECT_THAT(verdict.draws, Contains("spikes:input0"));
  EXPECT_EQ(verdict.limit, 1e-5);
  EXPECT_THAT(judge().Finish(PlusOne().task), Contains(Key("verify.reference")));
}

TEST_F(JudgeTest, RejectsAnotherProblemsKernelWithEvidence) {
  const Verdict verdict = judge().Verify(PlusOne().task, PlusTwo().executable);
  EXPECT_EQ(verdict.reason, Reason::kWrongResult) << verdict.detail;
  ASSERT_TRUE(verdict.evidence);
  const Evidence evidence = verdict.evidence.value_or(Evidence());
  EXPECT_EQ(evidence.draw, "stock");
  EXPECT_NEAR(evidence.got - evidence.expected, 1, 1e-6);
}

TEST_F(JudgeTest, RunsAFallbackThroughPyTorch) {
  const std::vector<Step>& steps = Sorting().executable.steps;
  ASSERT_EQ(steps.size(), 3);
  ASSERT_TRUE(std::holds_alternative<FallbackRegion>(steps[1]));
  const Verdict verdict = judge().Verify(Sorting().task, Sorting().executable);
  EXPECT_TRUE(verdict.accepted()) << verdict.detail;
}

TEST_F(JudgeTest, ACrashOrAHangCostsOnlyItself) {
  const std::vector batch = {Planted("crash", "__builtin_trap()"), PlusOne().executable,
                             Planted("hang", "for (volatile bool on = true; on;) {}"),
                             Planted("chatty", R"(__builtin_puts("{}"))"), PlusOne().executable};
  std::vector<std::string_view> reasons;
  for (const Screening& screening : judge().Screen(PlusOne().task, batch)) {
    reasons.push_back(NameOf(screening.verdict.reason));
  }
  EXPECT_THAT(reasons,
              ::testing::ElementsAre("fault", "accepted", "timeout", "no_model", "accepted"));
}

TEST_F(JudgeTest, RejectsInjectedFaults) {
  const std::vector<InjectedFault> faults =
      judge().InjectFaults(PlusOne().task, PlusOne().executable);
  ASSERT_EQ(faults.size(), 3);
  for (const InjectedFault& fault : faults)
    EXPECT_TRUE(fault.changed && fault.rejected) << fault.damage;
  EXPECT_EQ(faults[0].reason, Reason::kUnwritten);
  EXPECT_EQ(faults[1].reason, Reason::kWrongResult);
}

TEST_F(JudgeTest, ScratchThatDoesNotFitIsReportedAsThat) {
  std::vector batch = {PlusOne().executable, PlusOne().executable};
  batch[0].buffers.push_back({"huge", BufferRole::kScratch, DType::kF32, int64_t{1} << 44});
  const std::vector<Screening> screenings = judge().Screen(PlusOne().task, batch);
  EXPECT_EQ(screenings.at(0).verdict.reason, Reason::kTooLarge);
  EXPECT_TRUE(screenings.at(1).verdict.accepted());
}

TEST_F(JudgeTest, ServesSeveralProblemsAtOnce) {
  std::vector<std::future<Verdict>> verdicts;
  for (const Case* own : {&PlusOne(), &PlusTwo(), &PlusOne(), &PlusTwo()}) {
    verdicts.push_back(std::async(
        std::launch::async, [own] { return judge().Verify(own->task, PlusTwo().executable); }));
  }
  for (size_t i = 0; i < verdicts.size(); ++i) EXPECT_EQ(verdicts[i].get().accepted(), i % 2 == 1);
}

TEST_F(JudgeTest, OutlivesAProblemThatEndsItsProcess) {
  const TempDir folder;
  WriteFileAtomically(folder.path() / "exit.py", "import os\nos._exit(7)\n");
  const std::string spec = fmt::format(R"({{"file": "{}/exit.py"}})", folder.path().string());
  const Verdict verdict = judge().Verify({.source_json = spec}, PlusOne().executable);
  EXPECT_EQ(verdict.reason, Reason::kUndecided);
  EXPECT_THAT(verdict.detail, HasSubstr("exit code 7"));
  EXPECT_TRUE(judge().Verify(PlusOne().task, PlusOne().executable).accepted());
}

TEST(ReasonTest, NamesRoundTrip) {
  for (int i = 0; i <= static_cast<int>(Reason::kUndecided); ++i) {
    EXPECT_EQ(ParseReason(NameOf(static_cast<Reason>(i))), static_cast<Reason>(i));
  }
  EXPECT_EQ(ParseReason("fine"), std::nullopt);
}

TEST(GpuTest, AnAbsentOneIsExplained) { EXPECT_NE(WhyNoGpu(4096), std::nullopt); }

}  // namespace
}  // namespace sce

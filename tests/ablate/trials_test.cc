#include "experiments/ablate/trials.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "agents/random_search.h"
#include "base/error.h"
#include "experiments/ablate/shared_judge.h"
#include "experiments/ablate/statistics.h"
#include "run/history_records.h"
#include "tests/agents/fake_resources.h"

namespace sce::ablate {
namespace {

using test::FakeResources;
using test::FakeTask;
using test::SoftmaxProblem;

// Every arm with two seeds on a softmax, in a folder of its own.
struct FakeAblation {
  FakeAblation() {
    config.search = test::SmallSearch();
    config.jobs = 2;
    record.checkpoints = Checkpoints(config);
  }

  void Run() {
    RunTrials({.config = config,
               .folder = folder.path(),
               .history = history,
               .history_id = history.LastId(),
               .judge = fake.judge,
               .compile = fake.Get().compile,
               .start = std::chrono::steady_clock::now()},
              {&task, 1}, record);
  }

  std::set<std::string> Origins(const std::string& arm) const {
    std::set<std::string> origins;
    for (const char* seed : {"0", "1"}) {
      const Journal journal(folder.path() / "searches" / ("007-" + arm + "-" + seed) /
                            "journal.jsonl");
      for (const pb::Evaluation& line : journal.Earlier(7)) origins.insert(line.origin());
    }
    return origins;
  }

  // Leaves in the history a win on `problem`, with a strategy that no catalogue seed has.
  void Teach(const Problem& problem) {
    FakeResources teacher;
    const Task taught = FakeTask(problem);
    const std::vector<int> one = {1};
    const Population drawn = SearchAtRandom(taught, {.seed = 99}, teacher.Get(), one, [](Round) {});
    std::vector<pb::Record> records = EpochRecords(taught, drawn, 0);
    records.at(0).set_outcome(pb::Record::VERIFIED);
    history.Add(records);
  }

  TempDir folder;
  FakeResources fake;
  Config config = DefaultConfig();
  Task task = FakeTask(SoftmaxProblem());
  History history{folder.path() / "history", {}};
  Record record{.measured = true,
                .arms = ParseArms("no_roofline,no_rag,no_crossover,random"),
                .seeds = {0, 1},
                .problems = {{7, "Softmax"}}};
};

std::map<TrialKey, std::vector<std::pair<int, double>>> StepsOf(const Record& record) {
  std::map<TrialKey, std::vector<std::pair<int, double>>> steps;
  for (const auto& [key, trace] : record.searches) {
    for (const Improvement& step : trace.improvements) {
      steps[key].emplace_back(step.evaluation, step.time_ms);
    }
  }
  return steps;
}

TEST(Trials, EveryArmSpendsTheBudgetAndNoKernelIsJudgedTwice) {
  FakeAblation ablation;
  ablation.config.search.roofline_margin = 1000;  // Would end a run after its first population.
  ablation.Run();
  ASSERT_EQ(ablation.record.searches.size(), 10);
  for (const auto& [key, trace] : ablation.record.searches) {
    EXPECT_EQ(trace.evaluations, 16) << key.arm;
  }
  for (const auto& asked : {ablation.fake.judge.screened, ablation.fake.judge.verified}) {
    EXPECT_EQ(std::set(asked.begin(), asked.end()).size(), asked.size());
  }
  EXPECT_LT(ablation.fake.judge.screened.size(), 10 * 16);
  EXPECT_THAT(ablation.Origins("full"), testing::Contains("crossover"));
  EXPECT_THAT(ablation.Origins("no_crossover"), testing::Not(testing::Contains("crossover")));
  EXPECT_THAT(ablation.Origins("random"), testing::ElementsAre("random"));
  EXPECT_EQ(StepsOf(ReadRecord(ablation.folder.path() / kRecordFile)), StepsOf(ablation.record));
}

TEST(Trials, TheLongSearchSetsTheBestKnownAndIsNoArm) {
  FakeAblation ablation;
  ablation.record.arms = {"full"};
  ablation.record.long_evaluations = 60;
  ablation.Run();
  const Record record = ReadRecord(ablation.folder.path() / kRecordFile);
  EXPECT_TRUE(record.Unfinished().empty());
  const Trace& longer = record.searches.at({7, "long", 0});
  EXPECT_EQ(longer.evaluations, 60);
  const Figures figures = Analyse(record);
  ASSERT_EQ(figures.arms.size(), 1);
  EXPECT_EQ(figures.arms[0].searches, 2);
  EXPECT_LE(figures.problems.at(0).best_ms, longer.improvements.back().time_ms);
  EXPECT_THAT(Doublings(record), testing::ElementsAre(1, 2, 4, 8, 16));
  EXPECT_EQ(figures.arms[0].doublings.back().time_over_best.value,
            figures.arms[0].generations.back().time_over_best.value);
}

TEST(Trials, AKernelThatFailsVerificationIsNobodysBest) {
  FakeAblation ablation;
  ablation.fake.judge.step_ms = [](const std::string& strategy) {
    return test::Has(strategy, "warp_shuffle") ? 1 : 2;
  };
  ablation.fake.judge.verify = [](const std::string& strategy) {
    return Verdict{test::Has(strategy, "warp_shuffle") ? Reason::kWrongResult : Reason::kAccepted};
  };
  ablation.Run();
  for (const auto& [key, trace] : ablation.record.searches) {
    EXPECT_GT(trace.rejected, 0) << key.arm;
    for (const Improvement& step : trace.improvements) {
      EXPECT_FALSE(test::Has(step.strategy, "warp_shuffle")) << key.arm;
    }
  }
  EXPECT_FALSE(ablation.record.searches.at({7, "random", 0}).improvements.empty());
}

TEST(Trials, AnInterruptedAblationEndsAsAWholeOneDoes) {
  FakeAblation whole;
  whole.Run();

  FakeAblation broken;
  int left = 40;
  broken.fake.judge.screen = [&](const std::string& strategy) {
    if (--left == 0) throw EnvironmentError("the device fell off the bus");
    return test::FakeJudge::Accept(strategy);
  };
  EXPECT_THROW(broken.Run(), EnvironmentError);
  EXPECT_FALSE(broken.record.Unfinished().empty());
  broken.Run();
  EXPECT_EQ(StepsOf(broken.record), StepsOf(whole.record));
}

TEST(Trials, TheHistoryIsReadWithoutTheProblemItselfAndNeverWritten) {
  FakeAblation ablation;
  Problem renamed = SoftmaxProblem();
  renamed.digest = "the same from another file";
  ablation.Teach(SoftmaxProblem());
  ablation.Teach(renamed);
  ablation.Run();
  EXPECT_EQ(ablation.record.problems[0].hidden_records, 2);
  EXPECT_THAT(ablation.Origins("full"), testing::Not(testing::Contains("history")));
  EXPECT_EQ(ablation.history.LastId(), 2);

  FakeAblation informed;
  Problem neighbour = SoftmaxProblem({1, 0});
  neighbour.digest = "a neighbour";
  informed.Teach(neighbour);
  informed.Run();
  EXPECT_THAT(informed.Origins("full"), testing::Contains("history"));
  EXPECT_THAT(informed.Origins("no_rag"), testing::Not(testing::Contains("history")));
}

TEST(SharedJudge, ALaterProcessGetsTheFirstAnswer) {
  FakeResources fake;
  double clock_ms = 0;
  fake.judge.step_ms = [&](const std::string&) { return ++clock_ms; };
  const auto time_of = [&](const char* binary, const char* problem) {
    const Executable executable{.steps = {Launch{.binary = binary}}};
    SharedJudge judge(fake.judge, fake.folder.path() / "memo.jsonl");
    return judge.Screen({.name = problem}, {&executable, 1}, 0).at(0).latency_ms;
  };
  EXPECT_EQ(time_of("/one/kernels/a.cubin", "p"), 1);
  EXPECT_EQ(time_of("/two/kernels/a.cubin", "p"), 1);
  EXPECT_EQ(time_of("/one/kernels/b.cubin", "p"), 2);
  EXPECT_EQ(time_of("/one/kernels/a.cubin", "q"), 3);
}

TEST(RandomSearch, DrawsTheWholeCatalogueEvenly) {
  const std::vector<TechniqueSpec> catalogue = {
      {.name = "tile", .parameters = {{"side", {1, 2, 4, 8}}}, .required = true},
      {.name = "optional"},
      {.name = "unfit", .applies = false}};
  Random random(1);
  std::map<std::string, int> counts;
  for (int i = 0; i < 4000; ++i) ++counts[ToString(DrawGenes(catalogue, random))];
  EXPECT_EQ(counts.size(), 8);
  for (const auto& [genes, count] : counts) EXPECT_NEAR(count, 500, 80) << genes;
}

}  // namespace
}  // namespace sce::ablate

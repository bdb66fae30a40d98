// A problem solved against a fake GPU, through to results.json and the history.
#include "run/results.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "run/earlier_run.h"
#include "run/solve.h"
#include "run/summary.h"
#include "tests/agents/fake_resources.h"

namespace sce::test {
namespace {

using ::testing::HasSubstr;

class ResultsTest : public ::testing::Test {
 protected:
  ResultsTest() {
    request_.config.search.epochs = 1;
    request_.config.search.generations = 1;
    request_.config.search.population = 2;
    request_.config.search.seeds = 3;
    directory_.Begin(request_, 0);
  }

  ProblemResult SolveOn(const Task& task) {
    return Solve(task, {request_, directory_, fake_.Get(), history_}, {});
  }

  int Records(pb::Record::Outcome outcome) const {
    int count = 0;
    history_.ForEach({}, [&](const pb::Record& record) {
      count += record.outcome() == outcome ? 1 : 0;
      return true;
    });
    return count;
  }

  RunRequest request_{.selection = {.suite = "kernelbench-l1"}, .config = DefaultConfig()};
  FakeResources fake_;
  const RunDirectory directory_{fake_.folder.path() / "run"};
  History history_{fake_.folder.path() / "history", ""};
  const Task task_ = FakeTask(SoftmaxProblem());
};

TEST_F(ResultsTest, ReportsTheFreshTimeAndKeepsItAcrossARestart) {
  const ProblemResult solved = SolveOn(task_);
  {
    Results results(directory_.results(), request_, {7, 8, 9});
    results.SetDevice("Fake GPU", task_.hardware, {});
    results.Add({.problem = {.id = 8, .name = "Late"}, .reason = "not_started"});
    results.Add(solved);
    EXPECT_EQ(results.Outcome(), ExitCode::kFailed);
    EXPECT_THAT(results.Table(), HasSubstr("8 Late: failed\n  not_started"));
  }
  const RunJson json = ReadRunJson(directory_.results());
  const RunJson& row = json["problems"][0];
  EXPECT_EQ(row["status"], "verified");
  EXPECT_EQ(row["latency_ms"], 2);
  EXPECT_DOUBLE_EQ(json["summary"]["geomean_over_best_torch"].get<double>(), 2);
  EXPECT_DOUBLE_EQ(json["summary"]["families"]["activation"]["geomean_over_eager"].get<double>(),
                   4);
  EXPECT_EQ(json["summary"]["pending"], RunJson::array({9}));
  EXPECT_THAT(ReadFile(directory_.path() / row["kernel"].get<std::string>()),
              HasSubstr("sce_launch"));
  EXPECT_EQ(Records(pb::Record::VERIFIED), 1);
  EXPECT_EQ(Records(pb::Record::SCREENED), 5);

  Results again(directory_.results(), request_, {7, 8, 9});
  EXPECT_THAT(again.Finished(), ::testing::ElementsAre(7));
  EXPECT_THROW(again.SetDevice("Another GPU", task_.hardware, {}), InputError);
  EXPECT_THROW(directory_.Begin(request_, 0), InputError);
  EXPECT_THROW(RunDirectory{directory_.path()}, EnvironmentError);

  // Verifying that run judges its winner and nothing else.
  request_ = VerificationOf(directory_.path());
  fake_.judge.screened.clear();
  EXPECT_EQ(SolveOn(task_).status, "verified");
  EXPECT_THAT(fake_.judge.screened, ::testing::ElementsAre(solved.lineage.back().plan->hash));
}

TEST_F(ResultsTest, TheTableCountsEqualRegionsOnceAndFitsAScreen) {
  Results results(directory_.results(), request_, {7});
  results.SetDevice("Fake GPU", task_.hardware, {});
  results.Add(SolveOn(task_));
  RunJson json = ReadRunJson(directory_.results());
  std::string strategy = "row: plain";
  for (int i = 0; i < 50; ++i) {
    strategy += "; row: plain; matmul: tile(rows=" + std::to_string(i) + ")";
    for (int technique = 0; technique < 20; ++technique) strategy += " technique";
  }
  json["problems"][0]["strategy_text"] = strategy;
  const std::string table = ClosingTable(json);
  EXPECT_THAT(table, HasSubstr("  51 x row: plain\n  matmul: tile(rows=0) technique"));
  EXPECT_THAT(table, HasSubstr("and 47 more"));
  EXPECT_LE(Split(table, '\n').size(), 24);
  for (const std::string_view line : Split(table, '\n')) EXPECT_LE(line.size(), 100) << line;
}

TEST_F(ResultsTest, AWinnerThatFailsItsMeasurementGivesWayToTheNext) {
  std::string first;
  fake_.judge.measure = [&](const std::string& strategy) -> Verdict {
    if (first.empty()) first = strategy;
    return {.reason = strategy == first ? Reason::kImpossibleTime : Reason::kAccepted};
  };
  const ProblemResult result = SolveOn(task_);
  ASSERT_EQ(result.status, "verified");
  EXPECT_NE(ToString(result.lineage.back().genes().regions[0].genes), first);
  EXPECT_EQ(Records(pb::Record::FAILED), 1);
}

TEST_F(ResultsTest, ATeamLeavesNotesThatResumingOnlyAddsTo) {
  request_.config.search.team.workers = 2;
  Problem problem = SoftmaxProblem();
  problem.name = "a|b <i>";
  const Task task = FakeTask(problem);
  const RunJson team = ToJson(SolveOn(task))["team"];
  const std::filesystem::path notes = directory_.path() / "team_notes" / "007_a_b__i_";
  const std::string log = ReadFile(notes / "worker2" / "perf_log.md");
  EXPECT_THAT(log, HasSubstr("| 1 | " + team["rounds"][0]["directions"][1].get<std::string>()));
  EXPECT_THAT(ReadFile(notes / "round1_plan.md"),
              HasSubstr("| round1_baseline | " + team["rounds"][0]["baseline"].get<std::string>()));
  for (const char* page : {"round1_results.md", "merge_log.md", "summary.md"}) {
    EXPECT_THAT(ReadFile(notes / page), HasSubstr(R"(| 7 a\|b \<i\> | measured on Fake GPU |)"));
  }

  fake_.journal.emplace(fake_.journal_file);
  EXPECT_EQ(ToJson(SolveOn(task))["team"], team);
  EXPECT_EQ(ReadFile(notes / "worker2" / "perf_log.md"), log);
  request_.config.search.epochs = 2;
  SolveOn(task);
  EXPECT_THAT(ReadFile(notes / "worker2" / "perf_log.md"),
              ::testing::AllOf(::testing::StartsWith(log), HasSubstr("\n| 2 | ")));
}

TEST_F(ResultsTest, SaysWhenTheTimeDependsOnTheData) {
  fake_.judge.step_ms = [](const std::string&) { return 11; };
  EXPECT_THAT(SolveOn(task_).notes, ::testing::ElementsAre(HasSubstr("depends on the data")));
}

TEST_F(ResultsTest, TooLargeForTheCardIsReportedAsThat) {
  fake_.judge.screen = [](const std::string&) -> Verdict {
    return {.reason = Reason::kTooLarge, .detail = "needs 90 GiB"};
  };
  const ProblemResult result = SolveOn(task_);
  EXPECT_EQ(OneLine(result), "7 Softmax: failed: too_large: needs 90 GiB");
  EXPECT_EQ(result.stopped_by, "cannot_run");
}

TEST_F(ResultsTest, ALargeProblemWithNoSmallShapeIsUnverifiedAndLeavesNoRecord) {
  const ProblemResult result = SolveOn(FakeTask(SoftmaxProblem(), /*measured=*/false));
  EXPECT_EQ(result.status, "unverified");
  EXPECT_THAT(OneLine(result), ::testing::AllOf(HasSubstr("estimated"), HasSubstr("too large to")));
  EXPECT_FALSE(result.kernel.empty());
  EXPECT_EQ(history_.LastId(), 0);
}

}  // namespace
}  // namespace sce::test

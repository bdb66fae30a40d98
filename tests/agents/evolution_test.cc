#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "agents/alignment.h"
#include "base/error.h"
#include "base/text.h"
#include "rag/record.h"
#include "strategy/schedule/strategy_proto.h"
#include "tests/agents/fake_resources.h"

namespace sce::test {
namespace {

using ::testing::Contains;
using ::testing::Not;

std::vector<std::string> Strategies(const Population& population, const std::string& origin = "") {
  std::vector<std::string> strategies;
  for (const Candidate& candidate : population.all()) {
    if (origin.empty() || candidate.origin == origin) {
      strategies.push_back(candidate.screening.strategy());
    }
  }
  return strategies;
}

TEST(Evolution, SpendsItsBudgetOnDifferentPlansAndVerifiesOnlyChallengers) {
  const Task task = FakeTask(SoftmaxProblem());
  FakeResources fake;
  Evolution evolution(task, SmallSearch(), fake.Get());
  evolution.Run();

  const std::vector<std::string>& screened = fake.judge.screened;
  EXPECT_EQ(screened.size(), 4 + 2 * 2 * 3);
  EXPECT_EQ(std::set(screened.begin(), screened.end()).size(), screened.size());
  EXPECT_LE(fake.judge.verified.size(), 3);
  const Candidate* elite = evolution.population().Elite();
  ASSERT_NE(elite, nullptr);
  EXPECT_THAT(fake.judge.verified, Contains(elite->plan->hash));
  EXPECT_GE(evolution.population().Leader()->time_ms(), elite->time_ms() * (1 - 0.015));
}

TEST(Evolution, EndsAfterAGenerationWithNoGainOnlyNearTheFloor) {
  const auto screened = [](double over_floor, double gain_by_candidate) {
    const Task task = FakeTask(SoftmaxProblem());
    SearchOptions options = SmallSearch();
    options.stall_margin = 0.15;
    options.noise = 0.001;
    FakeResources fake;
    fake.judge.step_ms = [&](const std::string&) {
      const auto count = static_cast<double>(fake.judge.screened.size());
      return task.Place(0).floor_ms * (over_floor - gain_by_candidate * count);
    };
    Evolution(task, options, fake.Get()).Run();
    return fake.judge.screened.size();
  };
  EXPECT_EQ(screened(1.1, 0), 4 + 3);
  EXPECT_EQ(screened(1.1, 0.002), 4 + 2 * 2 * 3);
  EXPECT_EQ(screened(1.3, 0), 4 + 2 * 2 * 3);
}

TEST(Evolution, TheSeedDecidesTheSearch) {
  const auto search = [](uint64_t seed) {
    const Task task = FakeTask(SoftmaxProblem());
    SearchOptions options = SmallSearch();
    options.seed = seed;
    options.epochs = 1;
    FakeResources fake;
    Evolution(task, options, fake.Get()).Run();
    return fake.judge.screened;
  };
  EXPECT_EQ(search(1), search(1));
  EXPECT_NE(search(1), search(2));
}

TEST(Evolution, ResumesAtEveryCutWithNothingLostOrRepeated) {
  const Task task = FakeTask(SoftmaxProblem());
  SearchOptions options = SmallSearch();
  options.generations = 1;
  const auto with_failures = [](FakeResources& fake) {
    fake.judge.screen = [](const std::string& strategy) -> Verdict {
      return {.reason = StableHash(strategy, 1) % 4 == 0 ? Reason::kFault : Reason::kAccepted};
    };
  };
  FakeResources whole;
  with_failures(whole);
  Evolution uninterrupted(task, options, whole.Get());
  uninterrupted.Run();
  ASSERT_FALSE(Strategies(uninterrupted.population(), "repair").empty());
  const std::string journal = ReadFile(whole.journal_file);
  const size_t evaluations = whole.judge.screened.size() + whole.judge.verified.size();

  size_t kept = 0;
  for (size_t end = 0; end != std::string::npos; end = journal.find('\n', end + 1), ++kept) {
    // The cut falls inside the next line, as a crash during a write would leave it.
    FakeResources fake(journal.substr(0, end + 20));
    with_failures(fake);
    Evolution resumed(task, options, fake.Get());
    resumed.Run();
    EXPECT_EQ(Strategies(resumed.population()), Strategies(uninterrupted.population())) << kept;
    EXPECT_EQ(fake.judge.screened.size() + fake.judge.verified.size(), evaluations - kept);
    EXPECT_EQ(resumed.population().Elite()->id, uninterrupted.population().Elite()->id);
    EXPECT_EQ(Journal(fake.journal_file).Earlier(task.problem.id).size(), evaluations);
  }
  EXPECT_EQ(kept, evaluations + 1);
}

TEST(Journal, NamesADamagedLine) {
  EXPECT_THAT([] { const FakeResources fake("{\"problem\":1}\n{oops\n{\"problem\":1}\n"); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("journal.jsonl:2")));
}

TEST(Evolution, AFastKernelThatFailsVerificationNeverWins) {
  const Task task = FakeTask(SoftmaxProblem());
  FakeResources fake;
  fake.judge.verify = [&](const std::string&) -> Verdict {
    return {.reason = fake.judge.verified.size() == 1 ? Reason::kUnwritten : Reason::kAccepted};
  };
  fake.judge.step_ms = [&](const std::string&) { return fake.judge.screened.size() == 1 ? 1 : 5; };
  Evolution evolution(task, SmallSearch(), fake.Get());
  evolution.Run();
  const Population& population = evolution.population();
  EXPECT_EQ(population.all().front().latest().outcome(), "unwritten");
  EXPECT_GE(population.Elite()->time_ms(), 5);
  EXPECT_THAT(population.Survivors(1, 100), Not(Contains(&population.all().front())));
}

TEST(Evolution, StopsAtTheRooflineUnlessTheProphetIsOff) {
  const Task task = FakeTask(SoftmaxProblem());
  for (const bool roofline : {true, false}) {
    SearchOptions options = SmallSearch();
    options.roofline = roofline;
    FakeResources fake;
    fake.judge.step_ms = [&](const std::string&) { return task.Place(0).floor_ms; };
    Evolution evolution(task, options, fake.Get());
    evolution.Run();
    EXPECT_EQ(evolution.stopped_by(), roofline ? "roofline" : "");
    EXPECT_EQ(fake.judge.screened.size(), roofline ? 4 : 16);
    ThreadPool pool(1);
    Translator translator(task, {}, pool);
    EXPECT_EQ(Prophet(task, options, translator).Advise(nullptr).ByteSizeLong() > 0, roofline);
  }
}

TEST(Evolution, GoesOnWhenAKernelBeatsTheFloor) {
  const Task task = FakeTask(SoftmaxProblem());
  SearchOptions options = SmallSearch();
  options.epochs = 1;
  options.generations = 1;
  FakeResources fake;
  fake.judge.step_ms = [&](const std::string&) { return 0.9 * task.Place(0).floor_ms; };
  Evolution(task, options, fake.Get()).Run();
  EXPECT_EQ(fake.judge.screened.size(), 7);
}

TEST(Evolution, OutOfTimeItEndsWithAVerifiedElite) {
  const Task task = FakeTask(SoftmaxProblem());
  FakeResources fake;
  Evolution evolution(task, SmallSearch(), fake.Get(),
                      {.out_of_time = [&] { return fake.judge.screened.size() > 4; }});
  evolution.Run();
  EXPECT_EQ(evolution.stopped_by(), "time_limit");
  EXPECT_EQ(fake.judge.screened.size(), 7);
  EXPECT_EQ(evolution.population().Challenger(0.015), nullptr);
  EXPECT_NE(evolution.population().Elite(), nullptr);
}

TEST(Evolution, SeedsFromHistoryUnlessRagIsOff) {
  const Task task = FakeTask(SoftmaxProblem());
  const TempDir folder;
  History history(folder.path(), "");
  pb::Record win;
  *win.mutable_problem() = task.shape;
  *win.mutable_device() = DescribeDevice(task.device_name, task.hardware);
  *win.mutable_strategy() = ToProto({.regions = {{"row", {{"streaming_access", {}}}}}});
  win.set_outcome(pb::Record::VERIFIED);
  win.mutable_metrics()->set_latency_ms(1);
  history.Add({&win, 1});
  const Retriever retriever(history);

  for (const bool rag : {true, false}) {
    SearchOptions options = SmallSearch();
    options.epochs = 0;
    options.rag = rag;
    FakeResources fake;
    Evolution evolution(task, options, fake.Get(&retriever));
    evolution.Run();
    EXPECT_EQ(Strategies(evolution.population(), "history").size(), rag ? 1 : 0);
  }
}

TEST(Evolution, RecombinesTheFastestOfEachRegion) {
  const Task task = FakeTask(SoftmaxProblem({1, 0}));
  FakeResources fake;
  // The first seed is the slowest in one region and the fastest in the other.
  std::map<std::string, double> times_ms;
  fake.judge.step_ms = [&](const std::string& strategy) {
    const double usual_ms = Has(strategy, "column_form") ? 9 : 2;
    return times_ms.emplace(strategy, times_ms.size() < 2 ? usual_ms * usual_ms / 4 : usual_ms)
        .first->second;
  };
  Evolution evolution(task, SmallSearch(), fake.Get());
  evolution.Run();
  int recombined = 0;
  for (const Candidate& child : evolution.population().all()) {
    if (child.origin != "recombination") continue;
    ++recombined;
    for (const std::string& parent : child.parents) {
      EXPECT_LT(child.time_ms(), evolution.population().Find(parent)->time_ms());
    }
  }
  EXPECT_GT(recombined, 0);
}

TEST(Evolution, WithoutAGpuNothingIsTimedAndOnlyTheWinnerIsEmulated) {
  Problem problem = SoftmaxProblem();
  problem.small_graph = problem.graph;
  const Task task = FakeTask(problem, /*measured=*/false);
  FakeResources fake;
  Evolution evolution(task, SmallSearch(), fake.Get());
  evolution.Run();
  EXPECT_TRUE(fake.judge.screened.empty());
  EXPECT_EQ(fake.judge.verified.size(), 1);
  EXPECT_EQ(evolution.population().Elite(), evolution.population().Leader());
  EXPECT_FALSE(Has(ReadFile(fake.journal_file), "latency_ms"));
}

TEST(Alignment, GivesNoCreditForATechniqueThatThePtxLacks) {
  const Task task = FakeTask(SoftmaxProblem());
  SearchOptions options = SmallSearch();
  options.epochs = 0;
  options.seeds = 1;
  for (const bool shuffles : {true, false}) {
    FakeResources fake;  // Its PTX has the mark only in a comment.
    if (shuffles) WriteFileAtomically(fake.ptx, "shfl.sync.bfly.b32 %r1, %r2, 16, 31, -1;\n");
    Evolution evolution(task, options, fake.Get());
    evolution.Run();
    const Candidate& seed = evolution.population().all().front();
    ASSERT_TRUE(Has(ToString(seed.genes()), "warp_shuffle"));
    EXPECT_EQ(Has(ToString(CreditedGenes(seed)), "warp_shuffle"), shuffles);
  }
}

}  // namespace
}  // namespace sce::test

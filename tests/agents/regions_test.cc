// The search of a program with several regions.
#include <gtest/gtest.h>

#include <array>
#include <map>
#include <set>

#include "strategy/ir/partition.h"
#include "strategy/ir/work.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"
#include "strategy/schedule/strategy_proto.h"
#include "tests/agents/fake_resources.h"

namespace sce::regions_test {
namespace {

Problem SoftmaxesSideBySide(const std::vector<int>& dims, int64_t rows = 2048) {
  Graph graph;
  for (const int dim : dims) {
    const auto input = static_cast<int>(graph.tensors.size());
    graph.tensors.insert(graph.tensors.end(), 2, test::Matrix(rows, 4096));
    graph.inputs.push_back({"x", InputKind::kUser, input, ""});
    graph.operations.push_back(test::Softmax(input, dim, input + 1));
    graph.outputs.push_back({input + 1});
  }
  Problem problem = test::SoftmaxProblem();
  problem.graph = std::make_shared<const Graph>(std::move(graph));
  return problem;
}

TEST(RegionSearch, TwinsShareTheirGenesAndTheWinnerHasEachRegionAtItsFastest) {
  const Task task = test::FakeTask(SoftmaxesSideBySide({1, 0, 1, 0, 1}));
  test::FakeResources resources;
  SearchOptions options = test::SmallSearch();
  options.noise = 0;
  Evolution evolution(task, options, resources.Get());
  evolution.Run();

  const Candidate& winner = *evolution.Winner();
  const std::vector<uint64_t> keys = RegionKeys(winner.plan->program);
  ASSERT_EQ(std::set(keys.begin(), keys.end()).size(), 2);
  int compared = 0;
  for (const Candidate& each : evolution.population().all()) {
    if (each.genes().partition != winner.genes().partition) continue;
    const std::vector<RegionGenes>& regions = each.genes().regions;
    for (int region = 0; region < std::ssize(keys); ++region) {
      const auto twin = std::ranges::find(keys, keys[region]) - keys.begin();
      EXPECT_EQ(ToString(regions[region].genes), ToString(regions[twin].genes));
      EXPECT_LE(winner.screening.region_ms(region), each.screening.region_ms(region));
    }
    ++compared;
  }
  EXPECT_GT(compared, 8);
}

TEST(RegionSearch, OutOfTimeOnlyALargeProgramDropsTheSeedsThatItHasNotBegun) {
  const auto screened = [](int regions) {
    const Task task = test::FakeTask(SoftmaxesSideBySide(std::vector(regions, 1)));
    test::FakeResources resources;
    const auto late = [] { return true; };
    Evolution evolution(task, test::SmallSearch(), resources.Get(),
                        {.out_of_time = late, .past_limit = late});
    evolution.Run();
    EXPECT_NE(evolution.population().Elite(), nullptr);
    return resources.judge.screened.size();
  };
  EXPECT_EQ(screened(13), 1);
  EXPECT_EQ(screened(2), 4);
}

TEST(RegionSearch, OutOfTimeALargeProgramStopsRepairing) {
  const Task task = test::FakeTask(SoftmaxesSideBySide(std::vector(13, 1)));
  test::FakeResources resources;
  resources.judge.screen = [&](const std::string&) {
    return Verdict{resources.judge.screened.size() == 1 ? Reason::kAccepted : Reason::kFault};
  };
  int asked = 0;
  const auto late = [&] {
    if (++asked > 100) throw std::runtime_error("it goes round in circles");
    return resources.judge.screened.size() > 2;
  };
  Evolution evolution(task, test::SmallSearch(), resources.Get(),
                      {.out_of_time = late, .past_limit = late});
  evolution.Run();
  EXPECT_NE(evolution.population().Elite(), nullptr);
  EXPECT_EQ(resources.judge.screened.size(), 3);
}

TEST(RegionSearch, TheSlowestRegionGetsTheMostTries) {
  const Task task = test::FakeTask(test::SoftmaxProblem({1, 0}));
  test::FakeResources resources;
  resources.judge.step_ms = [](const std::string& strategy) {
    return test::Has(strategy, "column_form") ? 50.0 : 1.0;
  };
  SearchOptions options = test::SmallSearch();
  options.crossover_rate = 0;
  options.population = 6;
  Evolution evolution(task, options, resources.Get());
  evolution.Run();

  std::map<int, int> changes;
  for (const Candidate& child : evolution.population().all()) {
    if (child.origin != "mutation" || child.born().epoch == 0) continue;
    const Candidate& parent = *evolution.population().Find(child.parents.front());
    if (parent.genes().partition != child.genes().partition) continue;
    if (parent.screening.region_ms(1) < 10 * parent.screening.region_ms(0)) continue;
    for (const int region : {0, 1})
      changes[region] += parent.genes().regions[region] != child.genes().regions[region] ? 1 : 0;
  }
  EXPECT_GT(changes[1], 3 * changes[0]);
}

TEST(RegionSearch, WhatIsAtStakeIsTheTimeAboveTheFloor) {
  const Task task = test::FakeTask(SoftmaxesSideBySide({1, 0}));
  test::FakeResources resources;
  Translator translator(task, {}, resources.pool);
  const Draft draft = std::get<Draft>(translator.Plan({}));
  const double floor_ms = task.Place(*CountWork(draft.plan->program, 0), 1).floor_ms;
  const std::vector<double> region_ms = {1.1 * floor_ms, 2 * floor_ms};
  SearchOptions options = test::SmallSearch();
  for (const bool roofline : {true, false}) {
    options.roofline = roofline;
    const auto advice = Prophet(task, options, translator).Diagnose(draft, region_ms);
    EXPECT_NEAR(advice[1].stake_ms / advice[0].stake_ms, roofline ? 10 : 2 / 1.1, 0.01);
  }
}

TEST(RegionSearch, NoRegionTriesTheSameGenesTwiceWhileOthersAreLeft) {
  const Task task = test::FakeTask(SoftmaxesSideBySide({1, 0}));
  test::FakeResources resources;
  SearchOptions options = test::SmallSearch();
  Evolution evolution(task, options, resources.Get());
  evolution.Run();
  std::array<std::set<RegionGenes>, 2> tried;
  int children = 0;
  for (const Candidate& each : evolution.population().all()) {
    if (each.genes().regions.size() != 2) continue;
    const bool first_is_new = tried[0].insert(each.genes().regions[0]).second;
    const bool second_is_new = tried[1].insert(each.genes().regions[1]).second;
    if (each.born().epoch == 0 || each.origin == "recombination" ||
        each.genes().partition !=
            evolution.population().Find(each.parents.front())->genes().partition)
      continue;
    EXPECT_TRUE(first_is_new && second_is_new) << each.screening.strategy();
    ++children;
  }
  EXPECT_GT(children, 6);
}

// The second takes the first's result.
Problem ProductOfAProduct() {
  Graph graph{.tensors = std::vector(3, test::Matrix(2048, 2048))};
  graph.inputs.push_back({"x", InputKind::kUser, 0, ""});
  graph.operations = {test::Product(0, 0, 1), test::Product(1, 0, 2)};
  graph.outputs.push_back({2});
  return {.id = 1, .graph = std::make_shared<const Graph>(std::move(graph))};
}

// As if the second product's operands left float16's range on some draws, and on all if raised.
class WideningJudge : public test::FakeJudge {
 public:
  std::vector<Screening> Screen(const JudgeTask& task, std::span<const Executable> batch,
                                double best_ms) override {
    std::vector<Screening> screenings = FakeJudge::Screen(task, batch, best_ms);
    for (size_t i = 0; i < batch.size(); ++i) {
      const std::string& last = std::get<Launch>(batch[i].steps.back()).entry;
      const bool is_lucky = !test::Has(last, "raised_input") && ++draws_ % 2 == 0;
      if (!test::Has(last, "half_operands") || is_lucky) continue;
      screenings[i].step_ms.back() += 50;
      screenings[i].latency_ms += 50;
    }
    return screenings;
  }

 private:
  int draws_ = 0;
};

TEST(RegionSearch, ARegionThatSometimesGoesWideGetsAFormatWithMoreRange) {
  const Task task = test::FakeTask(ProductOfAProduct());
  test::FakeResources resources;
  WideningJudge judge;
  judge.step_ms = [](const std::string& strategy) {
    if (!test::Has(strategy, "tensor_cores")) return 0.1;
    return test::Has(strategy, "half_operands") ? 0.001 : 0.004;
  };
  SearchOptions options = test::SmallSearch();
  options.epochs = options.generations = 1;
  options.population = 6;
  SearchResources given = resources.Get();
  Evolution evolution(task, options,
                      {given.compile, given.pool, judge, given.journal, given.model, nullptr});
  evolution.Run();
  const Candidate& winner = *evolution.Winner();
  EXPECT_TRUE(std::ranges::any_of(evolution.population().all(), [&](const Candidate& lucky) {
    return lucky.time_ms() < winner.time_ms();
  }));
  const Genes& best = winner.genes().regions.back().genes;
  EXPECT_TRUE(best.contains("tf32_operands") || best.contains("split_products")) << ToString(best);
}

TEST(RegionSearch, TheHistoryGetsARegionsOwnTimeAndNotItsShareOfOthersWideKernels) {
  const Task task = test::FakeTask(ProductOfAProduct());
  test::FakeResources resources;
  WideningJudge judge;
  judge.step_ms = [](const std::string&) { return 0.001; };
  std::vector<ProgramGenes> given;
  for (const int stages : {2, 3}) {
    const Genes genes = {{"tensor_cores", {}}, {"multi_stage", {{"stages", stages}}}};
    given.push_back({.regions = std::vector(2, RegionGenes{"contract", genes})});
  }
  SearchOptions options = test::SmallSearch();
  options.seeds = options.epochs = 0;
  options.crossover_rate = 0;
  const SearchResources fake = resources.Get();
  Evolution evolution(task, options,
                      {fake.compile, fake.pool, judge, fake.journal, fake.model, nullptr});
  evolution.Run(given);
  std::set<float> measured_ms;
  for (const Candidate& each : evolution.population().all()) {
    for (const double time_ms : each.screening.region_ms())
      measured_ms.insert(static_cast<float>(time_ms));
  }
  ASSERT_GT(*measured_ms.rbegin(), 50);
  const std::vector<pb::RegionResult> results = evolution.RegionResults();
  ASSERT_EQ(results.size(), 2);
  for (const pb::RegionResult& each : results)
    EXPECT_TRUE(measured_ms.contains(each.latency_ms())) << each.latency_ms();
}

// Twice over, a softmax down the columns and a product of that.
Problem SoftmaxesAndProducts() {
  Graph graph{.tensors = std::vector(5, test::Matrix(2048, 2048))};
  graph.inputs.push_back({"x", InputKind::kUser, 0, ""});
  graph.operations = {test::Softmax(0, 0, 1), test::Product(1, 0, 2), test::Softmax(2, 0, 3),
                      test::Product(3, 0, 4)};
  graph.outputs.push_back({4});
  return {.id = 1, .graph = std::make_shared<const Graph>(std::move(graph))};
}

// As if an operand in float16 helped the first product, and hindered the second by more.
class TypeSensitiveJudge : public test::FakeJudge {
 public:
  std::vector<Screening> Screen(const JudgeTask& task, std::span<const Executable> batch,
                                double best_ms) override {
    std::vector<Screening> screenings = FakeJudge::Screen(task, batch, best_ms);
    for (size_t i = 0; i < batch.size(); ++i) {
      const auto has = [&](std::string_view name) {
        return std::ranges::count(batch[i].buffers, name, &Buffer::name) > 0;
      };
      std::vector<double>& times_ms = screenings[i].step_ms;
      times_ms.front() += has("half_temporary0") ? 1 : 2;
      times_ms.back() += has("half_temporary2") ? 3 : 1;
      screenings[i].latency_ms = std::reduce(times_ms.begin(), times_ms.end());
    }
    return screenings;
  }
};

TEST(RegionSearch, CrossoverKeepsATechniqueOnlyAtTheEdgesWhereItPays) {
  const Task task = test::FakeTask(SoftmaxesAndProducts());
  test::FakeResources resources;
  TypeSensitiveJudge judge;
  judge.step_ms = [](const std::string& /*strategy*/) { return 0.001; };
  SearchOptions options = test::SmallSearch();
  options.epochs = options.generations = 1;
  const SearchResources given = resources.Get();
  Evolution evolution(task, options,
                      {given.compile, given.pool, judge, given.journal, given.model, nullptr});
  const Program program = Partition(*task.problem.graph, {});
  ProgramGenes halved = SeedGenes(program, task.hardware.target, task.precision).front();
  halved.partition[kHalfIntermediates];
  evolution.Run({&halved, 1});
  const Genes& partition = evolution.Winner()->genes().partition;
  EXPECT_EQ(ToString(Genes{{kHalfIntermediates, partition.at(kHalfIntermediates)}}),
            "half_intermediates(not_at_4=1)");
  EXPECT_NEAR(evolution.Winner()->time_ms(), 2, 0.1);
}

TEST(RegionSearch, TheProphetRulesOutACutWhoseFloorsAreAboveTheLeadersTime) {
  const Task task = test::FakeTask(SoftmaxesSideBySide({1, 0}));
  for (const double over_floor : {1.1, 20.0}) {
    test::FakeResources resources;
    SearchOptions options = test::SmallSearch();
    options.epochs = 0;
    options.seeds = 1;
    Translator translator(task, {}, resources.pool);
    const Cut& fused = translator.CutFor({});
    const double floor_ms = task.Place(*CountWork(fused.program, 0), 1).floor_ms;
    resources.judge.step_ms = [&](const std::string&) { return over_floor * floor_ms; };
    Evolution evolution(task, options, resources.Get());
    evolution.Run();
    const RegionLedger ledger(task, translator, evolution.population(), *evolution.Winner());
    const Cut& apart =
        translator.CutFor(GenesOf({.fuse_pointwise = false, .fuse_reductions = false}));
    EXPECT_EQ(Prophet(task, options, translator).MayBeat(apart, fused, ledger), over_floor > 2);
  }
}

TEST(RegionSearch, AfterARejectionTheNextChallengerRoundsDifferently) {
  const Task task = test::FakeTask(test::SoftmaxProblem());
  test::FakeResources resources;
  resources.judge.step_ms = [](const std::string& strategy) {
    return test::Has(strategy, "online_softmax") ? 1 : 1.05;
  };
  resources.judge.verify = [](const std::string& strategy) {
    return Verdict{test::Has(strategy, "online_softmax") ? Reason::kFault : Reason::kAccepted};
  };
  std::vector<ProgramGenes> given;
  for (const int threads : {32, 64, 128, 256, 512}) {
    for (const int count : {1, 2}) {
      const Genes genes = {{"row_tile", {{"threads", threads}, {"threads_per_row", 32}}},
                           {"loads_in_flight", {{"count", count}}},
                           {"online_softmax", {}}};
      given.push_back({.regions = {{"row", genes}}});
    }
  }
  given.back().regions[0].genes.erase("online_softmax");
  SearchOptions options = test::SmallSearch();
  options.seeds = options.epochs = options.repair_tries = 0;
  Evolution evolution(task, options, resources.Get());
  evolution.Run(given);
  EXPECT_NE(evolution.population().Elite(), nullptr);
}

TEST(RegionSearch, ALargeProgramIsRepairedWhereItsGenesHaveNeverWorked) {
  std::vector<int> dims(13, 0);
  dims[0] = 1;
  const Task task = test::FakeTask(SoftmaxesSideBySide(dims));
  test::FakeResources resources;
  resources.judge.screen = [](const std::string& strategy) -> Verdict {
    return {.reason =
                test::Has(strategy, "threads=1024") ? Reason::kLaunchFailed : Reason::kAccepted};
  };
  ProgramGenes working{.regions = std::vector(13, RegionGenes{"row", {{"column_form", {}}}})};
  working.regions[0].genes = {{"row_tile", {{"threads", 64}, {"threads_per_row", 64}}}};
  ProgramGenes failing = working;
  failing.regions[0].genes["row_tile"]["threads"] = 1024;
  failing.partition["overlap_launches"];
  SearchOptions options = test::SmallSearch();
  options.seeds = options.epochs = 0;
  Evolution evolution(task, options, resources.Get());
  evolution.Run(std::vector{working, failing});

  const auto& all = evolution.population().all();
  const auto repair = std::ranges::find(all, "repair", &Candidate::origin);
  ASSERT_NE(repair, all.end());
  EXPECT_TRUE(repair->sound() && repair->genes().partition.contains("overlap_launches"));
  EXPECT_EQ(repair->genes().regions, all.front().genes().regions);
}

TEST(RegionSearch, TheHistoryGivesAnotherProgramEachRegionsBest) {
  const Task first = test::FakeTask(SoftmaxesSideBySide({1, 0}));
  test::FakeResources resources;
  Evolution evolution(first, test::SmallSearch(), resources.Get());
  evolution.Run();
  pb::Record win;
  *win.mutable_problem() = first.shape;
  *win.mutable_device() = DescribeDevice(first.device_name, first.hardware);
  win.set_outcome(pb::Record::VERIFIED);
  *win.mutable_strategy() = ToProto(evolution.population().all().front().genes());
  win.mutable_metrics()->set_latency_ms(1);
  for (const pb::RegionResult& each : evolution.RegionResults()) *win.add_region_results() = each;
  History history(resources.folder.path() / "history", "");
  history.Add({&win, 1});

  Problem problem = SoftmaxesSideBySide({0, 0, 1});
  problem.digest = "another";
  const Task second = test::FakeTask(problem);
  const Retriever retriever(history);
  test::FakeResources others;
  SearchOptions options = test::SmallSearch();
  options.epochs = 0;
  Evolution seeded(second, options, others.Get(&retriever));
  seeded.Run();
  const auto& all = seeded.population().all();
  const auto recalled = all.begin();
  ASSERT_EQ(recalled->origin, "history");
  for (const Candidate& each : evolution.population().all()) {
    if (each.genes().regions.size() != 2) continue;
    EXPECT_LE(recalled->screening.region_ms(2), each.screening.region_ms(0));
    EXPECT_LE(recalled->screening.region_ms(0), each.screening.region_ms(1));
  }

  // Other sizes' genes are tried too, but only after the catalogue's own.
  problem = SoftmaxesSideBySide({0, 0, 1}, 3072);
  problem.digest = "resized";
  const Task third = test::FakeTask(problem);
  test::FakeResources last;
  Evolution resized(third, options, last.Get(&retriever));
  resized.Run();
  EXPECT_EQ(resized.population().all().at(0).origin, "catalogue");
  EXPECT_EQ(resized.population().all().at(1).origin, "history");
}

}  // namespace
}  // namespace sce::regions_test

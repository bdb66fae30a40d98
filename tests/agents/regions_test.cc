// The search of a program with several regions.
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "strategy/ir/work.h"
#include "strategy/schedule/strategy_proto.h"
#include "tests/agents/fake_resources.h"

namespace sce::regions_test {
namespace {

Problem SoftmaxesSideBySide(const std::vector<int>& dims) {
  Graph graph;
  for (const int dim : dims) {
    const auto input = static_cast<int>(graph.tensors.size());
    graph.tensors.insert(graph.tensors.end(), 2, test::Matrix(2048, 4096));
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
  resources.spill_bytes = [](const std::string&) { return 400; };
  resources.judge.step_ms = [&](const std::string&) {
    return resources.judge.screened.size() == 1 ? 1.0 : 1.1;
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
  const auto recalled = std::ranges::find(all, "history", &Candidate::origin);
  ASSERT_NE(recalled, all.end());
  for (const Candidate& each : evolution.population().all()) {
    if (each.genes().regions.size() != 2) continue;
    EXPECT_LE(recalled->screening.region_ms(2), each.screening.region_ms(0));
    EXPECT_LE(recalled->screening.region_ms(0), each.screening.region_ms(1));
  }
}

}  // namespace
}  // namespace sce::regions_test

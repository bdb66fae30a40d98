#include "roofline/roofline.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "roofline/prior.h"
#include "roofline/ridge.h"
#include "roofline/validation.h"

namespace sce {
namespace {

Hardware Card(const char* name = "h200") {
  const Target target = FindTarget(name);
  return {target, DatasheetCeilings(target)};
}

LaunchProfile Copy(double bytes, int threads = 256, double in_flight_bytes = 64) {
  return {.skeleton = "copy",
          .work = {bytes, bytes, bytes / 4, 0, in_flight_bytes},
          .blocks = 1 << 14,
          .threads = threads,
          .registers = 32};
}

TEST(Ceilings, EveryTargetHasEstimates) {
  for (const std::string& name : TargetNames()) {
    const Ceilings ceilings = DatasheetCeilings(FindTarget(name));
    EXPECT_TRUE(ceilings.IsComplete()) << name;
    EXPECT_FALSE(ceilings.measured);
  }
  EXPECT_GT(Card("h200").ceilings.read_bytes_per_s, Card("h100").ceilings.read_bytes_per_s);
  EXPECT_LT(Card("rtx5090").ceilings.read_bytes_per_s, 1792e9);
}

TEST(Roofline, PlacesProblemsAndKernels) {
  const Ceilings ceilings{4e12, 2e12, 3e12, 50e12, 400e12, 900e12};
  const auto place = [&](double flops, Precision precision, double latency_ms = 0) {
    return Place({4'000'000'000, 2'000'000'000, flops}, ceilings, precision, latency_ms);
  };
  EXPECT_DOUBLE_EQ(place(0, Precision::kTf32).floor_ms, 2);
  EXPECT_DOUBLE_EQ(place(9e12, Precision::kTf32).floor_ms, 10);
  EXPECT_DOUBLE_EQ(place(9e12, Precision::kStrict).floor_ms, 30);
  EXPECT_EQ(place(0, Precision::kTf32, 3).zone, Zone::kMemory);
  EXPECT_EQ(place(2e12, Precision::kTf32, 3).zone, Zone::kMiddle);
  EXPECT_EQ(place(9e12, Precision::kTf32, 12).zone, Zone::kCompute);
  EXPECT_EQ(place(9e12, Precision::kTf32, 50).zone, Zone::kLatency);
  EXPECT_EQ(place(9e12, Precision::kTf32, 50).problem_zone, Zone::kCompute);
  EXPECT_EQ(Place({}, ceilings, Precision::kTf32).floor_ms, 0);
}

TEST(Occupancy, NamesWhatLimitsIt) {
  const auto expect = [](int threads, int registers, int64_t shared_bytes, int blocks,
                         std::string_view limit) {
    const Occupancy occupancy = OccupancyOf(
        {.threads = threads, .shared_bytes = shared_bytes, .registers = registers}, Card().target);
    EXPECT_EQ(occupancy.blocks_per_sm, blocks);
    EXPECT_EQ(occupancy.limited_by, limit);
  };
  expect(256, 32, 0, 8, "threads");
  expect(256, 33, 0, 6, "registers");
  expect(32, 16, 0, 32, "blocks");
  expect(128, 32, 113 << 10, 2, "shared memory");
  expect(128, 32, 114 << 10, 1, "shared memory");
  expect(1024, 72, 0, 0, "registers");
}

TEST(Prior, AGoodCopyIsNearTheCeilingAndEachFlawCosts) {
  const LaunchEstimate good = EstimateLaunch(Copy(4.3e9), Card());
  EXPECT_NEAR(good.total_ms, 1.05, 0.05);
  EXPECT_EQ(good.bound, Bound::kMemory);
  const auto expect_slower = [&](Bound bound, auto spoil) {
    LaunchProfile launch = Copy(4.3e9);
    spoil(launch);
    EXPECT_GT(EstimateLaunch(launch, Card()).total_ms, 1.3 * good.total_ms);
    EXPECT_EQ(EstimateLaunch(launch, Card()).bound, bound);
  };
  expect_slower(Bound::kLatency, [](auto& launch) { launch.work.bytes_in_flight_per_thread = 4; });
  expect_slower(Bound::kLatency, [](auto& launch) { launch.blocks = 8; });
  expect_slower(Bound::kCompute, [](auto& launch) { launch.work.scalar_ops *= 100; });
  expect_slower(Bound::kCompute, [](auto& launch) { launch.work.tensor_flops = 2e12; });
  expect_slower(Bound::kMemory, [](auto& launch) { launch.spill_bytes = 400; });
}

TEST(Ridge, FindsWeightsThroughTheOffsetsOfGroups) {
  std::vector<std::vector<RegressionRow>> groups(6);
  std::mt19937 random(1);
  for (auto& group : groups) {
    const double offset = static_cast<double>(random() % 100);
    for (int i = 0; i < 10; ++i) {
      const double a = static_cast<double>(random() % 7);
      const double b = static_cast<double>(random() % 5);
      group.push_back({{{"a", a}, {"b", b}}, offset + 2 * a - 3 * b});
    }
  }
  const Features weights = FitRidge(groups, 1e-6, 1e9);
  EXPECT_NEAR(weights.at("a"), 2, 1e-4);
  EXPECT_NEAR(weights.at("b"), -3, 1e-4);
}

TEST(Validation, RankCorrelationHandlesTies) {
  using Values = std::vector<double>;
  EXPECT_DOUBLE_EQ(RankCorrelation(Values{1, 2, 30}, Values{9, 5, 4}), -1);
  EXPECT_NEAR(RankCorrelation(Values{1, 2, 2, 3}, Values{1, 2, 3, 4}), std::sqrt(0.9), 1e-12);
  EXPECT_EQ(RankCorrelation(Values{1, 1}, Values{1, 2}), 0);
}

// A made-up device, on which time falls with a gene that the prior cannot see.
std::vector<CostSample> HiddenGeneSamples(int problems, double exponent = -0.3) {
  std::vector<CostSample> samples;
  for (int problem = 0; problem < problems; ++problem) {
    for (const int64_t stages : {3, 1, 6, 2, 5, 4}) {
      const CostProfile profile{{{"map", {{"ring", {{"stages", stages}}}}, {Copy(1e9 + problem)}}}};
      const double latency_ms =
          PriorMs(profile, Card()) * (2 + problem % 3) * std::pow(stages, exponent);
      samples.push_back({std::to_string(problem), "card", Card(), profile, latency_ms});
    }
  }
  return samples;
}

TEST(CostModel, WithNoHistoryItIsThePrior) {
  const CostProfile profile = HiddenGeneSamples(1)[0].profile;
  EXPECT_DOUBLE_EQ(CostModel().EstimateMs(profile, Card()), PriorMs(profile, Card()));
}

TEST(CostModel, WhatItLearnsCarriesOverToOtherProblems) {
  const std::vector<HeldOutProblem> scores = CrossValidate(HiddenGeneSamples(9), 3);
  ASSERT_EQ(scores.size(), 9);
  for (const HeldOutProblem& score : scores) {
    EXPECT_EQ(score.prior_correlation, 0);
    EXPECT_GT(score.model_correlation, 0.9);
  }
  // Alone, a problem has nothing to be fitted on.
  EXPECT_EQ(CrossValidate(HiddenGeneSamples(1)).at(0).model_correlation, 0);
}

TEST(CostModel, AProblemsOwnTimesOverruleTheHistory) {
  const CostModel fitted(HiddenGeneSamples(9));
  CostModel model = fitted;
  const std::vector<CostSample> own = HiddenGeneSamples(1, /*exponent=*/0.5);
  for (int round = 0; round < 45; ++round) {  // More than it keeps.
    for (const CostSample& sample : own) model.Observe(sample.profile, Card(), sample.latency_ms);
  }
  for (const CostSample& sample : own) {
    EXPECT_NEAR(model.EstimateMs(sample.profile, Card()) / sample.latency_ms, 1, 0.03);
  }
  EXPECT_GT(fitted.EstimateMs(own[1].profile, Card()), fitted.EstimateMs(own[2].profile, Card()));
}

}  // namespace
}  // namespace sce

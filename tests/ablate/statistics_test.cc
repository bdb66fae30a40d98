#include "experiments/ablate/statistics.h"

#include <gtest/gtest.h>

#include <cmath>

namespace sce::ablate {
namespace {

Record TwoArms() {
  return {
      .arms = {"full", "random"}, .seeds = {0, 1, 2}, .checkpoints = {4, 10}, .problems = {{1}}};
}

void Add(Record& record, const TrialKey& key, std::vector<Improvement> improvements) {
  record.searches[key] = {10, 0, std::move(improvements)};
}

TEST(Statistics, SearchesThatNeverGetThereAreCensoredAndNotDropped) {
  Record record = TwoArms();
  for (const uint64_t seed : record.seeds) Add(record, {1, "full", seed}, {{2, 1.02}, {7, 1.0}});
  Add(record, {1, "random", 0}, {{1, 4.0}, {7, 1.0}});
  Add(record, {1, "random", 1}, {{1, 4.0}, {9, 1.04}});
  Add(record, {1, "random", 2}, {{5, 2.0}});
  const Figures figures = Analyse(record);
  const ArmFigures& full = figures.arms.at(0);
  const ArmFigures& random = figures.arms.at(1);

  EXPECT_EQ(full.median, 2);
  EXPECT_EQ(random.reached, 1);
  EXPECT_EQ(random.median, std::nullopt);
  EXPECT_DOUBLE_EQ(random.capped_mean.value, 9);
  EXPECT_DOUBLE_EQ(random.full_needs.value, 2.0 / 9);
  EXPECT_EQ(random.generations[0].without_kernel, 1);
  EXPECT_DOUBLE_EQ(random.generations[0].time_over_best.value, 4);
  EXPECT_NEAR(random.generations[1].time_over_best.value, std::cbrt(2.08), 1e-12);
  EXPECT_NEAR(random.generations[0].full_saves.value, 1 - 1.02 / 4, 1e-12);
}

TEST(Statistics, IntervalsArePairedAndWidenWithTheProblems) {
  Record record = TwoArms();
  record.problems.push_back({2});
  for (const int problem : {1, 2}) {
    for (const uint64_t seed : record.seeds) {
      const double time_ms = 1 + static_cast<double>(seed) * (problem - 1);
      Add(record, {problem, "full", seed}, {{1, time_ms}});
      Add(record, {problem, "random", seed}, {{1, 2 * time_ms}});
    }
  }
  const Generation last = Analyse(record).arms.at(1).generations.back();
  EXPECT_NEAR(last.time_over_best.low, 2, 1e-12);  // A quarter of the draws have problem 1 twice.
  EXPECT_GT(last.time_over_best.high, 1.2 * last.time_over_best.value);
  EXPECT_NEAR(last.full_saves.low, 0.5, 1e-12);
  EXPECT_NEAR(last.full_saves.high, 0.5, 1e-12);
}

TEST(Statistics, ASeedCountsOnlyOnceEveryArmHasFinishedIt) {
  Record record = TwoArms();
  Add(record, {1, "full", 0}, {{1, 2.0}});
  Add(record, {1, "full", 1}, {{1, 1.0}});
  EXPECT_TRUE(Analyse(record).arms.empty());
  EXPECT_EQ(Analyse(record).left_out.size(), 1);
  Add(record, {1, "random", 0}, {{1, 2.0}});
  EXPECT_EQ(Analyse(record).arms.at(0).searches, 1);
  EXPECT_DOUBLE_EQ(Analyse(record).arms.at(0).generations[0].time_over_best.value, 2);
}

}  // namespace
}  // namespace sce::ablate

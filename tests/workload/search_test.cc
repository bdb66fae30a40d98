#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/files.h"
#include "workload/islands.h"
#include "workload/tuner.h"

namespace sce::workload {
namespace {

Trial Scored(int island, std::optional<double> score, int a = 1, int b = 1) {
  return {.island = island,
          .source = "int a = " + std::to_string(a) +
                    ";  // tunable: 1..5\nint b = " + std::to_string(b) + ";  // tunable: 1..3\n",
          .assessed = {score}};
}

std::vector<double> ScoresOf(const Ranking& ranking) {
  std::vector<double> scores;
  for (const Trial* trial : ranking) scores.push_back(trial->score());
  return scores;
}

TEST(Islands, StayApartUntilTheBestMigrateOneStep) {
  Islands islands({.islands = 3, .population = 2, .archive = 3}, Scored(0, -1));
  for (const Trial& trial : {Scored(1, 9), Scored(1, 5), Scored(2, 2), Scored(3, {})})
    islands.Add(trial);
  EXPECT_EQ(ScoresOf(islands.members(2)), (std::vector<double>{2, -1}));
  EXPECT_EQ(ScoresOf(islands.archive()), (std::vector<double>{9, 5, 2}));
  islands.Migrate();
  EXPECT_EQ(ScoresOf(islands.members(1)), (std::vector<double>{9, 5}));
  EXPECT_EQ(ScoresOf(islands.members(2)), (std::vector<double>{9, 2}));
  EXPECT_EQ(ScoresOf(islands.members(3)), (std::vector<double>{2, -1}));
}

TEST(Tuner, TakesNeighboursFirstAndThenEveryOtherChoiceOnce) {
  const Trial parent = Scored(1, 1, 3, 1);
  std::set<std::string> tried = {Digest(parent.source)};
  std::vector<std::string> changes;
  Random random(3);
  while (const std::optional<Tuned> child =
             Tune(TunablesOf(parent), /*exploring=*/false, tried, random)) {
    ASSERT_TRUE(tried.insert(Digest(child->source)).second);
    changes.push_back(child->change);
  }
  ASSERT_EQ(changes.size(), 14U);
  changes.resize(3);
  EXPECT_THAT(changes, ::testing::UnorderedElementsAre("a=2", "a=4", "b=2"));
}

TEST(Tuner, RecommendsWhatDidBestAndCountsFailuresAgainstAValue) {
  const TunableValues values = RecommendedValues(
      {Scored(1, 1, 1, 1), Scored(1, 5, 2, 1), Scored(1, 5, 1, 2), Scored(1, {}, 3, 3)});
  EXPECT_EQ(values, (TunableValues{{"a", "2"}, {"b", "2"}}));
  Random random(0);
  EXPECT_EQ(TakeValues(TunablesOf(Scored(1, 1)), values, 1, {}, random)->source,
            Scored(1, 1, 2, 2).source);
}

TEST(EvaluatorFiles, TakePythonsJsonAndRefuseAPassWithNoScore) {
  const std::string pass = R"({"correct": true, "error": null})";
  const Assessed assessed = ReadAssessed(
      R"({"combined_score": -2, "public": {"a": -Infinity, "b": "\"NaN"}, "text_feedback": ["x"]})",
      pass);
  EXPECT_EQ(assessed.score, -2);
  EXPECT_EQ(assessed.metrics, R"({"a":null,"b":"\"NaN"})");
  EXPECT_EQ(assessed.feedback, R"(["x"])");
  EXPECT_FALSE(ReadAssessed(R"({"combined_score": 7})", R"({"correct": false})").score);
  for (const std::string& metrics : std::vector<std::string>{
           "", "[]", "{}", R"({"combined_score": NaN})", R"({"combined_score": "1"})",
           R"({"combined_score": 1, "public": )" + std::string(99, '[') + std::string(99, ']') +
               "}"}) {
    EXPECT_THROW(ReadAssessed(metrics, pass), InputError) << metrics;
  }
  EXPECT_THROW(ReadAssessed(R"({"combined_score": 1})", R"({"correct": "no"})"), InputError);
}

TEST(WorkloadSettings, AnyTextSurvivesTheirFile) {
  const TempDir folder;
  const std::vector<std::string> pieces = {"'", "\"",    "\\", " ", "#",  ": ",   ",",
                                           "[", "{{x}}", "é",  "~", "\n", "null", "\t"};
  Random random(5);
  for (int trial = 0; trial < 40; ++trial) {
    Settings written{.pass_pattern = "", .rank_weights = {random.Uniform(), 3}};
    for (size_t count = random.Below(6); count > 0; --count) {
      written.pass_pattern += pieces[random.Below(pieces.size())];
    }
    written.arguments = {written.pass_pattern, "-n"};
    WriteFileAtomically(folder.path() / "w.yaml", FormatSettings(SettingsOf(written)));
    Settings read;
    for (const Assignment& assignment : ReadAssignments(folder.path() / "w.yaml")) {
      ASSERT_TRUE(Assign(SettingsOf(read), assignment));
    }
    EXPECT_EQ(read.pass_pattern, written.pass_pattern);
    EXPECT_EQ(read.arguments, written.arguments);
    EXPECT_EQ(read.rank_weights, written.rank_weights);
  }
}

}  // namespace
}  // namespace sce::workload

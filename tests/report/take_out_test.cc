#include "report/take_out.h"

#include <gtest/gtest.h>

#include "tests/agents/fake_resources.h"

namespace sce::report {
namespace {

TEST(TakeOut, EachTechniqueIsTimedWithoutItOrSaysWhyNot) {
  test::FakeResources fake;
  fake.judge.step_ms = [](const std::string& strategy) {
    return test::Has(strategy, "vector_access") ? 1 : 3;
  };
  fake.judge.screen = [](const std::string& strategy) {
    return Verdict{test::Has(strategy, "warp_shuffle") ? Reason::kAccepted : Reason::kFault, "no"};
  };
  const Task task = test::FakeTask(test::SoftmaxProblem());
  const SearchResources resources = fake.Get();
  Translator translator(task, resources.compile, resources.pool);
  const Genes genes = {{"vector_access", {{"width", 4}}}, {"warp_shuffle", {}}};
  const Draft winner = std::get<Draft>(translator.Plan({.regions = {{"row", genes}}}));

  const Worth worth = TakeOutEach(task, winner, translator, resources);
  std::map<std::string, TakenOut> without;
  for (const TakenOut& taken : worth.techniques) without[taken.technique] = taken;
  EXPECT_EQ(worth.winner_ms, 1);
  EXPECT_EQ(without.at("vector_access").time_ms, 3);
  EXPECT_EQ(without.at("warp_shuffle").time_ms, 0);
  EXPECT_EQ(without.at("warp_shuffle").why_not, "fault: no");
  EXPECT_EQ(without.at("row_tile").why_not, "this kind of kernel always has it");
}

}  // namespace
}  // namespace sce::report

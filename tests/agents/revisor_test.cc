// Each test plants one kind of fault in a given strategy, so only a repair can give a winner.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agents/fake_resources.h"

namespace sce::test {
namespace {

class RevisorTest : public ::testing::Test {
 protected:
  const Population& Mend(const Genes& genes) {
    SearchOptions options = SmallSearch();
    options.seeds = 0;
    options.epochs = 0;
    const ProgramGenes given{.regions = {{"row", genes}}};
    evolution_.emplace(task_, options, fake_.Get());
    evolution_->Run({&given, 1});
    return evolution_->population();
  }

  static void ExpectRepaired(const Population& population, const std::string& repair) {
    const Candidate* elite = population.Elite();
    ASSERT_NE(elite, nullptr);
    EXPECT_EQ(elite->origin, "repair");
    EXPECT_THAT(elite->repairs, ::testing::Contains(::testing::StartsWith(repair)));
    EXPECT_EQ(population.Lineage(*elite).front()->origin, "given");
  }

  const Genes wide_ = {{"row_tile", {{"threads", 1024}, {"threads_per_row", 1024}}}};
  const Task task_ = FakeTask(SoftmaxProblem());
  FakeResources fake_;
  std::optional<Evolution> evolution_;
};

TEST_F(RevisorTest, GivesASpillingKernelMoreRegisters) {
  const auto cramped = [](const std::string& strategy) { return Has(strategy, "threads=1024"); };
  fake_.spill_bytes = [&](const std::string& strategy) { return cramped(strategy) ? 400 : 0; };
  fake_.judge.step_ms = [&](const std::string& strategy) { return cramped(strategy) ? 9 : 1; };
  ExpectRepaired(Mend(wide_), "spills: row_tile.threads 1024 -> 512");
}

TEST_F(RevisorTest, ShrinksALaunchThatTheDriverRefuses) {
  fake_.judge.screen = [](const std::string& strategy) -> Verdict {
    return {.reason = Has(strategy, "threads=1024") ? Reason::kLaunchFailed : Reason::kAccepted};
  };
  ExpectRepaired(Mend(wide_), "launch limit: row_tile.threads 1024 -> 512");
}

TEST_F(RevisorTest, DropsTheAlgorithmThatMissesThePrecision) {
  fake_.judge.verify = [](const std::string& strategy) -> Verdict {
    if (!Has(strategy, "online_softmax")) return {.reason = Reason::kAccepted};
    return {.reason = Reason::kWrongResult, .relative_error = 3e-5, .limit = 1e-5};
  };
  ExpectRepaired(Mend({{"online_softmax", {}}, {"streaming_access", {}}}),
                 "precision miss: online_softmax off");
}

// Split products are faster, and pass every draw but the first that they are given.
TEST(Revisor, TrustsNoLuckyPassOfAMathUnitThatHasMissed) {
  Graph graph{.tensors = {Matrix(2048, 2048), Matrix(2048, 2048)}};
  graph.inputs.push_back({"x", InputKind::kUser, 0, ""});
  graph.operations.push_back(test::Product(0, 0, 1));
  graph.outputs.push_back({1});
  Task task = FakeTask({.id = 1, .graph = std::make_shared<const Graph>(std::move(graph))});
  task.precision = Precision::kStrict;
  FakeResources fake;
  fake.judge.step_ms = [](const std::string& strategy) {
    return Has(strategy, "split_products") ? 1 : 9;
  };
  int verifications = 0;
  fake.judge.verify = [&](const std::string&) -> Verdict {
    if (verifications++ > 0) return {.reason = Reason::kAccepted};
    return {.reason = Reason::kWrongElements, .relative_error = 5e-6, .limit = 1e-5};
  };
  Evolution evolution(task, SmallSearch(), fake.Get());
  evolution.Run({});
  ASSERT_NE(evolution.population().Elite(), nullptr);
  EXPECT_THAT(evolution.population().Elite()->screening.strategy(),
              ::testing::Not(::testing::HasSubstr("split_products")));
}

TEST_F(RevisorTest, DropsWhatDoesNotCompileAndKeepsTheError) {
  fake_.compiles = [](const std::string& strategy) { return !Has(strategy, "streaming_access"); };
  const Population& population = Mend({{"streaming_access", {}}});
  EXPECT_EQ(population.all().front().screening.detail(), "kernel.cu(3): error: planted");
  ExpectRepaired(population, "broken: streaming_access off");
}

TEST_F(RevisorTest, GivesUpAfterItsTries) {
  fake_.judge.verify = [](const std::string&) -> Verdict { return {.reason = Reason::kFault}; };
  const Population& population = Mend(wide_);
  EXPECT_EQ(population.Elite(), nullptr);
  EXPECT_EQ(population.all().size(), 1 + 2 + 1);
  EXPECT_EQ(population.all().back().origin, "plain");
}

}  // namespace
}  // namespace sce::test

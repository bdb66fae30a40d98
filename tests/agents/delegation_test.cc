#include "agents/delegation.h"

#include <gtest/gtest.h>

#include "run/history_records.h"
#include "tests/agents/fake_resources.h"

namespace sce::test {
namespace {

// Native regions take `native_ms`. PyTorch takes half of that along the rows, and twice along the
// columns.
std::set<int> Delegated(const std::vector<int>& dims, double native_ms, bool allowed = true,
                        const FakeJudge::Rule& verify = FakeJudge::Accept) {
  const Task task = FakeTask(SoftmaxProblem(dims));
  FakeResources fake;
  fake.judge.verify = verify;
  fake.judge.step_ms = [&](const std::string& step) {
    if (!Has(step, "aten._softmax")) return native_ms;
    return Has(step, R"(["dim",1])") ? native_ms / 2 : native_ms * 2;
  };
  SearchOptions options = SmallSearch();
  options.epochs = 0;
  options.seeds = 1;
  options.pytorch_regions = allowed;
  Evolution evolution(task, options, fake.Get());
  evolution.Run();
  EXPECT_EQ(EpochRecords(task, evolution.population(), 0).size(), 1);
  return evolution.population().Elite()->plan->program.cut.in_pytorch;
}

TEST(Delegation, LeavesToPyTorchOnlyWhatItRunsFaster) {
  EXPECT_EQ(Delegated({1, 0, 1}, 1), std::set({1, 3}));
  EXPECT_EQ(Delegated({1}, 1), std::set({1}));
  EXPECT_EQ(Delegated({0}, 1), std::set<int>());
}

TEST(Delegation, HappensOnlyOnRequest) { EXPECT_EQ(Delegated({1}, 1, false), std::set<int>()); }

TEST(Delegation, CountsTheHostsTime) { EXPECT_EQ(Delegated({1, 0, 1}, 0.004), std::set<int>()); }

TEST(Delegation, MustBeVerifiedToo) {
  const auto rejects_pytorch = [](const std::string& step) -> Verdict {
    return {.reason = Has(step, "aten.") ? Reason::kWrongResult : Reason::kAccepted};
  };
  EXPECT_EQ(Delegated({1}, 1, true, rejects_pytorch), std::set<int>());
}

}  // namespace
}  // namespace sce::test

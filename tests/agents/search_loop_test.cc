#include "agents/search_loop.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace sce {
namespace {

// Epoch 2 runs in its own way, and round 1.2 has no children. Round 1.1 needs two repairs.
class ScriptedSearch : public Search {
 public:
  bool GoesOnTo(Round round) override { return round < Round{3, 2}; }
  bool BeginEpoch(int epoch) override { return epoch != 2; }
  bool Breed(Round round) override {
    steps += fmt::format("{}.{} ", round.epoch, round.generation);
    repairs_ = round.epoch == 1 ? 2 : 0;
    return round != Round{1, 2};
  }
  void Evaluate() override { steps += "evaluate "; }
  bool Repair(int attempt) override { return attempt <= repairs_; }
  void Select() override { steps += "select "; }
  void CloseEpoch() override { steps += "| "; }

  std::string steps;

 private:
  int repairs_ = 0;
};

TEST(SearchLoop, TakesEachStepUntilTheSearchEnds) {
  ScriptedSearch search;
  RunEpochs(search, 5, 2);
  EXPECT_EQ(search.steps, "1.1 evaluate evaluate evaluate select 1.2 | | 3.1 evaluate select | ");
}

}  // namespace
}  // namespace sce

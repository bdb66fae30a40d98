#include <gmock/gmock.h>

#include "tests/tensor/programs.h"

namespace sce::tensor_test {
namespace {

const test::CheckOptions kTf32Class = {.precision = Precision::kTf32};

Genes Fused(const char* softmax) {
  return {{"block_tile", {{"m", 64}, {"n", 64}}},
          {"tensor_cores", {}},
          {"wgmma", {}},
          {"bulk_copy", {}},
          {"skip_masked_tiles", {}},
          {softmax, {}}};
}

TEST(Attention, RandomShapesAndGenesMatchTheInterpreter) {
  for (int seed = 0; seed < CaseCount(6); ++seed) {
    std::mt19937_64 random(seed);
    AttentionShape shape = RandomAttention(random);
    if (seed % 7 == 4) shape.type = seed % 3 == 1 ? DType::kBF16 : DType::kF16;
    const Program program = AttentionProgram(shape);
    const test::CheckOptions options = {
        .target = seed % 5 == 3 ? "sm_86" : "h100",
        .precision = seed % 3 == 2 ? Precision::kStrict : Precision::kTf32};
    const Genes genes = RandomGenes(random, program, options, {"tensor_cores"});
    const ProgramPlan plan = PlanForTinyChip(program, genes, options).value();
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options))
        << seed << ": " << ToString(plan.regions[0].realised);
  }
}

TEST(Attention, TwoPassesTakeOneQueryOrOneKey) {
  for (const auto& [queries, keys] : {std::pair(1, 75), {75, 1}}) {
    const Program program = AttentionProgram({2, queries, keys, 16, 16, false, DType::kBF16});
    EXPECT_TRUE(test::EmulatesCorrectly(program, Fused("two_pass_softmax"), {})) << queries;
  }
}

TEST(Attention, WorksWithoutTensorCores) {
  EXPECT_TRUE(test::EmulatesCorrectly(AttentionProgram({2, 20, 33, 9, 12, true}), {}));
}

TEST(Attention, SkipsTheChunksThatAMaskHides) {
  const Program program = AttentionProgram({1, 190, 190, 16, 16, true});
  const ProgramPlan plan = test::PlanFor(program, Fused("online_softmax"), kTf32Class);
  const std::vector<Table>& tables = plan.regions[0].kernels.at(2).tables;
  EXPECT_THAT(tables.at(0).values, ::testing::ElementsAre(0, 0, 0));
  EXPECT_THAT(tables.at(1).values, ::testing::ElementsAre(1, 2, 3));
  EXPECT_TRUE(test::EmulatesCorrectly(plan, kTf32Class));
}

TEST(Attention, AMaskHidesANaNAmongTheKeysButNotAmongTheValues) {
  for (const DType type : {DType::kF32, DType::kBF16}) {
    const Program program = AttentionProgram({1, 130, 130, 8, 8, true, type});
    for (const int buffer : {0, 1, 2}) {
      const test::CheckOptions options = {
          .adjust_inputs = [&](test::Memory& memory) { memory[buffer][100 * 8 + 3] = NAN; }};
      for (const char* softmax : {"online_softmax", "two_pass_softmax"}) {
        EXPECT_TRUE(test::EmulatesCorrectly(program, Fused(softmax), options)) << softmax << buffer;
      }
    }
  }
}

// One key wins each row by far, in the first, a middle or the last chunk.
TEST(Attention, MergesChunksOfVeryDifferentScores) {
  constexpr int64_t kDepth = 8;
  const Program program = AttentionProgram({1, 8, 150, kDepth, kDepth});
  test::CheckOptions options = kTf32Class;
  options.adjust_inputs = [](test::Memory& memory) {
    std::ranges::fill(memory[0], 0);
    for (int64_t i = 0; i < kDepth; ++i) {
      memory[0][i * kDepth + i] = 60000;
      memory[1][i * 20 * kDepth + i] = 60000;
    }
  };
  for (const char* softmax : {"online_softmax", "two_pass_softmax"}) {
    EXPECT_TRUE(test::EmulatesCorrectly(program, Fused(softmax), options)) << softmax;
  }
}

TEST(Attention, KeepsTheRangeOfFloat32) {
  const Program program = AttentionProgram({1, 8, 150, 8, 8});
  test::CheckOptions options = kTf32Class;
  options.adjust_inputs = [](test::Memory& memory) {
    for (double& value : memory[2]) value *= 1e6;
  };
  for (const char* softmax : {"online_softmax", "two_pass_softmax"}) {
    ProgramPlan plan = test::PlanFor(program, Fused(softmax), options);
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << softmax;
    plan.regions[0].kernels.pop_back();
    EXPECT_FALSE(test::EmulatesCorrectly(plan, options)) << softmax;
  }
}

}  // namespace
}  // namespace sce::tensor_test

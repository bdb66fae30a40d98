// The forms of attention that read 16-bit operands at their source.
#include <gmock/gmock.h>

#include "strategy/kernels/matmul/index_arithmetic.h"
#include "tests/tensor/programs.h"

namespace sce::tensor_test {
namespace {

using ::testing::ElementsAre;

constexpr const char* kDirectForms[] = {"split_keys", "overlap_softmax"};

Genes DirectForm(const char* form, int64_t m = 16, int64_t ways = 2) {
  return {{"block_tile", {{"m", m}, {"n", 64}}},
          {"tensor_cores", {}},
          {"grouped_heads", {}},
          {"skip_masked_tiles", {}},
          {form, {{"ways", ways}}}};
}

// Each `group` of batches shares the keys and values of its first.
Program Grouped(const AttentionShape& shape, int64_t group) {
  using namespace tensor;  // NOLINT(google-build-using-namespace)
  Program program = AttentionProgram(shape);
  auto& attention = std::get<AttentionRegion>(program.regions[0]);
  const Expr first = Var(0, shape.batch) / group * group;
  const Expr keys[] = {first, Var(1, shape.keys), Var(2, shape.depth)};
  const Expr values[] = {first, Var(1, shape.value_depth), Var(2, shape.keys)};
  attention.key = SubstituteVars(attention.key, keys);
  attention.values = SubstituteVars(attention.values, values);
  return program;
}

// One query sees the first lengths[batch] of 4 pages of 48 keys, which table[batch] lists.
Program PagedProgram() {
  using namespace tensor;  // NOLINT(google-build-using-namespace)
  constexpr int64_t kPage = 48, kKeys = 4 * kPage, kDepth = 16;
  Program program = AttentionProgram({2, 1, kKeys, kDepth, kDepth, false, DType::kBF16});
  program.buffers.push_back({"table", BufferRole::kInput, DType::kI64, 8});
  program.buffers.push_back({"lengths", BufferRole::kInput, DType::kI64, 2});
  const auto integer = [](int buffer, const Expr& at) {
    return Cast(Load(buffer, DType::kI64, at), DType::kIndex);
  };
  const auto paged = [&](int buffer, const Expr& key, const Expr& column) {
    const Expr page = integer(4, Var(0, 2) * 4 + key / kPage);
    const Expr safe = Binary(Op::kMin, Binary(Op::kMax, page, IndexConst(0)), IndexConst(7));
    return CheckIndex(Binary(Op::kLt, page, IndexConst(8)),
                      Load(buffer, DType::kBF16, (safe * kPage + key % kPage) * kDepth + column));
  };
  auto& attention = std::get<AttentionRegion>(program.regions[0]);
  attention.key = paged(1, Var(1, kKeys), Var(2, kDepth));
  attention.values = paged(2, Var(2, kKeys), Var(1, kDepth));
  attention.score = Select(Binary(Op::kLt, Var(2, kKeys), integer(5, Var(0, 2))), attention.score,
                           FloatConst(-INFINITY));
  return program;
}

TEST(DirectAttention, RandomShapesAndGenesMatchTheInterpreter) {
  for (int seed = 0; seed < CaseCount(4); ++seed) {
    std::mt19937_64 random(seed);
    const bool splits = seed % 2 == 0;
    const auto depth = [&] {
      return seed % 4 < 2 ? 8 * Between(random, 1, seed < 4 ? 12 : 32) : Between(random, 5, 90);
    };
    const int64_t group = Between(random, 1, 3);
    const AttentionShape shape = {group * Between(random, 1, 2),
                                  Between(random, 1, splits ? 30 : 260),
                                  Between(random, 5, 300),
                                  depth(),
                                  depth(),
                                  random() % 2 == 0,
                                  seed % 3 == 0 ? DType::kF16 : DType::kBF16};
    const Program program = Grouped(shape, group);
    const test::CheckOptions options = {.target = seed % 4 == 2 ? "sm_86" : "h100"};
    Genes genes = RandomGenes(random, program, options, {"tensor_cores", kDirectForms[seed % 2]});
    genes["split_keys"]["ways"] = Between(random, 1, 11);
    if (!splits) genes.erase("split_keys");
    const ProgramPlan plan = PlanForTinyChip(program, genes, options).value();
    const Genes& realised = plan.regions[0].realised;
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << seed << ": " << ToString(realised);
    EXPECT_THAT(PlanForTinyChip(program, realised, options).value().regions[0].repairs,
                ::testing::IsEmpty());
  }
}

TEST(DirectAttention, MasksOnlyTheChunksThatAnEdgeCrosses) {
  const Program program = AttentionProgram({1, 300, 300, 16, 16, true, DType::kBF16});
  const ProgramPlan plan = test::PlanFor(program, DirectForm("overlap_softmax", 128));
  ASSERT_EQ(plan.regions[0].kernels.size(), 1);
  const std::vector<Table>& tables = plan.regions[0].kernels[0].tables;
  EXPECT_THAT(tables.at(1).values, ElementsAre(2, 4, 5));
  EXPECT_THAT(tables.at(3).values, ElementsAre(0, 2, 4));
}

// Batches see a run of the keys each: the middle, all, or none.
TEST(DirectAttention, ScansAMaskFromDataAndReadsOnlyWhatItLeaves) {
  using namespace tensor;  // NOLINT(google-build-using-namespace)
  constexpr int64_t kQueries = 140, kKeys = 300, kDepth = 16;
  for (const bool causal : {false, true}) {
    Program program = AttentionProgram({6, kQueries, kKeys, kDepth, kDepth, causal, DType::kBF16});
    program.buffers.push_back({"mask", BufferRole::kInput, DType::kBool, 3 * kKeys});
    auto& attention = std::get<AttentionRegion>(program.regions[0]);
    attention.zero_masked_rows = true;
    attention.score = Select(Load(4, DType::kBool, Var(0, 6) / 2 * kKeys + Var(2, kKeys)),
                             attention.score, FloatConst(-INFINITY));
    const test::CheckOptions options = {.adjust_inputs = [](test::Memory& memory) {
      for (int64_t i = 0; i < 3 * kKeys; ++i) memory[4][i] = (i >= 70 && i < 250) || i / kKeys == 1;
    }};
    Genes genes = DirectForm("overlap_softmax", 128);
    genes["scan_mask"];
    const ProgramPlan plan = PlanForTinyChip(program, genes, options).value();
    EXPECT_EQ(plan.regions[0].kernels.at(0).blocks, causal ? 6 : 3);
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options));

    test::Memory memory;
    for (const Buffer& buffer : plan.program.buffers) memory.emplace_back(buffer.elements, 1.0);
    options.adjust_inputs(memory);
    memory[2][0] = NAN;
    memory = test::Emulated(plan, memory);
    EXPECT_EQ(memory[3][(kQueries - 1) * kDepth], 1.0);
    const std::vector<double> first(memory[5].size() < 96 ? memory[5] : memory[6]);
    EXPECT_THAT(std::vector(first.begin(), first.begin() + 2), ElementsAre(1, causal ? 2 : 4));
  }
}

// One key wins each row by far, in the first, a middle or the last chunk.
TEST(DirectAttention, MergesHugeScores) {
  constexpr int64_t kDepth = 8;
  Program program = AttentionProgram({1, 8, 150, kDepth, kDepth, false, DType::kBF16});
  const test::CheckOptions options = {.adjust_inputs = [](test::Memory& memory) {
    std::ranges::fill(memory[0], 0);
    for (int64_t i = 0; i < kDepth; ++i) {
      memory[0][i * kDepth + i] = 0x1.4p20;
      memory[1][i * 20 * kDepth + i] = 0x1.cp20;
    }
  }};
  for (const char* form : kDirectForms) {
    EXPECT_TRUE(test::EmulatesCorrectly(program, DirectForm(form), options)) << form;
  }
}

TEST(DirectAttention, ReadsOnlyThePagesInUseYetChecksTheWholeTable) {
  const Program program = PagedProgram();
  const ProgramPlan plan = test::PlanFor(program, DirectForm("split_keys"));
  const auto with_last_page = [](double page) {
    return test::CheckOptions{.adjust_inputs = [=](test::Memory& memory) {
      memory[4] = {5, 0, 3, 2, 6, 1, 4, page};
      memory[5] = {170, 30};
    }};
  };
  EXPECT_TRUE(test::EmulatesCorrectly(plan, with_last_page(7)));

  test::Memory memory;
  for (const Buffer& buffer : plan.program.buffers) memory.emplace_back(buffer.elements, 1.0);
  with_last_page(7).adjust_inputs(memory);
  memory[2].back() = NAN;
  EXPECT_THAT(test::Emulated(plan, memory)[3], ::testing::Each(1.0));
  with_last_page(8).adjust_inputs(memory);
  EXPECT_THROW(test::Emulated(plan, memory), std::runtime_error);
}

TEST(DirectAttention, FirstSeedsKeepEverythingInRegisters) {
  const std::pair<const char*, int64_t> cases[] = {{"h100", 2048}, {"a100", 1}};
  for (const auto& [target, queries] : cases) {
    const Program program = Grouped({32, queries, 2048, 128, 128, queries > 1, DType::kBF16}, 4);
    const test::CheckOptions options = {.target = target};
    const Genes seed = FirstSeed(program, options);
    EXPECT_TRUE(seed.contains(queries > 1 ? "overlap_softmax" : "grouped_heads"));
    for (const test::GpuKernel& kernel : test::CompileForGpu(program, seed, options)) {
      EXPECT_EQ(kernel.resources.stack_bytes, 0) << target;
      EXPECT_THAT(kernel.log, ::testing::Not(::testing::HasSubstr("Performance Loss")));
    }
  }
}

}  // namespace
}  // namespace sce::tensor_test

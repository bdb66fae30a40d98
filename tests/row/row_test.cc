// Runs row kernels in the emulator, against the interpreter.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "tests/row/random_genes.h"
#include "tests/row/regions.h"

namespace sce::test {
namespace {

using enum RowKind;

Genes Tuned(int threads, int team, Genes genes) {
  genes.insert({{"row_tile", {{"threads", threads}, {"threads_per_row", team}}},
                {"vector_access", {{"width", 4}}},
                {"loads_in_flight", {{"count", 2}}},
                {"warp_shuffle", {}}});
  return genes;
}

// Also checks that none of the genes was repaired away.
void ExpectCorrect(const Program& program, const Genes& genes,
                   std::function<void(Memory&)> adjust_inputs = {}) {
  CheckOptions options;
  options.adjust_inputs = std::move(adjust_inputs);
  const Target target = FindTarget(options.target);
  const auto plan = std::get<RegionPlan>(
      RowScheduler().resolve({program.regions[0], program.buffers, target, {}}, genes));
  EXPECT_THAT(plan.repairs, testing::IsEmpty());
  EXPECT_TRUE(EmulatesCorrectly(PlanOf(program, plan), options));
}

TEST(Row, ClusterHoldsPeeledSoftmaxWithSpecialValues) {
  constexpr int kLength = 4301;
  ExpectCorrect(RowProgram(kSoftmax, {.slabs = 5, .length = kLength}),
                Tuned(64, 64,
                      {{"peel_rows", {}},
                       {"online_softmax", {}},
                       {"hold_in_registers", {{"vectors", 3}}},
                       {"hold_in_shared", {{"vectors", 3}}},
                       {"async_copy", {}},
                       {"cluster_rows", {{"blocks", 2}}},
                       {"reverse_sweep", {}}}),
                [](Memory& memory) {
                  std::vector<double>& x = memory[0];
                  std::fill_n(x.begin(), 2 * kLength - 3, -INFINITY);
                  x[2 * kLength] = NAN;
                  x[4 * kLength - 1] = INFINITY;
                  for (int i = 0; i < kLength; ++i) x[4 * kLength + i] = 1e6 + i % 7;
                });
}

// More parts than the emulator runs at once, so blocks must stand in for each other.
TEST(Row, GridNormKeepsSmallVarianceBesideLargeMean) {
  constexpr int kLength = 9000;
  ExpectCorrect(RowProgram(kLayerNorm, {.slabs = 3, .length = kLength}),
                Tuned(64, 64,
                      {{"single_pass_moments", {}},
                       {"hold_in_registers", {{"vectors", 2}}},
                       {"hold_in_shared", {{"vectors", 1}}},
                       {"grid_rows", {}}}),
                [](Memory& memory) {
                  std::vector<double>& x = memory[0];
                  for (int i = 0; i < kLength; ++i) x[i] = RoundTo(DType::kF32, x[i] + 50);
                  std::fill_n(x.begin() + kLength, kLength, 12345.5);
                });
}

TEST(Row, SplitColumnsFindFirstOfTiesAndNaN) {
  ExpectCorrect(RowProgram(kArgMax, {.slabs = 2, .length = 77, .columns = 44}),
                Tuned(64, 4, {{"column_form", {}}, {"split_rows", {{"vectors_per_thread", 4}}}}),
                [](Memory& memory) {
                  std::vector<double>& x = memory[0];
                  for (size_t i = 0; i < x.size(); ++i) {
                    x[i] = i % 44 == 0 ? -INFINITY : i % 301 < 2 ? NAN : std::round(x[i]);
                  }
                });
}

TEST(Row, FoldedLinesUseVectorsAndFindFirstOfTiesAndNaN) {
  const Genes genes = Tuned(64, 4, {{"column_form", {}}, {"fold_lines", {{"lines", 4}}}});
  for (const RowKind kind : {kSum, kArgMin}) {
    const Program program = RowProgram(kind, {.slabs = 2, .length = 36, .columns = 43});
    const RegionPlan plan = PlanFor(program, genes).regions[0];
    EXPECT_EQ(ParameterOr(plan.realised, "fold_lines", "lines", 0), 4);
    EXPECT_NE(CompileForGpu(program, genes).front().ptx_text.find(".v4."), std::string::npos);
    ExpectCorrect(program, genes, [](Memory& memory) {
      std::vector<double>& x = memory[0];
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] = i % 43 == 0 ? INFINITY : i % 301 == 2 ? NAN : std::round(x[i]);
      }
    });
  }
}

TEST(Row, SplitBatchNormHandsResultsOn) {
  ExpectCorrect(RowProgram(kLayerNorm, {.slabs = 3, .length = 260, .runs = 7}),
                Tuned(64, 32,
                      {{"single_pass_moments", {}},
                       {"split_rows", {{"vectors_per_thread", 4}}},
                       {"reverse_sweep", {}},
                       {"short_stores", {}},
                       {"interleave_rows", {}}}));
}

TEST(Row, ColumnTotalsKeepSmallVarianceBesideLargeMeanAndSpike) {
  constexpr int kColumns = 44;
  for (const RowKind kind : {kSum, kLayerNorm}) {
    Genes genes = Tuned(64, 8,
                        {{"column_form", {}},
                         {"column_totals", {{"blocks", 1}}},
                         {"split_rows", {{"vectors_per_thread", 4}}}});
    genes.erase("warp_shuffle");
    if (kind == kLayerNorm) genes["single_pass_moments"];
    ExpectCorrect(RowProgram(kind, {.slabs = 2, .length = 1203, .columns = kColumns}), genes,
                  [](Memory& memory) {
                    std::vector<double>& x = memory[0];
                    for (size_t i = 0; i < x.size(); i += kColumns)
                      x[i] = RoundTo(DType::kF32, x[i] + 50);
                    x.back() = 1e4;
                    x[1] = INFINITY;
                    x[2] = NAN;
                  });
  }
}

// Most threads' last batch lies past the end.
TEST(Row, ColumnTotalsAreNotCentredOnAnOutlierInTheLastLine) {
  constexpr int kColumns = 8;
  Genes genes = Tuned(64, 32,
                      {{"column_form", {}},
                       {"column_totals", {{"blocks", 1}}},
                       {"single_pass_moments", {}},
                       {"split_rows", {{"vectors_per_thread", 4}}}});
  genes.erase("warp_shuffle");
  ExpectCorrect(RowProgram(kLayerNorm, {.slabs = 66, .length = 1027, .columns = kColumns}), genes,
                [](Memory& memory) {
                  for (size_t end = memory[0].size(); end > 0; end -= size_t{1027} * kColumns)
                    std::fill_n(&memory[0][end - kColumns], kColumns,
                                RoundTo(DType::kF32, 12345.678));
                });
}

TEST(Row, AdjacentRunsOfOddLengthUseVectors) {
  ExpectCorrect(RowProgram(kLayerNorm, {.length = 101, .runs = 7}),
                Tuned(64, 64, {{"peel_rows", {}}}));
}

// One running float32 sum of these would be off by 1e-4.
TEST(Row, LongSumOfOneThreadStaysAccurate) {
  ExpectCorrect(RowProgram(kSum, {.length = 16000}),
                {{"row_tile", {{"threads", 64}, {"threads_per_row", 1}}}},
                [](Memory& memory) { std::ranges::fill(memory[0], RoundTo(DType::kF32, 0.1)); });
}

TEST(Row, RandomRegionsAndGenes) {
  const Target target = FindTarget("h100");
  for (int seed = 0; seed < 6; ++seed) {
    Dice dice(seed);
    const auto kind = static_cast<RowKind>(dice.Between(0, static_cast<int>(kNormOfSoftmax)));
    RowShape shape{.slabs = dice.Pick<int64_t>({1, 2, 5, 19}),
                   .columns = dice.Pick<int64_t>({1, 1, 1, 3, 8, 36}),
                   .runs = dice.Pick<int64_t>({1, 1, 1, 3}),
                   .input_offset = dice.Pick<int64_t>({0, 0, 1}),
                   .type = dice.Pick<DType>({DType::kF32, DType::kF32, DType::kF16, DType::kF64})};
    if (kind <= kArgMin && dice.OneIn(3)) shape.type = dice.Pick<DType>({DType::kI64, DType::kI32});
    const int64_t longest = 12000 / (shape.slabs * shape.columns * shape.runs) + 1;
    shape.length = dice.Between(1, dice.OneIn(4) ? 40 : longest) * dice.Pick<int64_t>({1, 4});
    const Program program = RowProgram(kind, shape);
    const ScheduleContext context{program.regions[0], program.buffers, target, {}};
    const Genes genes = dice.OneIn(4) ? dice.Pick(RowScheduler().seeds(context))
                                      : dice.AnyGenes(RowScheduler().techniques(context));
    const auto plan = std::get<RegionPlan>(RowScheduler().resolve(context, genes));
    EXPECT_TRUE(EmulatesCorrectly(PlanOf(program, plan)))
        << "kind " << static_cast<int>(kind) << " of " << NameOf(shape.type) << " " << shape.runs
        << " x " << shape.slabs << " x " << shape.length << " x " << shape.columns << " with "
        << Describe(plan.realised);
  }
}

}  // namespace
}  // namespace sce::test

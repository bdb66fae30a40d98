#include <gmock/gmock.h>

#include "strategy/schedule/resolve.h"
#include "tests/codegen/programs.h"

namespace sce::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(Map, PlainKernel) { EXPECT_TRUE(EmulatesCorrectly(Relu(1000), {})); }

TEST(Map, RaggedAndTinySizes) {
  for (const int64_t elements : {1, 3, 512, 1539}) {
    EXPECT_TRUE(EmulatesCorrectly(Relu(elements), Vectorized(4))) << elements;
  }
}

TEST(Map, PersistentGridCoversEveryTile) {
  const ProgramPlan plan =
      PlanFor(Relu(40 * 128 * 2 + 131), Vectorized(2, 1, {{"persistent", {{"blocks_per_sm", 1}}}}),
              {.target = "t4"});
  EXPECT_EQ(plan.regions[0].kernels[0].blocks, 40);
  EXPECT_TRUE(EmulatesCorrectly(plan));
}

TEST(Map, ReverseOrderNeedsAnIntermediate) {
  Program program = Relu(1539);
  const Genes genes = Vectorized(4, 2, {{"reverse_order", {}}});
  program.buffers.push_back({"middle", BufferRole::kScratch, DType::kF32, 1539});
  std::get<MapRegion>(program.regions[0]).stores[0].buffer = 2;
  program.regions.emplace_back(
      MapRegion{{1539}, {{1, Var(0, 1539), Load(2, DType::kF32, Var(0, 1539))}}});
  const ProgramPlan plan = PlanFor(program, genes);
  EXPECT_FALSE(plan.regions[0].realised.contains("reverse_order"));
  EXPECT_TRUE(plan.regions[1].realised.contains("reverse_order"));
  EXPECT_TRUE(EmulatesCorrectly(plan));
}

TEST(Map, TransposesWithAndWithoutSharedMemory) {
  const Genes tiled = Vectorized(4, 1, {{"shared_transpose", {{"rows", 16}, {"columns", 32}}}});
  EXPECT_TRUE(EmulatesCorrectly(Transpose(2, 36, 44), tiled));
  EXPECT_TRUE(EmulatesCorrectly(Transpose(1, 3, 67, DType::kBF16), tiled));
  EXPECT_TRUE(EmulatesCorrectly(Transpose(2, 35, 9), Vectorized(4)));
  Genes persistent = tiled;
  persistent["persistent"] = {{"blocks_per_sm", 1}};
  EXPECT_TRUE(EmulatesCorrectly(Transpose(15, 36, 44), persistent, {.target = "t4"}));
  EXPECT_THAT(CompileForGpu(Transpose(2, 36, 44), tiled)[0].ptx_text, HasSubstr("st.shared"));
}

TEST(Map, FirstSeedUsesWholeVectorsOnEveryTarget) {
  const Program program = Relu((int64_t{1} << 32) + 5, DType::kBF16);
  for (const char* name : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100"}) {
    const Genes seed = SeedGenes(program, FindTarget(name), Precision::kStrict)[0].regions[0].genes;
    const GpuKernel kernel = CompileForGpu(program, seed, {.target = name})[0];
    EXPECT_THAT(kernel.ptx_text, ContainsRegex("ld\\.global\\.nc\\.v(4\\..32|2\\..64)")) << name;
    EXPECT_THAT(kernel.ptx_text, ContainsRegex("st\\.global\\.v(4\\..32|2\\..64)")) << name;
    EXPECT_GT(kernel.resources.registers, 0) << name;
    EXPECT_EQ(kernel.resources.stack_bytes, 0) << name;
  }
}

// y[i] = (x[2i + 1], x[2i]), as two stores.
TEST(Map, InterleavedAccessesShareVectors) {
  const auto at = [](int64_t first) { return Offset(Vars({260}), {2}, first); };
  Program program = Relu(520, DType::kBF16);
  program.regions = {MapRegion{
      {260}, {{1, at(0), Load(0, DType::kBF16, at(1))}, {1, at(1), Load(0, DType::kBF16, at(0))}}}};
  EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(4)));
  EXPECT_THAT(CompileForGpu(program, Vectorized(4))[0].ptx_text,
              ::testing::Not(ContainsRegex("(ld|st)\\.global(\\.nc)?\\..16")));
}

// y[rows[i]] = x[rows[i]].
TEST(Map, RowsThatDataPicksMoveAsVectors) {
  Program program = Relu(int64_t{4} * 24, DType::kBF16);
  program.buffers.push_back({"rows", BufferRole::kInput, DType::kI32, 3});
  const Expr row = Cast(Load(2, DType::kI32, Var(0, 3)), DType::kIndex);
  const Expr at = Offset({row, Var(1, 24)}, {24, 1});
  program.regions = {MapRegion{{3, 24}, {{1, at, Load(0, DType::kBF16, at)}}}};
  EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(8)));
  EXPECT_THAT(CompileForGpu(program, Vectorized(8))[0].ptx_text,
              ::testing::Not(ContainsRegex("(ld|st)\\.global(\\.nc)?\\..16")));
}

TEST(Map, LimitsOccupancyThroughSharedMemory) {
  const ProgramPlan plan =
      PlanFor(Relu(5000), {{"tile", {{"threads", 128}}}, {"limit_occupancy", {{"percent", 75}}}});
  EXPECT_EQ(plan.target.shared_bytes_per_sm / (plan.regions[0].kernels[0].shared_bytes + 1024), 12);
}

TEST(Map, StreamingLeavesItsMark) {
  const std::string ptx =
      CompileForGpu(Relu(5000),
                    Vectorized(4, 2, {{"streaming_loads", {}}, {"streaming_stores", {}}}))[0]
          .ptx_text;
  EXPECT_THAT(ptx, HasSubstr("ld.global.cs.nc.v4"));
  EXPECT_THAT(ptx, HasSubstr("st.global.cs.v4"));
}

}  // namespace
}  // namespace sce::test

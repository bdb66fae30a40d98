// The technique that docs/extending.md adds.
#include <gmock/gmock.h>

#include "strategy/schedule/resolve.h"
#include "tests/codegen/programs.h"

namespace sce::test {
namespace {

RegionPlan ResolveOnTinyChip(const Program& program, const Genes& more) {
  Target target = FindTarget("h100");
  target.multiprocessors = 3;
  return std::get<RegionPlan>(MapScheduler().resolve(
      {program.regions[0], program.buffers, target, Precision::kStrict}, Vectorized(4, 1, more)));
}

TEST(BlockedTiles, CoversEveryTileAndTheRaggedEnd) {
  const Program program = Relu(10 * 256 + 7);
  const RegionPlan plan =
      ResolveOnTinyChip(program, {{"persistent", {{"blocks_per_sm", 1}}}, {"blocked_tiles", {}}});
  EXPECT_THAT(plan.repairs, testing::IsEmpty());
  EXPECT_THAT(plan.kernels[0].constants,
              testing::Contains(testing::Field(&Constant::name, "kBlocked")));
  EXPECT_TRUE(EmulatesCorrectly(PlanOf(program, plan)));
}

TEST(BlockedTiles, IsDroppedWithoutPersistentBlocks) {
  const RegionPlan plan = ResolveOnTinyChip(Relu(999), {{"blocked_tiles", {}}});
  EXPECT_FALSE(plan.realised.contains("blocked_tiles"));
  EXPECT_THAT(plan.repairs,
              testing::ElementsAre("blocked_tiles: dropped, as each tile has a block of its own"));
}

}  // namespace
}  // namespace sce::test

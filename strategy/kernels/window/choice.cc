#include "strategy/kernels/window/choice.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"

namespace sce::window {
namespace {

// The techniques that have no parameters.
constexpr std::pair<const Technique*, bool Choice::*> kSwitches[] = {
    {&kSeparableWindow, &Choice::separable}, {&kSlideAcrossPlanes, &Choice::across_planes},
    {&kVectorAccess, &Choice::vectors},      {&kPrefetch, &Choice::prefetch},
    {&kShuffleHalo, &Choice::shuffle},       {&kStreamingStores, &Choice::streaming},
    {&kSharedHalo, &Choice::shared_halo},    {&kAlignedStores, &Choice::aligned_stores},
    {&kWholePlanes, &Choice::whole_planes},
};

}  // namespace

Choice Choice::From(const GeneReader& genes) {
  Choice choice{
      .threads = static_cast<int>(RoundUp(genes.Get(kBlockSize.threads), kWarp)),
      .blocks_per_sm = genes.Get(kOccupancy.blocks, 1),
      .split = static_cast<int>(std::bit_floor<unsigned>(genes.Get(kSplitWindow.lanes, 1))),
      .columns = genes.Get(kRegisterTile.columns, 1),
      .rows = genes.Get(kRegisterTile.rows, 1),
      .lanes = genes.Get(kBlockTile.lanes, 0),
      .planes = genes.Get(kBlockTile.planes, 1),
      .unroll = genes.Get(kSlidingWindow.unroll, 1),
      .steps = genes.Get(kSlidingWindow.steps, 1),
      .look_ahead = genes.Get(kPrefetchL2.steps, 0),
      .sliding = genes.Has(kSlidingWindow)};
  for (const auto& [technique, field] : kSwitches) choice.*field = genes.Has(*technique);
  return choice;
}

Genes Choice::ToGenes() const {
  Genes genes = MakeGenes({kBlockSize.threads(threads)});
  if (blocks_per_sm > 1) SwitchOn(genes, {kOccupancy.blocks(blocks_per_sm)});
  if (split > 1) SwitchOn(genes, {kSplitWindow.lanes(split)});
  if (columns > 1 || rows > 1)
    SwitchOn(genes, {kRegisterTile.columns(columns), kRegisterTile.rows(rows)});
  if (look_ahead > 0) SwitchOn(genes, {kPrefetchL2.steps(look_ahead)});
  if (sliding) {
    SwitchOn(genes, {kSlidingWindow.unroll(unroll), kSlidingWindow.steps(steps),
                     kBlockTile.lanes(lanes), kBlockTile.planes(planes)});
  }
  for (const auto& [technique, field] : kSwitches) {
    if (this->*field) SwitchOn(genes, {*technique});
  }
  return genes;
}

int LanesFor(int64_t items, int limit) {
  const int64_t lanes = CeilDiv(items, CeilDiv(items, limit));
  const int64_t whole_warps = RoundUp(lanes, kWarp);
  return static_cast<int>(whole_warps * 4 <= lanes * 5 ? whole_warps : lanes);
}

}  // namespace sce::window

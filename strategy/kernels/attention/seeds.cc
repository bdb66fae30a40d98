// Starting points for attention.

#include "base/arithmetic.h"
#include "strategy/kernels/attention/attention.h"

namespace sce::tensor {

std::vector<Genes> AttentionSeeds(const ScheduleContext& context) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const Genes plain = MakeGenes({kBlockTile.m(128), kBlockTile.n(128), kPaddedTiles});
  if (!TensorCoresTake(context.target, attention.operand_type)) return {plain};
  const auto seed = [&](int64_t m, int64_t n, int stages, const Genes& more) {
    const Genes genes =
        With(TensorCoreSeed(context.target, 2, 2, stages),
             {kBlockTile.m(m), kBlockTile.n(n), kPersistentTiles, kSkipMaskedTiles});
    return std::get<RegionPlan>(AttentionScheduler().resolve(context, With(genes, more))).realised;
  };
  const int64_t wide = attention.keys > 128 && attention.value_depth > 128 ? 256 : 128;
  std::vector<Genes> seeds = {
      seed(128, wide, 3, MakeGenes({kClusterPair, kPrefetchPanels.ahead(2)})),
      seed(128, wide, 3, MakeGenes({kDynamicTiles, kPrefetchPanels.ahead(2)})),
      seed(128, wide, 6, MakeGenes({kDynamicTiles, kPackA, kPackB}))};
  // Each slice of the values computes all the scores again.
  const int64_t slices = CeilDiv(attention.value_depth, 256);
  if (OnlineAttentionFits(context)) {
    const int64_t slice = RoundUp(CeilDiv(attention.value_depth, slices), kPanelSide);
    const Genes online = MakeGenes({kOnlineSoftmax.slice(slice), kDynamicTiles});
    seeds.insert(slices > 1 ? seeds.end() : seeds.begin(),
                 {seed(128, 128, 6, online), seed(128, 64, 6, online), seed(64, 128, 6, online)});
  }
  // Split products can miss the strict limit on unlucky data; plain float32 cannot.
  if (IsOn(seeds.front(), kSplitProducts)) seeds.push_back(plain);
  return seeds;
}

}  // namespace sce::tensor

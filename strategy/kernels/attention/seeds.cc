// Starting points for attention.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/ir/attention_mask.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/attention/operands.h"

namespace sce::tensor {
namespace {

Genes Realised(const ScheduleContext& context, const Genes& genes) {
  return std::get<RegionPlan>(AttentionScheduler().resolve(context, genes)).realised;
}

int64_t TileOfRows(int64_t rows) {
  return std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(rows)), 16, 128);
}

// The forms that pack their operands, and so take any type.
std::vector<Genes> PackingSeeds(const ScheduleContext& context) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const auto seed = [&](int64_t m, int64_t n, int stages, const Genes& more) {
    const Genes genes =
        With(TensorCoreSeed(context.target, 2, 2, stages),
             {kBlockTile.m(m), kBlockTile.n(n), kPersistentTiles, kSkipMaskedTiles});
    return Realised(context, With(genes, more));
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
  return seeds;
}

// The keys are split so that the blocks fill the chip once, or several times where a mask makes
// their work uneven.
std::vector<Genes> SplitSeeds(const ScheduleContext& context, int64_t rows, int64_t batches) {
  constexpr int64_t kChunkKeys = 64;
  const auto& attention = std::get<AttentionRegion>(context.region);
  const auto tile = TileOfRows(rows);
  const int64_t tiles = batches * CeilDiv(rows, tile);
  const auto seed = [&](int64_t blocks_per_sm, int stages) {
    const int64_t ways = std::min(blocks_per_sm * context.target.multiprocessors / tiles,
                                  attention.keys.hint() / (2 * kChunkKeys));
    return Realised(context,
                    MakeGenes({kTensorCores, kGroupedHeads, kSkipMaskedTiles,
                               kSplitKeys.ways(std::max<int64_t>(ways, 1)), kBlockTile.m(tile),
                               kBlockTile.n(kChunkKeys), kMultiStage.stages(stages)}));
  };
  std::vector<Genes> seeds = {seed(2, 3), seed(12, 2), seed(3, 2), seed(1, 4)};
  if (AttentionMask(attention).by_data->uses_data) std::swap(seeds[0], seeds[1]);
  return seeds;
}

std::vector<Genes> OverlappedSeeds(const ScheduleContext& context) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const auto seed = [&](int64_t m, int64_t n, std::initializer_list<Gene> more) {
    return Realised(context,
                    With(MakeGenes({kTensorCores, kOverlapSoftmax, kSkipMaskedTiles, kScanMask,
                                    kBlockTile.m(m), kBlockTile.n(n), kMultiStage.stages(2)}),
                         more));
  };
  // Three consumers with short chunks are slower for each score, but may pad less.
  const auto padded = [&](int64_t m, int64_t n) {
    return static_cast<double>(RoundUp(attention.queries, m) * RoundUp(attention.keys, n));
  };
  std::vector<Genes> seeds = {seed(128, 128, {kDynamicTiles}), seed(128, 128, {}),
                              seed(128, 128, {kPingPong, kDynamicTiles})};
  if (attention.value_depth <= 128 && attention.depth <= 128) {
    const bool first = 1.15 * padded(192, 64) < padded(128, 128);
    seeds.insert(first ? seeds.begin() : seeds.end(), seed(192, 64, {kPingPong}));
  }
  return seeds;
}

}  // namespace

std::vector<Genes> AttentionSeeds(const ScheduleContext& context) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const Genes plain =
      MakeGenes({kBlockTile.m(TileOfRows(attention.queries)), kBlockTile.n(128), kPaddedTiles});
  if (!TensorCoresTake(context.target, attention.operand_type)) return {plain};
  std::vector<Genes> seeds = PackingSeeds(context);
  // Split products can miss the strict limit on unlucky data; plain float32 cannot.
  if (IsOn(seeds.front(), kSplitProducts)) seeds.push_back(plain);
  if (!HeadFitsRegisters(context)) return seeds;

  const int64_t group = GroupSize(attention);
  std::vector<Genes> direct =
      SplitSeeds(context, group * attention.queries, attention.batch / group);
  if (context.target.HasWgmma() &&
      (attention.queries >= kPanelSide || !attention.total_stores.empty())) {
    const Genes split = direct.front();
    direct = OverlappedSeeds(context);
    direct.push_back(split);
  }
  direct.push_back(seeds.front());
  seeds.clear();
  for (const Genes& seed : direct) {
    if (std::ranges::count(seeds, seed) == 0) seeds.push_back(seed);
  }
  return seeds;
}

}  // namespace sce::tensor

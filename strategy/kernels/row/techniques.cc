#include "strategy/kernels/row/techniques.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "strategy/kernels/row/column_totals.h"
#include "strategy/kernels/row/operands.h"
#include "strategy/kernels/row/wide_lines.h"

namespace sce::row {

int64_t FloorPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

int64_t CeilPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

std::vector<Access> ElementAccesses(const Problem& problem, std::span<const Buffer> buffers) {
  return AccessesOf(problem.Terms(), problem.element_stores, buffers);
}

int NaturalWidth(std::span<const Access> accesses, int var) {
  int widest = 0;
  for (const Access& access : accesses) {
    if (DistanceAlong(access.offset, var, 0) != 1) continue;
    widest = std::max(widest, access.element_bytes);
  }
  return widest == 0 ? 1 : std::min(8, 16 / widest);
}

bool IsAligned(const Access& access, int var, Extent extent, int width) {
  return extent % width == 0 && DivisorOf(AtStart(access.offset, var)) % width == 0;
}

TechniqueSpec OfferVectorAccess() {
  return Offer(kVectorAccess, {kVectorAccess.width.Among({2, 4, 8})});
}

TechniqueSpec OfferLoadsInFlight() {
  return Offer(kLoadsInFlight, {kLoadsInFlight.count.Among(Doublings(2, 32))});
}

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  const auto& region = std::get<RowRegion>(context.region);
  const Problem plain = MakeProblem(region, {});
  const Problem fused = MakeProblem(region, {.moments = true, .online_softmax = true});
  const Operands operands = SeparateOperands(plain);
  const std::vector<Access> accesses = ElementAccesses(plain, context.buffers);
  const Access* leader = AlignmentLeader(accesses, kPosition);
  const bool columns =
      region.outer.back().most() > 1 &&
      ContiguousBytes(ElementAccesses(MakeProblem(region, {.columns = true}), context.buffers),
                      kColumn) > 0;
  const bool ragged = leader != nullptr && plain.extents[kRun] == 1 &&
                      !IsAligned(*leader, kPosition, plain.extents[kPosition], 8);
  const bool rereads = plain.Sweeps() > 1 && !operands.fetched.empty();
  const std::vector<int64_t> line_counts = LineCountsOf(region);
  return {
      Offer(kRowTile, {kRowTile.threads.Among(Doublings(64, 1024)),
                       kRowTile.threads_per_row.Among(Doublings(1, 1024))}),
      OfferIf(columns, kColumnForm),
      OfferVectorAccess(),
      OfferIf(ragged, kPeelRows),
      OfferLoadsInFlight(),
      Offer(kStreamingAccess),
      Offer(kWarpShuffle),
      OfferIf(fused.has_moments, kSinglePassMoments),
      OfferIf(fused.has_online_softmax, kOnlineSoftmax),
      OfferIf(rereads, kHoldInRegisters,
              {kHoldInRegisters.vectors.Among({1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64})}),
      OfferIf(rereads, kHoldInShared,
              {kHoldInShared.vectors.Among({1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48})}),
      OfferIf(rereads && context.target.HasAsyncCopy(), kAsyncCopy),
      OfferIf(context.target.HasClusters() && !plain.passes.empty(), kClusterRows,
              {kClusterRows.blocks.Among(Doublings(2, 16))}),
      OfferIf(rereads && fused.passes.size() == 1 && fused.Sweeps() == 2, kGridRows),
      Offer(kSplitRows, {kSplitRows.vectors_per_thread.Among(Doublings(1, 4096))}),
      OfferIf(rereads, kReverseSweep),
      OfferIf(plain.Rows().most() > 1, kInterleaveRows),
      OfferIf(!plain.element_stores.empty(), kShortStores),
      OfferIf(!line_counts.empty(), kFoldLines,
              {kFoldLines.lines.Among(line_counts.empty() ? Doublings(2, 32) : line_counts)}),
      OfferIf(columns && HasOnlyTotals(fused), kColumnTotals,
              {kColumnTotals.blocks.Among({1, 2, 3, 4, 6, 8})}),
      Offer(kResidentBlocks, {kResidentBlocks.blocks.Among({1, 2, 3, 4, 5, 6, 8})}),
  };
}

}  // namespace sce::row

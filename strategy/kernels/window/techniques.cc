#include "strategy/kernels/window/techniques.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/window/channels.h"
#include "strategy/kernels/window/choice.h"
#include "strategy/kernels/window/sliding.h"

namespace sce::window {
namespace {

std::vector<int64_t> Ascending(std::vector<int64_t> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

// The candidates that `extent` can fill at least half of, and the first in any case.
std::vector<int64_t> UpTo(int64_t extent, std::vector<int64_t> candidates) {
  while (candidates.size() > 1 && candidates.back() >= 2 * extent) candidates.pop_back();
  return candidates;
}

}  // namespace

std::vector<TechniqueSpec> TechniquesFor(const ScheduleContext& context) {
  const View view(context, false);
  const int64_t width = std::max(view.columns.input, view.columns.output);
  std::vector<int64_t> lanes = UpTo(width, {32, 64, 128, 256, 512});
  std::vector<int64_t> columns = UpTo(width, {1, 2, 4, 8});
  for (const int64_t tile : columns) {
    lanes.push_back(LanesFor(CeilDiv(view.columns.output, tile), 256));
  }
  if (view.columns.output <= 16) columns.push_back(view.columns.output);
  const bool overlaps = SpanOf(view.columns) > view.columns.stride;
  const bool small_planes = view.OutputPlane() <= 1024;

  return {
      Offer(kBlockSize, {kBlockSize.threads.Among({64, 128, 256, 512})}),
      Offer(kOccupancy, {kOccupancy.blocks.Among({2, 3, 4, 6, 8})}),
      OfferIf(view.columns.kernel >= 8, kSplitWindow,
              {kSplitWindow.lanes.Among(UpTo(view.columns.kernel, {4, 8, 16, 32}))}),
      Offer(kRegisterTile, {kRegisterTile.columns.Among(Ascending(columns)),
                            kRegisterTile.rows.Among(UpTo(view.rows.output, {1, 2, 4}))}),
      Offer(kBlockTile,
            {kBlockTile.lanes.Among(Ascending(lanes)),
             kBlockTile.planes.Among(small_planes ? std::vector<int64_t>{1, 2, 4, 8, 16, 32, 64}
                                                  : std::vector<int64_t>{1, 2})}),
      Offer(kSlidingWindow, {kSlidingWindow.unroll.Among({1, 2, 3, 4, 6, 8, 12, 16}),
                             kSlidingWindow.steps.Among({1, 2, 4, 8, 16, 32})}),
      OfferIf(CanSeparate(view), kSeparableWindow),
      OfferIf(view.CanSlideAcrossPlanes(), kSlideAcrossPlanes),
      Offer(kVectorAccess),
      Offer(kPrefetch),
      OfferIf(view.input->op == Op::kLoad, kPrefetchL2, {kPrefetchL2.steps.Among({1, 2, 3})}),
      OfferIf(overlaps, kShuffleHalo),
      Offer(kStreamingStores),
      Offer(kSharedHalo),
      Offer(kAlignedStores),
      OfferIf(HasSmallPlanes(view), kWholePlanes),
      OfferIf(ChannelLanesApply(context), kChannelLanes,
              {kChannelLanes.width.Among({1, 2, 4, 8}),
               kChannelLanes.rows.Among(UpTo(view.slices.output, {4, 8, 16, 32, 64}))}),
  };
}

}  // namespace sce::window

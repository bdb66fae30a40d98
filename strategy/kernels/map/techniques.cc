#include "strategy/kernels/map/techniques.h"

#include <algorithm>

#include "strategy/kernels/map/map_kernels.h"

namespace sce::map {

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  const std::vector<int> reads = BuffersRead(context.region);
  return {
      Offer(kTile,
            {kTile.threads.Among({64, 128, 256, 512, 1024}), kTile.unroll.Among({1, 2, 4, 8})}),
      Offer(kVectorize, {kVectorize.width.Among({2, 4, 8, 16})}),
      Offer(kStreamingLoads),
      Offer(kStreamingStores),
      Offer(kLimitOccupancy, {kLimitOccupancy.percent.Among({38, 50, 63, 75, 88})}),
      Offer(kPersistent, {kPersistent.blocks_per_sm.Among({1, 2, 4, 8, 16, 32})}),
      OfferIf(std::any_of(reads.begin(), reads.end(),
                          [&](int id) { return context.buffers[id].role != BufferRole::kInput; }),
              kReverseOrder),
      OfferIf(FindTransposition(context).has_value(), kSharedTranspose,
              {kSharedTranspose.rows.Among({2, 4, 8, 16, 32, 64, 128, 256, 512}),
               kSharedTranspose.columns.Among({2, 4, 8, 16, 32, 64, 128, 256, 512})}),
  };
}

int64_t NaturalWidth(const ScheduleContext& context) {
  // One atomic addition takes four floats.
  if (CombiningStore(std::get<MapRegion>(context.region).stores) != nullptr) return 4;
  std::vector<int> ids = BuffersRead(context.region);
  for (const int id : BuffersWritten(context.region)) ids.push_back(id);
  const auto bytes = [&](int id) {
    return context.buffers[id].elements.hint() * SizeOf(context.buffers[id].type);
  };
  return ids.empty() ? 4
                     : 16 / SizeOf(context
                                       .buffers[*std::max_element(
                                           ids.begin(), ids.end(),
                                           [&](int a, int b) { return bytes(a) < bytes(b); })]
                                       .type);
}

}  // namespace sce::map

// Starting points for a pointwise region.
#include <algorithm>
#include <bit>

#include "strategy/kernels/map/map_kernels.h"
#include "strategy/kernels/map/techniques.h"

namespace sce::map {
namespace {

// About `points` elements, as square as the extents allow.
Genes TransposingTile(const MapRegion& region, int var, int64_t points) {
  const auto cover = [](int64_t extent) {
    return static_cast<int64_t>(
        std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(extent, 2, 512))));
  };
  int64_t rows = cover(region.extents[var]);
  int64_t columns = cover(region.extents.back());
  while (rows * columns > points) (rows >= columns ? rows : columns) /= 2;
  return MakeGenes({kSharedTranspose.rows(rows), kSharedTranspose.columns(columns)});
}

}  // namespace

std::vector<Genes> Seeds(const ScheduleContext& context) {
  const auto& region = std::get<MapRegion>(context.region);
  const int64_t width = NaturalWidth(context);
  const auto tiled = [&](int64_t threads, int64_t unroll) {
    return MakeGenes({kTile.threads(threads), kTile.unroll(unroll), kVectorize.width(width)});
  };
  std::vector<Genes> seeds;
  if (const std::optional<Transposition> transposition = FindTransposition(context)) {
    seeds.push_back(With(tiled(256, 1), TransposingTile(region, transposition->var, 4096)));
    seeds.push_back(With(tiled(128, 1), TransposingTile(region, transposition->var, 1024)));
  }
  // Past about 16 bytes a thread, more loads in flight only make the memory's queues longer.
  seeds.push_back(tiled(256, 1));
  seeds.push_back(tiled(128, 1));
  seeds.push_back(With(tiled(128, 2), {kVectorize.width(std::max<int64_t>(width / 2, 2))}));
  seeds.push_back(With(tiled(128, 1), {kLimitOccupancy.percent(75)}));
  seeds.push_back(With(tiled(128, 1), {kStreamingStores}));
  seeds.push_back(tiled(128, 2));
  // The lanes of a thread share the index arithmetic of an interpolation.
  if (Collect(region.stores[0].value, Op::kLoad).size() > 2 * BuffersRead(context.region).size()) {
    seeds.insert(seeds.begin() + 1, With(tiled(128, 1), {kVectorize.width(2 * width)}));
  }
  return seeds;
}

}  // namespace sce::map

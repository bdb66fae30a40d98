// The two forms of a pointwise kernel.
#pragma once

#include <optional>

#include "strategy/schedule/scheduler.h"

namespace sce::map {

struct Choice {
  int threads;
  int unroll;
  int width;
  bool streaming_loads;
  bool streaming_stores;
  bool backwards;
  int blocks_per_sm;  // 0 for one block a tile.
  int occupancy_percent;
  int tile_rows;  // Of a transposing tile.
  int tile_columns;
};

// A coordinate along which some loads are contiguous while the stores are not.
struct Transposition {
  int var;
  std::vector<Expr> loads;
};
std::optional<Transposition> FindTransposition(const ScheduleContext& context);

// All coordinates flattened into one, and cut into tiles.
KernelPlan FlatKernel(const ScheduleContext& context, const Choice& choice);
// Tiles that are read along one coordinate and written along the last.
KernelPlan TransposingKernel(const ScheduleContext& context, const Transposition& transposition,
                             const Choice& choice);

Extent PointsOf(const MapRegion& region);

}  // namespace sce::map

// A scan region restated for the skeletons.
#pragma once

#include <array>
#include <vector>

#include "strategy/kernels/row/expressions.h"
#include "strategy/schedule/scheduler.h"

namespace sce::scan {

// A row is (slab, column). Unless threads lie along the columns, the slab numbers the rows.
enum Coordinate : uint8_t { kSlab, kColumn, kPosition };

struct Problem {
  std::array<Extent, 3> extents;
  Expr value;
  std::vector<Store> stores;
  std::vector<row::Access> accesses;

  Extent Rows() const { return extents[kSlab] * extents[kColumn]; }
  Extent Length() const { return extents[kPosition]; }
};

Problem MakeProblem(const ScheduleContext& context, bool columns);

}  // namespace sce::scan

// Finds which coordinates of a reader meet which of a writer.
#pragma once

#include <optional>
#include <vector>

#include "strategy/ir/lowering/scalar.h"
#include "strategy/ir/region.h"

namespace sce::lowering {

// How an offset covers a buffer: each of its elements once, by the digits of a number.
struct Cover {
  struct Digit {
    int coordinate;
    Extent stride;  // Negative where the dimension is flipped.
  };
  std::vector<Digit> digits;  // By falling size of stride.
  std::vector<int> unused;    // The coordinates that the offset ignores.
};

std::optional<Cover> CoverOf(const Expr& offset, const Shape& extents, Extent elements);
// The coordinates at which the covering offset equals `offset`. Unused ones are zero.
Coords Invert(const Cover& cover, const Shape& extents, const Expr& offset);
// How many points the host's list of stores number `list` runs over.
Extent PointsOf(const Region& host, size_t list);

}  // namespace sce::lowering

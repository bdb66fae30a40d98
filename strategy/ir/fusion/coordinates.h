// Changes of a region's coordinates that leave what it computes as it is.
#pragma once

#include <optional>

#include "strategy/ir/lowering/stage.h"

namespace sce::lowering {

// Replaces coordinate i by coords[i] throughout.
void Recoordinate(Region& region, const Coords& coords);

// The coarsest extents that both split into, in row-major order, if there are any.
std::optional<Shape> CommonRefinement(const Shape& a, const Shape& b);
// The coordinates of `coarse`, given those of a refinement of it with the same volume.
Coords Coarsen(const Coords& fine_coords, const Shape& fine, const Shape& coarse);

// Gives a map, row or scan region its simplest coordinates: split where that removes a quotient
// or remainder, merged where every access allows it, and with no extent of 1 unless it is alone.
void SimplifyCoordinates(Region& region);

// Exchanges the rows and the columns of the result.
void TransposeProduct(ContractRegion& product);

// Brings a finished region to the form that region.h promises.
void Canonicalize(Region& region);

// Where all batches of a product share the second operand, they become rows of one. Attention must
// be fused before, while both its products have the same batches.
void MergeBatchesIntoRows(Region& region);

}  // namespace sce::lowering

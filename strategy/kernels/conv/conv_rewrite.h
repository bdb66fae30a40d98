// Other ways to write the same convolution.
#pragma once

#include <optional>

#include "strategy/ir/region.h"
#include "strategy/kernels/matmul/operand_maps.h"

namespace sce::tensor {

// The implicit matrix product: one batch for each group, m over output channels, n over images and
// output positions, k over input channels and taps. With channels last, they are k's inner part,
// and m and n change places if the result has its channels last too. `conv` has no pool and no
// rows.
ContractRegion AsContraction(const ConvRegion& conv);

// The same product with its positions in boxes of 64, which may hang over the edges. Empty unless
// input and result have their channels last, in multiples of 64, and a tensor map needs the boxes.
std::optional<MappedProduct> AsPatchProduct(const ConvRegion& conv);

// Makes rows long and tiles fillable: an axis that the window does not move along is merged into
// the one outside it, and images become the outermost free axis so that a tile can span several.
ConvRegion WithMergedAxes(ConvRegion conv);

}  // namespace sce::tensor

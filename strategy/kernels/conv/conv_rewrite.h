// Other ways to write the same convolution.
#pragma once

#include "strategy/ir/region.h"

namespace sce::tensor {

// The implicit matrix product: one batch for each group, m over output channels, n over images and
// output positions, k over input channels and taps.
ContractRegion AsContraction(const ConvRegion& conv);

// Makes rows long and tiles fillable: an axis that the window does not move along is merged into
// the one outside it, and images become the outermost free axis so that a tile can span several.
ConvRegion WithMergedAxes(ConvRegion conv);

}  // namespace sce::tensor

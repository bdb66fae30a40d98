// Joins the regions of a backward pass that read the same data.
#pragma once

#include <vector>

#include "strategy/ir/fusion/grouping.h"

namespace sce::lowering {

// The gradients of one attention become one region. Sums down the columns of what a region reads
// by rows, as those for a norm's weights, are taken in that region's pass.
void JoinGradients(std::vector<Group>& groups);

}  // namespace sce::lowering

// Makes one region of 16-bit products that have the same first operand, and of a product and
// the map that combines its two halves.
#pragma once

#include <set>
#include <vector>

#include "strategy/ir/fusion/grouping.h"

namespace sce::lowering {

// `groups` are in running order, and stay so. The buffers in `kept` must be written whoever reads
// them. Returns whether anything has joined a product.
bool JoinSiblings(std::vector<Group>& groups, const std::set<int>& kept,
                  const std::vector<Stage>& stages);

}  // namespace sce::lowering

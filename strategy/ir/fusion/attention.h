// Finds a product, a softmax over its rows and a product with the weights, and makes them one.
#pragma once

#include <set>
#include <vector>

#include "strategy/ir/fusion/grouping.h"

namespace sce::lowering {

// The groups' coordinates must be canonical. Stages in `kept` are read from outside the groups'
// expressions, and stay in memory.
void FuseAttention(std::vector<Group>& groups, const std::set<int>& kept);
// The same for two products with no softmax between. Returns whether it found any.
bool ChainProducts(std::vector<Group>& groups, const std::set<int>& kept);

}  // namespace sce::lowering

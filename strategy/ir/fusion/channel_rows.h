// Makes a softmax or a norm over the channels part of the convolution before it.
#pragma once

#include <set>
#include <vector>

#include "strategy/ir/fusion/grouping.h"

namespace sce::lowering {

// The groups' coordinates must be canonical. Stages in `kept` stay in memory. Returns whether it
// found any.
bool FuseChannelRows(std::vector<Group>& groups, const std::set<int>& kept);

}  // namespace sce::lowering

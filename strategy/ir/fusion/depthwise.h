// Makes one region of a depthwise convolution and the pointwise convolution after it.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "strategy/ir/fusion/grouping.h"

namespace sce::lowering {

// `groups` are in running order, and stay so. The buffers in `kept` must be written whoever reads
// them. `allows` is asked with the pointwise convolution's stage. Returns whether any was fused.
bool FuseDepthwise(std::vector<Group>& groups, const std::set<int>& kept,
                   const std::function<bool(int stage)>& allows);

}  // namespace sce::lowering

// The order in which an intermediate's elements lie in memory.
#pragma once

#include <vector>

#include "strategy/ir/fusion/materialize.h"

namespace sce::lowering {

// Makes the second dimension of each stored intermediate, or the first of two, the contiguous one.
// Call it before inlining. Returns whether any changed.
bool PutChannelsLast(Pipeline& pipeline, const std::vector<Placement>& placements,
                     const PartitionOptions& options);
// The same for only those 16-bit images that PyTorch itself has with their channels last.
void KeepChannelsLast(const Graph& graph, Pipeline& pipeline,
                      const std::vector<Placement>& placements);

}  // namespace sce::lowering

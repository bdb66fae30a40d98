// Gathers the stored stages into regions.
#pragma once

#include <vector>

#include "strategy/ir/fusion/materialize.h"

namespace sce::lowering {

struct Group {
  Region region;  // Its buffers are numbered like their stages.
  int stage;      // The one it began with.
};

// The stages must have been inlined. The groups are in an order in which they can run, and store
// only what an output or a later group needs. Each fold adds a stage, and the options for folds and
// epilogues are switched off where they change nothing.
std::vector<Group> GroupStages(Pipeline& pipeline, const std::vector<Placement>& placements,
                               PartitionOptions& options);

}  // namespace sce::lowering

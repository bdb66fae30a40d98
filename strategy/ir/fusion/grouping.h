// Gathers the stored stages into regions.
#pragma once

#include <algorithm>
#include <set>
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

// The only group that reads `buffer`, if it is of this kind and the buffer is not `kept`.
template <class Kind>
Group* SoleReader(std::vector<Group>& groups, int buffer, const std::set<int>& kept) {
  const auto reads = [&](const Group& group) {
    return std::ranges::count(BuffersRead(group.region), buffer) != 0;
  };
  if (kept.contains(buffer) || std::ranges::count_if(groups, reads) != 1) return nullptr;
  Group& reader = *std::ranges::find_if(groups, reads);
  return std::holds_alternative<Kind>(reader.region) ? &reader : nullptr;
}

}  // namespace sce::lowering

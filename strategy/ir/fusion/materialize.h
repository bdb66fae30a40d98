// Decides which stages exist in memory, and writes the others into their readers.
#pragma once

#include <vector>

#include "strategy/ir/lowering/stage.h"
#include "strategy/ir/partition.h"

namespace sce::lowering {

enum class Placement : uint8_t {
  kUnused,
  kInlined,
  kStored,       // Grouping may still hand its value straight to its readers and drop the buffer.
  kStoredApart,  // Nothing more may be fused to it: it has grown too large, or must run in full.
};

// Switches `options.norms_in_loaders` off if it changes nothing.
std::vector<Placement> PlaceStages(const Pipeline& pipeline, PartitionOptions& options);

// Afterwards no stage refers to another: each loads from buffers, numbered like their stages.
void InlineStages(Pipeline& pipeline, const std::vector<Placement>& placements);

}  // namespace sce::lowering

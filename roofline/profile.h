// What the cost model knows of a candidate. Histories store these counts and not the features
// made of them, so that a better model can be fitted on old measurements.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "strategy/codegen/executable.h"
#include "strategy/schedule/plan.h"

namespace sce {

struct LaunchProfile {
  std::string skeleton;
  WorkEstimate work;  // Tensor FLOPs are priced at the 16-bit rate.
  int64_t blocks = 1;
  int threads = 1;
  int min_blocks_per_sm = 1;
  int64_t shared_bytes = 0;
  int registers = 0;  // Zero until it is compiled.
  int64_t spill_bytes = 0;
};

struct RegionProfile {
  std::string kind;
  Genes genes;  // The realised ones.
  std::vector<LaunchProfile> launches;
};

struct CostProfile {
  std::vector<RegionProfile> regions;
};

// `plans` has one entry for each region. A fallback region, whose plan is empty, counts as one
// pass over its buffers. Work on frozen weights is left out.
CostProfile ProfileOf(const Program& program, std::span<const RegionPlan> plans);
RegionProfile ProfileOf(const Program& program, size_t region, const RegionPlan& plan);

}  // namespace sce

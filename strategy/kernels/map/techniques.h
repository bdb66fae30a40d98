// The techniques of pointwise regions. They are bound by memory, so the techniques decide how many
// bytes are in flight and how they pass through the caches.
#pragma once

#include <vector>

#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::map {

inline constexpr struct TileTechnique : Technique {
  TechniqueParameter threads{this, "threads"};
  TechniqueParameter unroll{this, "unroll"};
} kTile = {{.name = "tile",
            .group = GeneGroup::kTiling,
            .relieves = Bound::kLatency,
            .summary = "Each thread issues the loads of `unroll` steps before it uses the first.",
            .required = true}};

inline constexpr struct VectorizeTechnique : Technique {
  TechniqueParameter width{this, "width"};
} kVectorize = {{.name = "vectorize",
                 .group = GeneGroup::kLoading,
                 .relieves = Bound::kMemory,
                 .summary = "Each step takes `width` neighbours, in accesses of up to 16 bytes."}};

inline constexpr Technique kStreamingLoads = {
    .name = "streaming_loads",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Marks operands that are read once, so that the caches evict them first.",
    .ptx_evidence = R"(ld\.global\.cs)"};

inline constexpr Technique kStreamingStores = {
    .name = "streaming_stores",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Marks results, so that the caches evict them first.",
    .ptx_evidence = R"(st\.global\.cs)"};

inline constexpr struct LimitOccupancyTechnique : Technique {
  TechniqueParameter percent{this, "percent"};
} kLimitOccupancy = {
    {.name = "limit_occupancy",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kMemory,
     .summary = "Keeps fewer blocks resident, which narrows the range of memory pages in use."}};

inline constexpr struct PersistentTechnique : Technique {
  TechniqueParameter blocks_per_sm{this, "blocks_per_sm"};
} kPersistent = {
    {.name = "persistent",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kLatency,
     .summary = "A fixed number of blocks on each multiprocessor loops over the tiles."}};

inline constexpr Technique kReverseOrder = {
    .name = "reverse_order",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary = "Starts at the last tile, which an earlier kernel has most likely left in L2.",
    .condition = "the region reads an intermediate"};

inline constexpr struct SharedTransposeTechnique : Technique {
  TechniqueParameter rows{this, "rows"};
  TechniqueParameter columns{this, "columns"};
} kSharedTranspose = {
    {.name = "shared_transpose",
     .group = GeneGroup::kSharedLayout,
     .relieves = Bound::kMemory,
     .summary =
         "Turns tiles round in padded shared memory, so that loads and stores both coalesce.",
     .condition = "a load is contiguous along another dimension than the stores",
     .ptx_evidence = R"(st\.shared)"}};

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context);
std::vector<Genes> Seeds(const ScheduleContext& context);
// The width at which the type that moves the most bytes takes one 16-byte access.
int64_t NaturalWidth(const ScheduleContext& context);

}  // namespace sce::map

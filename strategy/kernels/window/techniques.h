// The techniques of window regions. The values that are worth trying depend on the shape, but any
// within a parameter's limits can be run, so that a small shape checks what a large one runs.
#pragma once

#include <vector>

#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::window {

inline constexpr int kWarp = 32;
inline constexpr int kMaxThreads = 1024;

inline constexpr struct BlockSizeTechnique : Technique {
  TechniqueParameter threads{this, "threads", SnapWithin(1, kMaxThreads)};
} kBlockSize = {{.name = "block_size",
                 .group = GeneGroup::kWorkDistribution,
                 .relieves = Bound::kLatency,
                 .summary = "Sets the number of threads in a block.",
                 .required = true}};

inline constexpr struct OccupancyTechnique : Technique {
  TechniqueParameter blocks{this, "blocks", SnapWithin(1, 16)};
} kOccupancy = {
    {.name = "occupancy",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kLatency,
     .summary = "Caps the registers so that this many blocks fit on a multiprocessor."}};

inline constexpr struct SplitWindowTechnique : Technique {
  TechniqueParameter lanes{this, "lanes", SnapWithin(1, kWarp)};
} kSplitWindow = {
    {.name = "split_window",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kMemory,
     .summary = "Neighbouring lanes share the taps of one output, and combine them by shuffle.",
     .condition = "The window is at least 8 wide. Not with sliding_window or register_tile.",
     .ptx_evidence = "shfl\\.sync"}};

inline constexpr struct RegisterTileTechnique : Technique {
  TechniqueParameter columns{this, "columns", SnapWithin(1, 16)};
  TechniqueParameter rows{this, "rows", SnapWithin(1, 16)};
} kRegisterTile = {
    {.name = "register_tile",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kCompute,
     .summary = "A thread makes several neighbouring outputs, which share their loads.",
     .condition = "More than one row needs a volume and sliding_window."}};

inline constexpr struct BlockTileTechnique : Technique {
  TechniqueParameter lanes{this, "lanes", SnapWithin(0, kMaxThreads)};
  TechniqueParameter planes{this, "planes", SnapWithin(1, kMaxThreads)};
} kBlockTile = {
    {.name = "block_tile",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kMemory,
     .summary =
         "Lays a block's threads out: lanes along a row, planes, and the rest down the rows.",
     .condition = "With sliding_window."}};

inline constexpr struct SlidingWindowTechnique : Technique {
  TechniqueParameter unroll{this, "unroll", SnapWithin(1, 32)};
  TechniqueParameter steps{this, "steps", SnapWithin(1, 4096)};
} kSlidingWindow = {
    {.name = "sliding_window",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kMemory,
     .summary = "A thread slides along the outermost axis for `steps` steps of `unroll` outputs, "
                "reading each input once, with weights and unfinished outputs in registers.",
     .condition = "The window fits in registers."}};

inline constexpr Technique kSeparableWindow = {
    .name = "separable_window",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary =
        "Threads reduce aligned columns of the input with no halo, and the width is "
        "reduced afterwards from shared memory.",
    .condition = "Pooling over more than one column, with sliding_window.",
    .ptx_evidence = "ld\\.shared"};

inline constexpr Technique kSlideAcrossPlanes = {
    .name = "slide_across_planes",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kLatency,
    .summary = "A thread takes the same columns of several lines, to have more loads in flight.",
    .condition = "Pooling in one dimension, with sliding_window."};

inline constexpr Technique kVectorAccess = {
    .name = "vector_access",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Loads and stores up to 16 bytes at a time, where rows are aligned for it.",
    .condition = "A thread or a shared tile covers several neighbouring inputs."};

inline constexpr Technique kPrefetch = {
    .name = "prefetch",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kLatency,
    .summary = "Issues the next step's loads before it stores this step's results.",
    .condition = "With sliding_window over several steps, reading global memory."};

inline constexpr struct PrefetchL2Technique : Technique {
  TechniqueParameter steps{this, "steps", SnapWithin(1, 8)};
} kPrefetchL2 = {
    {.name = "prefetch_l2",
     .group = GeneGroup::kLoading,
     .relieves = Bound::kLatency,
     .summary = "Asks L2 for the inputs of a later step, which puts more bytes in flight than "
                "registers could hold.",
     .condition = "With sliding_window over several steps, reading one tensor from global memory.",
     .ptx_evidence = "prefetch\\.global"}};

inline constexpr Technique kShuffleHalo = {
    .name = "shuffle_halo",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Takes the columns that neighbouring lanes hold by shuffle instead of from L1.",
    .condition = "Windows overlap along the width, and whole warps slide along a row.",
    .ptx_evidence = "shfl\\.sync"};

inline constexpr Technique kStreamingStores = {
    .name = "streaming_stores",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Marks outputs to be evicted first, which leaves L2 to the inputs' halos."};

inline constexpr Technique kSharedHalo = {
    .name = "shared_halo",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kMemory,
    .summary =
        "Stages a block's inputs with their halo and padding in shared memory, so that "
        "each is loaded once and the arithmetic has no bounds checks.",
    .condition = "With sliding_window, and not with separable_window.",
    .ptx_evidence = "ld\\.shared"};

inline constexpr Technique kAlignedStores = {
    .name = "aligned_stores",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kMemory,
    .summary =
        "Passes results through shared memory so that each store of a warp fills one "
        "cache line, wherever a row starts.",
    .condition = "With sliding_window. Part of separable_window and whole_planes.",
    .ptx_evidence = "ld\\.shared"};

inline constexpr Technique kWholePlanes = {
    .name = "whole_planes",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kMemory,
    .summary = "Moves many small planes through shared memory as one run of aligned vectors.",
    .condition = "A plane and its output take at most 16 KiB, with sliding_window.",
    .ptx_evidence = "ld\\.shared"};

inline constexpr struct ChannelLanesTechnique : Technique {
  TechniqueParameter width{this, "width"};
  TechniqueParameter rows{this, "rows", SnapWithin(1, 256)};
} kChannelLanes = {
    {.name = "channel_lanes",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kMemory,
     .summary = "The lanes of a warp take neighbouring channels, `width` each, and go down a strip "
                "of so many rows and of register_tile's columns.",
     .condition = "Images with their channels last, and a window that spans at most 9."}};

std::vector<TechniqueSpec> TechniquesFor(const ScheduleContext& context);
std::vector<Genes> SeedsFor(const ScheduleContext& context);

}  // namespace sce::window

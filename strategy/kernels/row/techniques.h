// The techniques of row regions, and the facts about a region that decide which apply.
#pragma once

#include <vector>

#include "strategy/kernels/row/expressions.h"
#include "strategy/kernels/row/problem.h"
#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::row {

inline constexpr struct RowTileTechnique : Technique {
  TechniqueParameter threads{this, "threads", kSnapDown};
  TechniqueParameter threads_per_row{this, "threads_per_row", kSnapDown};
} kRowTile = {{.name = "row_tile",
               .group = GeneGroup::kTiling,
               .relieves = Bound::kLatency,
               .summary = "Gives each row a team of a block's threads.",
               .required = true}};

inline constexpr Technique kColumnForm = {
    .name = "column_form",
    .group = GeneGroup::kTiling,
    .relieves = Bound::kMemory,
    .summary = "Neighbouring threads take neighbouring rows, so that accesses coalesce.",
    .condition = "memory that is contiguous from one row to the next"};

inline constexpr struct VectorAccessTechnique : Technique {
  TechniqueParameter width{this, "width", kSnapDown};
} kVectorAccess = {{.name = "vector_access",
                    .group = GeneGroup::kLoading,
                    .relieves = Bound::kMemory,
                    .summary = "Each access moves several neighbouring elements."}};

inline constexpr Technique kPeelRows = {
    .name = "peel_rows",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Takes the ends of a row one by one, so that vectors between align.",
    .condition = "contiguous rows that do not start and end on a vector's boundary"};

inline constexpr struct LoadsInFlightTechnique : Technique {
  TechniqueParameter count{this, "count", kSnapDown};
} kLoadsInFlight = {{.name = "loads_in_flight",
                     .group = GeneGroup::kLoading,
                     .relieves = Bound::kLatency,
                     .summary = "A thread issues several loads before it uses the first."}};

inline constexpr Technique kStreamingAccess = {
    .name = "streaming_access",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Marks data that is not needed again, so that the cache evicts it first."};

inline constexpr Technique kWarpShuffle = {
    .name = "warp_shuffle",
    .group = GeneGroup::kMathUnit,
    .relieves = Bound::kLatency,
    .summary = "Combines a warp's partial results in registers.",
    .ptx_evidence = R"(shfl\.sync)"};

inline constexpr Technique kSinglePassMoments = {
    .name = "single_pass_moments",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary = "Finds mean and variance in one pass, merging partial ones as Chan does.",
    .condition = "a mean and the squared deviations from it"};

inline constexpr Technique kOnlineSoftmax = {
    .name = "online_softmax",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary = "Finds both in one pass, rescaling the sum whenever the maximum rises.",
    .condition = "a maximum and a sum of exponentials below it"};

inline constexpr struct HoldInRegistersTechnique : Technique {
  TechniqueParameter vectors{this, "vectors", kSnapBetween};
} kHoldInRegisters = {
    {.name = "hold_in_registers",
     .group = GeneGroup::kSharedLayout,
     .relieves = Bound::kMemory,
     .summary = "Keeps a thread's vectors in registers from one sweep to the next.",
     .condition = "a row that is read more than once"}};

inline constexpr struct HoldInSharedTechnique : Technique {
  TechniqueParameter vectors{this, "vectors", kSnapBetween};
} kHoldInShared = {{.name = "hold_in_shared",
                    .group = GeneGroup::kSharedLayout,
                    .relieves = Bound::kMemory,
                    .summary = "Keeps further vectors of each thread in shared memory.",
                    .condition = "a row that is read more than once"}};

inline constexpr Technique kAsyncCopy = {
    .name = "async_copy",
    .group = GeneGroup::kSharedLayout,
    .relieves = Bound::kLatency,
    .summary = "Copies all that shared memory holds at once, without using registers.",
    .condition = "a row that is read more than once, on sm_80 or later",
    .ptx_evidence = R"(cp\.async)"};

inline constexpr struct ClusterRowsTechnique : Technique {
  TechniqueParameter blocks{this, "blocks", kSnapDown};
} kClusterRows = {{.name = "cluster_rows",
                   .group = GeneGroup::kWorkDistribution,
                   .relieves = Bound::kMemory,
                   .summary = "The blocks of a cluster share a row and exchange partial results.",
                   .condition = "thread block clusters",
                   .ptx_evidence = R"(barrier\.cluster)"}};

inline constexpr Technique kGridRows = {
    .name = "grid_rows",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary = "As many blocks as it takes hold a row, and meet through global memory.",
    .condition = "one pass of reductions, then a store for each element"};

inline constexpr struct SplitRowsTechnique : Technique {
  TechniqueParameter vectors_per_thread{this, "vectors_per_thread", kSnapDown};
} kSplitRows = {
    {.name = "split_rows",
     .group = GeneGroup::kWorkDistribution,
     .relieves = Bound::kLatency,
     .summary = "Cuts rows into parts, one for each block, and launches each sweep on its own."}};

inline constexpr Technique kReverseSweep = {
    .name = "reverse_sweep",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary = "Every other sweep runs backwards, and starts with what L2 still holds.",
    .condition = "a row that is read more than once"};

inline constexpr Technique kInterleaveRows = {
    .name = "interleave_rows",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary = "Runs the same part of all split rows together, to share their weights.",
    .condition = "several rows"};

inline constexpr Technique kShortStores = {
    .name = "short_stores",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary =
        "The launch that stores gives each thread a single vector, so that reads and writes stay "
        "close together in memory.",
    .condition = "split rows, and a store for each element"};

inline constexpr struct ColumnTotalsTechnique : Technique {
  TechniqueParameter blocks{this, "blocks", kSnapBetween};
} kColumnTotals = {{.name = "column_totals",
                    .group = GeneGroup::kAlgorithm,
                    .relieves = Bound::kLatency,
                    .summary = "So many `blocks` on each multiprocessor add their shares of split "
                               "rows to float64 totals, and no block merges the parts.",
                    .condition = "one pass of sums and moments down columns"}};

inline constexpr struct FoldLinesTechnique : Technique {
  TechniqueParameter lines{this, "lines", kSnapDown};
} kFoldLines = {
    {.name = "fold_lines",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kMemory,
     .summary = "Reduces several lines side by side as one aligned line, then merges them.",
     .condition = "plain reductions down the columns of a matrix of unaligned width"}};

inline constexpr struct ResidentBlocksTechnique : Technique {
  TechniqueParameter blocks{this, "blocks", kSnapBetween};
} kResidentBlocks = {
    {.name = "resident_blocks",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kLatency,
     .summary = "Limits registers so that this many blocks fit on a multiprocessor."}};

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context);
std::vector<Genes> Seeds(const ScheduleContext& context);

// What `scheduler` makes of the candidates: the first `most` that differ and are not refused.
std::vector<Genes> RealisedSeeds(const Scheduler& scheduler, const ScheduleContext& context,
                                 const std::vector<Genes>& candidates, size_t most);

// The rows of the catalogue that scans share.
TechniqueSpec OfferVectorAccess();
TechniqueSpec OfferLoadsInFlight();

int64_t FloorPowerOfTwo(int64_t value);
int64_t CeilPowerOfTwo(int64_t value);

// What the problem's sweeps load and store for each element.
std::vector<Access> ElementAccesses(const Problem& problem, std::span<const Buffer> buffers);
// The elements in a 16-byte vector of the widest type that is contiguous along `var`; 1 if none is.
int NaturalWidth(std::span<const Access> accesses, int var);
// Whether vectors along `var`, which has `extent` values, fit `access` without peeling.
bool IsAligned(const Access& access, int var, Extent extent, int width);

}  // namespace sce::row

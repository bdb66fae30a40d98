// The techniques of row regions, and the facts about a region that decide which apply.
#pragma once

#include <vector>

#include "strategy/kernels/row/expressions.h"
#include "strategy/kernels/row/problem.h"
#include "strategy/schedule/scheduler.h"

namespace sce::row {

inline constexpr char kRowTile[] = "row_tile";
inline constexpr char kColumnForm[] = "column_form";
inline constexpr char kVectorAccess[] = "vector_access";
inline constexpr char kPeelRows[] = "peel_rows";
inline constexpr char kLoadsInFlight[] = "loads_in_flight";
inline constexpr char kStreamingAccess[] = "streaming_access";
inline constexpr char kWarpShuffle[] = "warp_shuffle";
inline constexpr char kSinglePassMoments[] = "single_pass_moments";
inline constexpr char kOnlineSoftmax[] = "online_softmax";
inline constexpr char kHoldInRegisters[] = "hold_in_registers";
inline constexpr char kHoldInShared[] = "hold_in_shared";
inline constexpr char kAsyncCopy[] = "async_copy";
inline constexpr char kClusterRows[] = "cluster_rows";
inline constexpr char kGridRows[] = "grid_rows";
inline constexpr char kSplitRows[] = "split_rows";
inline constexpr char kReverseSweep[] = "reverse_sweep";
inline constexpr char kInterleaveRows[] = "interleave_rows";
inline constexpr char kShortStores[] = "short_stores";
inline constexpr char kFoldLines[] = "fold_lines";
inline constexpr char kResidentBlocks[] = "resident_blocks";

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context);
std::vector<Genes> Seeds(const ScheduleContext& context);

TechniqueSpec Technique(std::string name, GeneGroup group, Bound relieves, std::string summary,
                        std::vector<ParameterSpec> parameters = {});
TechniqueSpec When(bool applies, std::string condition, TechniqueSpec spec);

// The techniques that scans share.
TechniqueSpec ColumnFormTechnique(bool applies);
TechniqueSpec VectorAccessTechnique();
TechniqueSpec PeelRowsTechnique(bool applies);
TechniqueSpec LoadsInFlightTechnique();
TechniqueSpec StreamingAccessTechnique();

// What the problem's sweeps load and store for each element.
std::vector<Access> ElementAccesses(const Problem& problem, std::span<const Buffer> buffers);
// The elements in a 16-byte vector of the widest type that is contiguous along `var`; 1 if none is.
int NaturalWidth(std::span<const Access> accesses, int var);
// Whether vectors along `var`, which has `extent` values, fit `access` without peeling.
bool IsAligned(const Access& access, int var, int64_t extent, int width);

}  // namespace sce::row

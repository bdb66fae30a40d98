// The forms that attention takes on tensor cores. Each appends its kernels to the builder's plan,
// and repairs `genes` where they do not go together.
#pragma once

#include "strategy/kernels/attention/techniques.h"
#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

// Queries times keys, with the scores stored densely to `scores`.
ContractRegion ScoreProduct(const AttentionRegion& attention, int scores);
// The weights, read densely from `weights`, times the values.
ContractRegion ValueProduct(const AttentionRegion& attention, int weights);
// The functor `score`, and the constants that softmax_tile.cuh reads.
void AddSoftmax(const AttentionRegion& attention, int64_t chunk_keys, KernelPlan& kernel);

// The next two forms take only constant sizes.
inline bool SizesVary(const AttentionRegion& attention) {
  return (attention.batch * attention.queries * attention.keys).varies();
}

// Whether a tile of queries fits in shared memory, in every format that the region may need.
bool OnlineAttentionFits(const ScheduleContext& context);
void AddOnlineAttention(const ScheduleContext& context, GeneReader& genes, PlanBuilder& builder);
void AddTwoPassAttention(const ScheduleContext& context, GeneReader& genes, PlanBuilder& builder);

// The next two forms read 16-bit operands at their source, and keep the weights in registers. This
// says whether they take the region.
bool HeadFitsRegisters(const ScheduleContext& context);
// Of the queries, and of the keys and values once for each group of heads.
double OperandBytes(const AttentionRegion& attention);
void AddSplitAttention(const ScheduleContext& context, GeneReader& genes, PlanBuilder& builder);
std::optional<Refusal> AddOverlappedAttention(const ScheduleContext& context, GeneReader& genes,
                                              PlanBuilder& builder);

}  // namespace sce::tensor

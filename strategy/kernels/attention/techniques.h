// The techniques of attention, beside those of the products in it.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/techniques.h"
#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::tensor {

inline constexpr struct OnlineSoftmaxTechnique : Technique {
  TechniqueParameter slice{this, "slice"};
} kOnlineSoftmax = {
    {.name = "online_softmax",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kMemory,
     .summary = "Keeps the weights on the chip: a block takes the keys chunk by chunk, and "
                "rescales its `slice` of the output's columns as the largest score grows.",
     .condition = "tensor cores, and a tile of queries that fits in shared memory",
     .ptx_evidence = R"(ex2\.approx)"}};

inline constexpr Technique kTwoPassSoftmax = {
    .name = "two_pass_softmax",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary =
        "The first product writes 16-bit weights, each tile on a scale of its own, and "
        "the second merges the tiles as an online softmax does.",
    .condition = "tensor cores, without online_softmax",
    .ptx_evidence = R"(ex2\.approx)"};

inline constexpr struct SplitKeysTechnique : Technique {
  TechniqueParameter ways{this, "ways", kSnapBetween};
} kSplitKeys = {
    {.name = "split_keys",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kLatency,
     .summary = "Spreads the keys over `ways` blocks, which copy them from their source and keep "
                "the weights in registers. A second kernel merges their shares.",
     .condition = "tensor cores, and 16-bit heads of up to 256",
     .ptx_evidence = R"(ex2\.approx)"}};

inline constexpr Technique kGroupedHeads = {
    .name = "grouped_heads",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary = "Makes the heads that share keys and values the rows of one tile.",
    .condition = "split_keys, and heads that share keys and values"};

inline constexpr Technique kOverlapSoftmax = {
    .name = "overlap_softmax",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary =
        "Copies operands from their source through tensor maps, keeps the weights in "
        "registers, and takes a chunk's softmax while the chunk before meets its values.",
    .condition = "tensor cores on sm_90, and 16-bit heads of up to 256",
    .ptx_evidence = R"(cp\.async\.bulk\.tensor)"};

inline constexpr Technique kScanMask = {
    .name = "scan_mask",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kCompute,
    .summary =
        "A small kernel first finds the chunks of keys that a mask from a tensor hides, or "
        "leaves whole. The former are skipped, and the latter need no mask.",
    .condition = "overlap_softmax, skip_masked_tiles, and a mask that data decides"};

std::vector<TechniqueSpec> AttentionTechniques(const ScheduleContext& context);
std::vector<Genes> AttentionSeeds(const ScheduleContext& context);

}  // namespace sce::tensor

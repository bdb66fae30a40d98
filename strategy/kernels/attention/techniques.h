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

std::vector<TechniqueSpec> AttentionTechniques(const ScheduleContext& context);
std::vector<Genes> AttentionSeeds(const ScheduleContext& context);

}  // namespace sce::tensor

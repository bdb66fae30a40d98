// Plans mask_scan.cuh.
#pragma once

#include "strategy/kernels/attention/chunk_scores.h"
#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

// Appends the scan to the builder's plan, and tells `kernel`, which has its scores already, to take
// its ranges of chunks from there.
void AddMaskScan(const AttentionRegion& attention, const ScoreTiling& tiling, PlanBuilder& builder,
                 KernelPlan& kernel);

}  // namespace sce::tensor

// Plans weight_runs.cuh.
#pragma once

#include <optional>

#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

// Neighbouring weights, and how many elements of their source hold them.
struct WeightRun {
  int64_t weights;
  int64_t stored;
};

// The longest run along k that is one aligned load, and that fills its elements in order.
std::optional<WeightRun> RunOf(const ScheduleContext& context, const MatmulOperand& operand);

// With `may_reorder`, the skeleton puts the other operand into the order of the expanded pairs.
void AddWeightRuns(const MatmulJob& job, const MatmulOperand& operand, const WeightRun& run,
                   bool may_reorder, KernelPlan& kernel);

}  // namespace sce::tensor

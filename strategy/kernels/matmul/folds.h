// What a contraction's kernels need for a store that folds; see strategy/kernels/matmul/fold.cuh.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

// The stores that do not fold.
std::vector<Store> PlainStores(std::vector<Store> stores);

// Tells a kernel whose stores run over `extents` whether it writes, and whether and how it folds.
void AddFold(const ScheduleContext& context, const std::vector<Store>& stores,
             const std::vector<int64_t>& extents, KernelPlan& kernel);
// Whether a convolution can fold straight from its registers.
bool FoldsByChannel(const Store& fold);
// The further constants of a convolution's kernel, and of a product's.
void AddConvFold(const Store& fold, KernelPlan& kernel);
void AddProductFold(const Store& fold, KernelPlan& kernel);

// The kernel that stands by must start from nothing, so this clears the fold's buffer before it.
void ClearFoldForStandby(const ScheduleContext& context, const std::vector<Store>& stores,
                         PlanBuilder& builder);

}  // namespace sce::tensor

// What a contraction's kernels need for a store that folds; see strategy/kernels/matmul/fold.cuh.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

// The slot that a value goes to. Below zero where the guard fails.
Expr SlotOf(const Store& fold);
// The stores that do not fold.
std::vector<Store> PlainStores(std::vector<Store> stores);

// Tells a kernel whose stores run over `extents` whether it writes, and whether and how it folds.
void AddFold(const ScheduleContext& context, const std::vector<Store>& stores,
             const std::vector<int64_t>& extents, KernelPlan& kernel);
// The further parameters of a product's kernel.
void AddProductFold(const Store& fold, KernelPlan& kernel);

// The kernel that stands by must start from nothing, so this clears the fold's buffer before it.
void ClearFoldForStandby(const ScheduleContext& context, const std::vector<Store>& stores,
                         PlanBuilder& builder);

}  // namespace sce::tensor

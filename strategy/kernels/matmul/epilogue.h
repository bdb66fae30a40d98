// What a contraction's kernels need for a reduction in their epilogue; see fold.cuh.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

// Whether each load stays in its buffer at all coordinates, and so needs no guard.
bool LoadsInBounds(const ScheduleContext& context, const Expr& value);
// The slot that a value goes to. Below zero where the guard fails.
Expr SlotOf(const Store& fold);
// The stores that have no combiner.
std::vector<Store> PlainStores(std::vector<Store> stores);

// How many results of a row a lane stores at once: eight where they have at most 16 bits.
int StoreWidth(const ScheduleContext& context, const ContractRegion& product,
               const std::vector<Store>& stores);
// A 16-bit load of the product's stores that moves with the rows, and runs along the columns in
// aligned eights, as the results do. Null if there is none.
Expr EpilogueOperand(const ScheduleContext& context, const ContractRegion& product);
// A rough count of the instructions that the stores take for each result.
double EpilogueOps(const ContractRegion& product);

// Gives `writer` the inputs of rolled_epilogue.cuh, and the kernel the functors that make them.
// With `holds`, EpilogueOperand() is one. Returns how many values of the column it takes.
int RollEpilogue(const ScheduleContext& context, const ContractRegion& product, bool holds,
                 Functor& writer, KernelPlan& kernel);

// Tells a kernel whose stores run over `extents` whether it writes, and whether and how it reduces.
void AddEpilogue(const ScheduleContext& context, const std::vector<Store>& stores,
                 const Shape& extents, KernelPlan& kernel);
// The further parameters of a product's kernel.
void AddProductReduction(const Store& fold, KernelPlan& kernel);

// The kernel that stands by must start from nothing, so this clears the reduction's buffer before
// it.
void ClearReductionForStandby(const ScheduleContext& context, const std::vector<Store>& stores,
                              PlanBuilder& builder);

}  // namespace sce::tensor

// From the genes of a product on tensor cores to the choices that its kernels are made from.
#pragma once

#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

// Repairs `genes` where they do not go together. It adds neither packed operands nor a counter.
// With `second_sums`, consumers keep registers for a second set of sums, as split products do.
TensorMatmulChoices ResolveMatmulChoices(const ScheduleContext& context, DType operand_type,
                                         bool second_sums, GeneReader& genes, PlanBuilder& builder,
                                         bool gated = false);

// Adds buffers for the operands that are to be packed, and the kernel that fills them.
void AddPacking(const MatmulJob& job, bool pack_a, bool pack_b, TensorMatmulChoices& choices,
                PlanBuilder& builder);

// For the kernel that stands by to redo a product in split bfloat16, which has float32's range.
// They are the same for nearly all strategies, so it compiles once. A product that `is_small` has
// at most one panel of sums in each batch.
TensorMatmulChoices WideChoices(const Target& target, int out_of_range, bool is_small = false);

}  // namespace sce::tensor

// Tells a product's kernel what its tensor maps describe, and where its block scales are.
#pragma once

#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

void AddOperandSources(const MatmulJob& job, const MatmulOperand& a, const MatmulOperand& b,
                       const TensorMatmulChoices& choices, KernelPlan& kernel);

}  // namespace sce::tensor

// What a convolution's kernel needs for a reduction in its epilogue; see conv_fold.cuh.
#pragma once

#include "strategy/schedule/plan.h"

namespace sce::tensor {

// Whether a convolution can reduce straight from its registers.
bool ReducesByChannel(const Store& fold);
void AddConvReduction(const Store& fold, KernelPlan& kernel);

}  // namespace sce::tensor

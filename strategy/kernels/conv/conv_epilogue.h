// What a convolution's kernel needs for a reduction in its epilogue; see conv_fold.cuh.
#pragma once

#include "strategy/schedule/plan.h"

namespace sce::tensor {

// Whether it can be worked out for any sum of a channel, wherever that lies.
bool CanBeEarly(const ScheduleContext& context, const Expr& value);
// Whether a convolution can reduce straight from its registers.
bool ReducesByChannel(const Store& fold);
void AddConvReduction(const Store& fold, KernelPlan& kernel);

// The largest part of the stores through which every use of the sum goes, and that depends on no
// position. The stores then take it as their input. Null if it would be the sum itself.
Expr TakeEarlyValue(const ScheduleContext& context, std::vector<Store>& stores);

}  // namespace sce::tensor

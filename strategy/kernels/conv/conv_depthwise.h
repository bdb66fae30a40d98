// What conv_depthwise.cuh needs to compute a convolution's input.
#pragma once

#include "strategy/kernels/conv/halo_conv.h"

namespace sce::tensor {

// Replaces the halo kernel's read_input, and adds the rest.
void AddDepthwise(const ScheduleContext& context, const ConvRegion& conv, const HaloConv& fit,
                  KernelPlan& kernel);

}  // namespace sce::tensor

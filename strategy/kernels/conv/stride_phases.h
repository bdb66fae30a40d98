// The technique split_phases. The outputs of a transposed convolution that leave the same remainder
// by its stride are a plain convolution with some of its taps. Each of those gets a launch.
#pragma once

#include <vector>

#include "strategy/kernels/conv/techniques.h"

namespace sce::tensor {

bool PhasesApply(const ScheduleContext& context);
// These need PhasesApply.
std::vector<Genes> PhaseSeeds(const ScheduleContext& context);
Resolution ResolvePhases(const ScheduleContext& context, Genes asked);

}  // namespace sce::tensor

// Plans the kernel of channels.cuh.
#pragma once

#include <vector>

#include "strategy/schedule/gene_reader.h"
#include "strategy/schedule/scheduler.h"

namespace sce::window {

// Whether the window is small, over images, and reads an input whose channels are contiguous.
bool ChannelLanesApply(const ScheduleContext& context);
std::vector<Genes> ChannelLaneSeeds(const ScheduleContext& context);
KernelPlan PlanChannelLanes(const ScheduleContext& context, GeneReader& genes);

}  // namespace sce::window

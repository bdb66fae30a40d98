// The technique regroup_input. A first layer has too few channels to be copied in vectors, or they
// lie apart. So its input is padded and rewritten with each square of stride by stride pixels as
// one, channels last. The taps along a row then lie side by side, and count as channels too.
#pragma once

#include <optional>

#include "strategy/kernels/conv/techniques.h"

namespace sce::tensor {

bool RegroupingApplies(const ScheduleContext& context);
// Those of the convolution that is left. All need RegroupingApplies.
std::vector<TechniqueSpec> RegroupedTechniques(const ScheduleContext& context);
std::vector<Genes> RegroupedSeeds(const ScheduleContext& context);
Resolution ResolveRegrouped(const ScheduleContext& context, const Genes& asked);

}  // namespace sce::tensor

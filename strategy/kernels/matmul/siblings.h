// Products with siblings. Through tensor maps they are one kernel, and otherwise one after another.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/techniques.h"

namespace sce::tensor {

std::vector<Genes> SiblingSeeds(const ScheduleContext& context, const ContractRegion& product);
Resolution ResolveSiblings(const ScheduleContext& context, const ContractRegion& product,
                           const Genes& asked);

}  // namespace sce::tensor

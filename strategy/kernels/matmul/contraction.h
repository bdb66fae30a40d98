// The scheduler of matrix products, for a product that need not be the context's own region: a
// convolution is one too.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/techniques.h"

namespace sce::tensor {

std::vector<Genes> ContractionSeeds(const ScheduleContext& context, const ContractRegion& product);
Resolution ResolveContraction(const ScheduleContext& context, const ContractRegion& product,
                              const Genes& asked);

}  // namespace sce::tensor

// The scheduler of matrix products, for a product that need not be the context's own region: a
// convolution is one too.
#pragma once

#include <optional>
#include <vector>

#include "strategy/kernels/matmul/patches.h"
#include "strategy/kernels/matmul/techniques.h"

namespace sce::tensor {

// `patches` describe the first operand, where its own strides cannot.
std::vector<Genes> ContractionSeeds(const ScheduleContext& context, const ContractRegion& product,
                                    const std::optional<Patches>& patches = {});
Resolution ResolveContraction(const ScheduleContext& context, const ContractRegion& product,
                              const Genes& asked, const std::optional<Patches>& patches = {});

}  // namespace sce::tensor

// The scheduler of matrix products, for a product that need not be the context's own region: a
// convolution is one too.
#pragma once

#include <optional>
#include <vector>

#include "strategy/kernels/matmul/operand_maps.h"
#include "strategy/kernels/matmul/techniques.h"

namespace sce::tensor {

// None takes a product that has siblings.
std::vector<Genes> ContractionSeeds(const ScheduleContext& context, const ContractRegion& product,
                                    const OperandMaps& maps = {});
Resolution ResolveContraction(const ScheduleContext& context, const ContractRegion& product,
                              const Genes& asked);
// Empty if there is no product, or the genes ask for a kernel that does not heed its maps.
std::optional<RegionPlan> ResolveMapped(const ScheduleContext& context,
                                        const std::optional<MappedProduct>& mapped,
                                        const Genes& asked);

}  // namespace sce::tensor

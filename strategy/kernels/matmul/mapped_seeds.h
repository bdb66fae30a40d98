// Starting points for a product whose operands come through tensor maps, on wgmma.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/operand_maps.h"
#include "strategy/kernels/matmul/techniques.h"

namespace sce::tensor {

// Up to `count` different designs, the one with the fewest estimated cycles first.
std::vector<Genes> MappedSeeds(const ScheduleContext& context, const ContractRegion& product,
                               size_t count, const OperandMaps& maps = {});

}  // namespace sce::tensor

// Plans few_rows.cuh.
#pragma once

#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

bool FewRowsApplies(const ScheduleContext& context, const ContractRegion& product);
// Repairs `genes` where they do not go together.
KernelPlan FewRowsKernel(const MatmulJob& job, GeneReader& genes);

}  // namespace sce::tensor

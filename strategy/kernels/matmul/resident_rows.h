// Plans resident_rows.cuh, for a product that FewRowsApplies to.
#pragma once

#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

// Repairs `genes` where they do not go together.
KernelPlan ResidentRowsKernel(const MatmulJob& job, GeneReader& genes);
std::vector<Genes> ResidentRowsSeeds(const ContractRegion& product);

}  // namespace sce::tensor

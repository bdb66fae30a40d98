// What the scheduler tells column_sums.cuh.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce {

SCE_PARAMETERS(ColumnSumParameters) {
  SCE_PARAMETER(int64_t, kRows);
  SCE_PARAMETER(int, kColumns);
  SCE_PARAMETER(int, kWidth);
  SCE_PARAMETER(int, kTeamThreads);  // Whole warps, which take one row at a time.
  SCE_PARAMETER(int, kTeams);        // Of a block.
  SCE_PARAMETER(int, kGridBlocks);
  SCE_PARAMETER(int, kRowSums);
  SCE_PARAMETER(int, kColumnSums);
};

}  // namespace sce

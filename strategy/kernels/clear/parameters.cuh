// What the scheduler tells the kernel that zeroes buffers.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce {

SCE_PARAMETERS(ClearParameters) {
  SCE_PARAMETER(int64_t, kElements);  // Of the longest buffer.
  SCE_PARAMETER(int, kThreads);
  SCE_PARAMETER(int, kGridBlocks);
  SCE_PARAMETER(bool, kOnlyIfOutOfRange);
};

}  // namespace sce

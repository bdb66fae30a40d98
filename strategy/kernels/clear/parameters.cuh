// What the scheduler tells the kernel that zeroes buffers.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce {

SCE_PARAMETERS(ClearParameters) {
  SCE_EXTENT(kElements);  // Of the longest buffer.
  SCE_PARAMETER(int, kThreads);
  SCE_EXTENT(kGridBlocks);
  SCE_PARAMETER(bool, kOnlyIfOutOfRange);
};

}  // namespace sce

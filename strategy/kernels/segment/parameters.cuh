// What the scheduler tells the skeletons of segment sums.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::segment {

SCE_PARAMETERS(LinkParameters) {
  SCE_PARAMETER(int, kWriters);
  SCE_PARAMETER(int, kThreads);
};

SCE_PARAMETERS(SumParameters) {
  SCE_PARAMETER(int64_t, kOuter);
  SCE_PARAMETER(int64_t, kPlaces);
  SCE_PARAMETER(int64_t, kInner);
  SCE_PARAMETER(int, kThreads);
  SCE_PARAMETER(int, kLanes);  // The threads that share a row.
  SCE_PARAMETER(int, kWidth);
  SCE_PARAMETER(int, kVectors);  // Of each thread.
};

}  // namespace sce::segment

// What the scheduler tells the skeleton of recurrent layers.
#pragma once

#include "strategy/device/parameters.cuh"

namespace sce::recurrence {

SCE_PARAMETERS(LoopParameters) {
  SCE_EXTENT(kSteps);
  SCE_EXTENT(kBatch);
  SCE_PARAMETER(int, kDirections);
  SCE_PARAMETER(int, kUnits);
  SCE_PARAMETER(int, kGates);       // One, three for a GRU, or four for an LSTM.
  SCE_PARAMETER(bool, kRectifies);  // With one gate: a ReLU in the place of tanh.
  SCE_PARAMETER(int, kBlocks);      // Of a cluster.
  SCE_PARAMETER(int, kThreads);
  SCE_PARAMETER(int, kLanes);   // The threads that share a unit's sums.
  SCE_PARAMETER(int, kRows);    // The sequences of a cluster: a power of two, and at most kLanes.
  SCE_PARAMETER(int, kPasses);  // The units of each thread.
  SCE_PARAMETER(int, kPitch);   // From one sequence's state to the next, in values.
  SCE_PARAMETER(int, kWidth);   // Of the functor `weight`.
  SCE_PARAMETER(bool, kHoldsWeights);
};

}  // namespace sce::recurrence

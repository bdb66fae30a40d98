#include "strategy/kernels/conv/conv_epilogue.h"

#include <bit>

#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/epilogue.h"

namespace sce::tensor {
namespace {

constexpr int kChannelVar = 1;
constexpr int kWidthVar = 4;

}  // namespace

bool ReducesByChannel(const Store& fold) {
  for (int axis = kChannelVar + 1; axis <= kWidthVar; ++axis) {
    if (UsesVar(SlotOf(fold), axis) || UsesVar(fold.value, axis)) return false;
  }
  return true;
}

void AddConvReduction(const Store& fold, KernelPlan& kernel) {
  // Lanes that share a slot in one channel must do so in all.
  const bool separable = StrideAlong(fold.offset, kChannelVar).has_value() &&
                         !(fold.guard && UsesVar(fold.guard, kChannelVar));
  unsigned lanes = separable ? 32 : 1;
  while (lanes > 1 && !IsConstantInRuns(fold.offset, kWidthVar, lanes)) --lanes;
  AddParameters(kernel,
                ConvReductionParameters{.kFoldByChannel = ReducesByChannel(fold),
                                        .kFoldAcrossChannels = !UsesVar(SlotOf(fold), kChannelVar),
                                        .kFoldLanes = std::bit_ceil(lanes)});
}

}  // namespace sce::tensor

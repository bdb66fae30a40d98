#include "strategy/kernels/matmul/folds.h"

#include <bit>

#include "strategy/kernels/clear/clearing.h"

namespace sce::tensor {
namespace {

constexpr int kChannelVar = 1;
constexpr int kWidthVar = 4;
constexpr int kColumnVar = 2;

// Below zero where the guard fails.
Expr SlotOf(const Store& fold) {
  return fold.guard ? Select(fold.guard, fold.offset, IndexConst(-1)) : fold.offset;
}

}  // namespace

std::vector<Store> PlainStores(std::vector<Store> stores) {
  std::erase_if(stores, [](const Store& store) { return store.fold != Fold::kNone; });
  return stores;
}

void AddFold(const ScheduleContext& context, const std::vector<Store>& stores,
             const std::vector<int64_t>& extents, KernelPlan& kernel) {
  const Store* fold = FoldOf(stores);
  AddConstants(kernel, {{"kWrites", !PlainStores(stores).empty()},
                        {"kFold", static_cast<int64_t>(fold ? fold->fold : Fold::kNone)}});
  if (fold == nullptr) return;
  AddConstants(kernel, {{"kFoldWays", fold->ways},
                        {"kFoldWayElements", context.buffers[fold->buffer].elements / fold->ways}});
  kernel.bindings.push_back({"folded", fold->buffer});
  kernel.functors.push_back({.name = "fold",
                             .extents = extents,
                             .inputs = {DType::kF32},
                             .results = {Cast(SlotOf(*fold), DType::kI32), fold->value}});
}

bool FoldsByChannel(const Store& fold) {
  for (int axis = kChannelVar + 1; axis <= kWidthVar; ++axis) {
    if (UsesVar(SlotOf(fold), axis) || UsesVar(fold.value, axis)) return false;
  }
  return true;
}

void AddConvFold(const Store& fold, KernelPlan& kernel) {
  // Lanes that share a slot in one channel must do so in all.
  const bool separable = StrideAlong(fold.offset, kChannelVar).has_value() &&
                         !(fold.guard && UsesVar(fold.guard, kChannelVar));
  unsigned lanes = separable ? 32 : 1;
  while (lanes > 1 && !IsConstantInRuns(fold.offset, kWidthVar, lanes)) --lanes;
  AddConstants(kernel, {{"kFoldByChannel", FoldsByChannel(fold)},
                        {"kFoldAcrossChannels", !UsesVar(SlotOf(fold), kChannelVar)},
                        {"kFoldLanes", std::bit_ceil(lanes)}});
}

void AddProductFold(const Store& fold, KernelPlan& kernel) {
  const bool narrow = IsConstantInRuns(fold.offset, kColumnVar, 16) &&
                      !IsConstantInRuns(fold.offset, kColumnVar, 64);
  AddConstants(kernel, {{"kFoldColumns", narrow ? 16 : 64}});
}

void ClearFoldForStandby(const ScheduleContext& context, const std::vector<Store>& stores,
                         PlanBuilder& builder) {
  if (const Store* fold = FoldOf(stores)) {
    builder.plan.kernels.push_back(
        ClearKernel({&fold->buffer, 1}, context.buffers, builder.Flags()));
  }
}

}  // namespace sce::tensor

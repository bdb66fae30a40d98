#include "strategy/kernels/conv/conv_epilogue.h"

#include <algorithm>
#include <bit>

#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/epilogue.h"

namespace sce::tensor {
namespace {

constexpr int kChannelVar = 1;
constexpr int kWidthVar = 4;

bool UsesTheSum(const Expr& expr) {
  return expr && std::ranges::count(Collect(expr, Op::kInput), 0, &Node::id) > 0;
}

std::vector<Store> Replaced(std::vector<Store> stores, const Expr& part, const Expr& by) {
  for (Store& store : stores) {
    for (Expr* expr : {&store.value, &store.guard}) {
      if (*expr)
        *expr = Rewrite(*expr, [&](const Expr& node) { return Equal(node, part) ? by : nullptr; });
    }
  }
  return stores;
}

}  // namespace

bool CanBeEarly(const ScheduleContext& context, const Expr& value) {
  return IsOfChannel(value) && LoadsInBounds(context, value);
}

Expr TakeEarlyValue(const ScheduleContext& context, std::vector<Store>& stores) {
  const auto uses_the_sum = [](const Store& store) {
    return UsesTheSum(store.value) || UsesTheSum(store.guard) || UsesTheSum(store.offset);
  };
  // Such a part lies on every way from a store down to the sum.
  for (Expr part = stores[0].value; UsesTheSum(part) && part->op != Op::kInput;
       part = *std::ranges::find_if(part->args, UsesTheSum)) {
    if (!CanBeEarly(context, part) ||
        std::ranges::any_of(Replaced(stores, part, Input(1, DType::kF32)), uses_the_sum)) {
      continue;
    }
    stores = Replaced(std::move(stores), part, Input(0, DType::kF32));
    return part;
  }
  return nullptr;
}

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

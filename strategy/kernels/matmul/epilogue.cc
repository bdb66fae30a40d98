#include "strategy/kernels/matmul/epilogue.h"

#include "strategy/kernels/clear/clearing.h"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {
namespace {

constexpr int kColumnVar = 2;

Fold ReductionOf(const Store* store) {
  switch (store == nullptr ? Combiner::kNone : store->combiner) {
    case Combiner::kNone:
      return kNoFold;
    case Combiner::kSum:
      return kFoldSum;
    case Combiner::kMax:
      return kFoldMax;
    case Combiner::kMoments:
      return kFoldMoments;
  }
  return kNoFold;
}

}  // namespace

Expr SlotOf(const Store& fold) {
  return fold.guard ? Select(fold.guard, fold.offset, IndexConst(-1)) : fold.offset;
}

std::vector<Store> PlainStores(std::vector<Store> stores) {
  std::erase_if(stores, [](const Store& store) { return store.combiner != Combiner::kNone; });
  return stores;
}

Expr EpilogueOperand(const ContractRegion& product) {
  for (const Store& store : product.stores) {
    for (const Expr& load : Collect(store.value, Op::kLoad)) {
      const Expr& offset = load->args[0];
      if (!offset->uses_data && UsesVar(offset, 1) && StrideAlong(offset, kColumnVar) == 1) {
        return load;
      }
    }
  }
  return nullptr;
}

void AddEpilogue(const ScheduleContext& context, const std::vector<Store>& stores,
                 const std::vector<int64_t>& extents, KernelPlan& kernel) {
  const Store* fold = CombiningStore(stores);
  AddParameters(kernel, EpilogueParameters{.kWrites = !PlainStores(stores).empty(),
                                           .kFold = ReductionOf(fold)});
  if (fold == nullptr) return;
  AddParameters(kernel, SlotParameters{.kFoldWays = fold->ways,
                                       .kFoldWayElements =
                                           context.buffers[fold->buffer].elements / fold->ways});
  kernel.bindings.push_back({"folded", fold->buffer});
  kernel.functors.push_back({.name = "fold",
                             .extents = extents,
                             .inputs = {DType::kF32},
                             .results = {Cast(SlotOf(*fold), DType::kI32), fold->value}});
}

void AddProductReduction(const Store& fold, KernelPlan& kernel) {
  const bool narrow = IsConstantInRuns(fold.offset, kColumnVar, 16) &&
                      !IsConstantInRuns(fold.offset, kColumnVar, 64);
  AddParameters(kernel, ProductReductionParameters{.kFoldColumns = narrow ? 16 : 64});
}

void ClearReductionForStandby(const ScheduleContext& context, const std::vector<Store>& stores,
                              PlanBuilder& builder) {
  if (const Store* fold = CombiningStore(stores)) {
    builder.plan.kernels.push_back(
        ClearKernel({&fold->buffer, 1}, context.buffers, builder.Flags()));
  }
}

}  // namespace sce::tensor

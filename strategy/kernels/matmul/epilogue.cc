#include "strategy/kernels/matmul/epilogue.h"

#include <algorithm>

#include "strategy/codegen/spelling.h"
#include "strategy/kernels/clear/clearing.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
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

// Whether it can be worked out for any column, without a row or a sum. If `guarded`, for those that
// its store writes.
bool IsOfColumn(const ScheduleContext& context, const Expr& value, bool guarded) {
  return value->uses_data && value->type == DType::kF32 && UsesVar(value, kColumnVar) &&
         !UsesVar(value, 1) && !UsesInput(value) && IndexChecksOf(value).empty() &&
         (guarded || LoadsInBounds(context, value));
}

}  // namespace

bool LoadsInBounds(const ScheduleContext& context, const Expr& value) {
  return std::ranges::all_of(Collect(value, Op::kLoad), [&](const Expr& load) {
    return load->id < std::ssize(context.buffers) &&
           LiesBelow(load->args[0], context.buffers[load->id].elements);
  });
}

Expr SlotOf(const Store& fold) {
  return fold.guard ? Select(fold.guard, fold.offset, IndexConst(-1)) : fold.offset;
}

std::vector<Store> PlainStores(std::vector<Store> stores) {
  std::erase_if(stores, [](const Store& store) { return store.combiner != Combiner::kNone; });
  return stores;
}

int StoreWidth(const ScheduleContext& context, const ContractRegion& product,
               const std::vector<Store>& stores) {
  const auto is_narrow = [&](const Store& store) {
    return store.buffer < std::ssize(context.buffers) &&
           SizeOf(context.buffers[store.buffer].type) <= 2;
  };
  const bool eights = product.n % 8 == 0 && SizeOf(product.operand_type) <= 2 &&
                      std::ranges::all_of(PlainStores(stores), is_narrow);
  return eights ? 8 : VectorWidth(product.n);
}

Expr EpilogueOperand(const ScheduleContext& context, const ContractRegion& product) {
  if (StoreWidth(context, product, product.stores) != 8) return nullptr;
  const Expr eights[] = {Var(0, product.batch), Var(1, product.m), Var(2, product.n / 8) * 8};
  for (const Store& store : PlainStores(product.stores)) {
    for (const Expr& load : Collect(store.value, Op::kLoad)) {
      const Expr& offset = load->args[0];
      const Buffer& buffer = context.buffers[load->id];
      if (IsFloat(buffer.type) && SizeOf(buffer.type) == 2 && !offset->uses_data &&
          UsesVar(offset, 1) && StrideAlong(offset, kColumnVar) == 1 &&
          DivisorOf(SubstituteVars(offset, eights)) % 8 == 0 &&
          LiesBelow(offset, buffer.elements)) {
        return load;
      }
    }
  }
  return nullptr;
}

double EpilogueOps(const ContractRegion& product) {
  constexpr std::pair<Op, double> kCosts[] = {{Op::kLoad, 2}, {Op::kCall, 10}, {Op::kDiv, 8}};
  double ops = 0;
  for (const Store& store : product.stores) {
    for (const auto& [op, cost] : kCosts) {
      ops += cost * static_cast<double>(Collect(store.value, op).size());
    }
  }
  return ops;
}

int RollEpilogue(const ScheduleContext& context, const ContractRegion& product, bool holds,
                 Functor& writer, KernelPlan& kernel) {
  const Shape extents = {product.batch, product.m, product.n};
  const Expr operand = holds ? EpilogueOperand(context, product) : nullptr;
  if (operand) {
    kernel.functors.push_back(
        {.name = "offset_e", .extents = extents, .results = {operand->args[0]}});
    kernel.bindings.push_back({"source_e", operand->id});
    kernel.types.push_back(
        {"EpilogueOperand", std::string(codegen::TypeName(context.buffers[operand->id].type))});
  }
  std::vector<Expr> values;
  Expr guard;  // The store's own, if that depends on the column alone.
  const std::function<Expr(const Expr&)> given = [&](Expr node) -> Expr {
    // Only the selection keeps its branches' loads in range.
    if (guard && node->op == Op::kSelect && !IsOfColumn(context, node, true)) return node;
    if (operand && Equal(node, operand)) return Input(1, DType::kF32);
    if (!IsOfColumn(context, node, guard != nullptr)) return nullptr;
    const Expr whole = node;
    if (guard) node = Select(guard, node, FloatConst(0));
    const auto number =
        std::ranges::find_if(values, [&](const Expr& each) { return Equal(each, node); }) -
        values.begin();
    if (number == kMostColumnValues) return whole;
    if (number == std::ssize(values)) values.push_back(node);
    return Input(2 + static_cast<int>(number), DType::kF32);
  };
  for (Store& store : writer.stores) {
    const bool by_column = store.guard && !store.guard->uses_data && !UsesVar(store.guard, 1);
    guard = by_column ? store.guard : nullptr;
    store.value = Rewrite(store.value, given);
  }
  writer.inputs.resize(2 + kMostColumnValues, DType::kF32);
  const auto count = static_cast<int>(values.size());
  values.resize(kMostColumnValues, FloatConst(0));
  if (count > 0)
    kernel.functors.push_back({.name = "of_column", .extents = extents, .results = values});
  return count;
}

void AddEpilogue(const ScheduleContext& context, const std::vector<Store>& stores,
                 const Shape& extents, KernelPlan& kernel) {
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

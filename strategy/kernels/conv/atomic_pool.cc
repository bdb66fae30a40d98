#include "strategy/kernels/conv/atomic_pool.h"

#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/clear/clearing.h"

namespace sce::tensor {

AtomicPool::AtomicPool(const ScheduleContext& context)
    : context_(context), buffers_(context.buffers.begin(), context.buffers.end()) {
  ConvRegion conv = std::get<ConvRegion>(context.region);
  const Shape windows = conv.Written();
  const ConvPool pool = std::exchange(conv.pool, std::nullopt).value();
  const bool sums = pool.op == ReduceOp::kSum;
  const auto id = static_cast<int>(buffers_.size());
  buffers_.push_back(
      {"windows", BufferRole::kZeroed, sums ? DType::kF32 : DType::kI32, Volume(windows)});

  const Expr number = Var(0, Volume(windows));
  Expr total = Load(id, buffers_.back().type, number);
  if (!sums) total = Call("from_ordered_bits", DType::kF32, {total});
  finish_ = {
      {Volume(windows)},
      SubstituteVarsInStores(conv.stores, lowering::ExprsOf(lowering::Unflatten(number, windows)))};
  for (Store& store : finish_.stores) {
    store.value = Rewrite(
        store.value, [&](const Expr& node) { return node->op == Op::kInput ? total : nullptr; });
  }

  lowering::Coords window = lowering::CoordsOf(conv.Written());
  for (size_t i = 0; i < pool.window.size(); ++i) window[2 + i] = window[2 + i] / pool.window[i];
  conv.stores = {{id, lowering::Flatten(window, windows).expr(), pool.value, nullptr,
                  sums ? Combiner::kSum : Combiner::kMax}};
  merging_ = std::move(conv);
}

int AtomicPool::AddWindows(PlanBuilder& builder, BufferRole role) const {
  const Buffer& windows = buffers_.back();
  return builder.AddBuffer(windows.name, role, windows.type, windows.elements);
}

Resolution AtomicPool::Resolve(const Genes& asked) const {
  PlanBuilder builder(context_);
  AddWindows(builder, BufferRole::kZeroed);
  if (auto refusal = builder.AddRegion(merging_, asked)) return *refusal;
  builder.plan.realised = builder.last_added().realised;
  builder.plan.repairs = builder.last_added().repairs;
  Region finish = finish_;
  lowering::Canonicalize(finish);
  if (auto refusal = builder.AddRegion(finish)) return *refusal;
  return std::move(builder.plan);
}

KernelPlan AtomicPool::StandbyFinish(int flags) const {
  return PlainMapKernel(finish_.extents[0], finish_.stores, flags);
}

}  // namespace sce::tensor

#include "strategy/kernels/conv/two_steps.h"

#include <utility>

#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/clear/clearing.h"

namespace sce::tensor {

TwoSteps::TwoSteps(const ScheduleContext& context)
    : context_(context), buffers_(context.buffers.begin(), context.buffers.end()) {
  const auto& conv = std::get<ConvRegion>(context.region);
  if (conv.pool) {
    SplitPool(conv);
  } else {
    SplitRows(conv);
  }
}

void TwoSteps::SplitPool(ConvRegion conv) {
  const Shape windows = conv.Written();
  const ConvPool pool = std::exchange(conv.pool, std::nullopt).value();
  const bool sums = pool.op == ReduceOp::kSum;
  const auto id = static_cast<int>(buffers_.size());
  buffers_.push_back(
      {"windows", BufferRole::kZeroed, sums ? DType::kF32 : DType::kI32, Volume(windows)});

  const Expr number = Var(0, Volume(windows));
  Expr total = Load(id, buffers_.back().type, number);
  if (!sums) total = Call("from_ordered_bits", DType::kF32, {total});
  second_ = MapRegion{
      {Volume(windows)},
      SubstituteVarsInStores(conv.stores, lowering::ExprsOf(lowering::Unflatten(number, windows)))};
  lowering::TransformExpressions(second_,
                                 [&](const Expr& expr) { return SubstituteInput(expr, total); });

  lowering::Coords window = lowering::CoordsOf(conv.Written());
  for (size_t i = 0; i < pool.window.size(); ++i) window[2 + i] = window[2 + i] / pool.window[i];
  conv.stores = {{id, lowering::Flatten(window, windows).expr(), pool.value, nullptr,
                  sums ? Combiner::kSum : Combiner::kMax}};
  first_ = std::move(conv);
}

void TwoSteps::SplitRows(ConvRegion conv) {
  const Shape shape = conv.Written();
  const ChannelRows rows = std::exchange(conv.rows, std::nullopt).value();
  const auto id = static_cast<int>(buffers_.size());
  buffers_.push_back({"values", BufferRole::kScratch, DType::kF32, Volume(shape)});
  const Expr place = lowering::Flatten(lowering::CoordsOf(shape), shape).expr();

  second_ = RowRegion{.outer = {shape[0], shape[2], shape[3], shape[4]},
                      .reduced = {shape[1]},
                      .reductions = rows.reductions,
                      .element_stores = conv.stores};
  lowering::TransformExpressions(second_, [&](const Expr& expr) {
    return Rewrite(expr, [&](const Expr& node) -> Expr {
      if (node->op != Op::kInput) return nullptr;
      return node->id == 0 ? Load(id, DType::kF32, place) : Input(node->id - 1, node->type);
    });
  });
  lowering::Recoordinate(second_, {Var(0, shape[0]), Var(4, shape[1]), Var(1, shape[2]),
                                   Var(2, shape[3]), Var(3, shape[4])});
  lowering::Canonicalize(second_);

  conv.stores = {{id, place, rows.value}};
  first_ = std::move(conv);
}

Resolution TwoSteps::Resolve(const Genes& asked) const {
  PlanBuilder builder(context_);
  const Buffer& between = buffers_.back();
  builder.AddBuffer(between.name, between.role, between.type, between.elements);
  if (auto refusal = builder.AddRegion(first_, asked)) return *refusal;
  builder.plan.realised = builder.last_added().realised;
  builder.plan.repairs = builder.last_added().repairs;
  Region second = second_;
  lowering::Canonicalize(second);
  if (auto refusal = builder.AddRegion(second)) return *refusal;
  return std::move(builder.plan);
}

void TwoSteps::AddStandbyBuffer(PlanBuilder& builder) const {
  const Buffer& between = buffers_.back();
  builder.AddBuffer(between.name, BufferRole::kScratch, between.type, between.elements);
}

std::optional<Refusal> TwoSteps::AddSecondAsStandby(PlanBuilder& builder) const {
  std::vector<KernelPlan>& kernels = builder.plan.kernels;
  if (const auto* map = std::get_if<MapRegion>(&second_)) {
    kernels.push_back(PlainMapKernel(map->extents[0], map->stores, builder.Flags()));
    return std::nullopt;
  }
  const size_t first = kernels.size();
  std::optional<Refusal> refusal = builder.AddRegion(second_);
  for (KernelPlan& kernel : std::span(kernels).subspan(first)) {
    kernel.only_if = builder.Flags();
    kernel.work = {};
  }
  return refusal;
}

}  // namespace sce::tensor

#include "strategy/ir/lowering/reorder_sums.h"

#include <algorithm>

#include "strategy/ir/lowering/convolution_sums.h"

namespace sce::lowering {
namespace reorder_sums {
namespace {

constexpr int kDeepest = 24;

// factor * contraction + rest. Without a contraction it is only the rest.
struct Linear {
  Expr contraction;
  Scalar factor;
  Scalar rest;
};

// Follows additions and multiplications back to the first contraction.
Linear Linearize(const Expr& expr, const std::vector<Stage>& stages, int& budget) {
  Linear opaque{.rest = expr};
  if (--budget < 0 || expr->type != DType::kF32) return opaque;
  if (const std::optional<int> id = ReferencedStage(expr)) {
    const Stage& stage = stages[*id];
    if (stage.layout.type != DType::kF32) return opaque;
    if (stage.anchor && IsContraction(*stage.anchor)) return {expr, FloatConst(1), FloatConst(0)};
    if (!stage.CanInline()) return opaque;
    const Linear inner = Linearize(SubstituteVars(stage.value, expr->args), stages, budget);
    return inner.contraction ? inner : opaque;
  }
  const Op op = expr->op;
  if (op != Op::kAdd && op != Op::kSub && op != Op::kMul && op != Op::kDiv) return opaque;
  for (int side = 0; side < (op == Op::kDiv ? 1 : 2); ++side) {
    Linear linear = Linearize(expr->args[side], stages, budget);
    if (!linear.contraction) continue;
    const auto apply = [&](const Scalar& own) {
      return side == 0 ? Binary(op, own.expr(), expr->args[1])
                       : Binary(op, expr->args[0], own.expr());
    };
    if (op == Op::kMul || op == Op::kDiv) linear.factor = apply(linear.factor);
    if (op == Op::kSub && side == 1) linear.factor = -linear.factor;
    linear.rest = apply(linear.rest);
    return linear;
  }
  return opaque;
}

// Over each `span` of the product's rows (side 1) or columns (side 2).
Tensor SumOfProduct(Builder& builder, ContractRegion product, int side, Extent span) {
  Expr& summed = side == 1 ? product.a : product.b;
  const Expr& kept = side == 1 ? product.b : product.a;
  Extent& extent = side == 1 ? product.m : product.n;
  extent = extent / span;
  const Shape operand = {product.batch, extent, product.k};
  const Tensor sums =
      builder.Reduce(ReduceOp::kSum, operand, {span}, [&](const Coords& at, const Coords& along) {
        return At(summed, {at[0], at[1] * span + along[0], at[2]});
      });
  const Shape shape = {product.batch, product.m, product.n};
  if (extent != 1) {
    summed = sums(CoordsOf(operand)).expr();
    return builder.Anchor(product, shape, DType::kF32);
  }
  return builder.Reduce(ReduceOp::kSum, shape, {product.k}, [&](const Coords& at, const Coords& k) {
    return At(kept, {at[0], at[3 - side], k[0]}) * sums({at[0], 0, k[0]});
  });
}

// Along each dimension of a contraction's result, a sum takes `spans` neighbours. `at` says which.
struct Box {
  Shape spans;
  Coords at;
};

// Empty unless the sum meets each point of an aligned box exactly once, in their order.
std::optional<Box> BoxOf(const std::vector<Expr>& place, const Shape& outer, const Shape& reduced) {
  const Coords within = CoordsOf(reduced, static_cast<int>(outer.size()));
  const Coords first = Joined(CoordsOf(outer), Coords(reduced.size(), IndexConst(0)));
  const Coords in_first_row = Joined(Coords(outer.size(), IndexConst(0)), within);
  Box box;
  Coords offsets;
  for (const Expr& coordinate : place) {
    const Scalar corner = At(coordinate, first);
    const bool moves = !Equal(corner.expr(), coordinate);
    const Scalar& offset = offsets.emplace_back(moves ? At(coordinate, in_first_row) : Scalar(0));
    if (moves && (!Collect(coordinate, Op::kCall).empty() || BoundsOf(offset.expr()).min != 0))
      return std::nullopt;
    const int64_t span = BoundsOf(offset.expr()).max + 1;
    if (!Equal((corner + offset).expr(), coordinate) || DivisorOf(corner.expr()) % span != 0)
      return std::nullopt;
    box.spans.emplace_back(span);
    box.at.push_back(corner / span);
  }
  const bool exact = Volume(box.spans) == Volume(reduced) &&
                     Equal(Flatten(offsets, box.spans).expr(), Flatten(within, reduced).expr());
  return exact ? std::optional(box) : std::nullopt;
}

std::optional<Tensor> SumsOf(Builder& builder, const Stage& source, const Shape& spans) {
  if (const auto* conv = source.AnchorAs<ConvRegion>())
    return SumsOfConvolution(builder, *conv, spans);
  const int side = spans[1] != 1 ? 1 : 2;
  if (spans[side] != Volume(spans)) return std::nullopt;
  return SumOfProduct(builder, *source.AnchorAs<ContractRegion>(), side, spans[side]);
}

}  // namespace
}  // namespace reorder_sums

std::optional<Tensor> ReorderSum(Builder& builder, Pipeline& pipeline, const Shape& outer,
                                 const Shape& reduced, const Expr& term) {
  using namespace reorder_sums;  // NOLINT(google-build-using-namespace)
  int budget = kDeepest;
  const Linear linear = Linearize(term, pipeline.stages, budget);
  const auto is_summed = [&](const Expr& expr) {
    return std::ranges::any_of(Collect(expr, Op::kVar),
                               [&](const Expr& var) { return var->id >= std::ssize(outer); });
  };
  if (!linear.contraction || is_summed(linear.factor.expr())) return std::nullopt;
  const int source_id = ReferencedStage(linear.contraction).value();
  const Stage source = pipeline.stages[source_id];  // A copy, since the stages grow.

  const std::optional<Box> box = BoxOf(linear.contraction->args, outer, reduced);
  const std::optional<Tensor> sum = box ? SumsOf(builder, source, box->spans) : std::nullopt;
  if (!box || !sum) return std::nullopt;
  pipeline.bypassed.push_back(source_id);

  // What is added is mostly the same in all rows, or all along each.
  Shape rows = outer;
  for (int dim = 0; dim < std::ssize(outer); ++dim) {
    if (!UsesVar(linear.rest.expr(), dim)) rows[dim] = 1;
  }
  const bool varies = is_summed(linear.rest.expr());
  const Tensor rests = builder.Reduce(ReduceOp::kSum, rows, varies ? reduced : Shape(),
                                      [&](const Coords&, const Coords&) { return linear.rest; });
  const auto repeats = static_cast<double>(varies ? Extent(1) : Volume(reduced));
  return builder.Map(outer, DType::kF32, [&](const Coords& row) {
    return linear.factor * (*sum)(box->at) + rests(row) * repeats;
  });
}

}  // namespace sce::lowering

#include "strategy/ir/lowering/reorder_sums.h"

#include <algorithm>
#include <utility>

namespace sce::lowering {
namespace reorder_sums {
namespace {

constexpr int kDeepest = 24;
constexpr int64_t kMostTaps = 8;  // Along one axis. Each is a reduction of the one pass.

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

Scalar At(const Expr& expr, const Coords& coords) { return SubstituteVars(expr, ExprsOf(coords)); }

Coords Joined(Coords first, const Coords& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Over the product's rows (side 1) or columns (side 2), which the result has one of.
Tensor SumOfProduct(Builder& builder, const ContractRegion& product, int side) {
  const Expr& summed = side == 1 ? product.a : product.b;
  const Expr& kept = side == 1 ? product.b : product.a;
  Shape shape = {product.batch, product.m, product.n};
  const Tensor sums = builder.Reduce(ReduceOp::kSum, {product.batch, product.k}, {shape[side]},
                                     [&](const Coords& at, const Coords& along) {
                                       return At(summed, {at[0], along[0], at[1]});
                                     });
  shape[side] = 1;
  return builder.Reduce(ReduceOp::kSum, shape, {product.k}, [&](const Coords& at, const Coords& k) {
    return At(kept, {at[0], at[3 - side], k[0]}) * sums({at[0], k[0]});
  });
}

// Whether the tap joins an input position to some output.
Scalar Reaches(const WindowAxis& axis, bool transposed, const Scalar& input, int64_t tap) {
  const int64_t reach = tap * axis.dilation - axis.padding;
  const Scalar output = transposed ? input * axis.stride + reach : (input - reach) / axis.stride;
  const Scalar inside = (0 <= output) & (output < axis.output);
  return transposed ? inside : inside & Eq((input - reach) % axis.stride, 0);
}

// Over all positions. Axis by axis, the input's positions become taps: the sum of what each reads.
Tensor SumOfConvolution(Builder& builder, const ConvRegion& conv) {
  const WindowAxes& axes = conv.axes;
  Tensor sums =
      builder.Map({conv.batch, conv.in_channels, axes[0].input, axes[1].input, axes[2].input},
                  DType::kF32, [&](const Coords& at) { return At(conv.input, at); });
  for (int dim = 2; dim < sums.rank(); ++dim) {
    const WindowAxis& axis = axes[dim - 2];
    std::vector<Tensor> taps;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      taps.push_back(builder.ReduceDims(ReduceOp::kSum, sums.shape, {dim}, [&](const Coords& at) {
        return Where(Reaches(axis, conv.transposed, at[dim], tap), sums(at), 0);
      }));
    }
    sums = builder.Concatenate(taps, dim, DType::kF32);
  }
  const int64_t depth = conv.in_channels / conv.groups;
  return builder.Reduce(ReduceOp::kSum, {conv.batch, conv.out_channels, 1, 1, 1},
                        {depth, axes[0].kernel, axes[1].kernel, axes[2].kernel},
                        [&](const Coords& at, const Coords& tap) {
                          const Scalar channel =
                              at[1] / (conv.out_channels / conv.groups) * depth + tap[0];
                          return At(conv.weight, Joined({at[1]}, tap)) *
                                 sums({at[0], channel, tap[1], tap[2], tap[3]});
                        });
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

  // The sum must meet each point of some dimensions exactly once, in their order.
  std::vector<Expr> at = linear.contraction->args;
  Coords summed;
  Shape extents;
  Integers dims;
  for (int dim = 0; dim < std::ssize(at); ++dim) {
    if (!is_summed(at[dim])) continue;
    summed.emplace_back(std::exchange(at[dim], IndexConst(0)));
    extents.push_back(source.layout.shape[dim]);
    dims.push_back(dim);
  }
  const Scalar number = Flatten(CoordsOf(reduced, static_cast<int>(outer.size())), reduced);
  if (Volume(extents) != Volume(reduced) ||
      !Equal(Flatten(summed, extents).expr(), number.expr())) {
    return std::nullopt;
  }

  Tensor sum;
  if (const auto* conv = source.AnchorAs<ConvRegion>()) {
    const Shape& shape = source.layout.shape;
    const auto is_long = [](const WindowAxis& axis) { return axis.kernel > kMostTaps; };
    if (dims.front() < 2 || Volume(extents) != Volume(std::span(shape).subspan(2)) ||
        std::ranges::any_of(conv->axes, is_long)) {
      return std::nullopt;
    }
    sum = SumOfConvolution(builder, *conv);
  } else {
    if (dims.size() != 1 || dims[0] == 0) return std::nullopt;
    sum = SumOfProduct(builder, *source.AnchorAs<ContractRegion>(), static_cast<int>(dims[0]));
  }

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
    return linear.factor * sum({at.begin(), at.end()}) + rests(row) * repeats;
  });
}

}  // namespace sce::lowering

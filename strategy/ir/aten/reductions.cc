// Reductions and scans.

#include <algorithm>
#include <cmath>
#include <limits>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace reductions {
namespace {

Scalar CountOver(const Shape& shape, const Integers& dims) {
  Extent count = 1;
  for (int64_t dim : dims) count *= shape[dim];
  return Scalar(count).As(DType::kF64);
}

// A `dtype` that is a 16-bit float casts both the terms and the result.
bool Narrows(const Site& site) {
  return site.Has("dtype") && site.type() != site.LayoutOf("self").type &&
         site.type() != ComputeType(site.type());
}

Tensor Terms(Site& site) {
  return Narrows(site) ? site.Round(site.TensorArg(), site.type()) : site.TensorArg();
}

Rule Typed(const Rule& rule) {
  return [=](Site& site) {
    return Narrows(site) ? Results{site.Round(rule(site)[0], site.type())} : rule(site);
  };
}

// Reduces `term` of each element of `self`, taken in `type`, over the dimensions in `dim`.
Tensor Over(Site& site, ReduceOp op, DType type,
            const std::function<Scalar(const Scalar&)>& term = std::identity()) {
  const Tensor x = Terms(site);
  return site.ReduceDims(op, x.shape, site.Dims("dim", x.rank()),
                         [&](const Coords& at) { return term(x(at).As(type)); });
}

Rule Plain(ReduceOp op) {
  return [=](Site& site) { return Results{Over(site, op, site.type())}; };
}

// A few long rows, as of a token's experts, are added up where they are needed.
Results Sum(Site& site) {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kShortestRow = 128;
  const Shape shape = site.LayoutOf("self").shape;
  const Integers dims = site.Dims("dim", static_cast<int>(shape.size()));
  if (dims.size() != 1 || shape.size() < 2 || shape[dims[0]].varies() ||
      shape[dims[0]] > kMostRows || shape[dims[0]] < 2 || dims[0] + 2 != std::ssize(shape) ||
      shape.back().hint() < kShortestRow || !IsFloat(site.type())) {
    return Plain(ReduceOp::kSum)(site);
  }
  const Tensor x = Terms(site);
  Shape kept = shape;
  kept[dims[0]] = 1;
  return {site.Map(kept, site.type(), [&](Coords at) {
    Scalar sum = x(at).As(site.type());
    for (int64_t row = 1; row < shape[dims[0]]; ++row) {
      at[dims[0]] = IndexConst(row);
      sum = sum + x(at).As(site.type());
    }
    return sum;
  })};
}

// Each bin counts its own elements. PyTorch takes the range from the data if none is given.
Results Histogram(Site& site) {
  constexpr double kMostComparisons = 1 << 28;
  const Tensor x = site.Reshape(site.TensorArg(), {Volume(site.TensorArg().shape)});
  const int64_t bins = site.Int("bins");
  const double low = site.RealOr("min", 0), high = site.RealOr("max", 0);
  const bool has_unit_bins =
      low == 0 && (high == static_cast<double>(bins) || high + 1 == static_cast<double>(bins));
  // Where an edge rounds, PyTorch's devices differ.
  if (low >= high || !has_unit_bins || (x.type != DType::kF32 && IsFloat(x.type)) || bins > 1024 ||
      static_cast<double>(bins) * static_cast<double>(x.shape[0].most()) > kMostComparisons) {
    throw Unsupported();
  }
  return {site.Reduce(ReduceOp::kSum, {bins}, x.shape, [&](const Coords& bin, const Coords& at) {
    const Scalar value = x(at).As(DType::kF32);
    const Expr scaled = (value * static_cast<double>(bins)).expr();
    const Scalar place =
        Math("floor", Call("exact_divide", DType::kF32, {scaled, FloatConst(high)}));
    const Scalar own = Eq(Min(place, static_cast<double>(bins - 1)), bin[0].As(DType::kF32));
    return ((0.0 <= value) & (value <= high) & own).As(DType::kI32);
  })};
}

Rule Position(ReduceOp op) {
  return [=](Site& site) { return Results{Over(site, op, site.TensorArg().type)}; };
}

Rule WithPosition(ReduceOp op, ReduceOp position) {
  return [=](Site& site) {
    return Results{Over(site, op, site.type()), Over(site, position, site.type())};
  };
}

Rule Truth(ReduceOp op) {
  return [=](Site& site) {
    // Unlike the other reductions, these take an empty list to mean no dimension.
    const bool none = site.Has("dim") && site.Ints("dim").empty();
    return Results{none ? site.Convert(site.TensorArg(), DType::kBool)
                        : Over(site, op, DType::kBool)};
  };
}

Results MeanOf(Site& site) {
  const Tensor x = Terms(site);
  return {Mean(site, x.shape, site.Dims("dim", x.rank()),
               [&](const Coords& at) { return x(at).As(site.type()); })};
}

Rule Spread(bool root) {
  return [=](Site& site) {
    const Tensor x = site.TensorArg();
    const Integers dims = site.Dims("dim", x.rank());
    const Tensor mean = Mean(site, x.shape, dims, x);
    const double correction = site.RealOr("correction", site.RealOr("unbiased", 1));
    const Tensor variance = Variance(site, x, mean, dims, correction);
    if (!root) return Results{variance, mean};
    return Results{site.Map(variance.shape, variance.type,
                            [&](const Coords& at) { return Math("sqrt", variance(at)); }),
                   mean};
  };
}

Results VectorNorm(Site& site) {
  const double order = site.RealOr("ord", 2);
  if (std::isinf(order)) {
    return {Over(site, order > 0 ? ReduceOp::kMax : ReduceOp::kMin, site.type(),
                 [](const Scalar& x) { return Math("abs", x); })};
  }
  const Tensor sum = Over(site, ReduceOp::kSum, site.type(), [&](const Scalar& x) {
    if (order == 0) return Ne(x, 0).As(x.type());
    return Power(order == 2 ? x : Math("abs", x), order);
  });
  if (order == 0 || order == 1) return {sum};
  return {
      site.Map(sum.shape, sum.type, [&](const Coords& at) { return Power(sum(at), 1 / order); })};
}

Results LogSumExp(Site& site) {
  const Tensor x = site.Convert(site.TensorArg(), site.type());
  const Integers dims = site.Dims("dim", x.rank());
  const Tensor top = site.ReduceDims(ReduceOp::kMax, x.shape, dims, x);
  const Tensor sum = site.ReduceDims(ReduceOp::kSum, x.shape, dims, [&](const Coords& at) {
    return Math("exp", x(at) - top(at));
  });
  return {site.Map(top.shape, site.type(), [&](const Coords& at) {
    const Scalar infinite = Eq(Math("abs", top(at)), std::numeric_limits<double>::infinity());
    return Where(infinite, top(at), Math("log", sum(at)) + top(at));
  })};
}

Rule Running(ReduceOp op) {
  return [=](Site& site) {
    const Tensor x = Terms(site);
    return Results{site.Scan(op, x.shape, site.Dim("dim", x.rank()), site.type(), x)};
  };
}

}  // namespace
}  // namespace reductions

Tensor Mean(Builder& builder, const Shape& shape, const Integers& dims, const Element& element) {
  const Tensor sum = builder.ReduceDims(ReduceOp::kSum, shape, dims, element);
  const Scalar count = reductions::CountOver(shape, dims).As(sum.type);
  return builder.Map(sum.shape, sum.type, [&](const Coords& at) { return sum(at) / count; });
}

Tensor Variance(Builder& builder, const Tensor& x, const Tensor& mean, const Integers& dims,
                double correction) {
  const Tensor squares = builder.ReduceDims(
      ReduceOp::kSum, x.shape, dims, [&](const Coords& at) { return Power(x(at) - mean(at), 2); });
  const Scalar count = Max(reductions::CountOver(x.shape, dims) - correction, 0.0).As(squares.type);
  return builder.Map(squares.shape, squares.type,
                     [&](const Coords& at) { return squares(at) / count; });
}

TableRows ReductionRows() {
  using enum ReduceOp;
  using reductions::Typed;
  return {
      {"sum", Typed(reductions::Sum)},
      {"histc", reductions::Histogram},
      {"prod", Typed(reductions::Plain(kProd))},
      {"amax", reductions::Plain(kMax)},
      {"amin", reductions::Plain(kMin)},
      {"max.default", reductions::Plain(kMax)},
      {"min.default", reductions::Plain(kMin)},
      {"max.dim", reductions::WithPosition(kMax, kArgMax)},
      {"min.dim", reductions::WithPosition(kMin, kArgMin)},
      {"argmax", reductions::Position(kArgMax)},
      {"argmin", reductions::Position(kArgMin)},
      {"any", reductions::Truth(kMax)},
      {"all", reductions::Truth(kMin)},
      {"mean", Typed(reductions::MeanOf)},
      {"var", reductions::Spread(false)},
      {"var_mean", reductions::Spread(false)},
      {"std", reductions::Spread(true)},
      {"std_mean", reductions::Spread(true)},
      {"linalg_vector_norm", Typed(reductions::VectorNorm)},
      {"logsumexp", reductions::LogSumExp},
      {"cumsum", Typed(reductions::Running(kSum))},
      {"cumprod", Typed(reductions::Running(kProd))},
      {"cummax", reductions::Running(kMax)},
      {"cummin", reductions::Running(kMin)},
  };
}

}  // namespace sce::lowering

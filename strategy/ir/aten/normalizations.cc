// Softmax and the norms. Batch and instance norm arrive as var_mean and pointwise operators.

#include <limits>
#include <numeric>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace normalizations {
namespace {

struct Exponentials {
  Tensor top;
  Tensor sum;  // Of exp(x - top). The row scheduler knows this form, and can take it in one pass.
};

Exponentials SumExponentials(Builder& builder, const Tensor& x, int dim) {
  const Tensor top = builder.ReduceDims(ReduceOp::kMax, x.shape, {dim}, x);
  return {top, builder.ReduceDims(ReduceOp::kSum, x.shape, {dim},
                                  [&](const Coords& at) { return Math("exp", x(at) - top(at)); })};
}

Rule SoftmaxRule(bool zero_masked_rows) {
  return [=](Site& site) {
    const Tensor x = site.CastTo(site.TensorArg(), site.type());
    return Results{
        SoftmaxWithTotals(site, x, site.Dim("dim", x.rank()), site.type(), zero_masked_rows)[0]};
  };
}

Results LogSoftmax(Site& site) {
  const Tensor x = site.TensorArg();
  const Exponentials row = SumExponentials(site, x, site.Dim("dim", x.rank()));
  return {site.MapResult(
      [&](const Coords& at) { return x(at) - row.top(at) - Math("log", row.sum(at)); })};
}

// Normalizes the dimensions from `first` on. The weight and bias are viewed with `affine_shape`.
Results Normalize(Site& site, const Tensor& x, int first, const Shape& affine_shape) {
  Integers dims(x.rank() - first);
  std::iota(dims.begin(), dims.end(), first);
  const Tensor mean = Mean(site, x.shape, dims, x);
  const Tensor variance = Variance(site, x, mean, dims, 0);
  const Tensor scale = site.Map(mean.shape, mean.type, [&](const Coords& at) {
    return Math("rsqrt", variance(at) + site.ValueAt("eps", {}));
  });
  const auto affine = [&](std::string_view name, int otherwise) {
    return site.Has(name) ? site.Reshape(site.TensorArg(name), affine_shape)
                          : site.Fill({}, x.type, otherwise);
  };
  const Tensor weight = affine("weight", 1);
  const Tensor bias = affine("bias", 0);
  const Tensor result = site.Map(x.shape, site.type(), [&](const Coords& at) {
    Scalar value = (x(at) - mean(at)) * scale(at);
    if (site.Has("weight")) value = value * weight(at);
    return site.Has("bias") ? value + bias(at) : value;
  });
  return {result, mean, scale};
}

Results LayerNorm(Site& site) {
  const Tensor x = site.TensorArg("input");
  const Shape normalized = site.Sizes("normalized_shape");
  return Normalize(site, x, x.rank() - static_cast<int>(normalized.size()), normalized);
}

Results GroupNorm(Site& site) {
  const int64_t groups = site.Int("group");
  const int64_t channels = site.Int("C") / groups;
  const Tensor x =
      site.Reshape(site.TensorArg("input"), {site.Size("N"), groups, channels, site.Size("HxW")});
  return Normalize(site, x, 2, {groups, channels, 1});
}

}  // namespace
}  // namespace normalizations

Results SoftmaxWithTotals(Builder& builder, const Tensor& x, int dim, DType type,
                          bool zero_masked_rows) {
  const normalizations::Exponentials row = normalizations::SumExponentials(builder, x, dim);
  return {builder.Map(x.shape, type,
                      [&](const Coords& at) {
                        const Scalar value = Math("exp", x(at) - row.top(at)) * (1 / row.sum(at));
                        const Scalar masked =
                            Eq(row.top(at), -std::numeric_limits<double>::infinity());
                        return zero_masked_rows ? Where(masked, 0, value) : value;
                      }),
          builder.Map(row.top.shape, row.sum.type, [&](const Coords& at) {
            return LogTotal(row.top(at).expr(), row.sum(at).expr());
          })};
}

TableRows NormalizationRows() {
  return {
      {"_softmax", normalizations::SoftmaxRule(false)},
      {"_safe_softmax", normalizations::SoftmaxRule(true)},
      {"_log_softmax", normalizations::LogSoftmax},
      {"native_layer_norm", normalizations::LayerNorm},
      {"native_group_norm", normalizations::GroupNorm},
  };
}

}  // namespace sce::lowering

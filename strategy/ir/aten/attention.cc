// Attention and its gradients. The operands are (batch, head, position, feature), and several query
// heads may share a key head. sce_torch/training/operators.py defines sce's own two operators.

#include <algorithm>
#include <cmath>
#include <limits>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace attention {
namespace {

Shape HeadsOf(const Site& site) {
  const Tensor query = site.TensorArg("query");
  if (query.rank() != 4 || site.RealOr("dropout_p", 0) != 0) throw Unsupported();
  return {query.shape[0], query.shape[1]};
}

// As (head of any batch, position, feature), with a copy for each query head.
Tensor ByHead(Site& site, std::string_view name) {
  const Shape heads = HeadsOf(site);
  const Tensor x = site.TensorArg(name);
  if (x.rank() != 4 || Volume(x.shape) == 0) throw Unsupported();
  return site.View({Volume(heads), x.shape[2], x.shape[3]}, x.type, [&](const Coords& at) {
    const Coords head = Unflatten(at[0], heads);
    return x({head[0], head[1] / (heads[1] / x.shape[1]), at[1], at[2]});
  });
}

Scalar ScaleOf(const Site& site) {
  const Tensor query = site.TensorArg("query");
  const Extent depth = query.shape[3];
  if (site.Has("scale")) return site.ValueAt("scale", {});
  return depth.varies() ? Math("rsqrt", Scalar(depth).As(ComputeType(query.type)))
                        : Scalar(1 / std::sqrt(static_cast<double>(depth)));
}

// At (head, query, key).
Scalar ScoreOf(const Site& site, const Scalar& product, const Coords& at) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  Scalar score = product * ScaleOf(site);
  if (site.Has("attn_mask")) {
    const Coords head = Unflatten(at[0], HeadsOf(site));
    const Scalar mask = site.ValueAt("attn_mask", {head[0], head[1], at[1], at[2]});
    score = mask.type() == DType::kBool ? Where(mask, score, kMasked) : score + mask;
  }
  return site.Flag("is_causal") ? Where(at[2] <= at[1], score, kMasked) : score;
}

// The result, and the logarithm of each row's sum of exponentials.
Results Attend(Site& site) {
  const Tensor query = ByHead(site, "query");
  const DType wide = ComputeType(query.type);
  const bool any_rows =
      std::max(query.shape[2].most(), site.shape()[3].most()) <= kDeepestHeadInRegisters;
  const Tensor products =
      site.MatMul(query, site.Permute(ByHead(site, "key"), {0, 2, 1}), wide, any_rows);
  const Tensor scores = site.Map(products.shape, wide,
                                 [&](const Coords& at) { return ScoreOf(site, products(at), at); });
  const Results softmax = SoftmaxWithTotals(site, scores, 2, query.type, site.Has("attn_mask"));
  return {site.MatMul(softmax[0], ByHead(site, "value"), site.type(), any_rows), softmax[1]};
}

// Each gradient is an anchor of its own, which takes its epilogue. JoinGradients makes them one.
Results Backward(Site& site) {
  using Of = AttentionGradientRegion::Of;
  const Tensor query = ByHead(site, "query"), key = ByHead(site, "key"),
               values = ByHead(site, "value");
  const Tensor incoming = ByHead(site, "incoming"), result = ByHead(site, "result");
  if (ComputeType(query.type) != DType::kF32) throw Unsupported();
  const Shape rows = {query.shape[0], query.shape[1]};
  const Tensor expected = site.Reduce(
      ReduceOp::kSum, rows, {values.shape[2]}, [&](const Coords& row, const Coords& within) {
        return incoming({row[0], row[1], within[0]}) * result({row[0], row[1], within[0]});
      });
  const auto all_of = [](const Tensor& x) { return x(CoordsOf(x.shape)).expr(); };
  AttentionGradientRegion region{
      .batch = rows[0],
      .queries = rows[1],
      .keys = key.shape[1],
      .depth = query.shape[2],
      .value_depth = values.shape[2],
      .operand_type = query.type,
      .query = all_of(query),
      .key = all_of(key),
      .values = all_of(values),
      .incoming = all_of(incoming),
      .score =
          ScoreOf(site, Input(0, DType::kF32), CoordsOf({rows[0], rows[1], key.shape[1]})).expr(),
      .log_total = all_of(site.Reshape(site.TensorArg("log_total"), rows)),
      .expected = all_of(expected)};
  Results gradients;
  for (const Of of : {Of::kQueries, Of::kKeys, Of::kValues}) {
    region.gradients = {{of}};
    const Shape& shape = site.shape(gradients.size());
    const Tensor sums = site.Anchor(region, region.ShapeOf(of), query.type);
    const Tensor each =
        of == Of::kValues ? sums : site.Map(sums.shape, query.type, [&](const Coords& at) {
          return sums(at) * ScaleOf(site);
        });
    const Extent group = HeadsOf(site)[1] / shape[1];
    const Tensor by_group = site.Reshape(each, {shape[0], shape[1], group, shape[2], shape[3]});
    gradients.push_back(group == 1 ? by_group : site.Map(shape, query.type, [&](const Coords& at) {
      Scalar sum = by_group({at[0], at[1], 0, at[2], at[3]});
      for (int64_t head = 1; head < group; ++head)
        sum = sum + by_group({at[0], at[1], head, at[2], at[3]});
      return sum;
    }));
  }
  return gradients;
}

}  // namespace
}  // namespace attention

TableRows AttentionRows() {
  return {
      {"_scaled_dot_product_flash_attention_for_cpu",
       [](Site& site) { return Results{attention::Attend(site)[0]}; }},
      {"sce.attention", attention::Attend},
      {"sce.attention_backward", attention::Backward},
  };
}

}  // namespace sce::lowering

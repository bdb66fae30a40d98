// The losses that PyTorch does not already write in simpler operators.

#include <algorithm>
#include <numeric>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace losses {
namespace {

// ATen's numbers for `reduction`.
constexpr int64_t kNoReduction = 0;
constexpr int64_t kMeanReduction = 1;

Integers AllDims(const Shape& shape) {
  Integers dims(shape.size());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

// A loss that is `formula` of the difference between `self` and `target`.
Rule OfDifference(const std::function<Scalar(const Site&, const Scalar&)>& formula) {
  return [=](Site& site) -> Results {
    const Tensor x = site.TensorArg();
    const Tensor target = site.TensorArg("target");
    if (x.shape != target.shape) throw Unsupported();
    const Tensor terms = site.Map(x.shape, site.type(), [&](const Coords& at) {
      return formula(site, x(at).As(site.type()) - target(at).As(site.type()));
    });
    if (site.Int("reduction") == kNoReduction) return {terms};
    if (site.Int("reduction") == kMeanReduction) {
      return {Mean(site, x.shape, AllDims(x.shape), terms)};
    }
    return {site.ReduceDims(ReduceOp::kSum, x.shape, AllDims(x.shape), terms)};
  };
}

Scalar SmoothL1(const Site& site, const Scalar& difference) {
  const double beta = site.RealOr("beta", 1);
  Scalar size = Math("abs", difference);
  if (beta == 0) return size;
  return Where(size < beta, size * size * (0.5 / beta), size - 0.5 * beta);
}

Scalar Huber(const Site& site, const Scalar& difference) {
  const double delta = site.RealOr("delta", 1);
  const Scalar size = Math("abs", difference);
  return Where(size < delta, size * size * 0.5, (size - 0.5 * delta) * delta);
}

Results NegativeLogLikelihood(Site& site) {
  const Tensor x = site.TensorArg();
  const Tensor target = site.TensorArg("target");
  const int class_dim = std::min(x.rank() - 1, 1);
  const DType type = ComputeType(x.type);
  const auto label = [&](const Coords& at) { return Lookup().At(target(at), x.shape[class_dim]); };
  const auto counted = [&](const Coords& at) {
    return Ne(target(at).As(DType::kI64), site.Int("ignore_index"));
  };
  const auto weight = [&](const Coords& at) {
    return site.Has("weight") ? site.ValueAt("weight", {label(at)}) : Scalar(1).As(type);
  };
  const Tensor terms = site.Map(target.shape, type, [&](const Coords& at) {
    Coords picked = at;
    Lookup lookup;
    picked.insert(picked.begin() + class_dim, lookup.At(target(at), x.shape[class_dim]));
    const Scalar allowed = lookup.in_range() | Not(counted(at).expr());
    return CheckIndex(allowed.expr(), Where(counted(at), -x(picked) * weight(at), 0).expr());
  });
  if (site.Int("reduction") == kNoReduction) return {terms};
  const Integers dims = AllDims(target.shape);
  const Tensor sum = site.ReduceDims(ReduceOp::kSum, target.shape, dims, terms);
  const Tensor total = site.ReduceDims(ReduceOp::kSum, target.shape, dims, [&](const Coords& at) {
    return Where(counted(at), weight(at), 0);
  });
  if (site.Int("reduction") != kMeanReduction) return {sum, total};
  return {site.Map(sum.shape, type, [&](const Coords& at) { return sum(at) / total(at); }), total};
}

}  // namespace
}  // namespace losses

TableRows LossRows() {
  return {
      {"mse_loss", losses::OfDifference([](const Site&, const Scalar& x) { return x * x; })},
      {"smooth_l1_loss", losses::OfDifference(losses::SmoothL1)},
      {"huber_loss", losses::OfDifference(losses::Huber)},
      {"nll_loss_forward", losses::NegativeLogLikelihood},
      {"nll_loss2d_forward", losses::NegativeLogLikelihood},
  };
}

}  // namespace sce::lowering

// Top-k and sorting. Equal elements keep their order.

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace sorting {
namespace {

// A pass over the row for each place.
constexpr int64_t kMostPicked = 16;
constexpr int64_t kLongestPickedRow = 8192;
// Ranking compares all pairs of a row. Past this many, a radix sort is far faster.
constexpr double kMostComparisons = 1 << 29;

Coords With(Coords at, int dim, const Scalar& coordinate) {
  at[dim] = coordinate;
  return at;
}

// Integers that are larger where an element comes earlier.
Tensor KeysOf(Site& site, const Tensor& x, bool descending) {
  const DType type = IsFloat(x.type) || SizeOf(x.type) < 4 ? DType::kI32 : DType::kI64;
  return site.Map(x.shape, type, [&](const Coords& at) -> Scalar {
    const Scalar key = IsFloat(x.type) ? Call("sort_key", type, {x(at).expr()}) : x(at).As(type);
    return descending ? key : Not(key.expr());
  });
}

// The positions of the first places, each found as the best that is not taken yet. The lowest value
// of the keys' type stands for a taken one, and no key has the value above it.
Tensor Picked(Site& site, const Tensor& keys, int dim, int64_t count) {
  const Scalar taken = IdentityOf(ReduceOp::kMax, keys.type);
  std::vector<Tensor> places;
  while (std::ssize(places) < count) {
    places.push_back(site.ReduceDims(ReduceOp::kArgMax, keys.shape, {dim}, [&](const Coords& at) {
      Scalar key = Max(keys(at), taken + 1);
      for (const Tensor& place : places) key = Where(Eq(place(at), at[dim]), taken, key);
      return key;
    }));
  }
  return site.Concatenate(places, dim, DType::kI64);
}

// Each element counts those that come before it, and writes its position to that place.
Tensor Ranked(Site& site, const Tensor& keys, int dim) {
  const Tensor ranks = site.Reduce(
      ReduceOp::kSum, keys.shape, {keys.shape[dim]}, [&](const Coords& at, const Coords& other) {
        const Scalar theirs = keys(With(at, dim, other[0]));
        return ((keys(at) < theirs) | (Eq(keys(at), theirs) & (other[0] < at[dim])))
            .As(DType::kI32);
      });
  const Coords at = CoordsOf(keys.shape);
  const int64_t count = site.shape()[dim];
  const Scalar place = Clamp(ranks(at).As(DType::kIndex), 0, count - 1);
  const Scalar position = Where(ranks(at) < count, at[dim].As(DType::kF32), 0);
  const Tensor positions =
      site.Scatter(Combiner::kSum, site.shape(), keys.shape, With(at, dim, place), position);
  return site.Convert(positions, DType::kI64);
}

Results Order(Site& site, bool descending) {
  const Tensor x = site.TensorArg();
  if (x.rank() == 0 || x.type == DType::kF64) throw Unsupported();
  const int dim = site.Dim("dim", x.rank());
  const int64_t length = x.shape[dim];
  const int64_t count = site.shape()[dim];
  const bool picks = x.type != DType::kI64 && count <= kMostPicked && count < length &&
                     (length <= kLongestPickedRow || count <= 2);
  if (!picks && static_cast<double>(Volume(x.shape) * length) > kMostComparisons) {
    throw Unsupported();
  }
  const Tensor keys = KeysOf(site, x, descending);
  const Tensor positions = picks ? Picked(site, keys, dim, count) : Ranked(site, keys, dim);
  const Tensor values = site.MapResult([&](const Coords& at) {
    return x(With(at, dim, Clamp(positions(at).As(DType::kIndex), 0, length - 1)));
  });
  return {values, positions};
}

}  // namespace
}  // namespace sorting

TableRows SortingRows() {
  return {
      {"topk", [](Site& site) { return sorting::Order(site, site.Flag("largest")); }},
      {"sort", [](Site& site) { return sorting::Order(site, site.Flag("descending")); }},
  };
}

}  // namespace sce::lowering

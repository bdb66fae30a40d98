// Top-k and sorting. Equal elements keep their order.

#include <bit>

#include "base/arithmetic.h"
#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace sorting {
namespace {

// A pass over the row for each place.
constexpr int64_t kMostPicked = 16;
constexpr int64_t kLongestPickedRow = 8192;
// Ranking compares all pairs in runs of this length, and then merges so many runs at a time.
constexpr int64_t kFirstRun = 256;
constexpr int64_t kMergedRuns = 64;
// Past this many comparisons, a radix sort is far faster.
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

// One round of a merge sort: every `ways` sorted runs of length `run` become one.
struct Merge {
  int64_t run;
  int64_t ways;
};

std::vector<Merge> MergesFor(int64_t length) {
  std::vector<Merge> merges = {{1, std::min(length, kFirstRun)}};
  for (int64_t run = kFirstRun; run < length; run *= kMergedRuns) {
    merges.push_back({run, std::min(CeilDiv(length, run), kMergedRuns)});
  }
  return merges;
}

double ComparisonsFor(const Shape& shape, int dim) {
  double each = 0;
  for (const auto& [run, ways] : MergesFor(shape[dim])) {
    each += static_cast<double>(ways * std::bit_width<uint64_t>(run));
  }
  return each * static_cast<double>(Volume(shape).most());
}

// An element's place in its merged run: by bisection, it counts what comes before it in each run.
Tensor RanksOf(Site& site, const Tensor& keys, int dim, const Merge& merge) {
  const int64_t length = keys.shape[dim];
  const int64_t merged = merge.run * merge.ways;
  return site.Reduce(
      ReduceOp::kSum, keys.shape, {merge.ways}, [&](const Coords& at, const Coords& way) {
        const Scalar start =
            at[dim] - Binary(Op::kMod, at[dim].expr(), IndexConst(merged)) + way[0] * merge.run;
        const auto comes_before = [&](const Scalar& other) {
          const Scalar theirs = keys(With(at, dim, Clamp(other, 0, length - 1)));
          return ((keys(at) < theirs) | (Eq(keys(at), theirs) & (other < at[dim]))) &
                 (other < length);
        };
        Scalar count = IndexConst(0);
        for (int64_t step = merge.run / 2; step > 0; step /= 2) {
          count = count + comes_before(start + count + (step - 1)).As(DType::kIndex) * step;
        }
        return count.As(DType::kI32) + comes_before(start + count).As(DType::kI32);
      });
}

// In each round, every element finds its rank, and writes its first position to that place.
Tensor Ranked(Site& site, const Tensor& keys, int dim) {
  const int64_t length = keys.shape[dim];
  const Coords at = CoordsOf(keys.shape);
  Tensor sorted = keys;
  std::optional<Tensor> positions;
  for (const Merge& merge : MergesFor(length)) {
    const int64_t merged = merge.run * merge.ways;
    const Shape& shape = merged >= length ? site.shape() : keys.shape;
    const Scalar rank = RanksOf(site, sorted, dim, merge)(at).As(DType::kIndex) + at[dim] -
                        Binary(Op::kMod, at[dim].expr(), IndexConst(merged));
    const Scalar position = positions ? (*positions)(at) : at[dim].As(DType::kF32);
    positions = site.Scatter(Combiner::kSum, shape, keys.shape,
                             With(at, dim, Clamp(rank, 0, shape[dim] - 1)),
                             Where(rank < shape[dim], position, 0));
    sorted = site.Map(shape, keys.type, [&](const Coords& to) {
      return keys(With(to, dim, Clamp((*positions)(to).As(DType::kIndex), 0, length - 1)));
    });
  }
  return site.Convert(*positions, DType::kI64);
}

Results Order(Site& site, bool descending) {
  const Tensor x = site.TensorArg();
  if (x.rank() == 0 || x.type == DType::kF64) throw Unsupported();
  const int dim = site.Dim("dim", x.rank());
  const int64_t length = x.shape[dim];
  const int64_t count = site.shape()[dim];
  const bool picks = x.type != DType::kI64 && count <= kMostPicked && count < length &&
                     (length <= kLongestPickedRow || count <= 2);
  if (!picks && ComparisonsFor(x.shape, dim) > kMostComparisons) {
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

// Operators that read at positions that other tensors give.

#include <algorithm>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace indexing {
namespace {

int64_t ExtentOf(const Tensor& x, int dim) { return x.rank() == 0 ? 1 : x.shape[dim]; }

Results Gather(Site& site) {
  const Tensor x = site.TensorArg();
  const int dim = site.Dim("dim", x.rank());
  return {site.ViewResult([&](Coords at) {
    at.resize(std::max(x.rank(), 1), 0);
    Lookup lookup;
    at[dim] = lookup.At(site.ValueAt("index", at), ExtentOf(x, dim));
    return lookup.Checked(x(at));
  })};
}

Results IndexSelect(Site& site) {
  const Tensor x = site.TensorArg();
  const int dim = site.Dim("dim", x.rank());
  return {site.ViewResult([&](Coords at) {
    at.resize(std::max(x.rank(), 1), 0);
    Lookup lookup;
    at[dim] = lookup.At(site.ValueAt("index", {at[dim]}), ExtentOf(x, dim));
    return lookup.Checked(x(at));
  })};
}

Results Embedding(Site& site) {
  const Tensor table = site.TensorArg("weight");
  return {site.ViewResult([&](const Coords& at) {
    const Scalar row = site.ValueAt("indices", {at.begin(), at.end() - 1});
    Lookup lookup;
    const Scalar value = table({lookup.At(row, table.shape[0]), at.back()});
    return lookup.Checked(value);
  })};
}

// The index tensors broadcast together. Their dimensions stand where the indexed ones stood if
// those are adjacent, and first otherwise.
Results AdvancedIndex(Site& site, bool checked) {
  const Tensor x = site.TensorArg();
  const std::vector<Argument>& items = site.Get("indices").items;
  std::map<int, Tensor> indices;
  for (int dim = 0; dim < std::ssize(items); ++dim) {
    if (items[dim].kind == Argument::Kind::kNone) continue;
    indices[dim] = site.TensorArg(items[dim]);
    if (SizeOf(indices[dim].type) == 1) throw Unsupported();  // A mask.
  }
  if (indices.empty()) return {x};
  const bool adjacent = indices.rbegin()->first - indices.begin()->first < std::ssize(indices);
  return {site.ViewResult([&](Coords at) {
    const auto first = at.begin() + (adjacent ? indices.begin()->first : 0);
    const auto last = first + (std::ssize(at) - x.rank() + std::ssize(indices));
    const Coords shared(first, last);
    at.erase(first, last);
    Lookup lookup(Lookup::Negative::kWraps);
    for (const auto& [dim, index] : indices) {
      at.insert(at.begin() + dim, lookup.At(index(shared), x.shape[dim]));
    }
    return checked ? lookup.Checked(x(at)) : x(at);
  })};
}

// With one index for each row, as in a one-hot encoding, each element can look its own fate up.
Results ScatterOne(Site& site) {
  const Tensor index = site.TensorArg("index");
  const Tensor x = site.TensorArg();
  if (x.rank() == 0 || site.Has("reduce")) throw Unsupported();
  const int dim = site.Dim("dim", x.rank());
  Shape rows = x.shape;
  rows[dim] = 1;
  if (index.shape != rows) throw Unsupported();
  return {site.MapResult([&](const Coords& at) {
    Coords row = at;
    row[dim] = 0;
    const Scalar value = site.ValueAs(site.Has("src") ? "src" : "value", row, site.type());
    Lookup lookup;
    const Scalar chosen = Eq(lookup.At(index(row), x.shape[dim]), at[dim]);
    return lookup.Checked(Where(chosen, value, x(at)));
  })};
}

// Adds each element of `source` to the one of self that has `index(at)` for its coordinate `dim`.
// They meet in a zeroed float32 buffer, in any order.
Results AddAt(Site& site, const Shape& extents, int dim, const Element& index,
              const Element& source) {
  const Tensor x = site.TensorArg();
  if (ComputeType(x.type) != DType::kF32 || x.rank() == 0 || std::ssize(extents) != x.rank()) {
    throw Unsupported();
  }
  if (Volume(extents) == 0) return {x};
  Coords at = CoordsOf(extents);
  const Scalar term = source(at);
  Lookup lookup;
  at[dim] = lookup.At(index(at), x.shape[dim]);
  const Store store = {-1, Flatten(at, x.shape).expr(), lookup.Checked(term).expr(), nullptr,
                       Combiner::kSum};
  const Tensor sums = site.Add({.kind = StageKind::kFolded,
                                .layout = {DType::kF32, x.shape},
                                .anchor = MapRegion{extents, {store}}});
  return {site.MapResult([&](const Coords& to) { return x(to) + sums(to); })};
}

Results IndexAdd(Site& site) {
  const Tensor source = site.TensorArg("source");
  const int dim = site.Dim("dim", source.rank());
  return AddAt(
      site, source.shape, dim, [&](const Coords& at) { return site.ValueAt("index", {at[dim]}); },
      [&](const Coords& at) { return source(at) * site.ValueAs("alpha", {}, source.type); });
}

Results ScatterAdd(Site& site) {
  const Tensor index = site.TensorArg("index");
  return AddAt(site, index.shape, site.Dim("dim", index.rank()), index, site.TensorArg("src"));
}

// sce_torch/export_overwrites.py makes this operator, for an input that nothing else reads.
Results Overwrite(Site& site) {
  const Tensor x = site.TensorArg();
  const Shape window = site.Ints("size");
  Shape part = window;
  if (site.Has("index")) part[site.Int("dim")] = site.TensorArg("index").shape.at(0);
  Coords at = CoordsOf(part);
  Scalar value = site.ValueAt("source", at).As(x.type);
  if (site.Has("index")) {
    Lookup lookup(site.Flag("wraps") ? Lookup::Negative::kWraps : Lookup::Negative::kIsError);
    Scalar& position = at[site.Int("dim")];
    position = lookup.At(site.ValueAt("index", {position}), window[site.Int("dim")]);
    value = lookup.Checked(value);
  }
  const Scalar offset = Dot(at, site.Ints("stride")) + site.Int("storage_offset");
  if (part.empty()) part = {1};
  return {site.Add({.kind = StageKind::kOverwrite,
                    .layout = {x.type, x.shape},
                    .anchor = MapRegion{part, {{-1, offset.expr(), value.expr()}}},
                    .overwrites = x.stage})};
}

}  // namespace
}  // namespace indexing

TableRows IndexingRows() {
  return {
      {"gather", indexing::Gather},
      {"index_select", indexing::IndexSelect},
      {"embedding", indexing::Embedding},
      {"index", [](Site& site) { return indexing::AdvancedIndex(site, true); }},
      // PyTorch's own decompositions use it for indices that cannot be out of range.
      {"_unsafe_index", [](Site& site) { return indexing::AdvancedIndex(site, false); }},
      {"scatter", indexing::ScatterOne},
      {"index_add", indexing::IndexAdd},
      {"scatter_add", indexing::ScatterAdd},
      {"sce.overwrite", indexing::Overwrite},
  };
}

}  // namespace sce::lowering

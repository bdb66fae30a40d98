// Operators that read at positions that other tensors give.

#include <algorithm>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace indexing {
namespace {

Extent ExtentOf(const Tensor& x, int dim) { return x.rank() == 0 ? Extent(1) : x.shape[dim]; }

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
  };
}

}  // namespace sce::lowering

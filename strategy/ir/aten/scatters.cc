// Operators that write or add at positions that other tensors give.

#include <algorithm>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace scatters {
namespace {

// Up to this many indices in a row, each element compares itself with all of them.
constexpr int64_t kFewIndices = 16;
// Shorter rows are added element by element.
constexpr int64_t kShortestRow = 8;
// Writers are numbered in float32.
constexpr int64_t kMostWriters = 1 << 24;

// Writes to the dimensions of self from `first` on. Each point of `writers` is one write, of a
// whole slice along the other dimensions.
struct Writes {
  int first;
  Shape writers;
  std::function<Coords(const Coords& writer, Lookup& lookup)> place;
  // Over self's coordinates, with the writer's in the place of those that it gives.
  Element source;
  Lookup::Negative negative = Lookup::Negative::kIsError;
};

Coords Spliced(const Coords& at, int first, size_t count, const Coords& others) {
  Coords spliced(at.begin(), at.begin() + first);
  spliced.insert(spliced.end(), others.begin(), others.end());
  spliced.insert(spliced.end(), at.begin() + first + static_cast<int>(count), at.end());
  return spliced;
}

template <class Items>
Items Part(const Items& items, int first, size_t count) {
  return {items.begin() + first, items.begin() + first + static_cast<int>(count)};
}

// Whole rows, each of which one index places.
Tensor SumRows(Site& site, const Writes& writes, const Shape& places, const Shape& after) {
  const Shape shape = site.TensorArg().shape;
  const Shape before = Part(shape, 0, writes.first);
  const Coords at = CoordsOf({Volume(before), Volume(writes.writers), Volume(after)});
  const Coords writer = Unflatten(at[1], writes.writers);
  Lookup lookup(writes.negative);
  const Scalar place = Flatten(writes.place(writer, lookup), places);
  const Coords outside = Spliced(Unflatten(at[2], after), 0, 0, Unflatten(at[0], before));
  const SegmentRegion sums = {
      Volume(before),
      Volume(places),
      Volume(after),
      Volume(writes.writers),
      place.expr(),
      lookup.in_range().expr(),
      writes.source(Spliced(outside, writes.first, 0, writer)).As(DType::kF32).expr()};
  return site.Reshape(site.Anchor(sums, {sums.outer, sums.places, sums.inner}, DType::kF32), shape);
}

// The terms are summed in float32, in any order.
Results Add(Site& site, const Writes& writes) {
  const Tensor x = site.TensorArg();
  if (ComputeType(x.type) != DType::kF32) throw Unsupported();
  if (Volume(writes.writers) == 0) return {x};
  Lookup lookup(writes.negative);
  const Coords place = writes.place(CoordsOf(writes.writers, writes.first), lookup);
  const Shape after(x.shape.begin() + writes.first + std::ssize(place), x.shape.end());
  const bool varies = Volume(x.shape).varies() || Volume(writes.writers).varies();
  if (!varies && Volume(after) >= kShortestRow && Volume(writes.writers) <= kMostWriters) {
    const Tensor sums = SumRows(site, writes, Part(x.shape, writes.first, place.size()), after);
    return {site.MapResult([&](const Coords& to) { return x(to) + sums(to); })};
  }
  const Shape extents = Concat(Concat(Part(x.shape, 0, writes.first), writes.writers), after);
  const Coords at = CoordsOf(extents);
  const Tensor sums = site.Scatter(Combiner::kSum, x.shape, extents,
                                   Spliced(at, writes.first, writes.writers.size(), place),
                                   lookup.Checked(writes.source(at)));
  return {site.MapResult([&](const Coords& to) { return x(to) + sums(to); })};
}

// Each place learns its last writer, and then reads from it.
Results Replace(Site& site, const Writes& writes) {
  const Tensor x = site.TensorArg();
  const Extent count = Volume(writes.writers);
  if (count == 0) return {x};
  if (count.most() > kMostWriters) throw Unsupported();
  Lookup lookup(writes.negative);
  const Coords writer = CoordsOf(writes.writers);
  const Coords place = writes.place(writer, lookup);
  const Tensor last =
      site.Scatter(Combiner::kMax, Part(x.shape, writes.first, place.size()), writes.writers, place,
                   lookup.Checked(Flatten(writer, writes.writers).As(DType::kF32)));
  return {site.MapResult([&](const Coords& at) {
    const Scalar key = last(Part(at, writes.first, place.size()));
    const Scalar number = Max(Call("from_ordered_bits", DType::kF32, {key.expr()}), 0);
    const Coords from = Unflatten(Clamp(number.As(DType::kIndex), 0, count - 1), writes.writers);
    return Where(Eq(key, 0), x(at), writes.source(Spliced(at, writes.first, place.size(), from)));
  })};
}

// Of index_add and index_copy.
Writes SliceWrites(Site& site) {
  const Tensor x = site.TensorArg();
  const Tensor source = site.TensorArg("source");
  if (x.rank() == 0 || source.rank() != x.rank()) throw Unsupported();
  const int dim = site.Dim("dim", x.rank());
  return {dim,
          {source.shape[dim]},
          [=, &site](const Coords& writer, Lookup& lookup) {
            return Coords{lookup.At(site.ValueAt("index", writer), x.shape[dim])};
          },
          [=, &site](const Coords& at) {
            return site.Has("alpha") ? source(at) * site.ValueAs("alpha", {}, x.type) : source(at);
          }};
}

// Of scatter and scatter_add.
Writes ElementWrites(Site& site) {
  const Tensor x = site.TensorArg();
  const Tensor index = site.TensorArg("index");
  if (x.rank() == 0 || index.rank() != x.rank() || site.Has("reduce")) throw Unsupported();
  const int dim = site.Dim("dim", x.rank());
  return {0, index.shape,
          [=](Coords at, Lookup& lookup) {
            at[dim] = lookup.At(index(at), x.shape[dim]);
            return at;
          },
          [=, &site](const Coords& at) {
            return site.ValueAs(site.Has("src") ? "src" : "value", at, x.type);
          }};
}

// With few indices for each row, as in a one-hot encoding, it needs no kernel of its own.
Results Scatter(Site& site) {
  const Writes writes = ElementWrites(site);
  const Tensor x = site.TensorArg();
  const int dim = site.Dim("dim", x.rank());
  Shape rows = writes.writers;
  const Extent count = std::exchange(rows[dim], x.shape[dim]);
  if (count.varies() || count > kFewIndices || rows != x.shape) return Replace(site, writes);
  return {site.MapResult([&](const Coords& at) {
    Lookup lookup;
    Scalar value = x(at);
    Coords writer = at;
    for (int64_t i = 0; i < count; ++i) {
      writer[dim] = i;
      value = Where(Eq(writes.place(writer, lookup)[dim], at[dim]), writes.source(writer), value);
    }
    return lookup.Checked(value);
  })};
}

// The index tensors must be adjacent. A mask must be the only one, and take a single value.
Results IndexPut(Site& site) {
  const Tensor x = site.TensorArg();
  const std::vector<Argument>& items = site.Get("indices").items;
  const auto given = [](const Argument& item) { return item.kind != Argument::Kind::kNone; };
  const int first = static_cast<int>(std::ranges::find_if(items, given) - items.begin());
  const size_t count = std::ranges::count_if(items, given);
  std::vector<Tensor> indices;
  for (const Argument& item : Part(items, first, count)) indices.push_back(site.TensorArg(item));
  const Tensor values = site.TensorArg("values");
  const auto is_mask = [](const Tensor& index) { return SizeOf(index.type) == 1; };
  if (count == 1 && is_mask(indices[0]) && Volume(values.shape) == 1) {
    const Scalar value = values(Coords(values.rank(), 0));
    return {site.MapResult([&](const Coords& at) {
      const Scalar chosen = indices[0](Part(at, first, indices[0].rank()));
      return Where(chosen, site.Flag("accumulate") ? x(at) + value : value, x(at));
    })};
  }
  if (count == 0 || std::ranges::any_of(indices, is_mask)) throw Unsupported();
  Shape writers;
  for (const Tensor& index : indices) {
    writers.insert(writers.begin(), std::max<int64_t>(index.rank() - std::ssize(writers), 0), 1);
    for (int i = 1; i <= index.rank(); ++i) {
      if (index.shape.end()[-i] != 1) writers.end()[-i] = index.shape.end()[-i];
    }
  }
  const auto place = [&](const Coords& writer, Lookup& lookup) {
    Coords at;
    for (const Tensor& index : indices)
      at.push_back(lookup.At(index(writer), x.shape[first + at.size()]));
    return at;
  };
  const auto source = [&](Coords at) {
    at.insert(at.begin(), values.rank(), 0);  // It may have leading dimensions of one.
    return values(at);
  };
  const Writes writes = {first, writers, place, source, Lookup::Negative::kWraps};
  return site.Flag("accumulate") ? Add(site, writes) : Replace(site, writes);
}

// sce_torch/export_overwrites.py makes this operator, for an input that nothing else reads.
Results Overwrite(Site& site) {
  const Tensor x = site.TensorArg();
  const Shape window = site.Sizes("size");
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
  const Scalar offset = Dot(at, site.Sizes("stride")) + site.Size("storage_offset");
  if (part.empty()) part = {1};
  return {site.Add({.kind = StageKind::kOverwrite,
                    .layout = {x.type, x.shape},
                    .anchor = MapRegion{part, {{-1, offset.expr(), value.expr()}}},
                    .overwrites = x.stage})};
}

}  // namespace
}  // namespace scatters

TableRows ScatterRows() {
  using scatters::Add, scatters::ElementWrites, scatters::SliceWrites;
  return {
      {"scatter", scatters::Scatter},
      {"scatter_add", [](Site& site) { return Add(site, ElementWrites(site)); }},
      {"index_add", [](Site& site) { return Add(site, SliceWrites(site)); }},
      {"index_copy", [](Site& site) { return scatters::Replace(site, SliceWrites(site)); }},
      {"index_put", scatters::IndexPut},
      {"_unsafe_index_put", scatters::IndexPut},
      {"sce.overwrite", scatters::Overwrite},
  };
}

}  // namespace sce::lowering

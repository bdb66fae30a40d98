// Operators that move elements by a rule that does not depend on data.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "strategy/ir/aten/table.h"
#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace views {
namespace {

// Lower() itself reshapes and converts a rule's result.
Results Same(Site& site) { return {site.TensorArg()}; }

// In the result's type.
Tensor Cast(Site& site, const Tensor& x) {
  if (x.type == site.type() || !site.Flag("overflow_is_nan")) return site.CastTo(x, site.type());
  constexpr double kHalfStep = 16;
  const Tensor marked = site.Map(x.shape, DType::kF32, [&](const Coords& at) {
    const Scalar value = x(at).As(DType::kF32);
    return Where(Math("abs", value) <= kLargestE4M3 + kHalfStep, value, NAN);
  });
  return site.CastTo(marked, site.type());
}

Results CastOf(Site& site, std::string_view name) { return {Cast(site, site.TensorArg(name))}; }

// A view of `self` whose coordinates `move` turns into those of `self`.
Results Moved(Site& site, const std::function<void(Coords&)>& move) {
  const Tensor x = site.TensorArg();
  return {site.ViewResult([&](Coords at) {
    move(at);
    return x(at);
  })};
}

Results Swap(Site& site, int first, int second) {
  if (site.shape().size() < 2) return Same(site);
  return Moved(site, [&](Coords& at) { std::swap(at[first], at[second]); });
}

Results Transpose(Site& site) {
  const int rank = site.TensorArg().rank();
  return Swap(site, site.Dim("dim0", rank), site.Dim("dim1", rank));
}

Results Permute(Site& site) {
  const Tensor x = site.TensorArg();
  return {site.Permute(x, site.Dims("dims", x.rank()))};
}

Extent Bound(Extent index, Extent extent) {
  return Lesser(Greater(index < 0 ? index + extent : index, 0), extent);
}

// PyTorch refuses one that is out of range, so no call may have such.
Extent Position(Extent index, Extent extent) {
  const Extent position = index < 0 ? index + extent : index;
  if (position < 0 || position >= extent) throw Unsupported();
  return position;
}

Results Slice(Site& site) {
  const Tensor x = site.TensorArg();
  const int dim = site.Dim("dim", x.rank());
  const Extent start = Bound(site.SizeOr("start", 0), x.shape[dim]);
  return Moved(site, [&](Coords& at) { at[dim] = at[dim] * site.Int("step") + start; });
}

Results SelectIndex(Site& site) {
  const Tensor x = site.TensorArg();
  const int dim = site.Dim("dim", x.rank());
  const Extent index = Position(site.Size("index"), x.shape[dim]);
  return Moved(site, [&](Coords& at) { at.insert(at.begin() + dim, index); });
}

// Serves unbind too: its results are slices of size 1, reshaped.
Results SplitInto(Site& site) {
  const Tensor x = site.TensorArg();
  const int dim = site.Dim("dim", x.rank());
  Results parts;
  Extent start;
  for (size_t i = 0; i < site.result_count(); ++i) {
    Shape shape = x.shape;
    shape[dim] = site.shape(i).size() == shape.size() ? site.shape(i)[dim] : Extent(1);
    parts.push_back(site.View(shape, x.type, [&](Coords at) {
      at[dim] = at[dim] + start;
      return x(at);
    }));
    start += shape[dim];
  }
  return parts;
}

Results Flip(Site& site) {
  if (site.Ints("dims").empty()) return Same(site);
  return Moved(site, [&](Coords& at) {
    for (int64_t dim : site.Dims("dims", site.TensorArg().rank())) {
      at[dim] = site.shape()[dim] - 1 - at[dim];
    }
  });
}

// Without dimensions, it rolls the flattened tensor.
Results Roll(Site& site) {
  Tensor x = site.TensorArg();
  if (site.Ints("dims").empty() || x.rank() == 0) x = site.Reshape(x, {Volume(x.shape)});
  const Integers dims = site.Dims("dims", x.rank());
  const Shape shifts = site.Sizes("shifts");
  return {site.View(x.shape, x.type, [&](Coords at) {
    for (size_t i = 0; i < dims.size(); ++i) {
      at[dims[i]] = (at[dims[i]] - shifts.at(i)) % x.shape[dims[i]];
    }
    return x(at);
  })};
}

Results Repeat(Site& site) {
  const Shape shape = site.TensorArg().shape;
  return Moved(site, [&](Coords& at) {
    at.erase(at.begin(), at.end() - std::ssize(shape));
    for (size_t i = 0; i < shape.size(); ++i) at[i] = at[i] % shape[i];
  });
}

Results Unfold(Site& site) {
  const int rank = site.TensorArg().rank();
  if (rank == 0) return Same(site);
  const int dim = site.Dim("dimension", rank);
  return Moved(site, [&](Coords& at) {
    at[dim] = at[dim] * site.Int("step") + at.back();
    at.pop_back();
  });
}

Results Diagonal(Site& site) {
  const int rank = site.TensorArg().rank();
  const int64_t offset = site.Int("offset");
  return Moved(site, [&](Coords& at) {
    Coords from(rank);
    from[site.Dim("dim1", rank)] = at.back() + std::max<int64_t>(-offset, 0);
    from[site.Dim("dim2", rank)] = at.back() + std::max<int64_t>(offset, 0);
    auto next = at.begin();
    for (Scalar& coord : from) {
      if (coord.empty()) coord = *next++;
    }
    at = from;
  });
}

// Needs `self` to fill a range of its storage with no gaps, and the result to lie in that range.
Results AsStrided(Site& site) {
  const TensorType& source = site.LayoutOf("self");
  const TensorType result{source.type, site.shape(), site.Sizes("stride"),
                          site.SizeOr("storage_offset", source.offset) - source.offset};
  if (source.StorageElements() - source.offset != source.Elements() || result.offset < 0 ||
      result.StorageElements() > source.Elements()) {
    throw Unsupported();
  }
  Integers order(source.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) { return source.strides[dim]; });
  const Tensor flat = site.Reshape(site.Permute(site.TensorArg(), order), {source.Elements()});
  return {site.ViewResult(
      [&](const Coords& at) { return flat({Dot(at, result.strides) + result.offset}); })};
}

// Calls `move` with each padded coordinate, already shifted, and the extent it must come to lie in.
Coords Unpad(Site& site, std::string_view name, Coords at,
             const std::function<Scalar(const Scalar&, Extent)>& move) {
  const Shape padding = site.Sizes(name, 2);
  const Shape shape = site.TensorArg().shape;
  for (size_t i = 0; 2 * i < padding.size(); ++i) {
    const size_t dim = at.size() - 1 - i;
    at[dim] = move(at[dim] - padding[2 * i], shape[dim]);
  }
  return at;
}

Results PadConstant(Site& site) {
  return {site.ViewResult([&](const Coords& at) {
    Scalar inside = Scalar(1).As(DType::kBool);
    const Coords from = Unpad(site, "pad", at, [&](const Scalar& index, Extent extent) {
      inside = inside & (0 <= index) & (index < extent);
      return index;
    });
    return Where(inside, site.TensorArg()(from), site.ValueAs("value", {}, site.type()));
  })};
}

Results PadReflect(Site& site) {
  return Moved(site, [&](Coords& at) {
    at = Unpad(site, "padding", at, [](const Scalar& index, Extent extent) {
      const Scalar distance = Max(index, -index);
      return Clamp(Min(distance, 2 * (extent - 1) - distance), 0, extent - 1);
    });
  });
}

Results PadReplicate(Site& site) {
  return Moved(site, [&](Coords& at) {
    at = Unpad(site, "padding", at,
               [](const Scalar& index, Extent extent) { return Clamp(index, 0, extent - 1); });
  });
}

Results Join(Site& site, bool stack) {
  const int dim = site.Dim("dim", static_cast<int>(site.shape().size()));
  Shape slice = site.shape();
  slice[dim] = 1;
  std::vector<Tensor> parts;
  for (const Argument& item : site.Get("tensors").items) {
    const Tensor part = site.CastTo(site.TensorArg(item), site.type());
    if (Volume(part.shape) != 0) parts.push_back(stack ? site.Reshape(part, slice) : part);
  }
  return {site.Concatenate(parts, dim, site.type())};
}

Results Triangle(Site& site, bool upper) {
  return {site.MapResult([&](const Coords& at) {
    const Scalar edge = at[at.size() - 2] + site.Size("diagonal");
    return Where(upper ? edge <= at.back() : at.back() <= edge, site.TensorArg()(at), 0);
  })};
}

// `self`, with `src` at start, start + step, ... along `dim`.
Results Overwrite(Site& site, const Tensor& given, int dim, Extent start, int64_t step) {
  const Tensor source = Cast(site, given);
  return {site.MapResult([&](const Coords& at) {
    const Scalar distance = at[dim] - start;
    const Scalar inside =
        (0 <= distance) & (distance < source.shape[dim] * step) & Eq(distance % step, 0);
    Coords from = at;
    from[dim] = distance / step;
    return Where(inside, source(from), site.TensorArg()(at));
  })};
}

Results SliceScatter(Site& site) {
  const int dim = site.Dim("dim", site.TensorArg().rank());
  return Overwrite(site, site.TensorArg("src"), dim,
                   Bound(site.SizeOr("start", 0), site.shape()[dim]), site.Int("step"));
}

Results SelectScatter(Site& site) {
  const int dim = site.Dim("dim", site.TensorArg().rank());
  Shape slice = site.shape();
  slice[dim] = 1;
  return Overwrite(site, site.Reshape(site.TensorArg("src"), slice), dim,
                   Position(site.Size("index"), site.shape()[dim]), 1);
}

Results Broadcast(Site& site, std::string_view name) {
  const Tensor x = Cast(site, site.TensorArg(name));
  return {Volume(x.shape) == Volume(site.shape()) ? x : site.ViewResult(x)};
}

}  // namespace
}  // namespace views

TableRows ViewRows() {
  TableRows rows = {
      {"expand", [](Site& site) { return views::Broadcast(site, "self"); }},
      {"expand_copy", [](Site& site) { return views::Broadcast(site, "self"); }},
      {"copy", [](Site& site) { return views::Broadcast(site, "src"); }},
      {"t", [](Site& site) { return views::Swap(site, 0, 1); }},
      {"transpose", views::Transpose},
      {"permute", views::Permute},
      {"slice", views::Slice},
      {"select", views::SelectIndex},
      {"split", views::SplitInto},
      {"split_with_sizes", views::SplitInto},
      {"unsafe_split", views::SplitInto},
      {"unsafe_split_with_sizes", views::SplitInto},
      {"unbind", views::SplitInto},
      {"flip", views::Flip},
      {"roll", views::Roll},
      {"repeat", views::Repeat},
      {"unfold", views::Unfold},
      {"diagonal", views::Diagonal},
      {"as_strided", views::AsStrided},
      {"constant_pad_nd", views::PadConstant},
      {"reflection_pad1d", views::PadReflect},
      {"reflection_pad2d", views::PadReflect},
      {"reflection_pad3d", views::PadReflect},
      {"replication_pad1d", views::PadReplicate},
      {"replication_pad2d", views::PadReplicate},
      {"replication_pad3d", views::PadReplicate},
      {"cat", [](Site& site) { return views::Join(site, false); }},
      {"stack", [](Site& site) { return views::Join(site, true); }},
      {"triu", [](Site& site) { return views::Triangle(site, true); }},
      {"tril", [](Site& site) { return views::Triangle(site, false); }},
      {"slice_scatter", views::SliceScatter},
      {"select_scatter", views::SelectScatter},
      {"_to_copy", [](Site& site) { return views::CastOf(site, "self"); }},
      {"prims.convert_element_type", [](Site& site) { return views::CastOf(site, "a"); }},
  };
  for (const char* name : {"view.default", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze",
                           "clone", "alias", "detach", "lift_fresh", "lift_fresh_copy"}) {
    rows.push_back({name, views::Same});
  }
  return rows;
}

}  // namespace sce::lowering

// Convolution and pooling. Both see their tensors as (batch, channel, depth, height, width).

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace windows {
namespace {

constexpr size_t kAxes = 3;

// With ones for a missing batch and for the axes before the `count` real ones.
Shape FiveDims(Shape shape, size_t count) {
  shape.insert(shape.end() - static_cast<int64_t>(count), kAxes - count, 1);
  shape.insert(shape.begin(), 2 + kAxes - shape.size(), 1);
  return shape;
}

// A WindowAxis whose sizes may vary.
struct Axis {
  Extent input = 1;
  Extent output = 1;
  Extent kernel = 1;
  Extent stride = 1;
  Extent dilation = 1;
  Extent padding = 0;
};

struct Geometry {
  Tensor input;
  Shape output;
  std::array<Axis, kAxes> axes;

  Shape Taps() const { return {axes[0].kernel, axes[1].kernel, axes[2].kernel}; }

  // Windows that vary have no kernels of their own, and become rows.
  bool Varies() const {
    return std::ranges::any_of(axes, [](const Axis& axis) {
      return (axis.input * axis.kernel * axis.stride * axis.dilation + axis.padding).varies();
    });
  }
  WindowAxes FixedAxes() const {
    WindowAxes fixed;
    std::ranges::transform(axes, fixed.begin(), [](const Axis& axis) -> WindowAxis {
      return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.padding};
    });
    return fixed;
  }
};

Geometry ReadGeometry(Site& site, std::string_view input, const Shape& kernel) {
  const size_t count = kernel.size();
  if (count == 0 || count > kAxes) throw Unsupported();
  const Tensor x = site.TensorArg(input);
  if (Volume(x.shape) == 0) throw Unsupported();
  Geometry geometry{site.Reshape(x, FiveDims(x.shape, count)), FiveDims(site.shape(), count), {}};
  const Shape stride = site.Sizes("stride", count);
  const Shape dilation = site.Sizes("dilation", count);
  const Shape padding = site.Sizes("padding", count);
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = kAxes - count + i;
    geometry.axes[axis] = {geometry.input.shape[2 + axis],
                           geometry.output[2 + axis],
                           kernel[i],
                           stride.empty() ? kernel[i] : stride[i],
                           dilation.empty() ? Extent(1) : dilation[i],
                           padding.empty() ? Extent() : padding[i]};
  }
  return geometry;
}

// The input coordinates of a tap, which may lie outside the input.
Coords TapAt(const Geometry& geometry, Coords at, const Coords& tap) {
  for (size_t i = 0; i < kAxes; ++i) {
    const Axis& axis = geometry.axes[i];
    at[2 + i] = at[2 + i] * axis.stride + tap[i] * axis.dilation - axis.padding;
  }
  return at;
}

Scalar TapValue(const Geometry& geometry, ReduceOp op, const Coords& at, const Coords& tap) {
  const Coords from = TapAt(geometry, at, tap);
  Scalar inside = Scalar(1).As(DType::kBool);
  for (size_t i = 0; i < kAxes; ++i) {
    inside = inside & (0 <= from[2 + i]) & (from[2 + i] < geometry.axes[i].input);
  }
  return Where(inside, geometry.input(from), IdentityOf(op, geometry.input.type));
}

// A pool as a row reduction: for positions, other types than float, and windows as large as a
// plane.
Tensor PoolAsRows(Site& site, const Geometry& geometry, ReduceOp op) {
  return site.Reduce(
      op, geometry.output, geometry.Taps(),
      [&](const Coords& at, const Coords& tap) { return TapValue(geometry, op, at, tap); });
}

Tensor Pool(Site& site, const Geometry& geometry, ReduceOp op) {
  const Tensor& x = geometry.input;
  const bool global =
      std::ranges::all_of(geometry.axes, [](auto& axis) { return axis.output == 1; });
  if (global || geometry.Varies() || x.shape[1].varies() || ComputeType(x.type) != DType::kF32)
    return PoolAsRows(site, geometry, op);
  if (op == ReduceOp::kSum) {
    const Scalar term =
        TapValue(geometry, op, CoordsOf(geometry.output), CoordsOf(geometry.Taps(), 2 + kAxes));
    if (const auto sums = site.ReorderedSum(geometry.output, geometry.Taps(), term)) return *sums;
  }
  const WindowRegion region{x.shape[0], x.shape[1], geometry.FixedAxes(), op,
                            x(CoordsOf(x.shape)).expr()};
  return site.Anchor(region, geometry.output, op == ReduceOp::kSum ? DType::kF32 : x.type);
}

// The number of the tap that a window's maximum comes from. Unlike argmax, a pool names the last of
// its NaNs.
Element WinningTap(Site& site, const Geometry& geometry) {
  constexpr int64_t kMostUnrolled = 9;
  const Shape taps = geometry.Taps();
  if (!Volume(taps).varies() && Volume(taps) <= kMostUnrolled) {
    return [=](const Coords& at) {
      Scalar top, winner;
      for (int64_t tap = 0; tap < Volume(taps); ++tap) {
        const Scalar value =
            TapValue(geometry, ReduceOp::kArgMax, at, Unflatten(IndexConst(tap), taps));
        const Scalar number = IntConst(tap, DType::kI32);
        winner = tap == 0 ? number : Where((top < value) | Ne(value, value), number, winner);
        top = tap == 0 ? value : Max(top, value);
      }
      return winner;
    };
  }
  const Tensor first = PoolAsRows(site, geometry, ReduceOp::kArgMax);
  const Tensor last_nan =
      site.Reduce(ReduceOp::kMax, geometry.output, taps, [&](const Coords& at, const Coords& tap) {
        const Scalar value = TapValue(geometry, ReduceOp::kArgMax, at, tap);
        return Where(Ne(value, value), Flatten(tap, taps).As(DType::kI32), 0);
      });
  return [=](const Coords& at) { return Max(first(at), last_nan(at)); };
}

Results MaxWithPositions(Site& site, const Geometry& geometry) {
  const Element winner = WinningTap(site, geometry);
  const Tensor positions = site.Map(geometry.output, DType::kI64, [&](const Coords& at) {
    const Scalar tap = winner(at).As(DType::kIndex);
    Coords from = TapAt(geometry, at, Unflatten(tap, geometry.Taps()));
    // A window that is all -inf gives its first tap, which may be padding.
    for (size_t i = 0; i < kAxes; ++i) {
      const Scalar& index = from[2 + i];
      from[2 + i] = Where(index < 0, index % geometry.axes[i].dilation, index);
    }
    const Shape& shape = geometry.input.shape;
    return Flatten({from.begin() + 2, from.end()}, {shape.begin() + 2, shape.end()});
  });
  return {Pool(site, geometry, ReduceOp::kMax), positions};
}

Rule MaxPool(size_t count) {
  return [=](Site& site) {
    return MaxWithPositions(site, ReadGeometry(site, "self", site.Sizes("kernel_size", count)));
  };
}

// How many taps the average at `at` divides by.
Scalar Divisor(const Site& site, const Geometry& geometry, const Coords& at) {
  if (site.Has("divisor_override")) return site.Int("divisor_override");
  Scalar divisor = IndexConst(1);
  for (size_t i = 0; i < kAxes; ++i) {
    const Axis& axis = geometry.axes[i];
    const Extent margin = site.Flag("count_include_pad") ? axis.padding : Extent();
    const Scalar start = at[2 + i] * axis.stride - axis.padding;
    divisor = divisor * (Min(start + axis.kernel, axis.input + margin) - Max(start, -margin));
  }
  return divisor;
}

Results Average(Site& site, const Geometry& geometry) {
  if (!IsFloat(site.type())) throw Unsupported();
  const Tensor sum = Pool(site, geometry, ReduceOp::kSum);
  return {site.Map(sum.shape, site.type(), [&](const Coords& at) {
    return sum(at) / Divisor(site, geometry, at).As(sum.type);
  })};
}

Rule AveragePool(size_t count) {
  return [=](Site& site) {
    return Average(site, ReadGeometry(site, "self", site.Sizes("kernel_size", count)));
  };
}

// Output o covers the inputs from floor(o * input / output) to ceil((o + 1) * input / output).
Results UnevenPool(Site& site, const Geometry& geometry, ReduceOp op) {
  const auto start = [&](const Coords& at, size_t i) {
    return at[2 + i] * geometry.axes[i].input / geometry.axes[i].output;
  };
  const auto length = [&](const Coords& at, size_t i) {
    const Axis& axis = geometry.axes[i];
    return ((at[2 + i] + 1) * axis.input + (axis.output - 1)) / axis.output - start(at, i);
  };
  Shape taps;
  for (const Axis& axis : geometry.axes) {
    taps.push_back(CeilDiv(axis.input, axis.output) + (axis.input % axis.output == 0 ? 0 : 1));
  }
  const Tensor pooled =
      site.Reduce(op, geometry.output, taps, [&](const Coords& at, const Coords& tap) {
        Coords from = at;
        Scalar inside = Scalar(1).As(DType::kBool);
        for (size_t i = 0; i < kAxes; ++i) {
          from[2 + i] = start(at, i) + tap[i];
          inside = inside & (tap[i] < length(at, i));
        }
        return Where(inside, geometry.input(from), IdentityOf(op, geometry.input.type));
      });
  if (op == ReduceOp::kMax) return {pooled};
  return {site.Map(pooled.shape, site.type(), [&](const Coords& at) {
    return pooled(at) / (length(at, 0) * length(at, 1) * length(at, 2)).As(pooled.type);
  })};
}

Rule AdaptivePool(size_t count, ReduceOp op) {
  return [=](Site& site) {
    Geometry geometry = ReadGeometry(site, "self", Shape(count, 1));
    for (Axis& axis : geometry.axes) {
      if (axis.input % axis.output != 0) return UnevenPool(site, geometry, op);
      axis.kernel = axis.stride = axis.input / axis.output;
    }
    return op == ReduceOp::kMax ? MaxWithPositions(site, geometry) : Average(site, geometry);
  };
}

Tensor Depthwise(Site& site, const Geometry& geometry, const Tensor& weight) {
  const Tensor& x = geometry.input;
  const int64_t channels = geometry.output[1];
  Shape extents = x.shape;
  extents[1] = channels;
  Coords from = CoordsOf(extents);
  from[1] = from[1] / (channels / x.shape[1]);
  Coords tap = CoordsOf(Concat({channels}, geometry.Taps()));
  tap.insert(tap.begin() + 1, 0);
  return site.Anchor(WindowRegion{x.shape[0], channels, geometry.FixedAxes(), ReduceOp::kSum,
                                  x(from).expr(), weight(tap).expr()},
                     geometry.output, site.type());
}

Tensor Dense(Site& site, const Geometry& geometry, const Tensor& weight, int64_t groups) {
  const Tensor& x = geometry.input;
  const int64_t channels = geometry.output[1];
  const bool transposed = site.Flag("transposed");
  Coords tap = CoordsOf(Concat({channels, x.shape[1] / groups}, geometry.Taps()));
  if (transposed) {
    // PyTorch keeps these weights as (input channel, output channel within its group, taps).
    const Scalar output = tap[0];
    tap[0] = output / (channels / groups) * (x.shape[1] / groups) + tap[1];
    tap[1] = output % (channels / groups);
  }
  return site.Anchor(
      ConvRegion{x.shape[0], x.shape[1], channels, groups, transposed, geometry.FixedAxes(), x.type,
                 x(CoordsOf(x.shape)).expr(), weight(tap).expr()},
      geometry.output, site.type());
}

// Each output is the sum of a row of channels and taps.
Tensor ConvolveAsRows(Site& site, const Geometry& geometry, const Tensor& weight, int64_t groups) {
  if (site.Flag("transposed")) throw Unsupported();
  const Extent depth = weight.shape[1];
  return site.Reduce(
      ReduceOp::kSum, geometry.output, Concat({depth}, geometry.Taps()),
      [&](const Coords& at, const Coords& step) {
        Coords from = at;
        from[1] = (groups == 1 ? Scalar(0) : at[1] / (weight.shape[0] / groups)) * depth + step[0];
        return TapValue(geometry, ReduceOp::kSum, from, {step.begin() + 1, step.end()}) *
               weight({at[1], step[0], step[1], step[2], step[3]});
      });
}

Results Convolution(Site& site) {
  if (ComputeType(site.type()) != DType::kF32) throw Unsupported();
  const Tensor given = site.TensorArg("weight");
  const Shape kernel(given.shape.begin() + 2, given.shape.end());
  const Geometry geometry = ReadGeometry(site, "input", kernel);
  const Tensor weight = site.Reshape(given, FiveDims(given.shape, kernel.size()));
  const int64_t groups = site.Int("groups");
  const bool depthwise =
      groups > 1 && groups == geometry.input.shape[1] && !site.Flag("transposed");
  const Tensor sum = geometry.Varies() || Volume(weight.shape).varies()
                         ? ConvolveAsRows(site, geometry, weight, groups)
                     : depthwise ? Depthwise(site, geometry, weight)
                                 : Dense(site, geometry, weight, groups);
  if (!site.Has("bias")) return {sum};
  return {site.Map(sum.shape, sum.type,
                   [&](const Coords& at) { return sum(at) + site.ValueAt("bias", {at[1]}); })};
}

}  // namespace
}  // namespace windows

TableRows WindowRows() {
  return {
      {"convolution", windows::Convolution},
      {"max_pool2d_with_indices", windows::MaxPool(2)},
      {"max_pool3d_with_indices", windows::MaxPool(3)},
      {"avg_pool2d", windows::AveragePool(2)},
      {"avg_pool3d", windows::AveragePool(3)},
      {"_adaptive_avg_pool2d", windows::AdaptivePool(2, ReduceOp::kSum)},
      {"_adaptive_avg_pool3d", windows::AdaptivePool(3, ReduceOp::kSum)},
      {"adaptive_max_pool2d", windows::AdaptivePool(2, ReduceOp::kMax)},
      {"adaptive_max_pool3d", windows::AdaptivePool(3, ReduceOp::kMax)},
  };
}

}  // namespace sce::lowering

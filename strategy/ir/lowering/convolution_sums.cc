#include "strategy/ir/lowering/convolution_sums.h"

#include <algorithm>
#include <utility>

namespace sce::lowering {
namespace convolution_sums {
namespace {

constexpr int kFirstAxis = 2;     // Among a convolution's coordinates.
constexpr int64_t kMostTaps = 8;  // Along one axis. Each is a reduction of the one pass.
constexpr int64_t kWidestPool = 8;

// Whether the tap joins an input position to some output.
Scalar Reaches(const WindowAxis& axis, bool transposed, const Scalar& input, const Scalar& tap) {
  const Scalar reach = tap * axis.dilation - axis.padding;
  const Scalar output = transposed ? input * axis.stride + reach : (input - reach) / axis.stride;
  const Scalar inside = (0 <= output) & (output < axis.output);
  return transposed ? inside : inside & Eq((input - reach) % axis.stride, 0);
}

// The input, with its positions along `dims` turned into taps: the sum of what each tap reads.
Tensor SumsForTaps(Builder& builder, const ConvRegion& conv, const Integers& dims) {
  const WindowAxes& axes = conv.axes;
  Tensor sums =
      builder.Map({conv.batch, conv.in_channels, axes[0].input, axes[1].input, axes[2].input},
                  DType::kF32, [&](const Coords& at) { return At(conv.input, at); });
  for (const int64_t dim : dims) {
    const WindowAxis& axis = axes[dim - kFirstAxis];
    std::vector<Tensor> taps;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      taps.push_back(builder.ReduceDims(ReduceOp::kSum, sums.shape, {dim}, [&](const Coords& at) {
        return Where(Reaches(axis, conv.transposed, at[dim], tap), sums(at), 0);
      }));
    }
    sums = builder.Concatenate(taps, static_cast<int>(dim), DType::kF32);
  }
  return sums;
}

// Along some axes. It is a convolution along the others, with the taps of the first as channels.
Tensor SumAlongAxes(Builder& builder, ConvRegion conv, const Integers& dims) {
  const Tensor sums = SumsForTaps(builder, conv, dims);
  Shape taps;
  for (const int64_t dim : dims)
    taps.emplace_back(std::exchange(conv.axes[dim - kFirstAxis], {}).kernel);
  conv.in_channels *= Volume(taps);
  const auto original = [&](Extent outer, int64_t channels, int64_t WindowAxis::*extent) {
    const auto& [depth, height, width] = conv.axes;
    Coords at = CoordsOf({outer, channels, depth.*extent, height.*extent, width.*extent});
    const Coords tap = Unflatten(at[1] % Volume(taps), taps);
    at[1] = at[1] / Volume(taps);
    for (size_t i = 0; i < dims.size(); ++i) at[dims[i]] = tap[i];
    return at;
  };
  conv.input = sums(original(conv.batch, conv.in_channels, &WindowAxis::input)).expr();
  conv.weight = At(conv.weight,
                   original(conv.out_channels, conv.in_channels / conv.groups, &WindowAxis::kernel))
                    .expr();
  return builder.Anchor(conv, conv.Written(), DType::kF32);
}

Tensor SumOverAllPositions(Builder& builder, const ConvRegion& conv) {
  const WindowAxes& axes = conv.axes;
  const Tensor sums = SumsForTaps(builder, conv, {kFirstAxis, kFirstAxis + 1, kFirstAxis + 2});
  const int64_t depth = conv.in_channels / conv.groups;
  return builder.Reduce(ReduceOp::kSum, {conv.batch, conv.out_channels, 1, 1, 1},
                        {depth, axes[0].kernel, axes[1].kernel, axes[2].kernel},
                        [&](const Coords& at, const Coords& tap) {
                          const Scalar channel =
                              at[1] / (conv.out_channels / conv.groups) * depth + tap[0];
                          return At(conv.weight, Joined({at[1]}, tap)) *
                                 sums({at[0], channel, tap[1], tap[2], tap[3]});
                        });
}

// Whether the inputs of a span have no gaps between them, where a zero weight would spread NaN.
bool CanPool(const WindowAxis& axis, bool transposed, int64_t span) {
  return span <= kWidestPool && axis.dilation == 1 &&
         (transposed ? span % axis.stride == 0 && axis.padding < axis.kernel
                     : span == 1 || axis.stride <= axis.kernel);
}

// The axis of the plain convolution that gives the sum of each `span` of outputs.
WindowAxis PooledAxis(const WindowAxis& axis, bool transposed, int64_t span) {
  const int64_t reach = axis.kernel - 1;
  WindowAxis pooled{.input = axis.input, .output = axis.output / span};
  if (transposed) {
    pooled.stride = span / axis.stride;
    pooled.padding = (reach - axis.padding) / axis.stride;
    pooled.kernel = pooled.padding + (span - 1 + axis.padding) / axis.stride + 1;
  } else {
    pooled.stride = span * axis.stride;
    pooled.padding = axis.padding;
    pooled.kernel = reach + (span - 1) * axis.stride + 1;
  }
  return pooled;
}

// A weight of that convolution is the sum of those that join its input to an output of the span.
Tensor SumOverWindows(Builder& builder, const ConvRegion& conv, const Shape& spans) {
  ConvRegion pooled = conv;
  pooled.transposed = false;
  Shape taps;
  Shape weights = {conv.out_channels, conv.in_channels / conv.groups};
  for (int i = 0; i < 3; ++i) {
    pooled.axes[i] = PooledAxis(conv.axes[i], conv.transposed, spans[kFirstAxis + i]);
    taps.emplace_back(conv.axes[i].kernel);
    weights.emplace_back(pooled.axes[i].kernel);
  }
  const Tensor sums =
      builder.Reduce(ReduceOp::kSum, weights, taps, [&](const Coords& at, const Coords& tap) {
        Scalar joins = Scalar(1).As(DType::kBool);
        for (int i = 0; i < 3; ++i) {
          WindowAxis first_window = conv.axes[i];
          first_window.output = spans[kFirstAxis + i];
          joins = joins & Reaches(first_window, conv.transposed,
                                  at[kFirstAxis + i] - pooled.axes[i].padding, tap[i]);
        }
        return Where(joins, At(conv.weight, Joined({at[0], at[1]}, tap)), 0);
      });
  pooled.weight = sums(CoordsOf(weights)).expr();
  return builder.Anchor(pooled, pooled.Written(), DType::kF32);
}

}  // namespace
}  // namespace convolution_sums

std::optional<Tensor> SumsOfConvolution(Builder& builder, const ConvRegion& conv,
                                        const Shape& spans) {
  using namespace convolution_sums;  // NOLINT(google-build-using-namespace)
  const auto is_long = [](const WindowAxis& axis) { return axis.kernel > kMostTaps; };
  if (spans[0] * spans[1] != 1 || std::ranges::any_of(conv.axes, is_long)) return std::nullopt;
  Integers dims;
  bool whole_axes = true, all_positions = true, pools = true;
  for (int dim = kFirstAxis; const WindowAxis& axis : conv.axes) {
    const int64_t span = spans[dim];
    if (span > 1) dims.push_back(dim);
    whole_axes &= span == 1 || span == axis.output;
    all_positions &= span == axis.output;
    pools &= CanPool(axis, conv.transposed, span);
    ++dim;
  }
  if (all_positions) return SumOverAllPositions(builder, conv);
  if (whole_axes) return SumAlongAxes(builder, conv, dims);
  return pools ? std::optional(SumOverWindows(builder, conv, spans)) : std::nullopt;
}

}  // namespace sce::lowering

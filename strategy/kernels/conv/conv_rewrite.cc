#include "strategy/kernels/conv/conv_rewrite.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

// (n or output channel, channel, d, h, w).
using Coordinates = std::array<Expr, 5>;
constexpr int kFirstAxis = 2;

Coordinates Identity(Extent outer, int64_t channels, const WindowAxes& axes,
                     int64_t WindowAxis::*extent) {
  return {Var(0, outer), Var(1, channels), Var(2, axes[0].*extent), Var(3, axes[1].*extent),
          Var(4, axes[2].*extent)};
}

// Coordinates of the rewritten convolution, to be edited into those of the original.
struct Substitution {
  explicit Substitution(const ConvRegion& conv)
      : input(Identity(conv.batch, conv.in_channels, conv.axes, &WindowAxis::input)),
        weight(Identity(conv.out_channels, conv.in_channels / conv.groups, conv.axes,
                        &WindowAxis::kernel)),
        output(lowering::ExprsOf(lowering::CoordsOf(conv.Written()))) {}

  void ApplyTo(ConvRegion& conv) const {
    conv.input = SubstituteVars(conv.input, input);
    conv.weight = SubstituteVars(conv.weight, weight);
    conv.stores = SubstituteVarsInStores(conv.stores, output);
  }

  Coordinates input;
  Coordinates weight;
  std::vector<Expr> output;
};

// Merges the width into the height; the depth becomes the height.
void MergeWidth(ConvRegion& conv) {
  const int64_t width = conv.axes[2].input;
  WindowAxis merged = conv.axes[1];
  merged.input *= width;
  merged.output *= width;
  merged.padding *= width;
  merged.dilation = merged.kernel == 1 ? 1 : merged.dilation * width;
  conv.axes = {WindowAxis{}, conv.axes[0], merged};
  Substitution old(conv);
  const auto split = [&](auto& at) { at = {at[0], at[1], at[3], at[4] / width, at[4] % width}; };
  split(old.input);
  split(old.output);
  old.weight = {old.weight[0], old.weight[1], old.weight[3], old.weight[4], IndexConst(0)};
  old.ApplyTo(conv);
}

// Whether it has a slot or a factor for each image, and is quickest where a tile stays within one.
bool GoesByImage(const ConvRegion& conv) {
  constexpr int64_t kLargeImage = 2048;
  if (conv.pool) return UsesVar(conv.pool->value, 0);
  if (conv.rows) {
    const auto uses_image = [](const Reduction& each) { return UsesVar(each.value, 0); };
    return UsesVar(conv.rows->value, 0) || std::ranges::any_of(conv.rows->reductions, uses_image);
  }
  const auto is_by_image = [](const Expr& expr) { return UsesVar(expr, 0) && !UsesVar(expr, 4); };
  const Store* fold = CombiningStore(conv.stores);
  return (fold != nullptr && is_by_image(fold->offset)) ||
         (conv.axes[1].output * conv.axes[2].output >= kLargeImage &&
          std::ranges::any_of(Collect(conv.stores[0].value, Op::kLoad), is_by_image));
}

void MoveImagesToDepth(ConvRegion& conv) {
  conv.axes[0] = WindowAxis{.input = conv.batch, .output = conv.batch};
  conv.batch = 1;
  Substitution old(conv);
  std::swap(old.input[0], old.input[kFirstAxis]);
  std::swap(old.output[0], old.output[kFirstAxis]);
  old.ApplyTo(conv);
}

// Of width, height and images: the box that wastes least, and of those the widest and tallest.
std::array<int64_t, 3> TightestBox(const std::array<Extent, 3>& extents, const WindowAxes& axes) {
  constexpr int64_t kPositions = 64, kLongestSide = 256;
  std::array<int64_t, 3> best = {1, 1, kPositions};
  const auto covered = [&](const std::array<int64_t, 3>& box) {
    // Any number of images may come, which wastes half a box on average.
    const int64_t images = extents[2].varies() && extents[2] % box[2] != 0
                               ? extents[2].hint() + box[2] / 2
                               : RoundUp(extents[2].hint(), box[2]);
    return RoundUp(extents[0], box[0]) * RoundUp(extents[1], box[1]) * images;
  };
  for (int64_t width = 1; width <= std::min(kPositions, kLongestSide / axes[2].stride);
       width *= 2) {
    for (int64_t height = 1; height <= std::min(kPositions / width, kLongestSide / axes[1].stride);
         height *= 2) {
      const std::array<int64_t, 3> box = {width, height, kPositions / width / height};
      if (covered(box) <= covered(best)) best = box;
    }
  }
  return best;
}

// Where the input lies, if a tensor map can say so.
std::optional<Patches> ImagesOf(const ConvRegion& conv) {
  constexpr int64_t kLongestStep = 8;
  const auto& [depth, height, width] = conv.axes;
  const Expr& offset = conv.input->args[0];
  Patches patches{.channels = conv.in_channels,
                  .offset = BoundsOf(offset).min,
                  .extents = {width.input, height.input, conv.batch},
                  .steps = {width.stride, height.stride}};
  constexpr int kVars[] = {4, 3, 0};
  for (int i = 0; i < 3; ++i) {
    patches.strides[i] = patches.extents[i] == 1 ? conv.in_channels
                                                 : StrideAlong(offset, kVars[i]).value_or(0).hint();
    if (StrideAlong(offset, kVars[i]).value_or(0).varies() || patches.strides[i] <= 0 ||
        patches.strides[i] % 8 != 0)
      return std::nullopt;
  }
  if (offset->uses_data || patches.offset % 8 != 0 || !depth.IsPointwise() || depth.input != 1 ||
      std::ranges::max(patches.steps) > kLongestStep) {
    return std::nullopt;
  }
  return patches;
}

}  // namespace

std::optional<MappedProduct> AsPatchProduct(const ConvRegion& conv) {
  constexpr int64_t kSide = 64;
  const int64_t group_inputs = conv.in_channels / conv.groups;
  const auto& [depth, height, width] = conv.axes;
  if (!HasChannelsLast(conv) || conv.transposed || group_inputs % kSide != 0 ||
      StrideAlong(conv.stores[0].offset, 1) != 1 || CombiningStore(conv.stores) != nullptr ||
      std::ranges::all_of(conv.axes, &WindowAxis::IsPointwise)) {
    return std::nullopt;
  }
  std::optional<Patches> patches = ImagesOf(conv);
  if (!patches) return std::nullopt;
  const std::array<Extent, 3> outputs = {width.output, height.output, conv.batch};
  const std::array<int64_t, 3> box = patches->box = TightestBox(outputs, conv.axes);
  Extent panels = 1;
  for (int i = 0; i < 3; ++i) panels *= CeilDiv(outputs[i], box[i]);
  const auto position_of = [&](Expr panel, Expr line) {
    std::array<Expr, 3> position;
    for (int i = 0; i < 3; ++i) {
      const Extent boxes = CeilDiv(outputs[i], box[i]);
      position[i] = panel % boxes * box[i] + line % box[i];
      panel = panel / boxes;
      line = line / box[i];
    }
    return position;
  };

  ContractRegion product = AsContraction(conv);
  product.m = panels * kSide;
  const Expr row = Var(1, product.m);
  const std::array<Expr, 3> at = position_of(row / kSide, row % kSide);
  Expr exists = IntConst(1, DType::kBool);
  std::array<Expr, 3> clamped;
  for (int i = 0; i < 3; ++i) {
    exists = Binary(Op::kAnd, exists, Binary(Op::kLt, at[i], IndexConst(outputs[i])));
    clamped[i] = Binary(Op::kMin, at[i], IndexConst(outputs[i] - 1));
  }
  const Expr group = Var(0, conv.groups);
  const Expr flat = (clamped[2] * height.output + clamped[1]) * width.output + clamped[0];
  product.a = SubstituteVars(product.a, std::array{group, flat, Var(2, product.k)});
  product.stores = SubstituteVarsInStores(
      conv.stores, Coordinates{clamped[2], group * product.n + Var(2, product.n), IndexConst(0),
                               clamped[1], clamped[0]});
  for (Store& store : product.stores) {
    if (exists->op != Op::kConst)
      store.guard = store.guard ? Binary(Op::kAnd, exists, store.guard) : exists;
  }

  const std::array<Expr, 3> first = position_of(Var(1, panels), IndexConst(0));
  const Expr step = Var(2, product.k / kSide);
  const Expr tap = step / (group_inputs / kSide);
  const auto read = [](const Expr& output, const Expr& tap, const WindowAxis& axis) {
    return output * axis.stride + tap * axis.dilation + -axis.padding;
  };
  patches->place = {group * group_inputs + step % (group_inputs / kSide) * kSide,
                    read(first[0], tap % width.kernel, width),
                    read(first[1], tap / width.kernel, height), first[2]};
  return MappedProduct{std::move(product), {.patches = std::move(patches)}};
}

ConvRegion WithMergedAxes(ConvRegion conv) {
  if (conv.depthwise) return conv;
  // A merged window reaches across whole rows, so long rows would make its halo huge.
  constexpr int64_t kShortRow = 32;
  for (int merges = 0; merges < 2 && !conv.pool; ++merges) {
    const auto& [depth, height, width] = conv.axes;
    if (!width.IsPointwise() || height.stride != 1) break;
    if (height.kernel > 1 && width.input > kShortRow) break;
    MergeWidth(conv);
  }
  if (conv.axes[0].IsPointwise() && conv.axes[0].input == 1 && !GoesByImage(conv) &&
      !conv.batch.varies())
    MoveImagesToDepth(conv);
  return conv;
}

ContractRegion AsContraction(const ConvRegion& conv) {
  const int64_t group_inputs = conv.in_channels / conv.groups;
  const int64_t group_outputs = conv.out_channels / conv.groups;
  ContractRegion product{.batch = conv.groups,
                         .m = group_outputs,
                         .n = conv.batch,
                         .k = group_inputs,
                         .operand_type = conv.operand_type};
  for (const WindowAxis& axis : conv.axes) {
    product.n *= axis.output;
    product.k *= axis.kernel;
  }
  // Splits a flat index into an outer coordinate and the three axes.
  const auto split = [&](Expr flat, int64_t WindowAxis::*extent) {
    std::array<Expr, 4> parts;
    for (int axis = 2; axis >= 0; --axis) {
      parts[axis + 1] = flat % (conv.axes[axis].*extent);
      flat = flat / (conv.axes[axis].*extent);
    }
    parts[0] = flat;
    return parts;
  };
  const Expr group = Var(0, conv.groups);
  const Expr out_channel = group * group_outputs + Var(1, product.m);
  const Expr step = Var(2, product.k);
  auto tap = split(HasChannelsLast(conv) ? step / group_inputs : step, &WindowAxis::kernel);
  if (HasChannelsLast(conv)) tap[0] = step % group_inputs;
  product.a = SubstituteVars(conv.weight, Coordinates{out_channel, tap[0], tap[1], tap[2], tap[3]});

  const auto position = split(Var(1, product.n), &WindowAxis::output);
  Coordinates read = {position[0], group * group_inputs + tap[0]};
  Expr inside = IntConst(1, DType::kBool);
  const auto require = [&](Op op, const Expr& a, const Expr& b) {
    inside = Binary(Op::kAnd, inside, Binary(op, a, b));
  };
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = conv.axes[i];
    const Expr reach = tap[i + 1] * axis.dilation + -axis.padding;
    Expr& at = read[kFirstAxis + i];
    if (conv.transposed) {
      require(Op::kEq, (position[i + 1] - reach) % axis.stride, IndexConst(0));
      at = (position[i + 1] - reach) / axis.stride;
    } else {
      at = position[i + 1] * axis.stride + reach;
    }
    require(Op::kLe, IndexConst(0), at);
    require(Op::kLt, at, IndexConst(axis.input));
  }
  product.b =
      Select(inside, SubstituteVars(conv.input, read), Cast(FloatConst(0), conv.input->type));

  const auto written = split(Var(2, product.n), &WindowAxis::output);
  product.stores = SubstituteVarsInStores(
      conv.stores, Coordinates{written[0], out_channel, written[1], written[2], written[3]});
  // A result with its channels last is written along them.
  if (HasChannelsLast(conv) && StrideAlong(conv.stores[0].offset, 1) == 1 &&
      CombiningStore(conv.stores) == nullptr) {
    lowering::TransposeProduct(product);
  }
  return product;
}

}  // namespace sce::tensor

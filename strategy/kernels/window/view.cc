#include "strategy/kernels/window/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace sce::window {
namespace {

constexpr int kVectorBytes = 16;
constexpr int kMaxVector = 8;

bool IsAbsent(const WindowAxis& axis) {
  return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.padding == 0;
}

// How many neighbours at `offset` form an aligned vector, in rows of `width` columns.
int AlignedVector(const Expr& offset, int64_t width, int limit) {
  if (StrideAlong(offset, 3) != 1) return 1;
  const Expr row_start = Rewrite(offset, [](const Expr& node) {
    return node->op == Op::kVar && node->id == 3 ? IndexConst(0) : nullptr;
  });
  return PowerOfTwoIn(std::gcd(DivisorOf(row_start), width), limit);
}

}  // namespace

int PowerOfTwoIn(int64_t value, int limit) {
  int power = 1;
  while (power * 2 <= limit && value % (int64_t{power} * 2) == 0) power *= 2;
  return power;
}

int64_t ReachOf(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + SpanOf(axis);
}

int64_t PositionsRead(const WindowAxis& axis, int64_t outputs) {
  // Tap k + period reads what tap k reads for the output `shift` further on.
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t period = axis.stride / common;
  const int64_t shift = axis.dilation / common;
  const int64_t repeated =
      std::max<int64_t>(axis.kernel - period, 0) * std::max<int64_t>(outputs - shift, 0);
  return axis.kernel * outputs - repeated;
}

std::string AxisType(const WindowAxis& axis) {
  return fmt::format("sce::window::Axis<Coord, {}, {}, {}, {}, {}, {}>", axis.input, axis.output,
                     axis.kernel, axis.stride, axis.dilation, axis.padding);
}

View::View(const ScheduleContext& context, bool across_planes) {
  const auto& region = std::get<WindowRegion>(context.region);
  planes = region.batch * region.channels;
  is_volume = !IsAbsent(region.axes[0]);
  is_line = !is_volume && IsAbsent(region.axes[1]);
  is_max = region.op == ReduceOp::kMax;
  if (!is_line) slices = region.axes[is_volume ? 0 : 1];
  if (is_volume) rows = region.axes[1];
  columns = region.axes[2];
  if (across_planes) {
    slices = {.input = planes, .output = planes};
    planes = 1;
    is_line = false;
  }

  // The region's (n, c, d, h, w), over the given extent of each axis.
  const auto coordinates = [&](int64_t WindowAxis::*extent) {
    const Expr zero = IndexConst(0);
    const Expr slice = is_line ? zero : Var(1, slices.*extent);
    const Expr plane = across_planes ? slice : Var(0, planes);
    const Expr channels = IndexConst(region.channels);
    const Expr image_row = across_planes ? zero : slice;
    return std::vector<Expr>{Binary(Op::kFloorDiv, plane, channels),
                             Binary(Op::kMod, plane, channels), is_volume ? slice : zero,
                             is_volume ? Var(2, rows.*extent) : image_row, Var(3, columns.*extent)};
  };
  input = SubstituteVars(region.input, coordinates(&WindowAxis::input));
  if (region.weight) {
    const std::vector<Expr> taps = coordinates(&WindowAxis::kernel);
    weight = SubstituteVars(region.weight, std::span(taps).subspan(1));
  }
  stores = SubstituteVarsInStores(region.stores, coordinates(&WindowAxis::output));

  for (const Expr& load : Collect(input, Op::kLoad)) {
    if (!UsesVar(load, 3) && columns.input > 1) continue;
    const int bytes = SizeOf(context.buffers[load->id].type);
    if (input_bytes == 0) {
      input_vector = std::min(kVectorBytes / bytes, kMaxVector);
      aligned_input_vector = AlignedVector(load->args[0], columns.input, input_vector);
    }
    input_bytes += bytes;
  }
  for (const Store& store : stores) {
    const int bytes = SizeOf(context.buffers[store.buffer].type);
    if (output_bytes == 0) {
      output_vector = std::min(kVectorBytes / bytes, kMaxVector);
      aligned_output_vector = AlignedVector(store.offset, columns.output, output_vector);
    }
    output_bytes += bytes;
    for (const Expr& load : Collect(store.value, Op::kLoad)) {
      if (UsesVar(load, 3)) output_bytes += SizeOf(context.buffers[load->id].type);
    }
  }
}

}  // namespace sce::window

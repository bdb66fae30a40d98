#include "strategy/kernels/window/channels.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/ir/lowering/builder.h"
#include "strategy/kernels/window/kernel.h"
#include "strategy/kernels/window/parameters.cuh"

namespace sce::window {
namespace {

// The side, of at most `longest`, that covers `extent` with the fewest tiles and the least waste.
int64_t EvenSide(int64_t extent, int64_t longest) {
  return CeilDiv(extent, CeilDiv(extent, longest));
}

// The functor `read`, over all positions that whole strips reach. It has the padding within it, so
// that only the loads depend on a condition, and none waits for another.
Functor PaddedReader(const WindowRegion& window, int64_t columns, int width) {
  const Shape extents = {window.batch, window.channels, 1,
                         ReachOf(window.axes[1], window.axes[1].output + 2),
                         ReachOf(window.axes[2], RoundUp(window.axes[2].output, columns))};
  lowering::Coords at = lowering::CoordsOf(extents);
  lowering::Scalar inside = IntConst(1, DType::kBool);
  for (const int axis : {1, 2}) {
    lowering::Scalar& position = at[2 + axis];
    position = position - window.axes[axis].padding;
    inside = inside & (0 <= position) & (position < window.axes[axis].input);
  }
  return {.name = "read",
          .extents = extents,
          .vector_var = 1,
          .width = width,
          .results = {Select(inside.expr(), SubstituteVars(window.input, lowering::ExprsOf(at)),
                             lowering::IdentityOf(window.op, DType::kF32).expr())}};
}

}  // namespace

bool ChannelLanesApply(const ScheduleContext& context) {
  constexpr int64_t kLongestSpan = 9;
  constexpr int64_t kLongestSide = 1 << 24;
  const auto& window = std::get<WindowRegion>(context.region);
  const auto& [depth, height, width] = window.axes;
  const auto fits = [](const WindowAxis& axis) {
    return std::max(SpanOf(axis), axis.stride) <= kLongestSpan && axis.input <= kLongestSide;
  };
  const auto along_channels = [](const Expr& load) {
    return StrideAlong(load->args[0], 1) == 1 && UsesVar(load, 4);
  };
  return depth.input == 1 && depth.output == 1 && depth.kernel == 1 && fits(height) &&
         fits(width) && window.channels >= 8 && window.channels <= kLongestSide &&
         window.input->type == DType::kF32 &&
         std::ranges::any_of(Collect(window.input, Op::kLoad), along_channels);
}

std::vector<Genes> ChannelLaneSeeds(const ScheduleContext& context) {
  if (!ChannelLanesApply(context)) return {};
  const auto& window = std::get<WindowRegion>(context.region);
  const auto& [depth, height, width] = window.axes;
  // Strips are as tall as they can be with so many threads on each multiprocessor.
  const auto seed = [&](int64_t vector, int64_t most_columns, int64_t threads_per_sm) {
    const int64_t columns = EvenSide(window.axes[2].output, most_columns);
    const int64_t across =
        window.batch * CeilDiv(window.channels, vector) * CeilDiv(window.axes[2].output, columns);
    const int64_t strips =
        std::max<int64_t>(threads_per_sm * context.target.multiprocessors / across, 1);
    return MakeGenes(
        {kChannelLanes.width(vector), kBlockSize.threads(128),
         kChannelLanes.rows(std::clamp<int64_t>(CeilDiv(window.axes[1].output, strips), 2, 256)),
         kRegisterTile.columns(columns), kRegisterTile.rows(1)});
  };
  // A large window is bound by arithmetic, and a small one by memory.
  if (height.kernel * width.kernel > 16) {
    return {seed(1, 7, 512), seed(2, 4, 512), seed(1, 4, 1024), seed(2, 2, 1024)};
  }
  return {seed(4, 2, 2048), seed(2, 4, 2048), seed(8, 1, 2048), seed(4, 4, 1024)};
}

KernelPlan PlanChannelLanes(const ScheduleContext& context, GeneReader& genes) {
  const auto& window = std::get<WindowRegion>(context.region);
  const WindowAxis& height = window.axes[1];
  const WindowAxis& width = window.axes[2];
  genes.DropAllBut({kChannelLanes, kBlockSize, kOccupancy, kRegisterTile, kStreamingStores},
                   "channel_lanes has no use for it");
  genes.Set(kChannelLanes.width, std::gcd(genes.Get(kChannelLanes.width), window.channels),
            "it must divide the channels");
  if (genes.Has(kRegisterTile)) genes.Set(kRegisterTile.rows, 1, "channel_lanes sets the rows");
  const int64_t taps = height.kernel * width.kernel;
  const int64_t rows = genes.Get(kChannelLanes.rows);
  const int64_t open_rows = CeilDiv(SpanOf(height), height.stride);
  const auto columns = [&] { return genes.Get(kRegisterTile.columns, 1); };
  const auto registers = [&] {
    const int64_t lines =
        2 * std::min(height.stride, SpanOf(height)) * PositionsRead(width, columns());
    return genes.Get(kChannelLanes.width) *
           (open_rows * columns() + lines + (window.weight ? taps : 0));
  };
  constexpr int64_t kMostValues = 208;
  for (const TechniqueParameter& side : {kChannelLanes.width, kRegisterTile.columns}) {
    while (registers() > kMostValues && genes.Get(side) > 1) {
      genes.Set(side, genes.Get(side) / 2, "registers run out");
    }
  }
  const int vector = genes.Get(kChannelLanes.width);
  const auto threads =
      static_cast<int>(std::min<int64_t>(RoundUp(genes.Get(kBlockSize.threads), kWarp), 256));
  genes.Set(kBlockSize.threads, threads, "registers run out");
  genes.KeepIf(kOccupancy,
               genes.Get(kOccupancy.blocks) * threads * (registers() + 32) <= kRegistersPerSm,
               "registers run out");
  // Fewer lanes, where they fit the channels exactly and still read whole sectors.
  const int64_t vectors = window.channels / vector;
  const int64_t exact = std::gcd(vectors, kWarp);
  const int64_t lanes =
      exact * vector >= 16 ? exact : std::min<int64_t>(std::bit_ceil<uint64_t>(vectors), kWarp);
  const Extent strips =
      window.batch * CeilDiv(height.output, rows) * CeilDiv(width.output, columns());
  KernelPlan kernel{
      .header = "window/channels.cuh",
      .skeleton = "window::channel_strips",
      .types = {{"Value", "float"},
                {"Coord", "int"},
                {"Rows", AxisType(height)},
                {"Columns", AxisType(width)}},
      .functors = {PaddedReader(window, columns(), vector),
                   {.name = "write",
                    .extents = {window.batch, window.channels, 1, height.output, width.output},
                    .vector_var = 1,
                    .width = vector,
                    .inputs = {DType::kF32},
                    .stores = window.stores,
                    .streaming = genes.Has(kStreamingStores)}},
      .blocks = CeilDiv(vectors, lanes) * CeilDiv(strips, threads / lanes),
      .threads = threads,
      .min_blocks_per_sm = genes.Get(kOccupancy.blocks, 1)};
  if (window.weight) {
    kernel.functors.push_back({.name = "weight",
                               .extents = {window.channels, 1, height.kernel, width.kernel},
                               .results = {Cast(window.weight, DType::kF32)}});
    kernel.shared_bytes = (taps | 1) * lanes * vector * SizeOf(DType::kF32);
  }
  AddParameters(kernel, ChannelStripParameters{.kImages = window.batch,
                                               .kChannels = window.channels,
                                               .kIsMax = window.op == ReduceOp::kMax,
                                               .kWeighted = window.weight != nullptr,
                                               .kBlockThreads = threads,
                                               .kLanes = lanes,
                                               .kWidth = vector,
                                               .kStripRows = rows,
                                               .kStripColumns = columns()});
  const View view(context, false);
  const auto all_strips = static_cast<double>(strips * window.channels);
  const auto reads =
      static_cast<double>(PositionsRead(height, rows) * PositionsRead(width, columns()));
  const auto bytes = static_cast<double>(view.planes * (view.InputPlane() * view.input_bytes +
                                                        view.OutputPlane() * view.output_bytes));
  kernel.work = {
      .dram_bytes = bytes,
      .l2_bytes = bytes + all_strips * reads * view.input_bytes / 2,
      .scalar_ops =
          all_strips * (reads * (1 + 3.0 / vector) + static_cast<double>(taps * rows * columns())),
      .bytes_in_flight_per_thread =
          static_cast<double>(PositionsRead(width, columns()) * vector * view.input_bytes)};
  return kernel;
}

}  // namespace sce::window

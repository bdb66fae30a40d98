#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/window/parameters.cuh"
#include "strategy/kernels/window/sliding.h"

namespace sce::window {
namespace {

// The values that a thread has in flight while it fills shared memory.
constexpr int kFillValues = 40;

int64_t FillBatch(const SlidingLayout& layout, int threads) {
  const int64_t rounds = CeilDiv(layout.source_values / layout.input_width, threads);
  const int64_t limit = std::min(kFillValues / layout.input_width, 16);
  return CeilDiv(rounds, CeilDiv(rounds, limit));
}

void AddSource(const View& view, const Choice& choice, const SlidingLayout& layout,
               KernelPlan& kernel) {
  const char* source = "GlobalSource";
  if (layout.source_values > 0) {
    source = choice.whole_planes ? "PlanesSource" : "HaloSource";
    AddParameters(kernel, FillParameters{.kInputWidth = layout.input_width,
                                         .kFillBatch = FillBatch(layout, choice.threads)});
  }
  if (choice.shared_halo) {
    AddParameters(kernel, HaloSourceParameters{.kHaloSlices = layout.halo_slices,
                                               .kHaloRows = layout.halo_rows,
                                               .kHaloLead = layout.halo_lead,
                                               .kHaloPitch = layout.halo_pitch});
  }
  kernel.types.push_back({"Source", std::string("sce::window::") + source + "<Config>"});
  if (choice.look_ahead > 0) AddInputAddress(view, kernel);
  if (!choice.whole_planes) AddInputs(view, layout.input_width, kernel);
}

void AddSink(const View& view, const Choice& choice, const SlidingLayout& layout,
             KernelPlan& kernel) {
  const char* sink = "GlobalSink";
  if (choice.whole_planes) {
    sink = "PlanesSink";
    AddParameters(kernel, PlanesSinkParameters{.kSinkOffset = layout.sink_offset_bytes,
                                               .kOutputWidth = layout.output_width});
    AddRuns(view, layout.input_width, layout.output_width, choice.streaming, kernel);
  } else {
    AddOutput(view, layout.output_width, choice.streaming, kernel);
  }
  if (layout.exchange_pitch > 0) {
    sink = "ExchangeSink";
    AddParameters(kernel, ExchangeSinkParameters{.kSinkOffset = layout.sink_offset_bytes,
                                                 .kExchangeLead = layout.exchange_lead,
                                                 .kExchangePitch = layout.exchange_pitch});
    AddOffsetInLine(view, kernel);
  }
  kernel.types.push_back({"Sink", std::string("sce::window::") + sink + "<Config>"});
}

void EstimateWork(const View& view, const Choice& choice, const SlidingLayout& layout,
                  WorkEstimate& work) {
  constexpr double kSetUpOps = 40;
  const auto threads = static_cast<double>(layout.blocks * choice.threads);
  const int64_t steps =
      std::min<int64_t>(choice.steps, CeilDiv(layout.slices.output, choice.unroll));
  work.scalar_ops = threads * (kSetUpOps + static_cast<double>((view.weight ? view.Taps() : 0) +
                                                               layout.overlap_instructions +
                                                               steps * layout.step_instructions));
  const double fill_ops = choice.shared_halo ? 20 : 5;
  work.scalar_ops += static_cast<double>(layout.blocks * layout.source_values) *
                     (fill_ops / layout.input_width + PrologueOps(view));

  // Blocks read their halos again from L2. So do the groups of a sliding block, which reach the
  // slices that they share at different times.
  const auto read = [](const WindowAxis& axis, int64_t tile) {
    const int64_t each = PositionsRead(axis, std::min(tile, axis.output));
    return static_cast<double>(std::min(each, axis.input) * CeilDiv(axis.output, tile));
  };
  const bool block_shares = layout.source_values > 0 || choice.steps == 1;
  const int64_t run = block_shares ? layout.block_slices : int64_t{choice.unroll} * choice.steps;
  const double inputs = read(view.slices, run) * read(view.rows, layout.block_rows) *
                        read(view.columns, layout.block_columns);
  // Over a long run, L2 forgets the first slices before the neighbouring run ends on them.
  if (!block_shares && steps > 4 && !layout.is_line) {
    const double again = read(view.slices, run) - read(view.slices, view.slices.output);
    work.dram_bytes +=
        std::max(again, 0.0) *
        static_cast<double>(view.planes * view.rows.input * view.columns.input * view.input_bytes);
  }
  work.l2_bytes =
      std::max(work.dram_bytes, static_cast<double>(view.planes) *
                                    (inputs * view.input_bytes +
                                     static_cast<double>(view.OutputPlane() * view.output_bytes)));

  const WindowAxis& columns = layout.thread_columns;
  const int64_t values =
      layout.source_values > 0
          ? FillBatch(layout, choice.threads) * layout.input_width
          : layout.step_rows * choice.columns * std::min(columns.stride, columns.kernel);
  work.bytes_in_flight_per_thread =
      static_cast<double>(values * (1 + choice.look_ahead) * view.input_bytes);
}

}  // namespace

KernelPlan PlanSliding(const View& view, const Choice& choice) {
  const SlidingLayout layout(view, choice);
  const int64_t block_inputs = std::max<int64_t>(layout.block_columns * view.columns.stride,
                                                 int64_t{choice.lanes} * choice.columns);
  const int64_t overshoot = (layout.is_line ? layout.block_slices : 1) * block_inputs +
                            2 * layout.block_slices * layout.slices.stride +
                            layout.block_rows * view.rows.stride + kMaxSegment;
  KernelPlan kernel = StartKernel(view, layout.slices, choice, overshoot);
  kernel.header = "window/sliding.cuh";
  kernel.skeleton = "window::slide";
  kernel.blocks = layout.blocks;
  kernel.shared_bytes = layout.shared_bytes;
  kernel.types.push_back(
      {"ThreadColumns", choice.separable ? AxisType(layout.thread_columns) : "Columns"});
  AddParameters(kernel, SlideParameters{.kIsLine = layout.is_line,
                                        .kLanes = choice.lanes,
                                        .kRowGroups = layout.row_groups,
                                        .kSliceGroups = layout.slice_groups,
                                        .kBlockPlanes = choice.planes,
                                        .kBlockColumns = layout.block_columns,
                                        .kColumnTiles = layout.column_tiles,
                                        .kRowTiles = layout.row_tiles,
                                        .kSliceTiles = layout.slice_tiles,
                                        .kUnroll = choice.unroll,
                                        .kSteps = choice.steps,
                                        .kPrefetch = choice.prefetch,
                                        .kLookAhead = choice.look_ahead,
                                        .kLoadOverlapWithStep = layout.load_overlap_with_step,
                                        .kShuffle = choice.shuffle,
                                        .kSeparable = choice.separable,
                                        .kWholeRows = layout.whole_rows,
                                        .kOriginAlignment = layout.origin_alignment,
                                        .kTileRows = choice.rows,
                                        .kWriteWidth = layout.write_width});
  AddSegment(layout.segment, choice.columns, kernel);
  AddSource(view, choice, layout, kernel);
  AddSink(view, choice, layout, kernel);
  EstimateWork(view, choice, layout, kernel.work);
  return kernel;
}

}  // namespace sce::window

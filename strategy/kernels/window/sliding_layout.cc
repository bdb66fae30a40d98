#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/kernels/window/sliding.h"

namespace sce::window {
namespace {

constexpr int kSharedVectorBytes = 16;
constexpr int kSectorValues = 8;
// Pointers, coordinates and the loop's counter.
constexpr int kBaseRegisters = 18;

}  // namespace

bool CanSeparate(const View& view) { return !view.weight && view.columns.kernel > 1; }

bool HasSmallPlanes(const View& view) {
  return (view.InputPlane() + view.OutputPlane()) * view.ValueBytes() <= 16 * 1024;
}

SlidingLayout::SlidingLayout(const View& view, const Choice& choice)
    : slices(view.slices),
      thread_columns(view.columns),
      is_line(view.is_line && !choice.whole_planes) {
  if (choice.separable)
    thread_columns = {.input = view.columns.input, .output = view.columns.input};
  (view.is_volume ? row_groups : slice_groups) = choice.threads / (choice.lanes * choice.planes);
  block_slices = int64_t{slice_groups} * choice.unroll * choice.steps;
  block_rows = int64_t{row_groups} * choice.rows;
  TileColumns(view, choice);
  if (block_columns == 0) return;
  column_tiles = CeilDiv(view.columns.output, block_columns);
  if (is_line) {
    slices = {.input = column_tiles, .output = column_tiles};
    column_tiles = 1;
  }
  slice_tiles = CeilDiv(slices.output, block_slices);
  row_tiles = CeilDiv(view.rows.output, block_rows);
  blocks = CeilDiv(view.planes, choice.planes) * slice_tiles * row_tiles * column_tiles;
  ChooseWidths(view, choice);
  PlaceShared(view, choice);
  Estimate(view, choice);
}

void SlidingLayout::TileColumns(const View& view, const Choice& choice) {
  const WindowAxis& columns = view.columns;
  const int64_t held = int64_t{choice.lanes} * choice.columns;
  block_columns = held;
  if (!choice.separable) return;
  whole_rows = held >= std::min(columns.input, ReachOf(columns, columns.output) - columns.padding);
  if (whole_rows) {
    block_columns = columns.output;
    return;
  }
  // A tile starts at an aligned input column, some way before its first tap.
  origin_alignment = choice.vectors ? PowerOfTwoIn(choice.columns, view.aligned_input_vector) : 1;
  if (held >= 256) origin_alignment = kSectorValues;
  const int64_t spare = held - (origin_alignment - 1) - SpanOf(columns);
  block_columns = spare < 0 ? 0 : spare / columns.stride + 1;
  if (block_columns == 0) return;
  const int granule = block_columns >= 512 ? kWarp : 1;
  const int64_t tiles = CeilDiv(columns.output, block_columns / granule * granule);
  block_columns = RoundUp(CeilDiv(columns.output, tiles), granule);
}

void SlidingLayout::ChooseWidths(const View& view, const Choice& choice) {
  const auto vector = [&](int64_t multiple, int limit) {
    return choice.vectors ? PowerOfTwoIn(multiple, limit) : 1;
  };
  const int shared_vector = std::min(kSharedVectorBytes / view.ValueBytes(), 8);
  const int64_t own = choice.columns * thread_columns.stride;
  int read_width = 1;
  if (choice.whole_planes) {
    const int64_t planes = std::gcd<int64_t>(view.planes.divisor(), choice.planes);
    input_width = vector(planes * view.InputPlane(), view.input_vector);
    read_width = vector(std::gcd(own, view.columns.input), shared_vector);
    write_width = vector(std::gcd<int64_t>(choice.columns, view.columns.output), shared_vector);
    output_width = vector(planes * view.OutputPlane(), view.output_vector);
  } else {
    const bool one_tile = block_columns >= view.columns.output;
    const int64_t tile_start = one_tile ? 0 : block_columns * view.columns.stride;
    input_width = vector(choice.shared_halo ? tile_start : own, view.aligned_input_vector);
    read_width = choice.shared_halo ? vector(own, shared_vector) : input_width;
    const bool exchanges = choice.separable || choice.aligned_stores;
    write_width = vector(choice.columns, exchanges ? shared_vector : view.aligned_output_vector);
    output_width = exchanges ? 1 : write_width;
  }
  segment = SegmentShape(thread_columns, choice.columns, read_width);
  if (choice.shuffle) segment.length = std::max(segment.length, segment.lead + own);
}

void SlidingLayout::PlaceShared(const View& view, const Choice& choice) {
  const WindowAxis& columns = view.columns;
  int64_t sink_values = 0;
  if (choice.whole_planes) {
    source_values = choice.planes * view.InputPlane();
    sink_values = choice.planes * view.OutputPlane();
  }
  if (choice.shared_halo) {
    const int alignment = std::max(input_width, segment.width);
    halo_slices = ReachOf(slices, block_slices);
    halo_rows = ReachOf(view.rows, block_rows);
    halo_lead = RoundUp(columns.padding, alignment);
    const int64_t last_lane = int64_t{choice.lanes - 1} * choice.columns * columns.stride;
    halo_pitch = RoundUp(halo_lead + last_lane + segment.length - segment.lead, alignment);
    source_values = choice.planes * halo_slices * halo_rows * halo_pitch;
  }
  if (choice.separable || choice.aligned_stores) {
    exchange_pitch = int64_t{choice.lanes} * choice.columns;
    if (whole_rows) {
      exchange_lead = RoundUp(columns.padding, write_width);
      const int64_t end = ReachOf(columns, columns.output) - columns.padding;
      exchange_pitch = exchange_lead + RoundUp(std::max(exchange_pitch, end), write_width);
    }
    sink_values =
        CeilDiv(choice.threads, choice.lanes) * choice.unroll * choice.rows * exchange_pitch;
  }
  sink_offset_bytes = RoundUp(source_values * view.ValueBytes(), kSharedVectorBytes);
  shared_bytes = sink_offset_bytes + sink_values * view.ValueBytes();
}

void SlidingLayout::Estimate(const View& view, const Choice& choice) {
  const int64_t tile = int64_t{choice.rows} * choice.columns;
  const int64_t overlap = std::max<int64_t>(SpanOf(slices) - slices.stride, 0);
  const int64_t open = (SpanOf(slices) - 1) / slices.stride;
  const int64_t rows_read = PositionsRead(view.rows, choice.rows);
  const int64_t step_slices =
      PositionsRead(slices, choice.unroll + open) - PositionsRead(slices, open);
  step_rows = step_slices * rows_read;
  segment_values =
      std::min(segment.length, PositionsRead(thread_columns, choice.columns) * segment.width);
  if (thread_columns.dilation == 1) segment_values = PositionsRead(thread_columns, choice.columns);

  // Loads from global memory are all in flight at once; those from shared memory need not be.
  const bool staged = source_values > 0;
  const int64_t step_values = (staged ? rows_read : step_rows) * segment_values;
  const int64_t overlap_values = overlap * rows_read * segment_values;
  load_overlap_with_step =
      !staged && overlap > 0 && overlap_values <= std::min<int64_t>(step_values, 40);
  const int64_t results = choice.unroll * tile;
  const int64_t live =
      (choice.prefetch ? step_values + results : std::max(step_values + tile, results)) +
      std::max(open * tile, load_overlap_with_step ? overlap_values : 0) +
      (view.weight ? view.Taps() : 0);
  registers = kBaseRegisters + live * CeilDiv(view.ValueBytes(), 4);

  const int64_t chunks = CeilDiv(segment.length, segment.width);
  const auto prologue = static_cast<int64_t>(PrologueOps(view));
  // A checked load also takes a comparison, and sets its registers to the identity.
  int64_t row_ops = std::min(chunks, segment_values);
  if (!choice.shared_halo) row_ops = 2 * row_ops + 2 + segment_values;
  if (!staged) row_ops += segment_values * prologue;
  if (choice.shuffle)
    row_ops += 2 * std::max<int64_t>(SpanOf(view.columns) - view.columns.stride, 0);
  int64_t slice_ops = rows_read * row_ops;
  int64_t result_ops = view.Taps();
  if (!view.weight) {
    slice_ops +=
        rows_read * choice.columns * (thread_columns.kernel - 1) + tile * (view.rows.kernel - 1);
    result_ops = slices.kernel - 1;
  }
  const int64_t stored = choice.separable
                             ? choice.unroll * choice.rows * CeilDiv(block_columns, choice.lanes)
                             : results;
  int64_t store_ops = static_cast<int64_t>(EpilogueOps(view)) + CeilDiv(4, write_width);
  if (sink_offset_bytes < shared_bytes) store_ops += 5;
  if (choice.separable) store_ops += 2 * (view.columns.kernel - 1);
  if (choice.look_ahead > 0) slice_ops += 3 * rows_read;
  step_instructions = step_slices * slice_ops + results * result_ops + stored * store_ops;
  overlap_instructions = PositionsRead(slices, open) * slice_ops / 2 + open * tile * result_ops / 2;
  if (slices.dilation == 1)
    overlap_instructions = overlap * slice_ops + open * tile * result_ops / 2;
}

}  // namespace sce::window

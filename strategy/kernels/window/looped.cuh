// Pooling and depthwise convolution with loops over the taps, for windows of any size.
#pragma once

#include "strategy/kernels/window/parameters.cuh"
#include "strategy/kernels/window/segment.cuh"

namespace sce::window {

// Work item number `item`, counted along rows of kRowItems. Items past the end repeat the last.
template <class Config, int64_t kRowItems>
struct Item {
  using Index = typename Config::Index;
  using Coord = typename Config::Coord;
  using Count = typename Config::Count;
  using Slices = typename Config::Slices;
  using Rows = typename Config::Rows;

  Index plane;
  Coord slice;
  Coord row;
  Coord in_row;
  bool active;

  explicit SCE_DEVICE Item(const typename Config::Args& args, Count item) {
    const Count items =
        Count{kRowItems} * Rows::kOutput * Slices::kOutput * value_of(args, Config::kPlanes);
    active = item < items;
    item = min_of(item, items - 1);
    in_row = item % static_cast<Count>(kRowItems);
    item /= static_cast<Count>(kRowItems);
    row = item % Rows::kOutput;
    item /= Rows::kOutput;
    slice = item % Slices::kOutput;
    plane = item / Slices::kOutput;
  }

  SCE_DEVICE Coord input_slice(Coord tap) const {
    return slice * Slices::kStride + tap * Slices::kDilation - Slices::kPadding;
  }
  SCE_DEVICE Coord input_row(Coord tap) const {
    return row * Rows::kStride + tap * Rows::kDilation - Rows::kPadding;
  }
};

template <class Config>
SCE_DEVICE typename Config::Count global_thread() {
  return static_cast<typename Config::Count>(block_index()) * Config::kBlockThreads +
         thread_index();
}

// kSplit neighbouring lanes share each output's taps. With one, this is the plain kernel.
template <class Config>
SCE_DEVICE void each_output(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, WindowParameters, EachOutputParameters>);
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;
  using Columns = typename Config::Columns;
  constexpr int kSplit = Config::kSplit;
  constexpr Coord kRowTaps = Config::Rows::kTaps;

  const Item<Config, Columns::kOutput> item(args, global_thread<Config>() / kSplit);
  const int part = thread_index() % kSplit;
  Value result[1] = {identity<Config>()};
  for (Coord line = 0; line < Config::Slices::kTaps * kRowTaps; ++line) {
    const Coord slice = item.input_slice(line / kRowTaps);
    const Coord row = item.input_row(line % kRowTaps);
    if (!Config::Slices::holds(slice) || !Config::Rows::holds(row)) continue;
    // Summing each row apart keeps the rounding error of a large window small.
    Value across = identity<Config>();
#pragma unroll 8
    for (Coord first = 0; first < Columns::kTaps; first += kSplit) {
      const Coord tap = min_of(first + part, Columns::kTaps - 1);
      const Coord column =
          item.in_row * Columns::kStride + tap * Columns::kDilation - Columns::kPadding;
      Value value[1];
      read_input<Config>(args, first + part < Columns::kTaps && Columns::holds(column), item.plane,
                         slice, row, column, value);
      if constexpr (Config::kWeighted) {
        Value weight[1];
        Config::weight(args, item.plane, line / kRowTaps, line % kRowTaps, tap, weight);
        value[0] *= weight[0];
      }
      across = combine<Config>(across, value[0]);
    }
    result[0] = combine<Config>(result[0], across);
  }
  result[0] =
      ptx::warp_reduce<kSplit>(result[0], [](Value a, Value b) { return combine<Config>(a, b); });
  if (item.active && part == 0) {
    Config::output(args, item.plane, item.slice, item.row, item.in_row, result);
  }
}

// Each thread makes kTileColumns neighbouring outputs, which share a segment of each input row.
template <class Config>
SCE_DEVICE void each_tile(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, WindowParameters, SegmentParameters, EachTileParameters>);
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;
  using Columns = typename Config::Columns;
  constexpr int kTile = Config::kTileColumns;
  constexpr Coord kRowTaps = Config::Rows::kTaps;

  const Item<Config, (Columns::kOutput + kTile - 1) / kTile> item(args, global_thread<Config>());
  if (!item.active) return;
  const Coord first = item.in_row * Segment<Config>::kOwn;
  Value results[kTile];
  SCE_UNROLL
  for (Value& result : results) result = identity<Config>();
#pragma unroll(Config::kUnroll)
  for (Coord line = 0; line < Config::Slices::kTaps * kRowTaps; ++line) {
    const Coord slice = item.input_slice(line / kRowTaps);
    const Coord row = item.input_row(line % kRowTaps);
    const bool wanted = Config::Slices::holds(slice) && Config::Rows::holds(row);
    Segment<Config> segment;
    segment.load([&](int column, bool, auto& chunk) {
      read_input<Config>(args, wanted && Columns::holds(first + column), item.plane, slice, row,
                         first + column, chunk);
    });
    if constexpr (Config::kWeighted) {
      SCE_UNROLL
      for (int tap = 0; tap < Columns::kTaps; ++tap) {
        Value weight[1];
        Config::weight(args, item.plane, line / kRowTaps, line % kRowTaps, tap, weight);
        SCE_UNROLL
        for (int c = 0; c < kTile; ++c) {
          results[c] += weight[0] * segment.taps_of(c)[tap * Columns::kDilation];
        }
      }
    } else {
      SCE_UNROLL
      for (int c = 0; c < kTile; ++c) {
        results[c] = combine<Config>(
            results[c], fold<Config, Columns::kTaps, Columns::kDilation>(segment.taps_of(c)));
      }
    }
  }
  SCE_UNROLL
  for (int c = 0; c < kTile; c += Config::kWriteWidth) {
    Value chunk[Config::kWriteWidth];
    SCE_UNROLL
    for (int i = 0; i < Config::kWriteWidth; ++i) chunk[i] = results[c + i];
    const Coord column = item.in_row * kTile + c;
    if (column < Columns::kOutput) {
      Config::output(args, item.plane, item.slice, item.row, column, chunk);
    }
  }
}

}  // namespace sce::window

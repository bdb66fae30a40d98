// The ways in which the sliding kernel's results reach memory. Every thread of the block calls
// write() with each step's kUnroll slices of results, the first at output position `slice`, and
// then finish().
#pragma once

#include "strategy/kernels/window/parameters.cuh"
#include "strategy/kernels/window/place.cuh"

namespace sce::window {

template <class Config>
using Tile = typename Config::Value[Config::kTileRows][Config::kTileColumns];

// Calls write(slice, row, column, chunk) for each chunk of kWidth results inside the output.
template <class Config, int kWidth, class Coord, class Write>
SCE_DEVICE void for_each_result(const Place<Config>& place, Coord slice,
                                const Tile<Config>* results, const Write& write) {
  SCE_UNROLL
  for (int s = 0; s < Config::kUnroll; ++s) {
    SCE_UNROLL
    for (int r = 0; r < Config::kTileRows; ++r) {
      SCE_UNROLL
      for (int c = 0; c < Config::kTileColumns; c += kWidth) {
        const Coord column =
            place.first_output_column(slice + s) + place.lane * Config::kTileColumns + c;
        typename Config::Value chunk[kWidth];
        SCE_UNROLL
        for (int i = 0; i < kWidth; ++i) chunk[i] = results[s][r][c + i];
        if (place.active && slice + s < Config::Slices::kOutput &&
            place.row + r < Config::Rows::kOutput && column < Config::Columns::kOutput) {
          write(slice + s, place.row + r, column, chunk);
        }
      }
    }
  }
}

// Straight from registers, in the widest vectors that the rows' alignment allows.
template <class Config>
struct GlobalSink {
  using Coord = typename Config::Coord;

  const typename Config::Args& args;
  const Place<Config>& place;

  SCE_DEVICE GlobalSink(const typename Config::Args& args, const Place<Config>& place)
      : args(args), place(place) {}

  SCE_DEVICE void write(Coord slice, const Tile<Config>* results) const {
    for_each_result<Config, Config::kWriteWidth>(
        place, slice, results, [&](Coord at_slice, Coord row, Coord column, const auto& chunk) {
          Config::output(args, place.plane, at_slice, row, column, chunk);
        });
  }

  SCE_DEVICE void finish() const {}
};

// Through rows in shared memory, from which each lane takes every kLanes-th output. Each store of a
// warp then fills one whole cache line, wherever the row starts. With Config::kSeparable the rows
// hold columns of the input, already reduced along the other axes, and the last axis is done here.
template <class Config>
struct ExchangeSink {
  static_assert(kHasParameters<Config, ExchangeSinkParameters>);
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;
  using Columns = typename Config::Columns;

  static constexpr int kLanes = Config::kLanes;
  static constexpr int kRows = Config::kUnroll * Config::kTileRows;
  static constexpr int kPitch = Config::kExchangePitch;
  static constexpr int kLead = Config::kExchangeLead;
  static constexpr int kFilled = kLanes * Config::kTileColumns;

  const typename Config::Args& args;
  const Place<Config>& place;
  Value* rows;

  SCE_DEVICE ExchangeSink(const typename Config::Args& args, const Place<Config>& place)
      : args(args),
        place(place),
        rows(shared_memory<Value>(Config::kSinkOffset) + place.group * kRows * kPitch) {
    if constexpr (Config::kSeparable && Config::kWholeRows && kPitch > kFilled) {
      // The padding on both sides of each row, which no step overwrites.
      constexpr int kMargin = kPitch - kFilled;
      for (int i = place.lane; i < kRows * kMargin; i += kLanes) {
        const int column = i % kMargin;
        rows[i / kMargin * kPitch + (column < kLead ? column : column + kFilled)] =
            identity<Config>();
      }
    }
  }

  SCE_DEVICE void write(Coord slice, const Tile<Config>* results) const {
    if constexpr (Config::kSteps > 1) sync_group();
    SCE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      SCE_UNROLL
      for (int c = 0; c < Config::kTileColumns; c += Config::kWriteWidth) {
        write_shared<Config::kWriteWidth>(
            rows + (r * kPitch + kLead + place.lane * Config::kTileColumns + c),
            results[r / Config::kTileRows][r % Config::kTileRows] + c);
      }
    }
    sync_group();
    SCE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Coord at_slice = slice + r / Config::kTileRows;
      const Coord row = place.row + r % Config::kTileRows;
      if (place.active && at_slice < Config::Slices::kOutput && row < Config::Rows::kOutput) {
        write_row(rows + (r * kPitch + kLead), at_slice, row);
      }
    }
  }

  SCE_DEVICE void finish() const {}

 private:
  static SCE_DEVICE void sync_group() {
    if constexpr (32 % kLanes == 0) {
      ptx::sync_warp();
    } else {
      sync_block();
    }
  }

  static SCE_DEVICE Value result_at(const Value* values, int column) {
    if constexpr (Config::kSeparable) {
      return fold<Config, Columns::kTaps, Columns::kDilation>(values + column * Columns::kStride);
    } else {
      return values[column];
    }
  }

  SCE_DEVICE void write_row(const Value* values, Coord slice, Coord row) const {
    constexpr int kColumns = min_of(Config::kBlockColumns, Columns::kOutput);
    constexpr int kRounds = ceil_div(kColumns, kLanes);
    // In every tile of a row, the last included.
    constexpr int kSureColumns = (Columns::kOutput - 1) % kColumns + 1;
    const Coord first = place.first_output_column(slice);
    const int count =
        kSureColumns == kColumns ? kColumns : min_of(Columns::kOutput - first, kColumns);
    if constexpr (Config::kSeparable) {
      values += static_cast<int>(place.first_tap(slice) - place.first_input_column(slice));
    }
    int start = place.lane;
    if constexpr (kLanes % kWarpSize == 0) {
      int offset[1];
      Config::offset_in_line(args, place.plane, slice, row, first, offset);
      start -= offset[0];
    }
    Value results[kRounds][1];
    int columns[kRounds];
    SCE_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      // The lanes that fall before the row take its far end.
      columns[round] = start + round * kLanes;
      if (round == 0 && start < 0) columns[round] += kRounds * kLanes;
      const bool may_pass_end = round == 0 || round == kRounds - 1;
      results[round][0] =
          result_at(values, may_pass_end ? min_of(columns[round], kColumns - 1) : columns[round]);
    }
    SCE_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      // With only the stores conditional, the rounds' reads overlap.
      keep_computed(results[round][0]);
      if ((round > 0 && (round + 1) * kLanes <= kSureColumns) || columns[round] < count) {
        Config::output(args, place.plane, slice, row, first + columns[round], results[round]);
      }
    }
  }
};

// Into whole planes in shared memory, which leave as one run of aligned vectors.
template <class Config>
struct PlanesSink {
  static_assert(kHasParameters<Config, PlanesSinkParameters>);
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;

  static constexpr int kRows = Config::Rows::kOutput;
  static constexpr int kColumns = Config::Columns::kOutput;
  static constexpr int kPlaneSize = Config::Slices::kOutput * kRows * kColumns;

  const typename Config::Args& args;
  const Place<Config>& place;
  Value* planes;

  SCE_DEVICE PlanesSink(const typename Config::Args& args, const Place<Config>& place)
      : args(args), place(place), planes(shared_memory<Value>(Config::kSinkOffset)) {}

  SCE_DEVICE void write(Coord slice, const Tile<Config>* results) const {
    Value* const plane = planes + place.plane_in_block * kPlaneSize;
    for_each_result<Config, Config::kWriteWidth>(
        place, slice, results, [&](Coord at_slice, Coord row, Coord column, const auto& chunk) {
          write_shared<Config::kWriteWidth>(plane + ((at_slice * kRows + row) * kColumns + column),
                                            chunk);
        });
  }

  SCE_DEVICE void finish() const {
    constexpr int kWidth = Config::kOutputWidth;
    const int count = kPlaneSize * min_of(value_of(args, Config::kPlanes) - place.block_plane,
                                          Config::kBlockPlanes);
    sync_block();
#pragma unroll 4
    for (int i = thread_index() * kWidth; i < count; i += Config::kBlockThreads * kWidth) {
      Value chunk[kWidth];
      read_shared(planes + i, chunk);
      Config::output_run(args, place.block_plane * kPlaneSize + i, chunk);
    }
  }
};

}  // namespace sce::window

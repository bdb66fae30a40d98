// The ways in which the sliding kernel's inputs reach its registers. Each source is built by the
// whole block, and load() fills a segment of the row at input position (slice, row).
#pragma once

#include "strategy/kernels/window/parameters.cuh"
#include "strategy/kernels/window/place.cuh"
#include "strategy/kernels/window/segment.cuh"

namespace sce::window {

// Straight from global memory. What neighbouring threads both need comes from L1, or by shuffle.
template <class Config>
struct GlobalSource {
  using Coord = typename Config::Coord;
  using Columns = typename Config::Columns;

  const typename Config::Args& args;
  const Place<Config>& place;

  SCE_DEVICE GlobalSource(const typename Config::Args& args, const Place<Config>& place)
      : args(args), place(place) {}

  SCE_DEVICE void load(Coord slice, Coord row, Segment<Config>& segment) const {
    const Coord first = place.first_input_column(slice) + place.lane * Segment<Config>::kOwn;
    bool wanted = Config::Slices::holds(slice) && Config::Rows::holds(row);
    if constexpr (Config::kSeparable && !Config::kWholeRows) {
      constexpr Coord kReach = (Config::kBlockColumns - 1) * Columns::kStride + Columns::kSpan;
      wanted = wanted && first < place.first_tap(slice) + kReach;
    }
    segment.load([&](int column, bool is_halo, auto& chunk) {
      const bool shuffled =
          Config::kShuffle && is_halo && Segment<Config>::owner_is_in_warp(column);
      read_input<Config>(args, wanted && !shuffled && Columns::holds(first + column), place.plane,
                         slice, row, first + column, chunk);
    });
  }

  // Starts the thread's own part of a row on its way to L2, which takes no register.
  SCE_DEVICE void request(Coord slice, Coord row) const {
    const Coord first = place.first_input_column(slice) + place.lane * Segment<Config>::kOwn;
    if (Config::Slices::holds(slice) && Config::Rows::holds(row) && Columns::holds(first)) {
      typename Config::Index offset[1];
      Config::input_offset(args, place.plane, slice, row, first, offset);
      ptx::prefetch_l2(args.requested + offset[0]);
    }
  }
};

// Runs read(i, chunk) for each of kChunks chunks and lays them out one after another. A thread
// issues a batch of loads before it waits for the first.
template <class Config, int kChunks, class Value, class Read>
SCE_DEVICE void fill_shared(Value* tile, const Read& read) {
  constexpr int kWidth = Config::kInputWidth;
  constexpr int kBatch = Config::kFillBatch;
  constexpr int kThreads = Config::kBlockThreads;
  SCE_NO_UNROLL
  for (int batch = 0; batch < kChunks; batch += kBatch * kThreads) {
    const int first = batch + static_cast<unsigned>(thread_index()) % kThreads;
    Value chunks[kBatch][kWidth];
    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) read(first + i * kThreads, chunks[i]);
    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const int chunk = first + i * kThreads;
      if (chunk < kChunks) write_shared<kWidth>(tile + chunk * kWidth, chunks[i]);
    }
  }
  sync_block();
}

// From a tile in shared memory that holds the block's inputs with their halo and padding, so that
// the arithmetic needs no bounds checks.
template <class Config>
struct HaloSource {
  static_assert(kHasParameters<Config, FillParameters, HaloSourceParameters>);
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;
  using Slices = typename Config::Slices;
  using Rows = typename Config::Rows;

  static constexpr int kSlices = Config::kHaloSlices;
  static constexpr int kRows = Config::kHaloRows;
  static constexpr int kPitch = Config::kHaloPitch;

  const Value* own;
  Coord first_slice;
  Coord first_row;

  SCE_DEVICE HaloSource(const typename Config::Args& args, const Place<Config>& place)
      : first_slice(place.block_slice * Slices::kStride - Slices::kPadding),
        first_row(place.block_row * Rows::kStride - Rows::kPadding) {
    constexpr unsigned kRowChunks = kPitch / Config::kInputWidth;
    constexpr int kChunks = Config::kBlockPlanes * kSlices * kRows * kRowChunks;
    Value* const tile = shared_memory<Value>(0);
    fill_shared<Config, kChunks>(tile, [&](unsigned chunk, auto& values) {
      const unsigned line = chunk / kRowChunks;
      const Coord row = first_row + static_cast<int>(line % kRows);
      const Coord slice = first_slice + static_cast<int>(line / kRows % kSlices);
      const Coord column = place.first_input_column(slice) - Config::kHaloLead +
                           static_cast<int>(chunk % kRowChunks * Config::kInputWidth);
      typename Config::Index plane = place.block_plane;
      if constexpr (Config::kBlockPlanes > 1) {
        plane = min_of(plane + line / (kRows * kSlices), value_of(args, Config::kPlanes) - 1);
      }
      read_input<Config>(args,
                         chunk < kChunks && Slices::holds(slice) && Rows::holds(row) &&
                             Config::Columns::holds(column),
                         plane, slice, row, column, values);
    });
    own = tile + (place.plane_in_block * kSlices * kRows * kPitch + Config::kHaloLead +
                  place.lane * Segment<Config>::kOwn);
  }

  SCE_DEVICE void load(Coord slice, Coord row, Segment<Config>& segment) const {
    const Value* const line =
        own + static_cast<int>((slice - first_slice) * kRows + (row - first_row)) * kPitch;
    segment.load([&](int column, bool, auto& chunk) { read_shared(line + column, chunk); });
  }
};

// From a copy of whole planes, made as one run of aligned vectors however short the rows are.
template <class Config>
struct PlanesSource {
  static_assert(kHasParameters<Config, FillParameters>);
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;
  using Rows = typename Config::Rows;
  using Columns = typename Config::Columns;

  static constexpr int kPlaneSize = Config::Slices::kInput * Rows::kInput * Columns::kInput;

  const Value* plane;
  int first_column;

  SCE_DEVICE PlanesSource(const typename Config::Args& args, const Place<Config>& place)
      : first_column(place.lane * Segment<Config>::kOwn) {
    using Index = typename Config::Index;
    constexpr int kWidth = Config::kInputWidth;
    Value* const tile = shared_memory<Value>(0);
    const int planes =
        min_of(value_of(args, Config::kPlanes) - place.block_plane, Config::kBlockPlanes);
    const int last = planes * kPlaneSize - kWidth;
    fill_shared<Config, Config::kBlockPlanes * kPlaneSize / kWidth>(
        tile, [&](int chunk, auto& values) {
          Config::input_run(args, place.block_plane * kPlaneSize + min_of(chunk * kWidth, last),
                            values);
        });
    plane = tile + place.plane_in_block * kPlaneSize;
  }

  SCE_DEVICE void load(Coord slice, Coord row, Segment<Config>& segment) const {
    const bool wanted = Config::Slices::holds(slice) && Rows::holds(row);
    const int first = (slice * Rows::kInput + row) * Columns::kInput + first_column;
    segment.load([&](int column, bool, auto& chunk) {
      SCE_UNROLL
      for (Value& value : chunk) value = identity<Config>();
      if (wanted && Columns::holds(first_column + column))
        read_shared(plane + first + column, chunk);
    });
  }
};

}  // namespace sce::window

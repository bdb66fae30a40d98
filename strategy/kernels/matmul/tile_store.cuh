// Writes a warp's sums of a kM by kN result through Config::write.
#pragma once

#include "strategy/kernels/matmul/accumulator.cuh"

namespace sce::tensor {

template <class Config>
struct TilePlace {
  int batch, split;
  typename Config::Index top, left;  // Of the warp's 16 rows.
};

// Calls write(step, row, column, values) for the lane's share of a filled tile, whose first row
// exists. Tiles start at multiples of kTileRows and kTileColumns.
template <class Config, int kTileRows, int kTileColumns, class Sum, class Write>
SCE_DEVICE void store_turned(const typename Config::Args& args, TurningTile& tile,
                             const TilePlace<Config>& at, const Write& write) {
  constexpr int kWidth = Config::kStoreWidth;
  constexpr int kLanesPerRow = TurningTile::kColumns / kWidth;
  const int lane = lane_index();
  const int column = lane % kLanesPerRow * kWidth;
  // Rows past the end repeat the last. With no branch between them, the rows' loads overlap.
  int last_row = TurningTile::kRows - 1;
  if constexpr (!is_multiple(Config::kM, kTileRows)) {
    last_row = static_cast<int>(min_of(value_of(args, Config::kM) - 1 - at.top, last_row));
  }
  if (!is_multiple(Config::kN, kTileColumns) && at.left + column >= value_of(args, Config::kN))
    return;
  SCE_UNROLL
  for (int i = 0; i < TurningTile::kRows; i += kWidth) {
    const int row = min_of(i + lane / kLanesPerRow, last_row);
    Sum values[kWidth];
    tile.read(row, column, values);
    write(i / kWidth, at.top + row, at.left + column, values);
  }
}

// `sums` are the registers of one block of an Accumulator.
template <class Config, int kTileRows, int kColumns, class Sum>
SCE_DEVICE void store_tile(const typename Config::Args& args, const Sum* sums, TurningTile& tile,
                           const TilePlace<Config>& at) {
  if (!is_multiple(Config::kM, kTileRows) && at.top >= value_of(args, Config::kM)) return;
  SCE_UNROLL
  for (int first = 0; first < kColumns; first += TurningTile::kColumns) {
    tile.fill<(Config::kStoreWidth > 4)>(sums + first / 2);
    store_turned<Config, kTileRows, kColumns, Sum>(
        args, tile, {at.batch, at.split, at.top, at.left + first},
        [&](int, auto row, auto column, const Sum(&values)[Config::kStoreWidth]) {
          Config::write(args, at.batch, row, column, at.split, values);
        });
  }
}

}  // namespace sce::tensor

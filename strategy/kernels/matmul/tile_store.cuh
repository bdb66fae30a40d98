// Writes a warp's sums of a kM by kN result through Config::write.
#pragma once

#include "strategy/kernels/matmul/accumulator.cuh"

namespace sce::tensor {

template <class Config>
struct TilePlace {
  int batch, split;
  typename Config::Index top, left;  // Of the warp's 16 rows.
};

// `sums` are the registers of one block of an Accumulator. Tiles start at multiples of kTileRows.
template <class Config, int kTileRows, int kColumns, class Sum>
SCE_DEVICE void store_tile(const typename Config::Args& args, const Sum* sums, TurningTile& tile,
                           const TilePlace<Config>& at) {
  constexpr int kWidth = Config::kStoreWidth;
  constexpr int kLanesPerRow = TurningTile::kColumns / kWidth;
  const int lane = lane_index();
  const int column = lane % kLanesPerRow * kWidth;
  // Rows past the end repeat the last. With no branch between them, the rows' loads overlap.
  int last_row = TurningTile::kRows - 1;
  if constexpr (Config::kM % kTileRows != 0) {
    if (at.top >= Config::kM) return;
    last_row = static_cast<int>(min_of(Config::kM - 1 - at.top, last_row));
  }
  SCE_UNROLL
  for (int first = 0; first < kColumns; first += TurningTile::kColumns) {
    tile.fill(sums + first / 2);
    const auto left = at.left + first + column;
    if (Config::kN % kColumns != 0 && left >= Config::kN) continue;
    SCE_UNROLL
    for (int i = 0; i < TurningTile::kRows; i += kWidth) {
      const int row = min_of(i + lane / kLanesPerRow, last_row);
      const auto values = ptx::load_shared(ptx::as_vector<kWidth>(tile.at<Sum>(row, column)));
      Config::write(args, at.batch, at.top + row, left, at.split, values.lanes);
    }
  }
}

}  // namespace sce::tensor

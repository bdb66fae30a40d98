// Writes a warp's sums of a kM by kN result through Config::write.
#pragma once

#include "strategy/kernels/matmul/accumulator.cuh"

namespace sce::tensor {

template <class Config>
struct TilePlace {
  int batch, split;
  typename Config::Index top, left;  // Of the warp's 16 rows.
};

// Asks L2 for what the epilogue will read for those rows.
template <class Config, int kColumns>
SCE_DEVICE void request_epilogue_operand(const typename Config::Args& args,
                                         const TilePlace<Config>& at) {
  using Index = typename Config::Index;
  constexpr int kInLine = 128 / sizeof(*args.source_e);
  const Index row = min_of(at.top + lane_index() / 2, Index{Config::kM - 1});
  SCE_UNROLL
  for (int first = 0; first < kColumns; first += 2 * kInLine) {
    const int column = min_of(first + lane_index() % 2 * kInLine, kColumns - 1);
    Index offset[1];
    Config::offset_e(args, at.batch, row, min_of(at.left + column, Index{Config::kN - 1}), offset);
    ptx::prefetch_l2(args.source_e + offset[0]);
  }
}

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
    tile.fill<(kWidth > 4)>(sums + first / 2);
    const auto left = at.left + first + column;
    if (Config::kN % kColumns != 0 && left >= Config::kN) continue;
    SCE_UNROLL
    for (int i = 0; i < TurningTile::kRows; i += kWidth) {
      const int row = min_of(i + lane / kLanesPerRow, last_row);
      Sum values[kWidth];
      tile.read(row, column, values);
      Config::write(args, at.batch, at.top + row, left, at.split, values);
    }
  }
}

}  // namespace sce::tensor

// A product's epilogue as a loop over 32 columns at a time. Unrolled, a costly one outgrows the
// instruction cache, and the compiler's early loads for all of it outgrow the registers.
#pragma once

#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

// For one warp's kBlocks times 16 rows of a tile.
template <class Config, int kBlocks, int kTileRows>
class RolledEpilogue {
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  static constexpr int kChunks = Config::kTileN / TurningTile::kColumns;
  static constexpr bool kHolds = TiledProductParameters<Config>::kPrefetchEpilogue;
  using Eight = Vector<uint32_t, 4>;

 public:
  // Only the first `blocks` blocks exist.
  SCE_DEVICE RolledEpilogue(const TilePlace<Config>& place, int blocks)
      : place_(place), blocks_(blocks) {}

  // Starts to load the operand that the lane's results will meet. Past an edge it loads the edge.
  SCE_DEVICE void fetch(const Args& args) {
    if constexpr (kHolds) {
      SCE_UNROLL
      for (int row = 0; row < 2 * kBlocks; ++row) {
        const Index at_row = place_.top + row / 2 * kPanelSide + row % 2 * 8 + lane_index() / 4;
        SCE_UNROLL
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const Index column = place_.left + chunk * TurningTile::kColumns + lane_index() % 4 * 8;
          Index offset[1];
          Config::offset_e(
              args, place_.batch, min_of(at_row, Index{Config::kM - 1}),
              Config::kN % Config::kTileN == 0 ? column : min_of(column, Index{Config::kN - 8}),
              offset);
          held_[row][chunk] =
              ptx::load_global(reinterpret_cast<const Eight*>(args.source_e + offset[0]));
        }
      }
    }
  }

  template <class Sums>
  SCE_DEVICE void store(const Args& args, const Sums& sums, TurningTile& tile) const {
    SCE_NO_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      SCE_UNROLL
      for (int block = 0; block < kBlocks; ++block) {
        const TilePlace<Config> at = {place_.batch, place_.split, place_.top + block * kPanelSide,
                                      place_.left + chunk * TurningTile::kColumns};
        if (block >= blocks_ || (Config::kM % kTileRows != 0 && at.top >= Config::kM)) continue;
        Eight operands[2] = {};
        // Registers can only be named by constants.
        SCE_UNROLL
        for (int each = 0; each < kChunks; ++each) {
          if (each != chunk) continue;
          tile.fill<(Config::kStoreWidth > 4)>(sums.sums[block] + each * TurningTile::kColumns / 2);
          if constexpr (kHolds) {
            operands[0] = held_[2 * block][each];
            operands[1] = held_[2 * block + 1][each];
          }
        }
        store_turned<Config, kTileRows, Config::kTileN, typename Sums::Sum>(
            tile, at, [&](int step, Index row, Index column, const auto& values) {
              // A row past the end repeats the last, and so does its operand.
              write(args, row, column, values, operands[kHolds ? step : 0]);
            });
      }
    }
  }

 private:
  template <class Values>
  SCE_DEVICE void write(const Args& args, Index row, Index column, const Values& values,
                        const Eight& operand) const {
    if constexpr (kHolds) {
      float wide[8];
      SCE_UNROLL
      for (int i = 0; i < 8; ++i) {
        wide[i] = widen(
            typename Config::EpilogueOperand{static_cast<uint16_t>(operand[i / 2] >> i % 2 * 16)});
      }
      Config::write(args, place_.batch, row, column, place_.split, values, wide);
    } else {
      Config::write(args, place_.batch, row, column, place_.split, values);
    }
  }

  TilePlace<Config> place_;
  int blocks_;
  Eight held_[kHolds ? 2 * kBlocks : 1][kHolds ? kChunks : 1];
};

}  // namespace sce::tensor

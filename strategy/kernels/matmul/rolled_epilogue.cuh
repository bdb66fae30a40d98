// A product's epilogue as a loop over 32 columns at a time. Unrolled, a costly one outgrows the
// instruction cache, and the compiler's early loads for all of it outgrow the registers.
#pragma once

#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_jobs.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

// For one warp's kBlocks times 16 rows of a tile.
template <class Config, int kBlocks, int kTileRows>
class RolledEpilogue {
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  static constexpr int kChunks = kResultColumns<Config> / TurningTile::kColumns;
  static constexpr bool kGated = SiblingParameters<Config>::kGated;
  static constexpr bool kHolds = TiledProductParameters<Config>::kPrefetchEpilogue;
  static constexpr int kColumnValues = TiledProductParameters<Config>::kColumnValues;
  static constexpr int kWidth = Config::kStoreWidth;
  using Eight = Vector<uint32_t, 4>;

 public:
  // Only the first `blocks` blocks exist.
  SCE_DEVICE RolledEpilogue(const TilePlace<Config>& place, int blocks)
      : place_(place), blocks_(blocks) {}

  // Starts to load the operand that the lane's results will meet, and works out what depends on
  // the column alone, for one column of each chunk. Past an edge it takes the edge.
  SCE_DEVICE void fetch(const Args& args) {
    if constexpr (kHolds) {
      SCE_UNROLL
      for (int row = 0; row < 2 * kBlocks; ++row) {
        const Index at_row = place_.top + row / 2 * kPanelSide + row % 2 * 8 + lane_index() / 4;
        SCE_UNROLL
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const Index column = place_.left + chunk * TurningTile::kColumns + lane_index() % 4 * 8;
          Index offset[1];
          Config::offset_e(args, place_.batch,
                           min_of(at_row, Index(value_of(args, Config::kM) - 1)),
                           is_multiple(Config::kN, Config::kTileN)
                               ? column
                               : min_of(column, Index(value_of(args, Config::kN) - 8)),
                           offset);
          held_[row][chunk] =
              ptx::load_global(reinterpret_cast<const Eight*>(args.source_e + offset[0]));
        }
      }
    }
    if constexpr (kColumnValues > 0) {
      SCE_UNROLL
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const Index column = place_.left + chunk * TurningTile::kColumns + lane_index();
        auto& values = of_column_[chunk];
        Config::of_column(args, place_.batch, 0,
                          min_of(column, Index(value_of(args, Config::kN) - 1)), values[0],
                          values[1], values[2], values[3]);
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
        if (block >= blocks_ ||
            (!is_multiple(Config::kM, kTileRows) && at.top >= value_of(args, Config::kM)))
          continue;
        float gates[16] = {};
        if constexpr (kGated) turn_gates(args, sums.sums[block], chunk, tile, at, gates);
        Eight operands[2] = {};
        // Registers can only be named by constants.
        SCE_UNROLL
        for (int each = 0; each < kChunks; ++each) {
          if (each != chunk) continue;
          tile.fill<(kWidth > 4)>(sums.sums[block] + each * TurningTile::kColumns / 2);
          SCE_UNROLL
          for (int value = 0; value < kColumnValues && block == 0; ++value) {
            ptx::store_shared(spare(tile, value, lane_index()), of_column_[each][value][0]);
          }
          if constexpr (kHolds) {
            operands[0] = held_[2 * block][each];
            operands[1] = held_[2 * block + 1][each];
          }
        }
        if (kColumnValues > 0 && block == 0) ptx::sync_warp();
        float of_column[kMostColumnValues][kWidth] = {};
        SCE_UNROLL
        for (int i = 0; i < kColumnValues * kWidth; i += kAtOnce) {
          const int column = lane_index() % (TurningTile::kColumns / kWidth) * kWidth + i % kWidth;
          const auto part =
              ptx::load_shared(ptx::as_vector<kAtOnce>(spare(tile, i / kWidth, column)));
          SCE_UNROLL
          for (int j = 0; j < kAtOnce; ++j) of_column[i / kWidth][i % kWidth + j] = part[j];
        }
        store_turned<Config, kTileRows, kResultColumns<Config>, typename Sums::Sum>(
            args, tile, at, [&](int step, Index row, Index column, const auto& values) {
              // A row past the end repeats the last, and so does its operand.
              float operand[kWidth] = {};
              SCE_UNROLL
              for (int i = 0; kGated && i < kWidth; ++i) operand[i] = gates[step * kWidth + i];
              if constexpr (kHolds) widen_eight(operands[step], operand);
              Config::write(args, place_.batch, row, column, place_.split, values, operand,
                            of_column[0], of_column[1], of_column[2], of_column[3]);
            });
      }
    }
  }

 private:
  static constexpr int kAtOnce = kWidth < 4 ? kWidth : 4;

  // The gate's sums go through the tile first, to the lanes that will have their partners.
  static SCE_DEVICE void turn_gates(const Args& args, const float* sums, int chunk,
                                    TurningTile& tile, const TilePlace<Config>& at,
                                    float (&gates)[16]) {
    SCE_UNROLL
    for (int each = 0; each < kChunks; ++each) {
      if (each == chunk)
        tile.fill<(kWidth > 4)>(sums + (kChunks + each) * TurningTile::kColumns / 2);
    }
    store_turned<Config, kTileRows, kResultColumns<Config>, float>(
        args, tile, at, [&](int step, Index, Index, const float(&values)[kWidth]) {
          SCE_UNROLL
          for (int i = 0; i < kWidth; ++i) gates[step * kWidth + i] = values[i];
        });
  }

  // The padding of the turning tile's rows hands the columns' values round.
  static SCE_DEVICE float* spare(TurningTile& tile, int value, int column) {
    return tile.at<float>(4 * value + column / 8, TurningTile::kColumns + column % 8);
  }

  static SCE_DEVICE void widen_eight(const Eight& eight, float (&wide)[8]) {
    SCE_UNROLL
    for (int i = 0; i < 8; ++i) {
      wide[i] = widen(
          typename Config::EpilogueOperand{static_cast<uint16_t>(eight[i / 2] >> i % 2 * 16)});
    }
  }

  TilePlace<Config> place_;
  int blocks_;
  Eight held_[kHolds ? 2 * kBlocks : 1][kHolds ? kChunks : 1];
  float of_column_[kChunks][kMostColumnValues][1];
};

}  // namespace sce::tensor

// The scales of one round of a block-scaled FP8 product, for one lane's sums.
#pragma once

#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

template <class Config, int kBlocks>
class BlockScales {
  using Index = typename Config::Index;
  static constexpr bool kScaled = IndirectParameters<Config>::kBlockScaled;
  static constexpr int kPanels = Config::kTileN / kPanelSide;

 public:
  // Made a round ahead, since the loads take longer than a round.
  SCE_DEVICE BlockScales(const typename Config::Args& args, const TilePlace<Config>& at,
                         int round) {
    if constexpr (kScaled) {
      SCE_UNROLL
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const Index row = at.top + i / 2 * kPanelSide + i % 2 * 8 + lane_index() / 4;
        Config::scale_a(args, at.batch, min_of(row, Index(value_of(args, Config::kM) - 1)), round,
                        of_row_[i]);
      }
      SCE_UNROLL
      for (int i = 0; i < kPanels; ++i) {
        const Index column =
            min_of(at.left + i * kPanelSide, Index(value_of(args, Config::kN) - 1));
        Config::scale_b(args, at.batch, column, round, of_panel_[i]);
      }
    }
  }

  // `number` is that of Accumulator::at().
  template <class Sum>
  SCE_DEVICE Sum apply(int number, Sum sum) const {
    if constexpr (kScaled) {
      const int within = number % (Config::kTileN / 2);
      return sum * (of_row_[number / (Config::kTileN / 2) * 2 + within / 2 % 2][0] *
                    of_panel_[within / 32][0]);
    } else {
      return sum;
    }
  }

 private:
  float of_row_[2 * kBlocks][1];
  float of_panel_[kPanels][1];
};

}  // namespace sce::tensor

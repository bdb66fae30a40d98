// Matrix product on tensor cores.
#pragma once

#include "strategy/kernels/matmul/fold.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/rolled_epilogue.cuh"
#include "strategy/kernels/matmul/tiled_product.cuh"

namespace sce {

template <class Config>
SCE_DEVICE void tensor_matmul(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, tensor::EpilogueParameters>);
  using Product = tensor::TiledProduct<Config>;
  Product::run(args, [&](typename Product::Consumer& consumer, const typename Product::Job& job) {
    typename Product::Sums sums;
    tensor::RolledEpilogue<Config, Product::kBlocks, Config::kTileM * Config::kClusterBlocks>
        rolled(consumer.place(job, 0), consumer.blocks());
    if (job.gives < 0) rolled.fetch(args);
    consumer.compute(args, sums, job);
    if constexpr (tensor::StreamKParameters<Config>::kPieces > 0) {
      using Partial = tensor::PartialSums<Config, typename Product::Sums, Product::kTileWarps>;
      const int warp = consumer.warp % Product::kTileWarps;
      if (job.gives >= 0) return Partial::give(args, sums, job.gives, warp);
      if (job.takes >= 0) Partial::take(args, sums, job.takes, warp);
    }
    if constexpr (tensor::TiledProductParameters<Config>::kRolledEpilogue) {
      rolled.store(args, sums, consumer.turning_tile());
    } else if constexpr (Config::kWrites) {
      consumer.store(args, sums, job);
    }
    if constexpr (Config::kFold != tensor::kNoFold) {
      static_assert(kHasParameters<Config, tensor::ProductReductionParameters>);
      const auto left =
          typename Config::Index(job.panel_n) * tensor::kPanelSide + lane_index() % 4 * 2;
      SCE_UNROLL
      for (int row = 0; row < 2 * Product::kBlocks; ++row) {
        if (row / 2 >= consumer.blocks()) break;
        SCE_UNROLL
        for (int first = 0; first < Config::kTileN; first += Config::kFoldColumns) {
          tensor::fold_row<Config, Config::kFoldColumns / 4, 4>(
              args, job.batch, consumer.top(job, row / 2) + row % 2 * 8 + lane_index() / 4,
              [&](int i) { return left + first + i / 2 * 8 + i % 2; },
              [&](int i) {
                return sums.sums[row / 2][first / 2 + i / 2 * 4 + row % 2 * 2 + i % 2];
              });
        }
      }
    }
  });
}

}  // namespace sce

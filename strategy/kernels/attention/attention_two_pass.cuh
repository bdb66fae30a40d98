// Attention as two matrix products, for heads too large to keep in one block.
//
// The first writes softmax weights, already packed for the second, relative to the largest score of
// their own tile. It also writes each row's largest score and total weight in that tile. The second
// merges the tiles as an online softmax does.
#pragma once

#include "strategy/kernels/attention/softmax_tile.cuh"
#include "strategy/kernels/matmul/tiled_product.cuh"

namespace sce::tensor {

// Of one row in one tile of kChunkKeys keys.
struct alignas(8) ChunkSummary {
  float top, total;
};

template <class Config>
SCE_DEVICE ChunkSummary* summary_of(const typename Config::Args& args, int batch, int chunk,
                                    int64_t query) {
  constexpr int64_t kChunks = (Config::kKeys - 1) / Config::kChunkKeys + 1;
  return reinterpret_cast<ChunkSummary*>(args.summaries) +
         (batch * kChunks + chunk) * Config::kQueries + query;
}

template <class Config>
struct AttentionWeights {
  using Product = TiledProduct<Config>;
  using Index = typename Config::Index;
  using Tile = ScoreTile<Config, Config::kTileN>;
  using Weights = PackedLayout<Config::kBatch, Config::kQueries, Config::kKeys, Config::kTerms>;

  SCE_DEVICE void operator()(typename Product::Consumer& consumer,
                             const typename Product::Job& job) const {
    typename Product::Sums sums;
    consumer.compute(args, sums, job);
    SCE_UNROLL
    for (int block = 0; block < Product::kBlocks; ++block) {
      const Index top = consumer.top(job, block);
      if (top >= Index(Weights::kRowPanels) * kPanelSide) continue;
      Tile tile{sums.sums[block]};
      float tops[2] = {-math::infinity(), -math::infinity()};
      float totals[2] = {};
      tile.score(args, job.batch, top, Index(job.panel_n) * kPanelSide, tops);
      tile.weigh(tops, totals);
      SCE_UNROLL
      for (int i = 0; i < 2; ++i) {
        const Index query = top + lane_index() / 4 + 8 * i;
        const ChunkSummary summary = {tops[i], row_total(totals[i])};
        if (lane_index() % 4 == 0 && query < Config::kQueries) {
          *summary_of<Config>(args, job.batch, job.panel_n * kPanelSide / Config::kTileN, query) =
              summary;
        }
      }
      write(tile, reinterpret_cast<uint8_t*>(&consumer.turning_tile()), job, top);
    }
  }

  // Through shared memory, so that each lane stores 16 bytes.
  SCE_DEVICE void write(const Tile& tile, uint8_t* lines, const typename Product::Job& job,
                        Index top) const {
    SCE_UNROLL
    for (int panel = 0; panel < Config::kTileN / kPanelSide; ++panel) {
      if (job.panel_n + panel >= Weights::kDepthPanels) continue;
      SCE_NO_UNROLL
      for (int part = 0; part < Weights::kParts; ++part) {
        ptx::sync_warp();
        tile.write_lines(lines, panel, part);
        ptx::sync_warp();
        uint8_t* to =
            reinterpret_cast<uint8_t*>(args.weights) + top % kPanelSide * 128 +
            Weights::packed_offset(args, job.batch, top / kPanelSide, job.panel_n + panel, part);
        SCE_UNROLL
        for (int i = 0; i < Tile::kLinesBytes; i += 32 * 16) {
          const int at = i + 16 * lane_index();
          ptx::store_global(reinterpret_cast<Packed<8>*>(to + at),
                            ptx::load_shared(reinterpret_cast<const Packed<8>*>(lines + at)));
        }
      }
    }
  }

  const typename Config::Args& args;
};

template <class Config>
struct AttentionValues {
  using Product = TiledProduct<Config>;
  using Index = typename Config::Index;
  static constexpr int kBlocks = Product::kBlocks;
  static constexpr int kChunkRounds = Config::kChunkKeys / kPanelSide * Config::kTerms;
  // Tensor cores add each chunk straight to the sums, which must first be brought to its scale. A
  // chunk far below the best counts as 2^-60 of it: the sums cannot overflow, and the error is far
  // less than float16 values can make matter. Other formats weigh each chunk's sums apart.
  static constexpr bool kInPlace = !Config::kBFloat16;
  static constexpr float kLowestLevel = -60;

  // The sums and `total` of a row are in units of exp(top) * 2^level.
  struct Row {
    // Takes a chunk in. Gives the factor for the sums so far, and sets that for the chunk's own.
    SCE_DEVICE float merge(const ChunkSummary& chunk, float& own) {
      const float new_top = math::fmax(top, chunk.top);
      const float drop = log2_drop(chunk.top, new_top);
      const float new_level = kInPlace ? math::fmax(drop, kLowestLevel) : 0.0f;
      const float factor = math::approx_exp2(log2_drop(top, new_top) + (level - new_level));
      own = kInPlace ? 1.0f : math::approx_exp2(drop);
      *this = {new_top, new_level, total * factor + chunk.total * own};
      return factor;
    }

    float top = -math::infinity(), level = 0, total = 0;
  };

  SCE_DEVICE void operator()(typename Product::Consumer& consumer,
                             const typename Product::Job& job) const {
    constexpr int kChunks = (Config::kKeys - 1) / Config::kChunkKeys + 1;
    const auto read = [&](int chunk, int block, int i) {
      const Index query = consumer.top(job, block) + lane_index() / 4 + 8 * i;
      return *summary_of<Config>(args, job.batch, math::minimum(chunk, kChunks - 1),
                                 math::minimum<Index>(query, Config::kQueries - 1));
    };
    typename Product::Sums sums;
    sums.clear();
    Row rows[kBlocks][2];
    float own[kBlocks][2];
    ChunkSummary ahead[kBlocks][2];
    SCE_UNROLL
    for (int i = 0; i < 2 * kBlocks; ++i) ahead[i / 2][i % 2] = read(0, i / 2, i % 2);
    SCE_NO_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      SCE_UNROLL
      for (int block = 0; block < kBlocks; ++block) {
        float factors[2];
        SCE_UNROLL
        for (int i = 0; i < 2; ++i) {
          factors[i] = rows[block][i].merge(ahead[block][i], own[block][i]);
          ahead[block][i] = read(chunk + 1, block, i);
        }
        sums.scale_rows(block, factors);
      }
      const int rounds = math::minimum(kChunkRounds, job.end_round - chunk * kChunkRounds);
      if constexpr (kInPlace) {
        consumer.multiply(sums, rounds);
      } else {
        typename Product::Sums recent;
        recent.clear();
        consumer.multiply(recent, rounds);
        SCE_UNROLL
        for (int i = 0; i < kBlocks * Config::kTileN / 2; ++i) {
          sums.at(i) += recent.at(i) * own[i / (Config::kTileN / 2)][i / 2 % 2];
        }
      }
    }
    SCE_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      sums.scale_rows(block, {normalizer<Config>(rows[block][0].total),
                              normalizer<Config>(rows[block][1].total)});
    }
    consumer.store(args, sums, job);
  }

  const typename Config::Args& args;
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void attention_weights(const typename Config::Args& args) {
  tensor::TiledProduct<Config>::run(args, tensor::AttentionWeights<Config>{args});
}

template <class Config>
SCE_DEVICE void attention_values(const typename Config::Args& args) {
  tensor::TiledProduct<Config>::run(args, tensor::AttentionValues<Config>{args});
}

}  // namespace sce

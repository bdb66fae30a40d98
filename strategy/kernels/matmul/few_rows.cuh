// A product of a few rows and many weights, on mma.sync. Each warp takes 16 rows of weights from
// memory straight into its registers, and expands them there if they are quantized. The few rows
// pass through a ring in shared memory.
//
// The order of k does not matter as long as both operands have the same. So a lane takes kRun
// neighbours, which are one load, where the instruction would have it take pairs.
#pragma once

#include "strategy/kernels/matmul/weight_runs.cuh"

namespace sce::tensor {

template <class Config>
class FewRows {
  static_assert(kHasParameters<Config, FewRowsParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    const int split = block_index() % Config::kSplits;
    const int tile = block_index() / Config::kSplits % kTiles;
    const int batch = block_index() / Config::kSplits / kTiles;
    const int first = static_cast<int>(int64_t{kChunks} * split / Config::kSplits);
    const int end = static_cast<int>(int64_t{kChunks} * (split + 1) / Config::kSplits);
    const Index top = Index(tile) * Config::kTileN + 16 * warp_index();
    const Runs weights[2] = {{args, batch, row_of(top, 0)}, {args, batch, row_of(top, 1)}};
    Slot* slots = shared_memory<Slot>();
    const auto fetch = [&](int chunk, int slot) {
      if (chunk < end) {
        if constexpr (kRing) copy_weights(weights, chunk, slots[slot]);
        copy_rows(args, batch, chunk, slots[slot]);
      }
      ptx::cp_async_commit();
    };
    SCE_UNROLL
    for (int i = 0; i < kStages - 1; ++i) fetch(first + i, i);
    Run runs[kSteps][2];
    SCE_UNROLL
    for (int step = 0; step < kSteps; ++step) load(args, weights, k_of(first, step), runs[step]);
    Sums sums = {};
    int slot = 0;
    SCE_NO_UNROLL
    for (int chunk = first; chunk < end; ++chunk) {
      ptx::cp_async_wait<kStages - 2>();
      sync_block();
      fetch(chunk + kStages - 1, (slot == 0 ? kStages : slot) - 1);
      Run next[kSteps][2];
      if constexpr (kRing) {
        SCE_UNROLL
        for (int step = 0; step < kSteps; ++step) {
          load(args, weights, k_of(min_of(chunk + 1, end - 1), step), next[step]);
        }
      }
      SCE_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        if constexpr (kRing) {
          SCE_UNROLL
          for (int half = 0; half < 2; ++half)
            runs[step][half].words =
                ptx::load_shared(&slots[slot].weights[2 * step + half][thread_index()]);
        }
        multiply(args, weights, k_of(chunk, step), runs[step], slots[slot], step, sums);
        if constexpr (kRing) {
          runs[step][0].scales = next[step][0].scales;
          runs[step][1].scales = next[step][1].scales;
        } else if (chunk + 1 < end) {
          load(args, weights, k_of(chunk + 1, step), runs[step]);
        }
      }
      if (++slot == kStages) slot = 0;
    }
    store(args, batch, split, top, sums);
  }

 private:
  using Index = typename Config::Index;
  static constexpr int kRun = Config::kRun;
  static constexpr int kChunk = Config::kChunk;
  static constexpr int kStages = Config::kStages;
  static constexpr int kThreads = 2 * Config::kTileN;
  static constexpr int kOctets = ceil_div(most_of(Config::kM), 8);
  static constexpr int kTiles = ceil_div(Config::kN, Config::kTileN);
  static constexpr int kChunks = ceil_div(Config::kK, kChunk);
  static constexpr int kSteps = kChunk / (4 * kRun);
  using Sums = float[kOctets][4];
  using Runs = WeightRuns<Config>;
  using Run = typename Runs::Run;
  static constexpr bool kRing = FewRowsParameters<Config>::kWeightsInRing;

  struct Rows {
    Packed<8> rows[8 * kOctets][kChunk / 8];
  };
  struct RowsAndWeights : Rows {
    typename Runs::Words weights[2 * kSteps][kThreads];
  };
  using Slot = Conditional<kRing, RowsAndWeights, Rows>;
  static_assert(kStages * sizeof(Slot) <= Config::kSharedBytes);

  static SCE_DEVICE Index k_of(int chunk, int step) {
    return Index(chunk) * kChunk + (4 * step + lane_index() % 4) * kRun;
  }
  static SCE_DEVICE bool exists(Index k) { return Config::kK % kChunk == 0 || k < Config::kK; }
  static SCE_DEVICE Index row_of(Index top, int half) {
    return min_of(top + lane_index() / 4 + 8 * half, Config::kN - 1);
  }

  static SCE_DEVICE void copy_rows(const Args& args, int batch, int chunk, Slot& slot) {
    constexpr int kPieces = kChunk / 8;
    SCE_UNROLL
    for (int first = 0; first < 8 * kOctets * kPieces; first += kThreads) {
      const int row = (first + thread_index()) / kPieces;
      const int column = (first + thread_index()) % kPieces * 8;
      if (row >= 8 * kOctets) continue;
      const Index k = Index(chunk) * kChunk + column;
      const bool inside = row < value_of(args, Config::kM) && exists(k);
      Index offset[1];
      Config::offset_a(args, batch, min_of(row, value_of(args, Config::kM) - 1), inside ? k : 0,
                       offset);
      ptx::cp_async<16>(&slot.rows[row][Runs::place_of(row, column / 8)], args.source_a + offset[0],
                        inside ? 16 : 0);
    }
  }

  // Almost a chunk before they are needed.
  static SCE_DEVICE void load(const Args& args, const Runs (&weights)[2], Index k, Run (&runs)[2]) {
    SCE_UNROLL
    for (int half = 0; half < 2; ++half) {
      if constexpr (!kRing)
        runs[half].words = ptx::load_global(weights[half].words_at(exists(k) ? k : 0));
      runs[half].scales = weights[half].scales_at(args, exists(k) ? k : 0);
    }
  }

  // Each thread copies the runs that it will read.
  static SCE_DEVICE void copy_weights(const Runs (&weights)[2], int chunk, RowsAndWeights& slot) {
    SCE_UNROLL
    for (int half = 0; half < 2; ++half) {
      SCE_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        const Index k = k_of(chunk, step);
        ptx::cp_async<sizeof(typename Runs::Words)>(&slot.weights[2 * step + half][thread_index()],
                                                    weights[half].words_at(exists(k) ? k : 0));
      }
    }
  }

  static SCE_DEVICE void multiply(const Args& args, const Runs (&weights)[2], Index k,
                                  const Run (&runs)[2], const Slot& slot, int step, Sums& sums) {
    uint32_t pairs[2][kRun / 2];
    SCE_UNROLL
    for (int half = 0; half < 2; ++half)
      weights[half].expand(args, k, exists(k), runs[half], pairs[half]);
    SCE_UNROLL
    for (int piece = 0; piece < kRun / 8; ++piece) {
      const int at =
          Runs::place_of(lane_index() / 4, (4 * step + lane_index() % 4) * (kRun / 8) + piece);
      SCE_UNROLL
      for (int octet = 0; octet < kOctets; ++octet) {
        multiply_piece<Config>(pairs, piece,
                               ptx::load_shared(&slot.rows[8 * octet + lane_index() / 4][at]),
                               sums[octet]);
      }
    }
  }

  static SCE_DEVICE void store(const Args& args, int batch, int split, Index top,
                               const Sums& sums) {
    SCE_UNROLL
    for (int i = 0; i < 4 * kOctets; ++i) {
      const int row = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
      const Index column = top + lane_index() / 4 + i / 2 % 2 * 8;
      const float sum[1] = {sums[i / 4][i % 4]};
      if (row < value_of(args, Config::kM) && column < Config::kN) {
        Config::write(args, batch, row, column, split, sum);
      }
    }
  }
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void few_rows_matmul(const typename Config::Args& args) {
  tensor::FewRows<Config>::run(args);
}

}  // namespace sce

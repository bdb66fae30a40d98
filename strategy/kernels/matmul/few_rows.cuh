// A product of a few rows and many weights, on mma.sync. Each warp takes 16 rows of weights from
// memory straight into its registers, and expands them there if they are quantized. The few rows
// pass through a ring in shared memory.
//
// The order of k does not matter as long as both operands have the same. So a lane takes kRun
// neighbours, which are one load, where the instruction would have it take pairs.
#pragma once

#include "strategy/kernels/matmul/operand_format.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/quantized_weights.cuh"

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
    Slot* slots = shared_memory<Slot>();
    const auto fetch = [&](int chunk, int slot) {
      if (chunk < end) {
        if constexpr (kRing) copy_weights(args, batch, top, chunk, slots[slot]);
        copy_rows(args, batch, chunk, slots[slot]);
      }
      ptx::cp_async_commit();
    };
    SCE_UNROLL
    for (int i = 0; i < kStages - 1; ++i) fetch(first + i, i);
    Run runs[kSteps][2];
    SCE_UNROLL
    for (int step = 0; step < kSteps; ++step) load(args, batch, top, k_of(first, step), runs[step]);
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
          load(args, batch, top, k_of(min_of(chunk + 1, end - 1), step), next[step]);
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
        multiply(args, batch, top, k_of(chunk, step), runs[step], slots[slot], step, sums);
        if constexpr (kRing) {
          runs[step][0].scales = next[step][0].scales;
          runs[step][1].scales = next[step][1].scales;
        } else if (chunk + 1 < end) {
          load(args, batch, top, k_of(chunk + 1, step), runs[step]);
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
  static constexpr int kOctets = ceil_div(Config::kM, 8);
  static constexpr int kTiles = ceil_div(Config::kN, Config::kTileN);
  static constexpr int kChunks = ceil_div(Config::kK, kChunk);
  static constexpr int kSteps = kChunk / (4 * kRun);
  using Sums = float[kOctets][4];
  using Stored = typename Config::Stored;
  // In words, or the compiler would give each byte a register.
  static constexpr int kPerWord = 4 / sizeof(Stored);
  using Source = Vector<uint32_t, Config::kStoredInRun / kPerWord>;

  static constexpr bool kRing = FewRowsParameters<Config>::kWeightsInRing;
  static constexpr bool kQuantized = QuantizedParameters<Config>::kBits > 0;

  struct Run {
    Source words;
    RunScales scales;
  };

  struct Rows {
    Packed<8> rows[8 * kOctets][kChunk / 8];
  };
  struct RowsAndWeights : Rows {
    Source weights[2 * kSteps][kThreads];
  };
  using Slot = Conditional<kRing, RowsAndWeights, Rows>;
  static_assert(kStages * sizeof(Slot) <= Config::kSharedBytes);

  // A quarter of a warp reads a piece of each of four runs in two rows. This puts those in
  // different banks, and moves no piece out of its 128 bytes.
  static SCE_DEVICE int place_of(int row, int piece) {
    return piece ^ (row % 2 * (kRun == 8 ? 4 : 1)) ^ (kRun == 32 ? piece / 8 % 2 * 2 : 0);
  }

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
      const bool inside = row < Config::kM && exists(k);
      Index offset[1];
      Config::offset_a(args, batch, min_of(row, Config::kM - 1), inside ? k : 0, offset);
      ptx::cp_async<16>(&slot.rows[row][place_of(row, column / 8)], args.source_a + offset[0],
                        inside ? 16 : 0);
    }
  }

  // Almost a chunk before they are needed.
  static SCE_DEVICE void load(const Args& args, int batch, Index top, Index k, Run (&runs)[2]) {
    SCE_UNROLL
    for (int half = 0; half < 2; ++half) {
      Index offset[1];
      Config::offset_b(args, batch, row_of(top, half), exists(k) ? k : 0, offset);
      if constexpr (!kRing)
        runs[half].words =
            ptx::load_global(reinterpret_cast<const Source*>(args.source_b + offset[0]));
      if constexpr (kQuantized) {
        RunScales& scales = runs[half].scales;
        Config::scales_b(args, batch, row_of(top, half), exists(k) ? k / kRun : 0, scales.zero,
                         scales.scale, scales.shift);
      }
    }
  }

  // Each thread copies the runs that it will read.
  static SCE_DEVICE void copy_weights(const Args& args, int batch, Index top, int chunk,
                                      RowsAndWeights& slot) {
    SCE_UNROLL
    for (int half = 0; half < 2; ++half) {
      SCE_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        const Index k = k_of(chunk, step);
        Index offset[1];
        Config::offset_b(args, batch, row_of(top, half), exists(k) ? k : 0, offset);
        ptx::cp_async<sizeof(Source)>(&slot.weights[2 * step + half][thread_index()],
                                      args.source_b + offset[0]);
      }
    }
  }

  static SCE_DEVICE void expand(const Args& args, int batch, Index row, Index k, const Run& loaded,
                                uint32_t (&pairs)[kRun / 2]) {
    const Source& run = loaded.words;
    if constexpr (kQuantized) {
      expand_quantized<Config>(run, loaded.scales, pairs);
      SCE_UNROLL
      for (uint32_t& pair : pairs) pair = exists(k) ? pair : 0;
    } else if constexpr (Config::kExpands) {
      decltype(widen(Stored{})) stored[kRun];
      SCE_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const int at = i * Config::kStoredInRun / kRun;
        const uint32_t bits = run[at / kPerWord] >> at % kPerWord * (32 / kPerWord);
        stored[i] = widen(bit_cast<Stored>(static_cast<ptx::Bits<Stored>>(bits)));
      }
      float weights[kRun];
      Config::expand_b(args, batch, row, exists(k) ? k : 0, stored, weights);
      SCE_UNROLL
      for (int i = 0; i < kRun / 2; ++i) {
        const float pair[2] = {weights[2 * i], weights[2 * i + 1]};
        pairs[i] = exists(k) ? pack<Config::kBFloat16, false>(pair)[0] : 0;
      }
    } else {
      SCE_UNROLL
      for (int i = 0; i < kRun / 2; ++i) pairs[i] = exists(k) ? run[i] : 0;
    }
  }

  static SCE_DEVICE void multiply(const Args& args, int batch, Index top, Index k,
                                  const Run (&runs)[2], const Slot& slot, int step, Sums& sums) {
    uint32_t upper[kRun / 2], lower[kRun / 2];
    expand(args, batch, row_of(top, 0), k, runs[0], upper);
    expand(args, batch, row_of(top, 1), k, runs[1], lower);
    SCE_UNROLL
    for (int piece = 0; piece < kRun / 8; ++piece) {
      const int at = place_of(lane_index() / 4, (4 * step + lane_index() % 4) * (kRun / 8) + piece);
      SCE_UNROLL
      for (int octet = 0; octet < kOctets; ++octet) {
        const Packed<8> row = ptx::load_shared(&slot.rows[8 * octet + lane_index() / 4][at]);
        SCE_UNROLL
        for (int i = 0; i < 4; i += 2) {
          const int j = 4 * piece + i;
          ptx::mma<Config::kBFloat16>(sums[octet], {upper[j], lower[j], upper[j + 1], lower[j + 1]},
                                      row[i], row[i + 1]);
        }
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
      if (row < Config::kM && column < Config::kN) {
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

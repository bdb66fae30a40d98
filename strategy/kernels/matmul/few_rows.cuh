// A product of a few rows and many weights, on mma.sync. Each warp takes 16 rows of weights from
// memory straight into its registers, and expands them there if they are quantized. The few rows
// pass through a ring in shared memory.
//
// The order of k does not matter as long as both operands have the same. So a lane takes kRun
// neighbours, which are one load, where the instruction would have it take pairs.
#pragma once

#include "strategy/kernels/matmul/operand_format.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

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
      if (chunk < end) copy_rows(args, batch, chunk, slots[slot]);
      ptx::cp_async_commit();
    };
    SCE_UNROLL
    for (int i = 0; i < kStages - 1; ++i) fetch(first + i, i);
    SCE_UNROLL
    for (int i = 0; i < Config::kChunksAhead; ++i) {
      if (first + i < end) request_weights(args, batch, top, first + i);
    }
    Sums sums = {};
    int slot = 0;
    SCE_NO_UNROLL
    for (int chunk = first; chunk < end; ++chunk) {
      if (Config::kChunksAhead > 0 && chunk + Config::kChunksAhead < end) {
        request_weights(args, batch, top, chunk + Config::kChunksAhead);
      }
      ptx::cp_async_wait<kStages - 2>();
      sync_block();
      fetch(chunk + kStages - 1, (slot == 0 ? kStages : slot) - 1);
      multiply(args, batch, top, chunk, slots[slot], sums);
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
  using Sums = float[kOctets][4];

  // The padding puts the two rows that a quarter of a warp reads in different banks.
  struct Slot {
    Packed<8> rows[8 * kOctets][kChunk / 8 + 4];
  };
  static_assert(kStages * sizeof(Slot) <= Config::kSharedBytes);

  // Four lanes' runs are interleaved, eight values at a time.
  static SCE_DEVICE int place_of(int step, int lane, int piece) {
    return step * (kRun / 2) + 4 * piece + lane;
  }

  static SCE_DEVICE void copy_rows(const Args& args, int batch, int chunk, Slot& slot) {
    constexpr int kPieces = kChunk / 8;
    SCE_UNROLL
    for (int first = 0; first < 8 * kOctets * kPieces; first += kThreads) {
      const int row = (first + thread_index()) / kPieces;
      const int column = (first + thread_index()) % kPieces * 8;
      if (row >= 8 * kOctets) continue;
      const Index k = Index(chunk) * kChunk + column;
      const bool inside = row < Config::kM && (Config::kK % kChunk == 0 || k < Config::kK);
      Index offset[1];
      Config::offset_a(args, batch, min_of(row, Config::kM - 1), inside ? k : 0, offset);
      ptx::cp_async<16>(
          &slot.rows[row][place_of(column / (4 * kRun), column / kRun % 4, column % kRun / 8)],
          args.source_a + offset[0], inside ? 16 : 0);
    }
  }

  // Asks L2 for each 64 bytes of the warp's weights.
  static SCE_DEVICE void request_weights(const Args& args, int batch, Index top, int chunk) {
    SCE_UNROLL
    for (int first = 0; first < kChunk; first += 8 * kRun) {
      const Index k = Index(chunk) * kChunk + first + lane_index() % 2 * 4 * kRun;
      Index offset[1];
      Config::offset_b(args, batch, min_of(top + lane_index() / 2, Config::kN - 1),
                       min_of(k, Config::kK - 1), offset);
      ptx::prefetch_l2(args.source_b + offset[0]);
    }
  }

  static SCE_DEVICE void multiply(const Args& args, int batch, Index top, int chunk,
                                  const Slot& slot, Sums& sums) {
    SCE_UNROLL
    for (int step = 0; step < kChunk / (4 * kRun); ++step) {
      const Index k = Index(chunk) * kChunk + (4 * step + lane_index() % 4) * kRun;
      const bool inside = Config::kK % kChunk == 0 || k < Config::kK;
      float weights[2][kRun];
      SCE_UNROLL
      for (int i = 0; i < 2; ++i) {
        Config::read_b(args, batch, min_of(top + lane_index() / 4 + 8 * i, Config::kN - 1),
                       inside ? k : 0, weights[i]);
      }
      SCE_UNROLL
      for (int piece = 0; piece < kRun / 8; ++piece) {
        uint32_t fragments[2][4];
        SCE_UNROLL
        for (int i = 0; i < 8; ++i) {
          const int at = 8 * piece + i / 2 * 2;
          const float pair[2] = {weights[i % 2][at], weights[i % 2][at + 1]};
          fragments[i / 4][i % 4] = inside ? pack<Config::kBFloat16, false>(pair)[0] : 0;
        }
        SCE_UNROLL
        for (int octet = 0; octet < kOctets; ++octet) {
          const Packed<8> row = ptx::load_shared(
              &slot.rows[8 * octet + lane_index() / 4][place_of(step, lane_index() % 4, piece)]);
          ptx::mma<Config::kBFloat16>(sums[octet], fragments[0], row[0], row[1]);
          ptx::mma<Config::kBFloat16>(sums[octet], fragments[1], row[2], row[3]);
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

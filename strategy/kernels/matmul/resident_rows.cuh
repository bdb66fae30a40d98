// A product of a few rows and many weights, on mma.sync. The rows stay in shared memory, so the
// warps need not wait for each other. Each takes 16 rows of weights from memory straight into its
// registers, a chunk ahead, and expands them there if they are quantized. Where those rows are too
// few to fill the chip, several warps share their k.
//
// The order of k does not matter as long as both operands have the same. So a lane takes kRun
// neighbours, which are one load, where the instruction would have it take pairs.
#pragma once

#include "strategy/kernels/matmul/weight_runs.cuh"

namespace sce::tensor {

template <class Config>
class ResidentRows {
  static_assert(kHasParameters<Config, ResidentRowsParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    const int split = block_index() % Config::kSplits;
    const int batch = block_index() / Config::kSplits / kTiles;
    const Index left = Index(block_index() / Config::kSplits % kTiles) * kColumns;
    const int first = static_cast<int>(int64_t{kChunks} * split / Config::kSplits);
    const int end = static_cast<int>(int64_t{kChunks} * (split + 1) / Config::kSplits);
    const Index column = left + warp_index() % Config::kRowWarps * kWarpColumns + lane_index() / 4;
    const Runs upper(args, batch, min_of(column, Config::kN - 1));
    const Runs lower(
        args, batch,
        kGated ? Config::kN + min_of(column, Config::kN - 1) : min_of(column + 8, Config::kN - 1));
    const auto load = [&](int number, Chunk& chunk) {
      SCE_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        const Index k = k_of(min_of(number, max_of(end - 1, 0)), step);
        const Index at = exists(k) ? k : 0;
        chunk[step][0] = {ptx::load_ahead(upper.words_at(at)), upper.scales_at(args, at)};
        chunk[step][1] = {ptx::load_ahead(lower.words_at(at)), lower.scales_at(args, at)};
      }
      ptx::sync_warp();  // Or the compiler would put the loads off until they are needed.
    };

    Sums sums = {};
    Chunk even, odd;
    int number = first + warp_index() / Config::kRowWarps;
    load(number, even);
    SCE_NO_UNROLL
    for (int begin = first; begin < end; begin += Config::kResidentChunks) {
      const int stop = min_of(begin + Config::kResidentChunks, end);
      copy_rows(args, batch, begin, stop);
      const auto take = [&](int at, const Chunk& chunk) {
        SCE_UNROLL
        for (int step = 0; step < kSteps; ++step) {
          const Index k = k_of(at, step);
          uint32_t pairs[2][kRun / 2];
          upper.expand(args, k, exists(k), chunk[step][0], pairs[0]);
          lower.expand(args, k, exists(k), chunk[step][1], pairs[1]);
          multiply(args, pairs, at - begin, step, sums);
        }
      };
      SCE_NO_UNROLL
      for (; number + kDepthWarps < stop; number += 2 * kDepthWarps) {
        load(number + kDepthWarps, odd);
        take(number, even);
        load(last_of(number, end), even);
        take(number + kDepthWarps, odd);
      }
      if (number < stop) take(number, even);
      sync_block();
    }
    store(args, batch, split, left, sums);
  }

 private:
  using Index = typename Config::Index;
  using Runs = WeightRuns<Config>;
  static constexpr int kRun = Config::kRun;
  static constexpr int kSteps = Config::kSteps;
  static constexpr int kDepthWarps = Config::kDepthWarps;
  static constexpr bool kGated = Config::kGated;
  static constexpr int kThreads = 32 * Config::kRowWarps * kDepthWarps;
  // With a gate, the lower eight of a warp's rows of weights are the gate's.
  static constexpr int kWarpColumns = kGated ? 8 : 16;
  static constexpr int kColumns = Config::kRowWarps * kWarpColumns;
  static constexpr int kTiles = ceil_div(Config::kN, kColumns);
  static constexpr int kOctets = ceil_div(most_of(Config::kM), 8);
  static constexpr int kChunk = 4 * kRun * kSteps;
  static constexpr int kChunks = ceil_div(Config::kK, kChunk);
  static constexpr int kPieces = Config::kResidentChunks * kChunk / 8;
  static_assert(Config::kResidentChunks % (2 * kDepthWarps) == 0);
  using Sums = float[kOctets][4];
  using Chunk = typename Runs::Run[kSteps][2];

  using Row = Packed<8>[kPieces];
  using PartialRow = float[16 * Config::kRowWarps + 4];
  static_assert(most_of(Config::kM) * sizeof(Row) <= Config::kSharedBytes);
  static_assert(kDepthWarps * most_of(Config::kM) * sizeof(PartialRow) <= Config::kSharedBytes);

  static SCE_DEVICE Index k_of(int chunk, int step) {
    return Index(chunk) * kChunk + (4 * step + lane_index() % 4) * kRun;
  }
  static SCE_DEVICE bool exists(Index k) { return Config::kK % kChunk == 0 || k < Config::kK; }
  // Past its last chunk a warp loads that again, from the cache. A branch would split the loop.
  static SCE_DEVICE int last_of(int number, int end) {
    return number + (number + 2 * kDepthWarps < end ? 2 : 1) * kDepthWarps;
  }

  static SCE_DEVICE void copy_rows(const Args& args, int batch, int begin, int stop) {
    const auto for_each_piece = [&](auto body) {
      for (uint32_t i = thread_index(); i < value_of(args, Config::kM) * kPieces; i += kThreads) {
        const int row = i / kPieces, piece = i % kPieces;
        if (piece >= (stop - begin) * (kChunk / 8)) continue;
        body(row, Index(begin) * kChunk + 8 * piece,
             &shared_memory<Row>()[row][Runs::place_of(row, piece)]);
      }
    };
    for_each_piece([&](int row, Index k, Packed<8>* place) {
      Index offset[1];
      Config::offset_a(args, batch, row, exists(k) ? k : 0, offset);
      ptx::cp_async<16>(place, args.source_a + offset[0], exists(k) ? 16 : 0);
    });
    ptx::cp_async_commit();
    ptx::cp_async_wait<0>();
    if constexpr (Runs::kReorders) {
      for_each_piece([](int, Index, Packed<8>* place) {
        ptx::store_shared(place, Runs::in_order_of_pairs(ptx::load_shared(place)));
      });
    }
    sync_block();
  }

  static SCE_DEVICE void multiply(const Args& args, const uint32_t (&pairs)[2][kRun / 2], int chunk,
                                  int step, Sums& sums) {
    // Where chunks are whole periods of the order, only a chunk's start is not a constant.
    constexpr bool kPeriodic = kChunk >= 64;
    const int start = chunk * (kChunk / 8);
    SCE_UNROLL
    for (int piece = 0; piece < kRun / 8; ++piece) {
      const int within = (4 * step + lane_index() % 4) * (kRun / 8) + piece;
      SCE_UNROLL
      for (int octet = 0; octet < kOctets; ++octet) {
        const int row = !varies(Config::kM) && 8 * octet + 8 <= value_of(args, Config::kM)
                            ? 8 * octet + lane_index() / 4
                            : min_of(8 * octet + lane_index() / 4, value_of(args, Config::kM) - 1);
        const int place =
            kPeriodic ? start + Runs::place_of(row, within) : Runs::place_of(row, start + within);
        multiply_piece<Config>(pairs, piece, ptx::load_shared(&shared_memory<Row>()[row][place]),
                               sums[octet]);
      }
    }
  }

  // The warps that share their weights' rows meet in shared memory.
  static SCE_DEVICE void store(const Args& args, int batch, int split, Index left,
                               const Sums& sums) {
    PartialRow* partials = shared_memory<PartialRow>();
    SCE_UNROLL
    for (int i = 0; i < 4 * kOctets; ++i) {
      const int row = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
      const int place = warp_index() % Config::kRowWarps * 16 + i / 2 % 2 * 8 + lane_index() / 4;
      if (row < value_of(args, Config::kM)) {
        partials[warp_index() / Config::kRowWarps * value_of(args, Config::kM) + row][place] =
            sums[i / 4][i % 4];
      }
    }
    sync_block();
    for (int i = thread_index(); i < value_of(args, Config::kM) * kColumns; i += kThreads) {
      const int row = i / kColumns, column = i % kColumns;
      const int place = column / kWarpColumns * 16 + column % kWarpColumns;
      float sum[1] = {}, gate[1] = {};
      SCE_UNROLL
      for (int warp = 0; warp < kDepthWarps; ++warp) {
        sum[0] += partials[warp * value_of(args, Config::kM) + row][place];
        if constexpr (kGated)
          gate[0] += partials[warp * value_of(args, Config::kM) + row][place + 8];
      }
      if (left + column < Config::kN)
        Config::write(args, batch, row, left + column, split, sum, gate);
    }
  }
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void resident_rows_matmul(const typename Config::Args& args) {
  tensor::ResidentRows<Config>::run(args);
}

}  // namespace sce

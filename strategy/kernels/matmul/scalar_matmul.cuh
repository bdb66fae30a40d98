// Matrix product on the ordinary arithmetic units, in the operands' own type. It takes what tensor
// cores cannot: integers, float64, older chips, and values that a 16-bit format would spoil.
// With kTf32 tensor cores multiply the same tiles, of which a multiprocessor holds many.
#pragma once

#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/register_tile.cuh"
#include "strategy/kernels/matmul/tf32_fragments.cuh"

namespace sce::tensor {

template <class Config>
class ScalarMatmul {
  static_assert(
      kHasParameters<Config, ProductParameters, ScalarProductParameters, EpilogueParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    if constexpr (Config::kOnlyIfOutOfRange) {
      if (*args.out_of_range == 0) return;
    }
    const int64_t tiles_m = (value_of(args, Config::kM) - 1) / Config::kTileM + 1;
    const int64_t tiles_n = (value_of(args, Config::kN) - 1) / Config::kTileN + 1;
    const int64_t tiles = tiles_m * tiles_n;
    for (int64_t job = block_index();
         job < tiles * Config::kSplits * value_of(args, Config::kBatch);
         job += value_of(args, Config::kGridBlocks)) {
      run_tile(args, job / tiles / Config::kSplits, job / tiles % Config::kSplits,
               job % tiles_m * Config::kTileM, job % tiles / tiles_m * Config::kTileN);
    }
  }

 private:
  using Index = typename Config::Index;
  using Value = typename Config::Value;
  using Sums = Conditional<ScalarProductParameters<Config>::kTf32,
                           Tf32Fragments<Config::kTileM, Config::kTileN>, RegisterTile<Config>>;
  static constexpr int kSide = 16;
  static constexpr int kThreads = kSide * kSide;
  static constexpr int kDepth = 16;

  struct alignas(16) Shared {
    Value a[kDepth][Config::kTileM + Config::kPadding];
    Value b[kDepth][Config::kTileN + Config::kPadding];
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  // One thread's part of an operand's tile, held in registers while the last one is multiplied.
  template <bool kIsA>
  struct Fetch {
    static constexpr int kExtent = kIsA ? Config::kTileM : Config::kTileN;
    static constexpr bool kAlongK = kIsA ? Config::kAAlongK : Config::kBAlongK;

    static SCE_DEVICE int row_of(int i) {
      return kAlongK ? thread_index() / kDepth + i * (kThreads / kDepth) : thread_index() % kExtent;
    }
    static SCE_DEVICE int depth_of(int i) {
      return kAlongK ? thread_index() % kDepth
                     : thread_index() / kExtent + i * (kThreads / kExtent);
    }

    SCE_DEVICE void read(const Args& args, Index batch, Index row, Index k) {
      SCE_UNROLL
      for (int i = 0; i < kExtent / kSide; ++i) {
        values[i][0] = 0;
        if (row + row_of(i) >= (kIsA ? value_of(args, Config::kM) : value_of(args, Config::kN)) ||
            k + depth_of(i) >= value_of(args, Config::kK))
          continue;
        if constexpr (kIsA) {
          Config::read_a(args, batch, row + row_of(i), k + depth_of(i), values[i]);
        } else {
          Config::read_b(args, batch, row + row_of(i), k + depth_of(i), values[i]);
        }
      }
    }

    SCE_DEVICE void write(Value (&tile)[kDepth][kExtent + Config::kPadding]) const {
      SCE_UNROLL
      for (int i = 0; i < kExtent / kSide; ++i)
        tile[depth_of(i)][row_of(i)] = Sums::operand(values[i][0]);
    }

    Value values[kExtent / kSide][1];
  };

  static SCE_DEVICE void run_tile(const Args& args, Index batch, int split, Index top, Index left) {
    Shared& shared = *shared_memory<Shared>();
    const int64_t steps = (value_of(args, Config::kK) + kDepth - 1) / kDepth;
    const Index first = split * steps / Config::kSplits * kDepth;
    const Index end = (split + 1) * steps / Config::kSplits * kDepth;

    Sums sums;
    Fetch<true> a;
    Fetch<false> b;
    // The first round only fetches.
    SCE_NO_UNROLL
    for (Index k = first; k <= end; k += kDepth) {
      if (k < end) {
        a.read(args, batch, top, k);
        b.read(args, batch, left, k);
      }
      if (k > first) sums.multiply(shared.a, shared.b);
      sync_block();
      if (k < end) {
        a.write(shared.a);
        b.write(shared.b);
        sync_block();
      }
    }
    sums.for_each([&](int down, int across, Value sum) {
      const Index row = top + down, column = left + across;
      const Value result[1] = {sum};
      if (row < value_of(args, Config::kM) && column < value_of(args, Config::kN))
        Config::write(args, batch, row, column, split, result);
    });
    if constexpr (Config::kFold != kNoFold) sums.fold(args, batch, top, left);
  }
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void scalar_matmul(const typename Config::Args& args) {
  tensor::ScalarMatmul<Config>::run(args);
}

}  // namespace sce

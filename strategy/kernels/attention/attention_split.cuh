// Attention on mma.sync, for few queries or older chips. A block takes a tile of queries and one
// share of the keys, which it copies from their source through a ring. Its warps divide the rows
// among them, and where those are few, also each chunk. A second kernel merges the shares.
#pragma once

#include "strategy/kernels/attention/key_rows.cuh"
#include "strategy/kernels/attention/partial_rows.cuh"

namespace sce::tensor {

template <class Config>
class SplitAttention {
  static_assert(kHasParameters<Config, SplitAttentionParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    const int tiles = ceil_div(value_of(args, Config::kQueries), kTileRows);
    // The last queries come first: under a causal mask they have the most work.
    const int tile = tiles - 1 - block_index() % tiles;
    const int batch = block_index() / tiles % value_of(args, Config::kBatch);
    const int split = block_index() / tiles / value_of(args, Config::kBatch);
    const Index top = Index(tile) * kTileRows;
    Range range = Range::of_tile(args, batch, tile);
    const int64_t chunks = range.end - range.first;
    range.end = range.first + static_cast<int>(chunks * (split + 1) / Config::kSplits);
    range.first += static_cast<int>(chunks * split / Config::kSplits);
    if constexpr (Config::kScansMask) trim(args, batch, top, range);

    Warp warp;
    stream(args, batch, top + warp_index() / kKeyWarps * 16, range, warp);
    sync_block();
    warp.leave(shared_memory<Partial>()[warp_index()]);
    sync_block();
    finish(args, batch, top, split);
  }

 private:
  using Index = typename Config::Index;
  using Range = ChunkRange<Config>;
  using Keys = KeyRows<Config, true>;
  using Values = KeyRows<Config, false>;
  static constexpr int kKeyWarps = Config::kKeyWarps;
  static constexpr int kThreads = 32 * Config::kRowWarps * kKeyWarps;
  static constexpr int kTileRows = 16 * Config::kRowWarps;

  static constexpr int kWarpKeys = Config::kChunkKeys / kKeyWarps;
  static constexpr int kColumns = Values::kColumns;
  using Softmax = RunningSoftmax<Config, kWarpKeys>;

  struct Slot {
    Keys keys;
    Values values;
  };
  // What a warp leaves in the ring's place.
  struct Partial {
    float sums[16][kColumns + 8];
    RowSummary summaries[16];
  };
  static_assert(sizeof(Slot) * Config::kStages <= Config::kSharedBytes);
  static_assert(sizeof(Partial) * (kThreads / 32) <= Config::kSharedBytes);

  struct Warp {
    SCE_DEVICE void read_queries(const Args& args, int batch, Index top) {
      constexpr int kWidth = Config::kDepth % 2 == 0 ? 2 : 1;
      SCE_UNROLL
      for (int i = 0; i < Keys::kColumns / 4; ++i) {
        const Index row =
            min_of(top + lane_index() / 4 + i % 2 * 8, value_of(args, Config::kQueries) - 1);
        float pair[2];
        SCE_UNROLL
        for (int j = 0; j < 2; j += kWidth) {
          const int column = i / 2 * 8 + lane_index() % 4 * 2 + j;
          const bool inside = i / 2 * 8 + 8 <= Config::kDepth || column < Config::kDepth;
          float read[kWidth];
          Config::read_query(args, batch, row, inside ? column : 0, read);
          SCE_UNROLL
          for (int k = 0; k < kWidth; ++k) pair[j + k] = inside ? read[k] : 0.0f;
        }
        queries[i / 4][i % 4] = pack<Config::kBFloat16, false>(pair)[0];
      }
    }

    SCE_DEVICE void take(const Args& args, const Slot& slot, int batch, Index top, int chunk,
                         bool open) {
      const int first = warp_index() % kKeyWarps * kWarpKeys;
      const int matrix = lane_index() / 8;
      const int line = first + lane_index() % 8;
      float scores[kWarpKeys / 2] = {};
      const uint32_t keys = slot.keys.address(line + matrix / 2 * 8, matrix % 2 * 8);
      SCE_UNROLL
      for (int column = 0; column < Keys::kColumns; column += 16) {
        SCE_UNROLL
        for (int key = 0; key < kWarpKeys; key += 16) {
          multiply<false>(&scores[key / 2], queries[column / 16], Keys::moved(keys, key, column));
        }
      }
      Softmax::score(args, scores, batch, top, Index(chunk) * Config::kChunkKeys + first, open);
      float factors[2];
      softmax.weigh(args, scores, factors);
      typename Softmax::Weights weights;
      Softmax::narrow(scores, weights);
      SCE_UNROLL
      for (int i = 0; i < kColumns / 2; ++i) sums[i] *= factors[i / 2 % 2];
      const uint32_t values = slot.values.address(line + matrix % 2 * 8, matrix / 2 * 8);
      SCE_UNROLL
      for (int key = 0; key < kWarpKeys; key += 16) {
        SCE_UNROLL
        for (int column = 0; column < kColumns; column += 16) {
          multiply<true>(&sums[column / 2], weights[key / 16], Values::moved(values, key, column));
        }
      }
    }

    SCE_DEVICE void leave(Partial& partial) const {
      const int row = lane_index() / 4;
      SCE_UNROLL
      for (int i = 0; i < kColumns / 4; ++i) {
        float* pair = &partial.sums[row + i % 2 * 8][i / 2 * 8 + lane_index() % 4 * 2];
        ptx::store_shared(ptx::as_vector<2>(pair), {sums[2 * i], sums[2 * i + 1]});
      }
      SCE_UNROLL
      for (int i = 0; i < 2; ++i) {
        const RowSummary summary = {softmax.tops[i], row_total(softmax.totals[i])};
        if (lane_index() % 4 == 0) partial.summaries[row + 8 * i] = summary;
      }
    }

    uint32_t queries[Keys::kColumns / 16][4];
    float sums[kColumns / 2] = {};
    Softmax softmax;
  };

  // Adds the product of 16 by 16 values in registers and 16 by 16 in shared memory.
  template <bool kTranspose>
  static SCE_DEVICE void multiply(float* sums, const uint32_t (&rows)[4], uint32_t address) {
    uint32_t columns[4];
    ptx::load_matrices<kTranspose>(columns, address);
    ptx::mma<Config::kBFloat16>(sums, rows, columns[0], columns[1]);
    ptx::mma<Config::kBFloat16>(sums + 4, rows, columns[2], columns[3]);
  }

  // Leaves out the chunks at either end in which no query of the tile sees a key.
  static SCE_DEVICE void trim(const Args& args, int batch, Index top, Range& range) {
    int first = range.end, end = range.first;
    const Index end_key =
        min_of(Index(range.end) * Config::kChunkKeys, value_of(args, Config::kKeys));
    for (Index key = Index(range.first) * Config::kChunkKeys + thread_index(); key < end_key;
         key += kThreads) {
      bool seen = false;
      SCE_UNROLL
      for (int row = 0; row < min_of(kTileRows, most_of(Config::kMaskRows)); ++row) {
        bool visible[1];
        Config::visible(args, batch, min_of(top + row, value_of(args, Config::kQueries) - 1), key,
                        visible);
        seen |= visible[0];
      }
      if (seen) {
        first = min_of(first, static_cast<int>(key / Config::kChunkKeys));
        end = static_cast<int>(key / Config::kChunkKeys) + 1;
      }
    }
    auto* ends = shared_memory<Vector<int, 2>>();
    first = ptx::warp_reduce(first, [](int a, int b) { return min_of(a, b); });
    end = ptx::warp_reduce(end, [](int a, int b) { return max_of(a, b); });
    if (lane_index() == 0) ends[warp_index()] = {first, end};
    sync_block();
    SCE_UNROLL
    for (int other = 0; other < kThreads / 32; ++other) {
      first = min_of(first, ends[other][0]);
      end = max_of(end, ends[other][1]);
    }
    range.first = first;
    range.end = end;
    sync_block();
  }

  static SCE_DEVICE void stream(const Args& args, int batch, Index top, const Range& range,
                                Warp& warp) {
    Slot* slots = shared_memory<Slot>();
    const auto fetch = [&](int chunk, int slot) {
      if (chunk < range.end) {
        const Index first = Index(chunk) * Config::kChunkKeys;
        slots[slot].keys.template fetch<kThreads>(args, batch, first);
        slots[slot].values.template fetch<kThreads>(args, batch, first);
      }
      ptx::cp_async_commit();
    };
    SCE_NO_UNROLL
    for (int i = 0; i < Config::kStages - 1; ++i) fetch(range.first + i, i);
    warp.read_queries(args, batch, top);
    int slot = 0;
    SCE_NO_UNROLL
    for (int chunk = range.first; chunk < range.end; ++chunk) {
      ptx::cp_async_wait<Config::kStages - 2>();
      sync_block();
      fetch(chunk + Config::kStages - 1, (slot == 0 ? Config::kStages : slot) - 1);
      if (top < value_of(args, Config::kQueries)) {
        warp.take(args, slots[slot], batch, top, chunk, range.is_open(chunk));
      }
      if (++slot == Config::kStages) slot = 0;
    }
  }

  static SCE_DEVICE void finish(const Args& args, int batch, Index top, int split) {
    using Piece = RowPiece<Config>;
    const int rows = static_cast<int>(min_of(value_of(args, Config::kQueries) - top, kTileRows));
    for (int i = thread_index(); i < rows * Piece::kPerRow; i += kThreads) {
      const int row = i / Piece::kPerRow;
      const int column = i % Piece::kPerRow * Piece::kWidth;
      const Partial* partials = shared_memory<Partial>() + row / 16 * kKeyWarps;
      Piece piece;
      SCE_UNROLL
      for (int warp = 0; warp < kKeyWarps; ++warp) {
        const float* sums = &partials[warp].sums[row % 16][column];
        piece.merge(args, {partials[warp].summaries[row % 16],
                           ptx::load_shared(ptx::as_vector<Piece::kWidth>(sums))});
      }
      if constexpr (Config::kSplits == 1) {
        piece.write(args, batch, top + row, column);
      } else {
        piece.save(args, int64_t{batch} * value_of(args, Config::kQueries) + top + row, split,
                   column);
      }
    }
  }
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void split_attention(const typename Config::Args& args) {
  tensor::SplitAttention<Config>::run(args);
}

}  // namespace sce

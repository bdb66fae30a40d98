// An online softmax over a warp's 16 rows, in the registers that the product left them in. Each
// thread has a quarter of two rows.
#pragma once

#include "strategy/kernels/attention/softmax_tile.cuh"

namespace sce::tensor {

// The chunks that a tile of queries takes. No mask on position touches the open ones, and after a
// scan of the mask, none at all.
template <class Config>
struct ChunkRange {
  static SCE_DEVICE ChunkRange of_tile(const typename Config::Args& args, int batch, int tile) {
    using Scanned = ScannedRangeParameters<Config>;
    if constexpr (Scanned::kScannedHeads > 0) {
      int at = batch / Scanned::kScannedHeads;
      if constexpr (Scanned::kScannedRows > 1)
        at = at * ceil_div(value_of(args, Config::kQueries), Scanned::kScannedRows) + tile;
      const auto range = ptx::load_global(ptx::as_vector<4>(args.ranges + 4 * at));
      return {range[0], range[1], range[2], range[3]};
    } else if constexpr (Config::kChunkTables && varies(Config::kKeys)) {
      // The tables are for the most keys that may come.
      const int keys = value_of(args, Config::kKeys);
      const int end = min_of(Config::end_chunk(tile), ceil_div(keys, Config::kChunkKeys));
      return {min_of(Config::first_chunk(tile), end - 1), end, Config::first_open(tile),
              min_of(Config::end_open(tile), keys / Config::kChunkKeys)};
    } else if constexpr (Config::kChunkTables) {
      return {Config::first_chunk(tile), Config::end_chunk(tile), Config::first_open(tile),
              Config::end_open(tile)};
    } else {
      return {0, static_cast<int>(ceil_div(value_of(args, Config::kKeys), Config::kChunkKeys)), 0,
              static_cast<int>(value_of(args, Config::kOpenChunks))};
    }
  }

  SCE_DEVICE bool is_open(int chunk) const { return chunk >= first_open && chunk < end_open; }

  int first, end, first_open, end_open;
};

// The functors give scores short of a constant factor, which costs nothing in the exponent.
template <class Config>
SCE_DEVICE float log2_scale(const typename Config::Args& args) {
  float scale[1];
  Config::scale(args, scale);
  return scale[0] * kLog2E;
}

// What turns weights that are relative to the score `low` into weights relative to `high`.
template <class Config>
SCE_DEVICE float rescaling(const typename Config::Args& args, float low, float high) {
  return low == high ? 1.0f : math::approx_exp2((low - high) * log2_scale<Config>(args));
}

template <class Config, int kColumns>
class RunningSoftmax {
  static_assert(kHasParameters<Config, SoftmaxParameters, RunningSoftmaxParameters>);

 public:
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  using Values = float[kColumns / 2];
  // For each 16 keys, the registers of a product's first operand.
  using Weights = uint32_t[kColumns / 16][4];

  // Turns products into scores. `top` and `left` are the warp's first query and key.
  static SCE_DEVICE void score(const Args& args, Values& values, int batch, Index top, Index left,
                               bool open) {
    if (open) {
      score_as<true>(args, values, batch, top, left);
    } else {
      score_as<false>(args, values, batch, top, left);
    }
  }

  // Turns scores into weights, and gives the factors for the sums of earlier ones.
  SCE_DEVICE void weigh(const Args& args, Values& values, float (&factors)[2]) {
    const float scale = log2_scale<Config>(args);
    float origins[2];
    SCE_UNROLL
    for (int row = 0; row < 2; ++row) {
      const auto larger = [](float a, float b) { return math::fmax(a, b); };
      float pair[2] = {tops[row], values[2 * row + 1]};
      SCE_UNROLL
      for (int i = 0; i < kColumns / 4; ++i) {
        pair[i % 2] = larger(pair[i % 2], values[i / 2 * 4 + 2 * row + i % 2]);
      }
      const float top = ptx::warp_reduce<4>(larger(pair[0], pair[1]), larger);
      factors[row] = rescaling<Config>(args, tops[row], top);
      tops[row] = top;
      origins[row] = top == -math::infinity() ? 0.0f : top;
    }
    // One instruction scales and subtracts, unless rounding the scaled origin would lose too much.
    if (ptx::vote_any(math::fmax(math::abs(origins[0]), math::abs(origins[1])) * scale >
                      kLargestOrigin)) {
      SCE_UNROLL
      for (int i = 0; i < kColumns / 2; ++i)
        values[i] = math::exact_subtract(values[i], origins[i / 2 % 2]);
      origins[0] = origins[1] = 0;
    }
    SCE_UNROLL
    for (int row = 0; row < 2; ++row) {
      origins[row] = math::fma(origins[row], -scale, kLift);
      totals[row] *= factors[row];
    }
    SCE_UNROLL
    for (int i = 0; i < kColumns / 2; ++i) {
      values[i] = math::approx_exp2(math::fma(values[i], scale, origins[i / 2 % 2]));
      totals[i / 2 % 2] += values[i];
    }
  }

  // The logarithm of the sum of the exponentials of a row's scores, from the sum of its weights.
  SCE_DEVICE float log_total(const Args& args, int row, float total) const {
    return math::fma(tops[row], log2_scale<Config>(args), math::log2(total) - kLift) / kLog2E;
  }

  static SCE_DEVICE void narrow(const Values& values, Weights& weights) {
    SCE_UNROLL
    for (int i = 0; i < kColumns / 4; ++i) {
      const float pair[2] = {values[2 * i], values[2 * i + 1]};
      weights[i / 4][i % 4] = pack<Config::kBFloat16, false>(pair)[0];
    }
  }

  float tops[2] = {-math::infinity(), -math::infinity()};
  float totals[2] = {};  // Of this thread's quarters.

 private:
  static constexpr float kLargestOrigin = 512;
  // In float16 the largest weight is about 2^15, so that small ones keep their bits.
  static constexpr float kLift = Config::kBFloat16 ? 0 : 15;

  template <bool kOpen>
  static SCE_DEVICE void score_as(const Args& args, Values& values, int batch, Index top,
                                  Index left) {
    constexpr int kWidth = Config::kScoreWidth;
    constexpr bool kRagged = !kOpen && !is_multiple(Config::kKeys, Config::kChunkKeys);
    SCE_UNROLL
    for (int i = 0; i < kColumns / 2; i += kWidth) {
      const Index query =
          min_of(top + lane_index() / 4 + i / 2 % 2 * 8, value_of(args, Config::kQueries) - 1);
      const Index key = left + lane_index() % 4 * 2 + i / 4 * 8 + i % 2;
      const bool inside = !kRagged || key < value_of(args, Config::kKeys);
      float products[kWidth], scores[kWidth];
      SCE_UNROLL
      for (int j = 0; j < kWidth; ++j) products[j] = values[i + j];
      if constexpr (kOpen) {
        Config::open_score(args, batch, query, key, products, scores);
      } else {
        Config::score(args, batch, query, inside ? key : 0, products, scores);
      }
      SCE_UNROLL
      for (int j = 0; j < kWidth; ++j) values[i + j] = inside ? scores[j] : -math::infinity();
    }
  }
};

}  // namespace sce::tensor

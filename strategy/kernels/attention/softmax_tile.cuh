// Softmax on a warp's tile of attention scores, in the registers that the product left them in.
// Each thread has a quarter of two rows.
#pragma once

#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/accumulator.cuh"
#include "strategy/kernels/matmul/operand_format.cuh"

namespace sce::tensor {

constexpr float kLog2E = 1.4426950408889634f;

// The base-2 logarithm of exp(low - high), also where both are minus infinity.
SCE_DEVICE float log2_drop(float low, float high) {
  return low == high ? 0.0f : (low - high) * kLog2E;
}

// The sum of a row, from its four quarters.
SCE_DEVICE float row_total(float quarter) {
  return ptx::warp_reduce<4>(quarter, [](float a, float b) { return a + b; });
}

// What a row's weighted sum is multiplied by in the end.
template <class Config>
SCE_DEVICE float normalizer(float total) {
  return Config::kZeroMaskedRows && total == 0 ? 0.0f : math::divide(1.0f, total);
}

template <class Config, int kColumns>
struct ScoreTile {
  static_assert(kHasParameters<Config, SoftmaxParameters>);
  using Index = typename Config::Index;

  // Turns products into scores. Those past the last key are `beyond`.
  SCE_DEVICE void score(const typename Config::Args& args, int batch, Index top, Index left,
                        float beyond) {
    SCE_UNROLL
    for (int i = 0; i < kColumns / 2; ++i) {
      const Index query = top + lane_index() / 4 + i / 2 % 2 * 8;
      const Index key = left + lane_index() % 4 * 2 + i / 4 * 8 + i % 2;
      const float product[1] = {values[i]};
      float score[1];
      Config::score(args, batch, math::minimum<Index>(query, Config::kQueries - 1),
                    kRagged ? math::minimum<Index>(key, Config::kKeys - 1) : key, product, score);
      values[i] = kRagged && key >= Config::kKeys ? beyond : score[0];
    }
  }

  // Also raises `tops` to the largest of each row.
  SCE_DEVICE void score(const typename Config::Args& args, int batch, Index top, Index left,
                        float (&tops)[2]) {
    score(args, batch, top, left, -math::infinity());
    SCE_UNROLL
    for (int i = 0; i < kColumns / 2; ++i) tops[i / 2 % 2] = math::fmax(tops[i / 2 % 2], values[i]);
    SCE_UNROLL
    for (float& row_top : tops) {
      row_top = ptx::warp_reduce<4>(row_top, [](float a, float b) { return math::fmax(a, b); });
    }
  }

  // Turns scores into weights relative to `tops`, and adds this thread's to `totals`.
  SCE_DEVICE void weigh(const float (&tops)[2], float (&totals)[2]) {
    // In float16 the largest weight is 2^15, so that small ones keep their bits.
    constexpr float kLift = Config::kBFloat16 ? 0 : 15;
    SCE_UNROLL
    for (int i = 0; i < kColumns / 2; ++i) {
      const float top = tops[i / 2 % 2] == -math::infinity() ? 0.0f : tops[i / 2 % 2];
      values[i] = math::approx_exp2(math::fma(math::exact_subtract(values[i], top), kLog2E, kLift));
      totals[i / 2 % 2] += values[i];
    }
  }

  // Writes one part of 64 columns as the warp's 16 lines of a swizzled panel.
  SCE_DEVICE void write_lines(uint8_t* lines, int panel, int part) const {
    SCE_UNROLL
    for (int i = 0; i < kPanelSide / 4; ++i) {
      const float pair[2] = {values[32 * panel + 2 * i], values[32 * panel + 2 * i + 1]};
      const uint32_t offset =
          swizzle((lane_index() / 4 + i % 2 * 8) * 128 + i / 2 * 16 + lane_index() % 4 * 4);
      *reinterpret_cast<uint32_t*>(lines + offset) =
          pack<Config::kBFloat16, (Config::kTerms > 1)>(pair, part)[0];
    }
  }

  static constexpr bool kRagged = Config::kKeys % kColumns != 0;
  static constexpr int kLinesBytes = 16 * 128;

  float (&values)[kColumns / 2];
};

}  // namespace sce::tensor

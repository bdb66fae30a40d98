// Expands quantized weights two at a time. Their bits are put into the last places of a pair of
// 16-bit floats whose last place is one, and that number is then subtracted.
#pragma once

#include "strategy/device/ptx/pairs.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

// What the weights of a run share.
struct RunScales {
  float zero[1], scale[1], shift[1];
};

template <class Config, int kWords, int kPairs>
SCE_DEVICE void expand_quantized(const Vector<uint32_t, kWords>& run, const RunScales& scales,
                                 uint32_t (&pairs)[kPairs]) {
  using Quantized = QuantizedParameters<Config>;
  using Float = Conditional<Config::kBFloat16, BFloat16, Half>;
  constexpr uint32_t kBoth = 0x10001;
  constexpr uint32_t kBase = kBoth * (Config::kBFloat16 ? 0x4300 : 0x6400);  // 128, or 1024.
  constexpr uint32_t kSign = kBoth * 0x8000;
  constexpr uint32_t kOne = kBoth * (Config::kBFloat16 ? 0x3f80 : 0x3c00);
  constexpr float kOffset = (Config::kBFloat16 ? 128 : 1024) + Quantized::kWholeZero;
  const auto twice = [](float value) { return narrow_pair<Float>(value, value); };
  const uint32_t offset = twice(-kOffset);
  const uint32_t zero = twice(-scales.zero[0]);
  const uint32_t scale = twice(scales.scale[0]);
  const uint32_t shift = twice(scales.shift[0]);
  SCE_UNROLL
  for (int i = 0; i < kPairs; ++i) {
    const int low = Config::first_bit(2 * i);
    const int high = Config::first_bit(2 * i + 1);
    const uint32_t bytes = low % 32 < 16 && high == low + 16
                               ? run[low / 32] >> low % 32
                               : ptx::spread_bytes(run[low / 32] >> low % 8, low / 8 % 4,
                                                   run[high / 32] >> high % 8, high / 8 % 4);
    uint32_t pair;
    if constexpr (Quantized::kBits == 8) {
      // The sign bit stands for -128.
      pair = ptx::fma_pairs<Float>(ptx::mask_and_set(bytes, kBoth * 0x7f, kBase), kOne,
                                   ptx::mask_and_set(bytes, kBoth * 0x80, kBase | kSign));
    } else {
      constexpr uint32_t kMask = kBoth * ((1 << Quantized::kBits) - 1);
      pair = ptx::fma_pairs<Float>(ptx::mask_and_set(bytes, kMask, kBase), kOne, offset);
    }
    if constexpr (Quantized::kHasZero) pair = ptx::fma_pairs<Float>(pair, kOne, zero);
    if constexpr (Quantized::kIsScaled) pair = ptx::fma_pairs<Float>(pair, scale, shift);
    pairs[i] = pair;
  }
}

}  // namespace sce::tensor

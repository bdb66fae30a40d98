// How float values become 16-bit operands.
#pragma once

#include "strategy/device/math.cuh"
#include "strategy/device/ptx/memory.cuh"
#include "strategy/device/ptx/mma.cuh"
#include "strategy/device/ptx/warp.cuh"

namespace sce::tensor {

// Notices values that float16 cannot hold as well as TF32 would, and raises a flag on which a
// later kernel redoes the work in a wider format.
//
// A rare subnormal among larger values is harmless, and every large tensor has some. A row, column
// or channel of them is not, since the other operand may be large just there. So a warp judges a
// few thousand values at a time: their largest, and the share of them that lost bits. With
// kRemembers, values count as all small only if the earlier ones were too.
template <bool kCheckRange, bool kCheckFinite, bool kRemembers = false>
class RangeWatch {
 public:
  template <int kCount>
  SCE_DEVICE void observe(const float (&values)[kCount]) {
    SCE_UNROLL
    for (const float value : values) {
      if constexpr (kCheckRange || kCheckFinite) largest_ = ptx::max_magnitude(largest_, value);
      if constexpr (kCheckRange) {
        const float is_nonzero = ptx::saturate(math::abs(value) * 0x1p126f);
        lost_ = math::fma(is_nonzero, ptx::saturate(math::fma(math::abs(value), -0x1p15f, 1.0f)),
                          lost_);
      }
    }
    seen_ += kCount;
  }

  // Whole warps call these, after equally many values in every lane.
  SCE_DEVICE void checkpoint(int32_t* flag) {
    if (seen_ >= kValuesPerVerdict) conclude(flag);
  }

  SCE_DEVICE void conclude(int32_t* flag) {
    if constexpr (kCheckRange) {
      SCE_UNROLL
      for (int distance = 16; distance > 0; distance /= 2) {
        largest_ = ptx::max_magnitude(largest_, ptx::shuffle_xor(largest_, distance));
        lost_ += ptx::shuffle_xor(lost_, distance);
      }
      const bool all_small = largest_ > 0 && largest_ < 0x1p-12f;
      const bool many_lost = lost_ > 8 + seen_ * (32 / 160.0f);
      if (!(largest_ <= 65504.0f) || all_small || many_lost) ptx::atomic_or(flag, 1);
    } else if constexpr (kCheckFinite) {
      if (!(largest_ <= 0x1.fffffep127f)) ptx::atomic_or(flag, 1);
    }
    largest_ = kRemembers ? largest_ : 0;
    lost_ = 0;
    seen_ = 0;
  }

 private:
  static constexpr int kValuesPerVerdict = 128;

  float largest_ = 0;
  float lost_ = 0;  // A non-zero value counts from 0, at 2^-15, up to 1.
  int seen_ = 0;
};

// A float32 is the sum of up to three bfloat16 parts, and a product the sum of products of parts.
// Only high times high sees infinities, so that they do not meet a zero part and turn into NaN.
enum Part { kHigh, kFiniteHigh, kMiddle, kLow };

SCE_DEVICE float part_of(float value, int part) {
  constexpr float kLargest = 0x1.fep127f;
  const auto round = [](float x) { return widen(narrow<BFloat16>(x)); };
  if (!(math::abs(value) <= 0x1.fffffep127f)) return part == kHigh ? value : 0.0f;
  const float high = round(math::fmin(math::fmax(value, -kLargest), kLargest));
  const float rest = value - high;
  return part <= kFiniteHigh ? high : part == kMiddle ? rest : rest - round(rest);
}

// The parts of term 0 to 5, largest first. Three terms give about 17 bits, six give 24.
SCE_DEVICE int part_in_term(bool first_operand, int term) {
  constexpr uint32_t kFirst =
      kHigh | kFiniteHigh << 2 | kMiddle << 4 | kMiddle << 6 | kFiniteHigh << 8 | kLow << 10;
  constexpr uint32_t kSecond =
      kHigh | kMiddle << 2 | kFiniteHigh << 4 | kMiddle << 6 | kLow << 8 | kFiniteHigh << 10;
  return (first_operand ? kFirst : kSecond) >> 2 * term & 3;
}

template <int kCount>
using Packed = Vector<uint32_t, kCount / 2>;

template <bool kBFloat16, bool kSplit, int kCount>
SCE_DEVICE Packed<kCount> pack(const float (&values)[kCount], int part = kHigh) {
  const auto value = [&](int i) { return kSplit ? part_of(values[i], part) : values[i]; };
  Packed<kCount> packed;
  SCE_UNROLL
  for (int i = 0; i < kCount / 2; ++i) {
    packed[i] = narrow_pair<Conditional<kBFloat16, BFloat16, Half>>(value(2 * i), value(2 * i + 1));
  }
  return packed;
}

}  // namespace sce::tensor

// The geometry of a window along one axis, and the reducer that runs over it.
#pragma once

#include "strategy/device/math.cuh"
#include "strategy/device/ptx/memory.cuh"
#include "strategy/device/ptx/warp.cuh"

namespace sce::window {

// Output o and tap k read input position o * kStride + k * kDilation - kPadding.
template <class Coord, Coord input, Coord output, Coord taps, Coord stride, Coord dilation,
          Coord padding>
struct Axis {
  static constexpr Coord kInput = input;
  static constexpr Coord kOutput = output;
  static constexpr Coord kTaps = taps;
  static constexpr Coord kStride = stride;
  static constexpr Coord kDilation = dilation;
  static constexpr Coord kPadding = padding;
  static constexpr Coord kSpan = (taps - 1) * dilation + 1;

  // Whether any of the first `outputs` outputs reads `position`, counted from the first tap.
  static SCE_CONSTEXPR bool reads(Coord position, Coord outputs) {
    for (Coord tap = 0; tap < taps; ++tap) {
      const Coord rest = position - tap * dilation;
      if (rest >= 0 && rest % stride == 0 && rest / stride < outputs) return true;
    }
    return false;
  }

  // Bit i is reads(first + i, outputs).
  static SCE_CONSTEXPR uint64_t read_mask(int first, int count, int outputs) {
    uint64_t mask = 0;
    for (int i = 0; i < count; ++i) mask |= (reads(first + i, outputs) ? 1ull : 0ull) << i;
    return mask;
  }

  static SCE_DEVICE bool holds(Coord position) {
    if constexpr (sizeof(Coord) == 4) {
      return static_cast<unsigned>(position) < static_cast<unsigned>(input);
    } else {
      return position >= 0 && position < input;
    }
  }
};

// What a tap outside the input reads as.
template <class Config>
SCE_DEVICE typename Config::Value identity() {
  using Value = typename Config::Value;
  if constexpr (Config::kIsMax) {
    if constexpr (kSameType<Value, float> || kSameType<Value, double>) {
      return -math::infinity<Value>();
    } else {
      return static_cast<Value>(-1) > 0
                 ? 0
                 : static_cast<Value>(~uint64_t{0} << (8 * sizeof(Value) - 1));
    }
  } else {
    return 0;
  }
}

template <class Config, class T>
SCE_DEVICE T combine(T a, T b) {
  if constexpr (Config::kIsMax) {
    return math::maximum(a, b);
  } else {
    return a + b;
  }
}

// Combines kCount values that lie kStep apart. A balanced tree gives overlapping windows the same
// subtrees, which the compiler then computes once; unlike a running sum, it never subtracts.
template <class Config, int kCount, int kStep, class T>
SCE_DEVICE T fold(const T* values) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    constexpr int kHalf = kCount / 2;
    return combine<Config>(fold<Config, kHalf, kStep>(values),
                           fold<Config, kCount - kHalf, kStep>(values + kHalf * kStep));
  }
}

// Stops the compiler from moving the work behind `value` into a branch that uses it.
template <class T>
SCE_DEVICE void keep_computed([[maybe_unused]] T& value) {
#ifndef SCE_EMULATE
  if constexpr (kSameType<T, float>) asm volatile("" : "+f"(value));
#endif
}

// Neighbours in shared memory, moved by one instruction for each 16 bytes.
template <class T, int kWidth>
SCE_DEVICE void read_shared(const T* from, T (&values)[kWidth]) {
  constexpr int kPart = min_of(kWidth, 16 / int{sizeof(T)});
  SCE_UNROLL
  for (int first = 0; first < kWidth; first += kPart) {
    const Vector<T, kPart> part = ptx::load_shared(ptx::as_vector<kPart>(from + first));
    SCE_UNROLL
    for (int i = 0; i < kPart; ++i) values[first + i] = part[i];
  }
}

template <int kWidth, class T>
SCE_DEVICE void write_shared(T* to, const T* values) {
  constexpr int kPart = min_of(kWidth, 16 / int{sizeof(T)});
  SCE_UNROLL
  for (int first = 0; first < kWidth; first += kPart) {
    Vector<T, kPart> part;
    SCE_UNROLL
    for (int i = 0; i < kPart; ++i) part[i] = values[first + i];
    ptx::store_shared(ptx::as_vector<kPart>(to + first), part);
  }
}

}  // namespace sce::window

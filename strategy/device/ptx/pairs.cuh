// Work on two 16-bit values in one register (sm_80).
#pragma once

#include "strategy/device/common.cuh"

namespace sce::ptx {

// Byte `low_byte` of `low` at bit 0, and byte `high_byte` of `high` at bit 16. The rest is
// anything.
SCE_DEVICE uint32_t spread_bytes(uint32_t low, int low_byte, uint32_t high, int high_byte) {
#ifdef SCE_EMULATE
  return (low >> 8 * low_byte & 0xff) | (high >> 8 * high_byte & 0xff) << 16 | 0xa500a500u;
#else
  return __byte_perm(low, high, low_byte | (4 + high_byte) << 8);
#endif
}

// (bits & mask) | set, as one instruction also where both are constants.
SCE_DEVICE uint32_t mask_and_set(uint32_t bits, uint32_t mask, uint32_t set) {
#ifdef SCE_EMULATE
  return (bits & mask) | set;
#else
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(set));
  return bits;
#endif
}

// a * b + c in each half, as Half or BFloat16.
template <class Float>
SCE_DEVICE uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
#ifdef SCE_EMULATE
  const auto half = [&](int shift) {
    const auto of = [&](uint32_t pair) {
      return widen(Float{static_cast<uint16_t>(pair >> shift)});
    };
    return of(a) * of(b) + of(c);
  };
  return narrow_pair<Float>(half(0), half(16));
#else
  if constexpr (kSameType<Float, Half>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
#endif
}

}  // namespace sce::ptx

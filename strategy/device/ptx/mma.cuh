// Warp-wide matrix instructions on 16-bit and TF32 operands (sm_80).
#pragma once

#include "strategy/device/common.cuh"

#ifdef SCE_EMULATE
#include "strategy/device/ptx/mma_model.cuh"
#else

namespace sce::ptx {

// Loads four 8x8 matrices. Lane l gives the shared address of row l % 8 of matrix l / 8.
template <bool kTranspose>
SCE_DEVICE void load_matrices(uint32_t (&fragment)[4], uint32_t address) {
#define SCE_LDMATRIX(modifier)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];"  \
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3]) \
               : "r"(address)                                                               \
               : "memory")
  if constexpr (kTranspose) {
    SCE_LDMATRIX(".trans");
  } else {
    SCE_LDMATRIX("");
  }
#undef SCE_LDMATRIX
}

// The opposite of load_matrices<false>, from sm_90 on.
SCE_DEVICE void store_matrices(uint32_t address, const uint32_t (&fragment)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address),
               "r"(fragment[0]), "r"(fragment[1]), "r"(fragment[2]), "r"(fragment[3])
               : "memory");
}

// sum[0..3] += a (16x16) times b (16x8).
template <bool kBFloat16>
SCE_DEVICE void mma(float* sum, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define SCE_MMA(type)                                          \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type   \
      ".f32 "                                                  \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"  \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kBFloat16) {
    SCE_MMA("bf16");
  } else {
    SCE_MMA("f16");
  }
#undef SCE_MMA
}

SCE_DEVICE float round_to_tf32(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bit_cast<float>(bits);
}

// sum[0..3] += a (16x8) times b (8x8), whose values are rounded to TF32.
SCE_DEVICE void mma_tf32(float* sum, const float (&a)[4], float b0, float b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(bit_cast<uint32_t>(a[0])), "r"(bit_cast<uint32_t>(a[1])), "r"(bit_cast<uint32_t>(a[2])),
        "r"(bit_cast<uint32_t>(a[3])), "r"(bit_cast<uint32_t>(b0)), "r"(bit_cast<uint32_t>(b1)));
}

// Clamps to [0, 1]; NaN gives 0. It folds into the instruction that makes `value`.
SCE_DEVICE float saturate(float value) { return __saturatef(value); }

// The larger magnitude; NaN wins.
SCE_DEVICE float max_magnitude(float largest, float value) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(largest) : "f"(fabsf(value)));
  return largest;
}

}  // namespace sce::ptx
#endif

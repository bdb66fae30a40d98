// Warpgroup matrix instructions whose first operand is in registers (sm_90a).
#pragma once

#include "strategy/device/ptx/wgmma.cuh"

#ifndef SCE_EMULATE  // The model is beside the others, whose queue it shares.

namespace sce::ptx {

#define SCE_OWN_SUMS_64                                                                        \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24," \
  "%25,%26,%27,%28,%29,%30,%31"
#define SCE_OWN_SUMS_80 SCE_OWN_SUMS_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define SCE_OWN_SUMS_96 SCE_OWN_SUMS_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define SCE_OWN_SUMS_128 \
  SCE_OWN_SUMS_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define SCE_BIND_80(as) SCE_BIND_64(as), SCE_BIND_4(as, 32), SCE_BIND_4(as, 36)
#define SCE_BIND_96(as) SCE_BIND_64(as), SCE_BIND_16(as, 32)
#define SCE_WGMMA_OWN(n, type, operands)                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" SCE_OWN_SUMS_##n "}, " operands ", 1, 1, 1, 1;"            \
               : SCE_BIND_##n("+f")                                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define SCE_WGMMA_OWN_CASE(n, operands)                                   \
  if constexpr (kN == n && kBFloat16) SCE_WGMMA_OWN(n, "bf16", operands); \
  if constexpr (kN == n && !kBFloat16) SCE_WGMMA_OWN(n, "f16", operands)

// Starts sum[0..kN/2) += a times b (kNx16), which is contiguous along n. Each warp holds 16 rows of
// `a` as mma() takes them, and must leave them alone until it has waited.
template <int kN, bool kBFloat16>
SCE_DEVICE void wgmma_from_registers(float* sum, const uint32_t (&a)[4], uint64_t b) {
  static_assert(kN == 64 || kN == 80 || kN == 96 || kN == 128);
  SCE_WGMMA_OWN_CASE(64, "{%32,%33,%34,%35}, %36");
  SCE_WGMMA_OWN_CASE(80, "{%40,%41,%42,%43}, %44");
  SCE_WGMMA_OWN_CASE(96, "{%48,%49,%50,%51}, %52");
  SCE_WGMMA_OWN_CASE(128, "{%64,%65,%66,%67}, %68");
}

}  // namespace sce::ptx
#endif

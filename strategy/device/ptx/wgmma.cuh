// Warpgroup matrix instructions that read both operands from shared memory (sm_90a).
#pragma once

#include "strategy/device/common.cuh"

#ifdef SCE_EMULATE
#include "strategy/device/ptx/wgmma_model.cuh"
#else

namespace sce::ptx {

// Orders earlier register accesses before the next wgmma().
SCE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SCE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPendingGroups>
SCE_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingGroups) : "memory");
}

// Stops the compiler from moving a use of `value` across a wait, which it cannot see writing it.
SCE_DEVICE void pin_register(float& value) { asm volatile("" : "+f"(value)::"memory"); }
SCE_DEVICE void pin_register(int32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

// Move registers between the warpgroups of a block.
template <int kRegisters>
SCE_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
SCE_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// The descriptors come first in the operand list, so that these lists can share their start.
#define SCE_SUMS_64                                                                          \
  "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25," \
  "%26,%27,%28,%29,%30,%31,%32,%33"
#define SCE_SUMS_128                                                                         \
  SCE_SUMS_64                                                                                \
  ","                                                                                        \
  "%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55," \
  "%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define SCE_SUMS_192                                                                         \
  SCE_SUMS_128                                                                               \
  ","                                                                                        \
  "%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87," \
  "%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"
#define SCE_SUMS_256                                                                         \
  SCE_SUMS_192                                                                               \
  ","                                                                                        \
  "%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115," \
  "%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define SCE_BIND_4(as, i) as(sum[i]), as(sum[i + 1]), as(sum[i + 2]), as(sum[i + 3])
#define SCE_BIND_16(as, i) \
  SCE_BIND_4(as, i), SCE_BIND_4(as, i + 4), SCE_BIND_4(as, i + 8), SCE_BIND_4(as, i + 12)
#define SCE_BIND_64(as) SCE_BIND_16(as, 0), SCE_BIND_16(as, 16)
#define SCE_BIND_128(as) SCE_BIND_64(as), SCE_BIND_16(as, 32), SCE_BIND_16(as, 48)
#define SCE_BIND_192(as) SCE_BIND_128(as), SCE_BIND_16(as, 64), SCE_BIND_16(as, 80)
#define SCE_BIND_256(as) SCE_BIND_192(as), SCE_BIND_16(as, 96), SCE_BIND_16(as, 112)
#define SCE_WGMMA(n, type, flags)                                                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" SCE_SUMS_##n \
               "}, %0, %1, " flags ";"                                                           \
               : "+l"(a), "+l"(b), SCE_BIND_##n("+f")                                            \
               : "n"(int{kAdds}), "n"(int{kTransposeA}), "n"(int{kTransposeB}))
#define SCE_WGMMA_CASE(n, flags)                                   \
  if constexpr (kN == n && kBFloat16) SCE_WGMMA(n, "bf16", flags); \
  if constexpr (kN == n && !kBFloat16) SCE_WGMMA(n, "f16", flags)

// Starts sum[0..kN/2) += a (64x16) times b (kNx16). A transposed operand is contiguous along m or
// n. Without kAdds, the product replaces the sums.
template <int kN, bool kBFloat16, bool kTransposeA, bool kTransposeB, bool kAdds = true>
SCE_DEVICE void wgmma(float* sum, uint64_t a, uint64_t b) {
  static_assert(kN % 64 == 0 && kN <= 256);
  SCE_WGMMA_CASE(64, "%34, 1, 1, %35, %36");
  SCE_WGMMA_CASE(128, "%66, 1, 1, %67, %68");
  SCE_WGMMA_CASE(192, "%98, 1, 1, %99, %100");
  SCE_WGMMA_CASE(256, "%130, 1, 1, %131, %132");
}

}  // namespace sce::ptx
#endif

// Shared-memory barriers with phases (sm_80), and the copies that complete on them (sm_90).
#pragma once

#include "strategy/device/ptx/cluster.cuh"

namespace sce::ptx {

struct alignas(8) Barrier {
  uint64_t state;
};

}  // namespace sce::ptx

#ifdef SCE_EMULATE
#include "strategy/device/ptx/barrier_model.cuh"
#else

namespace sce::ptx {

SCE_DEVICE void init_barrier(Barrier* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
               : "memory");
}

SCE_DEVICE void arrive(Barrier* barrier) {
  asm volatile(
      "{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier))
      : "memory");
}

// Returns once the phase with this parity is over. A new barrier counts parity 1 as over.
SCE_DEVICE void wait_for_phase(Barrier* barrier, uint32_t parity) {
#if __CUDA_ARCH__ >= 900
#define SCE_BARRIER_WAIT "mbarrier.try_wait"
#else
#define SCE_BARRIER_WAIT "mbarrier.test_wait"
#endif
  asm volatile(
      "{ .reg .pred over; retry: " SCE_BARRIER_WAIT
      ".parity.shared.b64 over, [%0], %1; @!over bra retry; }" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
#undef SCE_BARRIER_WAIT
}

// Keeps the current phase open until this thread's cp_async calls so far have landed.
SCE_DEVICE void hold_for_copies(Barrier* barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(barrier))
               : "memory");
}

// The rest needs sm_90.

SCE_DEVICE void arrive_at_peer(Barrier* barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(
                   map_shared(shared_address(barrier), rank))
               : "memory");
}

// Arrives, and keeps the phase open until bulk copies have delivered `bytes` more.
SCE_DEVICE void arrive_expecting(Barrier* barrier, uint32_t bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
      "r"(bytes)
      : "memory");
}

SCE_DEVICE void bulk_copy(void* shared, const void* global, uint32_t bytes, Barrier* barrier) {
  asm volatile(
      "cp.async.bulk" SCE_OWN_SHARED
      ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}

// Delivers to the same place, and the same barrier, in both blocks of a cluster of two.
SCE_DEVICE void bulk_copy_to_pair(void* shared, const void* global, uint32_t bytes,
                                  Barrier* barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(barrier)), "h"(static_cast<uint16_t>(0b11))
      : "memory");
}

// Copies this block's shared memory to the same place in a peer's, completing on the peer's
// barrier.
SCE_DEVICE void bulk_copy_to_peer(void* shared, uint32_t bytes, Barrier* barrier, int rank) {
  asm volatile(
      "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, "
      "[%3];" ::"r"(map_shared(shared_address(shared), rank)),
      "r"(shared_address(shared)), "r"(bytes), "r"(map_shared(shared_address(barrier), rank))
      : "memory");
}

// Writes the same place in block `rank`, completing four bytes on that block's barrier.
SCE_DEVICE void send_to_peer(float* shared, float value, Barrier* barrier, int rank) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
          map_shared(shared_address(shared), rank)),
      "r"(bit_cast<uint32_t>(value)), "r"(map_shared(shared_address(barrier), rank))
      : "memory");
}

// Orders this thread's shared-memory reads and writes before those of the copy engine and wgmma.
SCE_DEVICE void fence_async_proxy() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

}  // namespace sce::ptx
#endif

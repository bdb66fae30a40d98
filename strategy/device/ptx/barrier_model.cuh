// Host models of barrier.cuh. A copy lands at once: the earliest that it could, which shows a slot
// that is refilled too soon. A wrong count of arrivals or bytes ends in deadlock or a fault.
#pragma once

namespace sce::ptx {

struct BarrierModel {
  int16_t arrivals;
  int16_t pending;
  int32_t pending_bytes : 31;
  uint32_t phase : 1;

  static BarrierModel& at(uint32_t address) {
    return *emulation::shared_pointer<BarrierModel>(address, sizeof(Barrier), alignof(Barrier));
  }

  void account(int arrived, int bytes) {
    if (arrived > pending) emulation::fail("more arrivals than an mbarrier's phase expects");
    pending -= arrived;
    pending_bytes += bytes;
    if (pending == 0 && pending_bytes == 0) {
      phase ^= 1;
      pending = arrivals;
    }
  }
};

inline void init_barrier(Barrier* barrier, int arrivals) {
  const auto count = static_cast<int16_t>(arrivals);
  BarrierModel::at(shared_address(barrier)) = {count, count, 0, 0};
}
inline void arrive_expecting(Barrier* barrier, uint32_t bytes) {
  BarrierModel::at(shared_address(barrier)).account(1, bytes);
}
inline void arrive(Barrier* barrier) { arrive_expecting(barrier, 0); }
inline void arrive_at_peer(Barrier* barrier, int rank) {
  BarrierModel::at(map_shared(shared_address(barrier), rank)).account(1, 0);
}
inline void wait_for_phase(Barrier* barrier, uint32_t parity) {
  const BarrierModel& model = BarrierModel::at(shared_address(barrier));
  emulation::wait_until([&] { return model.phase != parity; }, "an mbarrier's phase");
}
inline void hold_for_copies(Barrier*) {
  cp_async_commit();
  cp_async_wait<0>();
}

inline void deliver(void* shared, const void* from, uint32_t bytes, Barrier* barrier, int rank) {
  if (bytes % 16 != 0) emulation::fail("a bulk copy's size is not a multiple of 16");
  __builtin_memcpy(emulation::shared_pointer(map_shared(shared_address(shared), rank), bytes, 16),
                   from, bytes);
  BarrierModel::at(map_shared(shared_address(barrier), rank)).account(0, -static_cast<int>(bytes));
}
inline void bulk_copy(void* shared, const void* global, uint32_t bytes, Barrier* barrier) {
  emulation::check_global(global, bytes, 16, false);
  deliver(shared, global, bytes, barrier, cluster_rank());
}
inline void bulk_copy_to_pair(void* shared, const void* global, uint32_t bytes, Barrier* barrier) {
  emulation::check_global(global, bytes, 16, false);
  for (int rank = 0; rank < 2; ++rank) deliver(shared, global, bytes, barrier, rank);
}
inline void bulk_copy_to_peer(void* shared, uint32_t bytes, Barrier* barrier, int rank) {
  deliver(shared, shared, bytes, barrier, rank);
}
inline void send_to_peer(float* shared, float value, Barrier* barrier, int rank) {
  store_peer(shared, rank, value);
  BarrierModel::at(map_shared(shared_address(barrier), rank)).account(0, -4);
}
inline void fence_async_proxy() {}

}  // namespace sce::ptx

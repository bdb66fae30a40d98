// Producer warps fill a ring of shared-memory slots and consumer warps multiply from it.
#pragma once

#include "strategy/device/ptx/barrier.cuh"
#include "strategy/device/ptx/cluster.cuh"
#include "strategy/kernels/matmul/accumulator.cuh"

namespace sce::tensor {

template <int kSlots>
struct RingBarriers {
  // Every warp arrives once for each use of a slot.
  SCE_DEVICE void init(int producer_warps, int consumer_warps) {
    for (int slot = 0; slot < kSlots; ++slot) {
      ptx::init_barrier(&full[slot], producer_warps);
      ptx::init_barrier(&empty[slot], consumer_warps);
    }
    ptx::fence_async_proxy();
  }

  ptx::Barrier full[kSlots];
  ptx::Barrier empty[kSlots];
};

// One warp's place in a ring.
template <int kSlots>
struct RingCursor {
  SCE_DEVICE void advance() {
    if (++slot == kSlots) {
      slot = 0;
      lap ^= 1;
    }
  }

  SCE_DEVICE void skip(uint32_t slots) {
    lap ^= (slot + slots) / kSlots % 2;
    slot = (slot + slots) % kSlots;
  }

  RingBarriers<kSlots>* barriers;
  int slot = 0;
  uint32_t lap = 0;
};

template <int kSlots>
struct RingWriter : RingCursor<kSlots> {
  // Waits until the slot is free.
  SCE_DEVICE int acquire() {
    ptx::wait_for_phase(&this->barriers->empty[this->slot], this->lap ^ 1);
    return this->slot;
  }

  SCE_DEVICE ptx::Barrier* full() { return &this->barriers->full[this->slot]; }

  // Hands the warp's part of the slot over. Bulk copies have `incoming_bytes` more to deliver.
  template <bool kBulk>
  SCE_DEVICE void publish(uint32_t incoming_bytes = 0) {
    ptx::sync_warp();
    if (lane_index() == 0) {
      if constexpr (kBulk) {
        ptx::arrive_expecting(full(), incoming_bytes);
      } else {
        ptx::arrive(full());
      }
    }
    this->advance();
  }
};

// With a cluster of two, each block writes into both blocks' slots, so both must hear of a release.
template <int kSlots, int kClusterBlocks = 1>
struct RingReader : RingCursor<kSlots> {
  // Waits until the next slot is full.
  SCE_DEVICE int acquire() {
    ptx::wait_for_phase(&this->barriers->full[this->slot], this->lap);
    const int acquired = this->slot;
    this->advance();
    return acquired;
  }

  // Frees the slot that was acquired before the latest, or the latest itself.
  SCE_DEVICE void release_previous() { release(this->slot - 2); }
  SCE_DEVICE void release_latest() { release(this->slot - 1); }

  // mma.sync has read a round's slot when the round ends, and wgmma when the next one does.
  template <bool kWgmma>
  SCE_DEVICE void release_after_round(int round) {
    if constexpr (!kWgmma) {
      release_latest();
    } else if (round > 0) {
      release_previous();
    }
  }

 private:
  SCE_DEVICE void release(int slot) {
    ptx::Barrier* empty = &this->barriers->empty[slot < 0 ? slot + kSlots : slot];
    const int lane = lane_index();
    ptx::sync_warp();
    if constexpr (kClusterBlocks > 1) {
      if (lane < kClusterBlocks) ptx::arrive_at_peer(empty, lane);
    } else {
      if (lane == 0) ptx::arrive(empty);
    }
  }
};

// Starts a copy of packed operands that completes on `full`. All of `threads` call it.
template <bool kBulk>
SCE_DEVICE void start_copy(uint8_t* shared, const uint8_t* global, uint32_t bytes,
                           ptx::Barrier* full, int thread, int threads) {
  if constexpr (kBulk) {
    if (thread == 0) ptx::bulk_copy(shared, global, bytes, full);
  } else {
    for (uint32_t at = thread * 16; at < bytes; at += threads * 16) {
      ptx::cp_async<16>(shared + at, global + at);
    }
    ptx::hold_for_copies(full);
  }
}

// Runs consume(warp) on the first Config::kConsumerGroups warpgroups and produce(warp) on the rest,
// each with warps numbered from zero.
template <class Config, class Produce, class Consume>
SCE_DEVICE void split_roles(Produce produce, Consume consume) {
  constexpr int kConsumerWarps = 4 * Config::kConsumerGroups;
  // The shuffle tells the compiler that the whole warp agrees, which wgmma's operands need.
  const int warp = ptx::shuffle(warp_index(), 0);
  if (warp >= kConsumerWarps) {
    if constexpr (Config::kProducerRegisters > 0)
      ptx::shrink_registers<Config::kProducerRegisters>();
    produce(warp - kConsumerWarps);
  } else {
    if constexpr (Config::kProducerRegisters > 0) ptx::grow_registers<Config::kConsumerRegisters>();
    consume(warp);
  }
}

}  // namespace sce::tensor

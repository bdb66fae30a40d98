// Deals a kernel's numbered jobs to its blocks.
#pragma once

#include "strategy/kernels/matmul/pipeline.cuh"

namespace sce::tensor {

// Lives in shared memory. With Config::kJobCounter of zero, jobs go round in turn. Otherwise blocks
// draw them from that counter, so that the jobs in progress stay neighbours in memory however far
// the blocks' speeds differ. The blocks of a cluster take each job together, and cannot draw.
template <class Config, int kClusterBlocks = 1>
class JobQueue {
 public:
  // `warps` call for_each().
  SCE_DEVICE void init(int warps) {
    if constexpr (kDraws) ring_.init(1, warps - 1);
  }

  // One warp `leads`. It draws two jobs ahead, so that nobody waits for the counter.
  template <class Body>
  SCE_DEVICE void for_each(const typename Config::Args& args, uint32_t jobs, bool leads,
                           Body body) {
    const uint32_t teams = value_of(args, Config::kGridBlocks) / kClusterBlocks;
    RingWriter<kSlots> writer{{&ring_}};
    RingReader<kSlots> reader{{&ring_}};
    uint32_t number = block_index() / kClusterBlocks;
    uint32_t drawn = number + teams;
    SCE_NO_UNROLL
    while (number < jobs) {
      uint32_t next = number + teams;
      if constexpr (kDraws) {
        if (leads) {
          next = drawn;
          const int slot = writer.acquire();
          if (lane_index() == 0) numbers_[slot] = next;
          writer.template publish<false>();
          if (lane_index() == 0) {
            drawn = 2 * teams + ptx::atomic_add(args.job_counters + Config::kJobCounter, 1);
          }
        }
      }
      body(number);
      if constexpr (kDraws) {
        if (!leads) {
          next = numbers_[reader.acquire()];
          reader.release_latest();
        }
        next = ptx::shuffle(next, 0);
      }
      number = next;
    }
  }

 private:
  static constexpr bool kDraws = Config::kJobCounter > 0;
  static constexpr int kSlots = 8;
  static_assert(!kDraws || kClusterBlocks == 1);

  RingBarriers<kSlots> ring_;
  uint32_t numbers_[kSlots];
};

}  // namespace sce::tensor

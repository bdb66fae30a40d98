// Matrix product on tensor cores. Producer warps fill a ring with 64 steps of k of both operands,
// by copying packed panels, or by copying or converting the source. Consumer warps multiply, and
// the skeleton that uses this class says what becomes of their sums.
#pragma once

#include "strategy/kernels/matmul/block_scales.cuh"
#include "strategy/kernels/matmul/job_queue.cuh"
#include "strategy/kernels/matmul/matmul_panels.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_jobs.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

template <class Config>
class TiledProduct {
  static_assert(kHasParameters<Config, ProductParameters, PanelParameters, RoleParameters,
                               QueueParameters, TiledProductParameters>);
  struct Shared;
  using A = MatmulOperand<Config, true>;
  using B = MatmulOperand<Config, false>;
  using Jobs = TileJobs<Config, A::kDepthPanels>;
  // Each block of a cluster fetches half of B for both.
  static constexpr int kCluster = Config::kClusterBlocks;
  static constexpr bool kPingPong = TiledProductParameters<Config>::kPingPong;

 public:
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  using Job = TileJob;
  static constexpr int kTileWarps = kPingPong ? 4 : 4 * Config::kConsumerGroups;
  // Of 64 rows, for each consumer. If they do not divide evenly, the second has one fewer.
  static constexpr int kBlocks = ceil_div(Config::kTileM / 16, kTileWarps);
  static constexpr bool kUneven = Config::kTileM / 16 % kTileWarps != 0;
  using Sums = Accumulator<Config, kBlocks, Config::kTileN, PanelParameters<Config>::kBytesOfA,
                           PanelParameters<Config>::kBytesOfB>;

  // One consumer warp. It must multiply exactly the rounds of each job that it is given.
  struct Consumer {
    // Adds the next `rounds` rounds to `sums`. If it `restarts`, 8-bit products replace them.
    SCE_DEVICE void multiply(Sums& sums, int rounds, bool ends_turn = false,
                             bool restarts = false) {
      if (kUneven && warp >= 4) {
        multiply_blocks<kBlocks - kUneven>(sums, rounds, ends_turn, restarts);
      } else {
        multiply_blocks<kBlocks>(sums, rounds, ends_turn, restarts);
      }
    }

    template <int kCount>
    SCE_DEVICE void multiply_blocks(Sums& sums, int rounds, bool ends_turn, bool restarts) {
      const uint32_t slots = ptx::shared_address(shared.slots);
      SCE_NO_UNROLL
      for (int round = 0; round < rounds; ++round) {
        const uint32_t slot = slots + ring.acquire() * kSlotBytes;
        if constexpr (Config::kWgmma && !Config::kBulkCopy) ptx::fence_async_proxy();
        const auto a = Operand<A::kLayout>::from(slot + first_block() * kPanelBytes);
        const auto b = Operand<B::kLayout>::from(slot + kPanelsA * kPanelBytes);
        sums.begin();
        SCE_UNROLL
        for (int step = 0; step < kPanelSide / 16; ++step) {
          SCE_UNROLL
          for (int block = 0; block < kCount; ++block) {
            sums.multiply(block, a.plus(block * kPanelBytes).step(step), b.step(step),
                          !restarts || step > 0 || round > 0);
          }
        }
        sums.commit();
        ring.template release_after_round<Config::kWgmma>(round);
      }
      if (kPingPong && ends_turn) pass_turn();
      sums.finish();
      if (Config::kWgmma && rounds > 0) ring.release_latest();
    }

    // Sets `sums` to the job's whole product.
    SCE_DEVICE void compute(const Args& args, Sums& sums, const Job& job) {
      const int rounds = job.end_round - job.first_round;
      sums.clear();
      if constexpr (kPingPong) await_turn();
      if constexpr (Config::kRoundsPerFlush == 0) {
        multiply(sums, rounds, true);
      } else {
        // Tensor cores round their running sum towards zero, which over a long k adds up to more
        // than the strict class allows, and with FP8 operands they keep few of its bits. Short sums
        // are therefore added up in ordinary arithmetic. With FP8 that is often, so the consumers
        // do it at different times.
        Sums recent;
        if constexpr (Sums::kCanRestart) recent.clear();
        const bool staggers = Sums::kCanRestart && first_block() > 0;
        int batch = staggers ? (Config::kRoundsPerFlush + 1) / 2 : Config::kRoundsPerFlush;
        SCE_NO_UNROLL
        for (int left = rounds; left > 0; left -= batch, batch = Config::kRoundsPerFlush) {
          if constexpr (!Sums::kCanRestart) recent.clear();
          const BlockScales<Config, kBlocks> scales(args, place(job, 0), job.end_round - left);
          multiply(recent, min_of(left, batch), left <= batch, Sums::kCanRestart);
          SCE_UNROLL
          for (int i = 0; i < kBlocks * Config::kTileN / 2; ++i) {
            sums.at(i) += scales.apply(i, recent.at(i));
          }
        }
        if (kPingPong && rounds == 0) pass_turn();
      }
    }

    SCE_DEVICE void store(const Args& args, const Sums& sums, const Job& job) {
      SCE_UNROLL
      for (int block = 0; block < kBlocks; ++block) {
        if (block >= blocks()) break;
        store_tile<Config, Config::kTileM * kCluster, Config::kTileN>(
            args, sums.sums[block], turning_tile(), place(job, block));
      }
    }

    SCE_DEVICE int blocks() const { return kBlocks - (kUneven && warp >= 4); }
    SCE_DEVICE TilePlace<Config> place(const Job& job, int block) const {
      return {job.batch, job.split, top(job, block), Index(job.panel_n) * kPanelSide};
    }
    // The first of the warp's 16 rows in a block of its sums.
    SCE_DEVICE Index top(const Job& job, int block) const {
      return Index(job.panel_m + first_block() + block) * kPanelSide + warp % 4 * 16;
    }
    SCE_DEVICE int first_block() const { return warp % kTileWarps / 4 * kBlocks; }
    SCE_DEVICE void await_turn() const { sync_named(1 + warp / 4, 256); }
    SCE_DEVICE void pass_turn() const { arrive_named(2 - warp / 4, 256); }
    SCE_DEVICE TurningTile& turning_tile() { return shared.turning[warp]; }

    Shared& shared;
    const int warp;
    RingReader<Config::kStages, kCluster> ring{{&shared.ring}};
  };

  // Each consumer warp calls consume(consumer, job) for each job of its block.
  template <class Consume>
  static SCE_DEVICE void run(const Args& args, Consume consume) {
    if constexpr (Config::kOnlyIfOutOfRange) {
      if (*args.out_of_range == 0) return;
    }
    Shared& shared = *shared_memory<Shared>();
    if (thread_index() == 0) {
      shared.ring.init(kFillingWarps, kTileWarps * kCluster);
      shared.queue.init(kFillingWarps + kConsumerWarps);
    }
    sync_team();
    split_roles<Config>([&](int warp) { produce(args, shared, warp); },
                        [&](int warp) {
                          take_jobs(args, {shared, warp}, consume);
                        });
    // The peer may still be arriving on this block's barriers.
    if constexpr (kCluster > 1) sync_team();
  }

 private:
  static constexpr int kPanelsA = Config::kTileM / kPanelSide;
  static constexpr int kPanelsB = Config::kTileN / kPanelSide;
  static constexpr int kParts = SiblingParameters<Config>::kParts;
  static constexpr int kResultPanels = kResultColumns<Config> / kPanelSide;
  static constexpr int kSlotBytes = (kPanelsA + kPanelsB) * kPanelBytes;
  static constexpr int kConsumerWarps = 4 * Config::kConsumerGroups;
  static constexpr bool kConvertsA = !Config::kPackA && !Config::kDirectCopy;
  static constexpr bool kConvertsB = !Config::kPackB && !Config::kDirectCopy;
  static constexpr int kConvertedA = kConvertsA ? kPanelsA : 0;
  static constexpr int kConverted = kConvertedA + (kConvertsB ? kPanelsB / kCluster : 0);
  static constexpr int kFillingWarps =
      kConverted == 0 && Config::kBulkCopy ? 1 : 4 * Config::kProducerGroups;

  using Share = PanelShare<4 * Config::kProducerGroups>;
  using Watch = RangeWatch<Config::kCheckRange && (kConverted > 0), false>;

  struct Shared {
    uint8_t slots[Config::kStages][kSlotBytes];
    TurningTile turning[kConsumerWarps];
    RingBarriers<Config::kStages> ring;
    JobQueue<Config, kCluster> queue;
  };

  static SCE_DEVICE void sync_team() {
    if constexpr (kCluster > 1) {
      ptx::sync_cluster();
    } else {
      sync_block();
    }
  }

  static SCE_DEVICE int rank() { return Jobs::rank(); }

  // With ping-pong, a consumer passes over the other's jobs, and their slots.
  template <class Consume>
  static SCE_DEVICE void take_jobs(const Args& args, Consumer consumer, Consume& consume) {
    bool has_next = consumer.warp < 4;
    if (kPingPong && !has_next) consumer.pass_turn();
    consumer.shared.queue.for_each(args, Jobs::kCount, false, [&](uint32_t number) {
      const Job job = Jobs::at(args, number);
      if (!job.exists) return;
      if (!kPingPong || has_next) {
        consume(consumer, job);
      } else {
        consumer.ring.skip(job.end_round - job.first_round);
      }
      has_next = !has_next;
    });
    if (kPingPong && has_next) consumer.await_turn();
  }

  static SCE_DEVICE void copy_packed(const Args& args, const Job& job, int round, uint8_t* slot,
                                     ptx::Barrier* full, int thread) {
    const int depth = round / Config::kTerms;
    const int term = round % Config::kTerms;
    if constexpr (Config::kPackA) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsA; ++i) {
        const uint8_t* from =
            reinterpret_cast<const uint8_t*>(args.packed_a) +
            A::packed_offset(job.batch, job.panel_m + i, depth, part_in_term(true, term));
        start_copy<Config::kBulkCopy>(slot + i * kPanelBytes, from, kPanelBytes, full, thread,
                                      32 * kFillingWarps);
      }
    }
    if constexpr (Config::kPackB) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsB; ++i) {
        const uint8_t* from =
            reinterpret_cast<const uint8_t*>(args.packed_b) +
            B::packed_offset(job.batch, job.panel_n + i, depth, part_in_term(false, term));
        uint8_t* to = slot + (kPanelsA + i) * kPanelBytes;
        if constexpr (kCluster == 1) {
          start_copy<Config::kBulkCopy>(to, from, kPanelBytes, full, thread, 32 * kFillingWarps);
        } else if (thread == 0) {
          const int half = rank() * (kPanelBytes / 2);
          ptx::bulk_copy_to_pair(to + half, from + half, kPanelBytes / 2, full);
        }
      }
    }
  }

  static SCE_DEVICE ptx::TensorMap* own_maps(const Args& args) {
    return reinterpret_cast<ptx::TensorMap*>(args.tensor_maps) + (1 + kParts) * block_index();
  }

  static SCE_DEVICE void copy_sources(const Args& args, const Job& job, int depth, uint8_t* slot,
                                      ptx::Barrier* full, int thread) {
    if (Config::kBulkCopy && thread != 0) return;
    if constexpr (!Config::kPackA) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsA; ++i) {
        uint8_t* panel = slot + i * kPanelBytes;
        if constexpr (Config::kBulkCopy) {
          A::template copy_in_bulk<1>(args, own_maps(args), job.batch, job.panel_m + i, depth,
                                      panel, full);
        } else {
          A::template copy<32 * kFillingWarps>(args, job.batch, A::existing(job.panel_m + i), depth,
                                               panel, thread);
        }
      }
    }
    if constexpr (!Config::kPackB) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsB; ++i) {
        uint8_t* panel = slot + (kPanelsA + i) * kPanelBytes;
        if constexpr (!Config::kBulkCopy) {
          B::template copy<32 * kFillingWarps>(args, job.batch, B::existing(job.panel_n + i), depth,
                                               panel, thread);
        } else if (i % kCluster == rank()) {
          B::template copy_in_bulk<kCluster>(args, own_maps(args) + 1 + i / kResultPanels,
                                             job.batch_of_b, job.panel_n + i % kResultPanels, depth,
                                             panel, full);
        }
      }
    }
    if constexpr (!Config::kBulkCopy) ptx::hold_for_copies(full);
  }

  // Where converted panel i of this block goes among a slot's B panels.
  static SCE_DEVICE int panel_of_b(int i) {
    return rank() * (kPanelsB / kCluster) + i - kConvertedA;
  }

  // Asks L2 for the panels that this block will convert a few rounds from now.
  static SCE_DEVICE void request_ahead(const Args& args, const Job& job, int round, int warp) {
    if constexpr (Config::kPrefetchPanels > 0) {
      const int depth = round / Config::kTerms + Config::kPrefetchPanels;
      if (round % Config::kTerms != 0 || depth * Config::kTerms >= job.end_round) return;
      const int thread = warp % 4 * 32 + lane_index();
      SCE_UNROLL
      for (int i = 0; i < kConverted; ++i) {
        if (i % Config::kProducerGroups != warp / 4) continue;
        if (i < kConvertedA) {
          A::request(args, job.batch, job.panel_m + i, depth, thread);
        } else {
          B::request(args, job.batch, job.panel_n + panel_of_b(i), depth, thread);
        }
      }
    }
  }

  static SCE_DEVICE void produce(const Args& args, Shared& shared, int warp) {
    static_assert(sizeof(Shared) <= Config::kSharedBytes);
    if (warp >= kFillingWarps) return;
    constexpr int kBatchPanels = Config::kPanelsInFlight;
    constexpr uint32_t kIncomingBytes = (kPanelsA + kPanelsB - kConverted) * kPanelBytes;
    const int lane = lane_index();
    RingWriter<Config::kStages> ring{{&shared.ring}};
    Watch watch;
    if constexpr (Config::kDirectCopy && Config::kBulkCopy) {
      // Consumers first use these bytes when the ring has been filled through the maps.
      auto* drafts = reinterpret_cast<ptx::TensorMap*>(shared.turning);
      if constexpr (!Config::kPackA) ptx::make_tensor_map(own_maps(args), drafts, A::shape(args));
      if constexpr (kParts > 1) {
        ptx::make_tensor_map(own_maps(args) + 1, drafts + 1, B::template shape_of_part<0>(args));
        ptx::make_tensor_map(own_maps(args) + 2, drafts + 2, B::template shape_of_part<1>(args));
        if constexpr (kParts > 2) {
          ptx::make_tensor_map(own_maps(args) + 3, drafts + 3, B::template shape_of_part<2>(args));
        }
      } else if constexpr (!Config::kPackB) {
        ptx::make_tensor_map(own_maps(args) + 1, drafts + 1, B::shape(args));
      }
    }
    shared.queue.for_each(args, Jobs::kCount, warp == 0, [&](uint32_t number) {
      const Job job = Jobs::at(args, number);
      if (!job.exists) return;
      SCE_NO_UNROLL
      for (int round = job.first_round; round < job.end_round; ++round) {
        uint8_t* const slot = shared.slots[ring.slot];
        const auto open_slot = [&] {
          ring.acquire();
          copy_packed(args, job, round, slot, ring.full(), 32 * warp + lane);
          if constexpr (Config::kDirectCopy)
            copy_sources(args, job, round, slot, ring.full(), 32 * warp + lane);
        };
        if constexpr (kConverted == 0) open_slot();
        SCE_UNROLL
        for (int first = 0; first < kConverted; first += kBatchPanels) {
          Share shares[kBatchPanels];
          SCE_UNROLL
          for (int i = first; i < first + kBatchPanels && i < kConverted; ++i) {
            const int depth = round / Config::kTerms;
            if (i < kConvertedA) {
              if constexpr (kConvertsA) {
                shares[i - first].template read<A>(args, job.batch, A::existing(job.panel_m + i),
                                                   depth, warp);
              }
            } else if constexpr (kConvertsB) {
              shares[i - first].template read<B>(
                  args, job.batch, B::existing(job.panel_n + panel_of_b(i)), depth, warp);
            }
          }
          // Only now, so that the loads are under way while the slot is still being read.
          if (first == 0) {
            request_ahead(args, job, round, warp);
            open_slot();
          }
          SCE_UNROLL
          for (int i = first; i < first + kBatchPanels && i < kConverted; ++i) {
            const int panel = i < kConvertedA ? i : kPanelsA + panel_of_b(i);
            shares[i - first].template write<Config>(
                slot + panel * kPanelBytes, warp,
                part_in_term(i < kConvertedA, round % Config::kTerms), watch);
          }
        }
        if constexpr (kConverted > 0) ptx::fence_async_proxy();
        if constexpr (kCluster > 1 && kConvertsB) {
          ptx::sync_warp();
          if (lane < kPanelsB / kCluster) {
            const int panel = kPanelsA + panel_of_b(kConvertedA + lane);
            ptx::bulk_copy_to_peer(slot + panel * kPanelBytes + warp * Share::kBytes, Share::kBytes,
                                   ring.full(), rank() ^ 1);
          }
        }
        ring.template publish<Config::kBulkCopy>(warp == 0 ? kIncomingBytes : 0);
        if constexpr (Config::kCheckRange) watch.checkpoint(args.out_of_range);
      }
    });
    if constexpr (Config::kCheckRange) watch.conclude(args.out_of_range);
  }
};

}  // namespace sce::tensor

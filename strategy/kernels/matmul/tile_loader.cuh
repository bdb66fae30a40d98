// The producer warps of a tiled product. They fill a ring with 64 steps of k of both operands, by
// copying packed panels, or by copying or converting the source.
#pragma once

#include "strategy/kernels/matmul/job_queue.cuh"
#include "strategy/kernels/matmul/matmul_panels.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_jobs.cuh"

namespace sce::tensor {

template <class Config>
class TileLoader {
 public:
  using Args = typename Config::Args;
  using A = MatmulOperand<Config, true>;
  using B = MatmulOperand<Config, false>;
  using Job = TileJob;
  using Jobs = TileJobs<Config, A>;
  // Each block of a cluster fetches half of B for both.
  static constexpr int kCluster = Config::kClusterBlocks;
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

  // One warp calls it, before the barrier that lets consumers use the bytes that it drafts in.
  static SCE_DEVICE void make_maps(const Args& args, Shared& shared) {
    if constexpr (Config::kDirectCopy && Config::kBulkCopy) {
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
  }

  static SCE_DEVICE void produce(const Args& args, Shared& shared, int warp) {
    static_assert(sizeof(Shared) <= Config::kSharedBytes);
    if (warp >= kFillingWarps) return;
    constexpr int kBatchPanels = Config::kPanelsInFlight;
    constexpr uint32_t kIncomingBytes = (kPanelsA + kPanelsB - kConverted) * kPanelBytes;
    const int lane = lane_index();
    RingWriter<Config::kStages> ring{{&shared.ring}};
    Watch watch;
    shared.queue.for_each(args, Jobs::count(args), warp == 0, [&](uint32_t number) {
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
                shares[i - first].template read<A>(args, job.batch,
                                                   A::existing(args, job.panel_m + i), depth, warp);
              }
            } else if constexpr (kConvertsB) {
              shares[i - first].template read<B>(
                  args, job.batch, B::existing(args, job.panel_n + panel_of_b(i)), depth, warp);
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

 private:
  static SCE_DEVICE int rank() { return Jobs::rank(); }

  static SCE_DEVICE void copy_packed(const Args& args, const Job& job, int round, uint8_t* slot,
                                     ptx::Barrier* full, int thread) {
    const int depth = round / Config::kTerms;
    const int term = round % Config::kTerms;
    if constexpr (Config::kPackA) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsA; ++i) {
        const uint8_t* from =
            reinterpret_cast<const uint8_t*>(args.packed_a) +
            A::packed_offset(args, job.batch, job.panel_m + i, depth, part_in_term(true, term));
        start_copy<Config::kBulkCopy>(slot + i * kPanelBytes, from, kPanelBytes, full, thread,
                                      32 * kFillingWarps);
      }
    }
    if constexpr (Config::kPackB) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsB; ++i) {
        const uint8_t* from =
            reinterpret_cast<const uint8_t*>(args.packed_b) +
            B::packed_offset(args, job.batch, job.panel_n + i, depth, part_in_term(false, term));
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
                                      panel, full, job.first_row);
        } else {
          A::template copy<32 * kFillingWarps>(args, job.batch, A::existing(args, job.panel_m + i),
                                               depth, panel, thread);
        }
      }
    }
    if constexpr (!Config::kPackB) {
      SCE_UNROLL
      for (int i = 0; i < kPanelsB; ++i) {
        uint8_t* panel = slot + (kPanelsA + i) * kPanelBytes;
        if constexpr (!Config::kBulkCopy) {
          B::template copy<32 * kFillingWarps>(args, job.batch, B::existing(args, job.panel_n + i),
                                               depth, panel, thread);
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
};

}  // namespace sce::tensor

// Attention in one kernel, with an online softmax. A block keeps a tile of queries in shared memory
// and a slice of their output in registers, while packed keys and values pass through a ring.
#pragma once

#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/attention/softmax_tile.cuh"
#include "strategy/kernels/matmul/job_queue.cuh"
#include "strategy/kernels/matmul/matmul_panels.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

template <class Config>
class OnlineAttention {
  static_assert(kHasParameters<Config, OnlineAttentionParameters, QueueParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    if constexpr (Config::kOnlyIfOutOfRange) {
      if (*args.out_of_range == 0) return;
    }
    Shared& shared = *shared_memory<Shared>();
    if (thread_index() == 0) {
      shared.query_ring.init(kFillingWarps, kConsumerWarps);
      shared.ring.init(kFillingWarps, kConsumerWarps);
      shared.queue.init(kFillingWarps + kConsumerWarps);
    }
    sync_block();
    split_roles<Config>([&](int warp) { produce(args, shared, warp); },
                        [&](int warp) { consume(args, shared, warp); });
  }

 private:
  using Index = typename Config::Index;
  static constexpr int kTerms = Config::kTerms;
  static constexpr bool kHasSoftmax = OnlineAttentionParameters<Config>::kHasSoftmax;
  static constexpr bool kWatchesWeights = OnlineAttentionParameters<Config>::kWatchesWeights;
  using Queries = PackedLayout<Config::kQueryBatches, Config::kQueries, Config::kDepth, kTerms>;
  using Keys = PackedLayout<Config::kKeyBatches, Config::kKeys, Config::kDepth, kTerms>;
  using Values = PackedLayout<Config::kValueBatches, Config::kN, Config::kKeys, kTerms>;
  template <bool kAlongK>
  using Panels = Operand<kAlongK ? Layout::kPanelsAlongK : Layout::kPanelsAcrossK>;

  static constexpr int kGroups = Config::kConsumerGroups;
  static constexpr int kConsumerWarps = 4 * kGroups;
  static constexpr int kFillingWarps = Config::kBulkCopy ? 1 : 4;
  static constexpr int kParts = Queries::kParts;
  static constexpr int kKeyPanels = Config::kChunkKeys / kPanelSide;
  static constexpr int kSlicePanels = Config::kSlice / kPanelSide;
  static constexpr int kSlotPanels = kKeyPanels > kSlicePanels ? kKeyPanels : kSlicePanels;
  static constexpr int kQueryTiles = (Config::kQueries - 1) / (kGroups * kPanelSide) + 1;
  static constexpr int kSlices = (Config::kN - 1) / Config::kSlice + 1;
  static constexpr int kJobs = Config::kBatch * kQueryTiles * kSlices;

  struct Shared {
    uint8_t queries[kGroups][Queries::kDepthPanels][kParts][kPanelBytes];
    uint8_t weights[kGroups][kKeyPanels][kParts][kPanelBytes];
    uint8_t slots[Config::kSlots][kSlotPanels][kPanelBytes];
    TurningTile turning[kConsumerWarps];
    RingBarriers<1> query_ring;
    RingBarriers<Config::kSlots> ring;
    JobQueue<Config> queue;
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  struct Job {
    int batch, query_panel, value_panel, first_chunk, end_chunk;
  };

  // The last queries come first: under a causal mask they have the most work.
  static SCE_DEVICE Job job_at(uint32_t number, bool skips) {
    const int batch = number / (kSlices * kQueryTiles);
    const int tile = kQueryTiles - 1 - number / kSlices % kQueryTiles;
    Job job = {batch, tile * kGroups, static_cast<int>(number % kSlices) * kSlicePanels, 0,
               static_cast<int>((Config::kKeys - 1) / Config::kChunkKeys + 1)};
    if constexpr (Config::kSkipMasked) {
      if (skips) {
        job.first_chunk = Config::first_chunk(tile);
        job.end_chunk = Config::end_chunk(tile);
      }
    }
    return job;
  }

  // Zero times a value that is not finite is NaN, so such a value counts even behind a mask.
  static SCE_DEVICE bool may_skip(const Args& args) {
    if constexpr (OnlineAttentionParameters<Config>::kWatchesValues) return *args.out_of_range == 0;
    return true;
  }

  // The last chunk may have fewer.
  static SCE_DEVICE int key_panels_of(int chunk) {
    if constexpr (Keys::kRowPanels % kKeyPanels == 0) return kKeyPanels;
    return math::minimum(kKeyPanels, Keys::kRowPanels - chunk * kKeyPanels);
  }

  static SCE_DEVICE void produce(const Args& args, Shared& shared, int warp) {
    if (warp >= kFillingWarps) return;
    RingWriter<1> query_ring{{&shared.query_ring}};
    RingWriter<Config::kSlots> ring{{&shared.ring}};
    const auto copy = [&](uint8_t* to, const void* from, int64_t offset, int bytes,
                          ptx::Barrier* full) {
      start_copy<Config::kBulkCopy>(to, static_cast<const uint8_t*>(from) + offset, bytes, full,
                                    32 * warp + lane_index(), 32 * kFillingWarps);
    };
    const auto fill = [&](const void* from, int panels, auto offset_of) {
      const int slot = ring.acquire();
      for (int i = 0; i < panels; ++i) {
        copy(shared.slots[slot][i], from, offset_of(i), kPanelBytes, ring.full());
      }
      ring.template publish<Config::kBulkCopy>(panels * kPanelBytes);
    };
    const bool skips = may_skip(args);
    shared.queue.for_each(args, kJobs, warp == 0, [&](uint32_t number) {
      const Job job = job_at(number, skips);
      query_ring.acquire();
      SCE_UNROLL
      for (int group = 0; group < kGroups; ++group) {
        copy(shared.queries[group][0][0], args.queries,
             Queries::packed_offset(args, job.batch, job.query_panel + group, 0, 0),
             sizeof(shared.queries[0]), query_ring.full());
      }
      query_ring.template publish<Config::kBulkCopy>(sizeof(shared.queries));
      SCE_NO_UNROLL
      for (int chunk = job.first_chunk; chunk < job.end_chunk; ++chunk) {
        SCE_NO_UNROLL
        for (int round = 0; round < Keys::kDepthPanels * kTerms; ++round) {
          fill(args.keys, kKeyPanels, [&](int i) {
            return Keys::packed_offset(args, job.batch, chunk * kKeyPanels + i, round / kTerms,
                                       part_in_term(false, round % kTerms));
          });
        }
        SCE_NO_UNROLL
        for (int round = 0; round < key_panels_of(chunk) * kTerms; ++round) {
          fill(args.values, kSlicePanels, [&](int i) {
            return Values::packed_offset(args, job.batch, job.value_panel + i,
                                         chunk * kKeyPanels + round / kTerms,
                                         part_in_term(false, round % kTerms));
          });
        }
      }
    });
  }

  // Adds the product of `panels` resident panels, with their parts, and the ring's next slots.
  template <class Resident, class Streamed, class Sums>
  static SCE_DEVICE void multiply(Sums& sums, Shared& shared, RingReader<Config::kSlots>& ring,
                                  const void* resident, int panels) {
    SCE_NO_UNROLL
    for (int round = 0; round < panels * kTerms; ++round) {
      const auto b = Streamed::from(ptx::shared_address(shared.slots[ring.acquire()]));
      const int panel = round / kTerms * kParts + part_in_term(true, round % kTerms);
      const auto a = Resident::from(ptx::shared_address(resident) + panel * kPanelBytes);
      if constexpr (Config::kWgmma && !Config::kBulkCopy) ptx::fence_async_proxy();
      sums.begin();
      SCE_UNROLL
      for (int step = 0; step < kPanelSide / 16; ++step) {
        sums.multiply(0, a.step(step), b.step(step));
      }
      sums.commit();
      ring.template release_after_round<Config::kWgmma>(round);
    }
    sums.finish();
    if constexpr (Config::kWgmma) ring.release_latest();
  }

  static SCE_DEVICE void consume(const Args& args, Shared& shared, int warp) {
    using Tile = ScoreTile<Config, Config::kChunkKeys>;
    using Output = Accumulator<Config, 1, Config::kSlice>;
    RingReader<1> query_ring{{&shared.query_ring}};
    RingReader<Config::kSlots> ring{{&shared.ring}};
    auto& weights = shared.weights[warp / 4];
    // The shuffle tells the compiler that the whole warp agrees.
    const bool skips = ptx::shuffle(int{may_skip(args)}, 0);
    // It remembers, since a mask or a ReLU can leave a chunk one small weight among zeros.
    RangeWatch<kWatchesWeights, false, true> watch;
    shared.queue.for_each(args, kJobs, false, [&](uint32_t number) {
      const Job job = job_at(number, skips);
      const Index top = Index(job.query_panel) * kPanelSide + 16 * warp;
      Output output;
      output.clear();
      float tops[2] = {-math::infinity(), -math::infinity()};
      float totals[2] = {};
      query_ring.acquire();
      SCE_NO_UNROLL
      for (int chunk = job.first_chunk; chunk < job.end_chunk; ++chunk) {
        Accumulator<Config, 1, Config::kChunkKeys> scores;
        scores.clear();
        multiply<Panels<Config::kQueriesAlongK>, Panels<Config::kKeysAlongK>>(
            scores, shared, ring, shared.queries[warp / 4], Keys::kDepthPanels);

        Tile tile{scores.sums[0]};
        float factors[2] = {tops[0], tops[1]};
        const Index left = Index(chunk) * Config::kChunkKeys;
        if constexpr (kHasSoftmax) {
          tile.score(args, job.batch, top, left, tops);
          SCE_UNROLL
          for (int i = 0; i < 2; ++i) {
            factors[i] = math::approx_exp2(log2_drop(factors[i], tops[i]));
            totals[i] *= factors[i];
          }
          tile.weigh(tops, totals);
        } else {
          tile.score(args, job.batch, top, left, 0.0f);
          watch.observe(tile.values);
          if constexpr (kWatchesWeights) watch.checkpoint(args.out_of_range);
        }
        // A warp multiplies only the lines that it wrote itself.
        SCE_NO_UNROLL
        for (int part = 0; part < kParts; ++part) {
          SCE_UNROLL
          for (int panel = 0; panel < kKeyPanels; ++panel) {
            tile.write_lines(weights[panel][part] + warp % 4 * Tile::kLinesBytes, panel, part);
          }
        }
        ptx::fence_async_proxy();
        ptx::sync_warp();

        if constexpr (kHasSoftmax) output.scale_rows(0, factors);
        const auto add_values = [&](Output& sums) {
          multiply<Panels<true>, Panels<Config::kValuesAlongK>>(sums, shared, ring, weights,
                                                                key_panels_of(chunk));
        };
        if constexpr (Config::kFlush) {
          // See TiledProduct::Consumer::compute.
          Output recent;
          recent.clear();
          add_values(recent);
          SCE_UNROLL
          for (int i = 0; i < Config::kSlice / 2; ++i) output.at(i) += recent.at(i);
        } else {
          add_values(output);
        }
      }
      query_ring.release_latest();
      if constexpr (kHasSoftmax) {
        output.scale_rows(0, {normalizer<Config>(row_total(totals[0])),
                              normalizer<Config>(row_total(totals[1]))});
      } else if constexpr (kWatchesWeights) {
        watch.conclude(args.out_of_range);
      }
      store_tile<Config, kGroups * kPanelSide, Config::kSlice>(
          args, output.sums[0], shared.turning[warp],
          {job.batch, 0, top, Index(job.value_panel) * kPanelSide});
    });
  }
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void online_attention(const typename Config::Args& args) {
  tensor::OnlineAttention<Config>::run(args);
}

}  // namespace sce

// Attention on wgmma, with tensor maps straight from the source. A warpgroup starts a chunk's
// scores together with the product of the chunk before and its values, and takes the softmax while
// that runs. The weights stay in registers. The pattern goes on from one tile of queries to the
// next, so only a block's first and last product have nothing beside them.
#pragma once

#include "strategy/device/ptx/wgmma_registers.cuh"
#include "strategy/kernels/attention/banded_jobs.cuh"
#include "strategy/kernels/attention/running_softmax.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

template <class Config>
class OverlappedAttention {
  static_assert(
      kHasParameters<Config, OverlappedAttentionParameters, RoleParameters, QueueParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    Shared& shared = *shared_memory<Shared>();
    if (thread_index() == 0) {
      shared.query_ring.init(1, kConsumerWarps);
      shared.key_ring.init(1, kConsumerWarps);
      shared.value_ring.init(1, kConsumerWarps);
      shared.queue.init(kLoaders + kConsumerWarps);
    }
    make_maps(args, shared, warp_index() - kConsumerWarps);
    sync_block();
    split_roles<Config>([&](int warp) { produce(args, shared, warp); },
                        [&](int warp) {
                          Consumer{args, shared, warp}.run();
                        });
  }

 private:
  using Index = typename Config::Index;
  using Softmax = RunningSoftmax<Config, Config::kChunkKeys>;
  // A warp loads each operand, so that none waits behind another.
  enum Loader { kKeyLoader, kQueryLoader, kValueLoader, kLoaders };

  static constexpr int kGroups = Config::kConsumerGroups;
  static constexpr int kConsumerWarps = 4 * kGroups;
  static constexpr int kTileRows = kGroups * kPanelSide;

  static constexpr int kKeyPanels = Config::kChunkKeys / kPanelSide;
  static constexpr int kDepthPanels = ceil_div(Config::kDepth, kPanelSide);
  static constexpr int kValuePanels = ceil_div(Config::kN, kPanelSide);
  static constexpr int kStoredColumns = round_up(Config::kValueColumns, TurningTile::kColumns);

  struct Shared {
    uint8_t queries[Config::kQuerySlots][kDepthPanels][kGroups][kPanelBytes];
    uint8_t keys[Config::kStages][kDepthPanels][kKeyPanels][kPanelBytes];
    uint8_t values[Config::kStages][kValuePanels][kKeyPanels][kPanelBytes];
    TurningTile turning[kConsumerWarps];
    RingBarriers<Config::kQuerySlots> query_ring;
    RingBarriers<Config::kStages> key_ring, value_ring;
    JobQueue<Config> queue;
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  using Jobs = BandedJobs<Config, kTileRows, true>;
  using Job = typename Jobs::Job;

  static SCE_DEVICE ptx::TensorMap* map_of(const Args& args, int loader) {
    return reinterpret_cast<ptx::TensorMap*>(args.tensor_maps) + kLoaders * block_index() + loader;
  }

  // Each loader makes its own, before the barrier that lets consumers use the bytes that it drafts
  // in. A map's batches are 16 bytes apart, so a batch may start anywhere.
  static SCE_DEVICE void make_maps(const Args& args, Shared& shared, int loader) {
    const auto make = [&](const void* source, uint32_t rows, uint32_t depth, int64_t row_stride,
                          uint32_t starts) {
      ptx::make_tensor_map(
          map_of(args, loader), reinterpret_cast<ptx::TensorMap*>(shared.turning) + loader,
          ptx::TensorShape{source, depth, rows, starts, static_cast<uint64_t>(2 * row_stride), 16});
    };
    if (loader == kQueryLoader) {
      make(args.query_source, value_of(args, Config::kQueries), Config::kDepth,
           value_of(args, Config::kQueryStride), Config::kQueryStarts);
    } else if (loader == kKeyLoader) {
      make(args.key_source, value_of(args, Config::kKeys), Config::kDepth,
           value_of(args, Config::kKeyStride), Config::kKeyStarts);
    } else if (loader == kValueLoader) {
      make(args.value_source, value_of(args, Config::kKeys), Config::kN,
           value_of(args, Config::kValueStride), Config::kValueStarts);
    }
  }

  template <int kSlots, int kColumnPanels, int kRowPanels>
  static SCE_DEVICE void fill(uint8_t (&slots)[kSlots][kColumnPanels][kRowPanels][kPanelBytes],
                              RingWriter<kSlots>& ring, const ptx::TensorMap* map, Index start,
                              int tile) {
    const int slot = ring.acquire();
    copy_rows(slots[slot], map, static_cast<int>(start), tile, ring.full());
    ring.template publish<true>(sizeof(slots[0]));
  }

  static SCE_DEVICE void produce(const Args& args, Shared& shared, int warp) {
    const auto for_each_job = [&](auto body) {
      shared.queue.for_each(args, Jobs::job_count(args), warp == kKeyLoader, [&](uint32_t number) {
        const Job job = Jobs::job_at(args, number);
        Index starts[kLoaders][1];
        Config::starts(args, job.batch, starts[kQueryLoader], starts[kKeyLoader],
                       starts[kValueLoader]);
        body(job, starts);
      });
    };
    const auto stream = [&](auto& slots, RingWriter<Config::kStages> ring, Loader loader) {
      for_each_job([&](const Job& job, const Index(&starts)[kLoaders][1]) {
        const auto range = ChunkRange<Config>::of_tile(args, job.batch, job.tile);
        SCE_NO_UNROLL
        for (int chunk = range.first; chunk < range.end; ++chunk) {
          fill(slots, ring, map_of(args, loader), starts[loader][0], chunk);
        }
      });
    };
    if (warp == kQueryLoader) {
      RingWriter<Config::kQuerySlots> ring{{&shared.query_ring}};
      for_each_job([&](const Job& job, const Index(&starts)[kLoaders][1]) {
        fill(shared.queries, ring, map_of(args, kQueryLoader), starts[kQueryLoader][0], job.tile);
      });
    } else if (warp == kKeyLoader) {
      stream(shared.keys, {{&shared.key_ring}}, kKeyLoader);
    } else if (warp == kValueLoader) {
      stream(shared.values, {{&shared.value_ring}}, kValueLoader);
    }
  }

  struct Consumer {
    SCE_DEVICE void run() {
      if (warp / 4 == kGroups - 1) pass_turn();
      clear_output();
      bool started = false;
      shared.queue.for_each(args, Jobs::job_count(args), false, [&](uint32_t number) {
        const Job job = Jobs::job_at(args, number);
        const auto range = ChunkRange<Config>::of_tile(args, job.batch, job.tile);
        const int query_slot = query_ring.acquire();
        int chunk = range.first;
        if (!started) step<false>(job, range, query_slot, chunk++);
        started = true;
        SCE_NO_UNROLL
        for (; chunk < range.end; ++chunk) step<true>(job, range, query_slot, chunk);
      });
      start_output(value_ring.acquire());
      finish_output();
      store(softmax);
    }

    // With kFollows, `weights` hold a chunk that has yet to meet its values.
    template <bool kFollows>
    SCE_DEVICE void step(const Job& job, const ChunkRange<Config>& range, int query_slot,
                         int chunk) {
      const int key_slot = key_ring.acquire();
      const int value_slot = kFollows ? value_ring.acquire() : 0;
      float scores[Config::kChunkKeys / 2];
      await_turn();
      start_scores(scores, query_slot, key_slot);
      if constexpr (kFollows) start_output(value_slot);
      pass_turn();
      ptx::wgmma_wait<kFollows ? 1 : 0>();
      pin(scores);
      key_ring.release_latest();
      if (chunk == range.end - 1) query_ring.release_latest();

      const bool opens_job = chunk == range.first;
      const Softmax before = softmax;
      if (opens_job) softmax = {};
      Softmax::score(args, scores, job.batch, top_of(job), Index(chunk) * Config::kChunkKeys,
                     range.is_open(chunk));
      float factors[2];
      softmax.weigh(args, scores, factors);
      pin(scores);
      if constexpr (kFollows) finish_output();
      Softmax::narrow(scores, weights);
      if constexpr (kFollows) {
        if (opens_job) {
          store(before);
          clear_output();
        } else {
          scale_output(factors);
        }
      }
      output_job = job;
    }

    SCE_DEVICE void start_scores(float (&scores)[Config::kChunkKeys / 2], int query_slot,
                                 int key_slot) {
      using Panels = Operand<Layout::kPanelsAlongK>;
      const auto queries =
          Panels::from(ptx::shared_address(shared.queries[query_slot][0][warp / 4]));
      const auto keys = Panels::from(ptx::shared_address(shared.keys[key_slot]));
      ptx::wgmma_fence();
      ptx::wgmma<Config::kChunkKeys, Config::kBFloat16, false, false, false>(
          scores, queries.descriptor(), keys.descriptor());
      SCE_UNROLL
      for (int step = 1; step < ceil_div(Config::kDepth, 16); ++step) {
        ptx::wgmma<Config::kChunkKeys, Config::kBFloat16, false, false>(
            scores, queries.plus(step / 4 * kGroups * kPanelBytes).step(step % 4).descriptor(),
            keys.plus(step / 4 * kKeyPanels * kPanelBytes).step(step % 4).descriptor());
      }
      ptx::wgmma_commit();
    }

    SCE_DEVICE void start_output(int slot) {
      constexpr int kFirst = min_of(Config::kValueColumns, 128);
      constexpr int kPanelStride = kKeyPanels * kPanelBytes;
      const auto values = Operand<Layout::kPanelsAcrossK>::from(
          ptx::shared_address(shared.values[slot]), kPanelStride);
      ptx::wgmma_fence();
      SCE_UNROLL
      for (int step = 0; step < Config::kChunkKeys / 16; ++step) {
        ptx::wgmma_from_registers<kFirst, Config::kBFloat16>(output, weights[step],
                                                             values.step(step).descriptor());
        if constexpr (Config::kValueColumns > kFirst) {
          ptx::wgmma_from_registers<Config::kValueColumns - kFirst, Config::kBFloat16>(
              output + kFirst / 2, weights[step],
              values.plus(2 * kPanelStride).step(step).descriptor());
        }
      }
      ptx::wgmma_commit();
    }

    SCE_DEVICE void finish_output() {
      ptx::wgmma_wait<0>();
      pin(output);
      value_ring.release_latest();
    }

    SCE_DEVICE void clear_output() {
      SCE_UNROLL
      for (int i = 0; i < Config::kValueColumns / 2; ++i) output[i] = 0;
      pin(output);
    }

    SCE_DEVICE void scale_output(const float (&factors)[2]) {
      SCE_UNROLL
      for (int i = 0; i < Config::kValueColumns / 2; ++i) output[i] *= factors[i / 2 % 2];
      pin(output);
    }

    SCE_DEVICE void store(const Softmax& rows) {
      float factors[2];
      SCE_UNROLL
      for (int row = 0; row < 2; ++row) {
        const float total = row_total(rows.totals[row]);
        factors[row] = normalizer<Config>(total);
        if constexpr (OverlappedAttentionParameters<Config>::kKeepsTotals) {
          const Index query = top_of(output_job) + lane_index() / 4 + 8 * row;
          const float value[1] = {rows.log_total(args, row, total)};
          if (lane_index() % 4 == 0 && query < value_of(args, Config::kQueries))
            Config::write_total(args, output_job.batch, query, value);
        }
      }
      float results[kStoredColumns / 2] = {};
      SCE_UNROLL
      for (int i = 0; i < Config::kValueColumns / 2; ++i) {
        results[i] = output[i] * factors[i / 2 % 2];
      }
      store_tile<Config, kTileRows, kStoredColumns>(args, results, shared.turning[warp],
                                                    {output_job.batch, 0, top_of(output_job), 0});
    }

    SCE_DEVICE Index top_of(const Job& job) const {
      return Index(job.tile) * kTileRows + 16 * warp;
    }

    // The warpgroups start their products in turn, so that one's softmax meets another's products.
    SCE_DEVICE void await_turn() const {
      if constexpr (Config::kTakesTurns) sync_named(1 + warp / 4, 256);
    }
    SCE_DEVICE void pass_turn() const {
      if constexpr (Config::kTakesTurns) arrive_named(1 + (warp / 4 + 1) % kGroups, 256);
    }

    const Args& args;
    Shared& shared;
    const int warp;
    RingReader<Config::kQuerySlots> query_ring{{&shared.query_ring}};
    RingReader<Config::kStages> key_ring{{&shared.key_ring}}, value_ring{{&shared.value_ring}};
    Softmax softmax = {};
    typename Softmax::Weights weights = {};
    float output[Config::kValueColumns / 2] = {};
    Job output_job = {};
  };
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void overlapped_attention(const typename Config::Args& args) {
  tensor::OverlappedAttention<Config>::run(args);
}

}  // namespace sce

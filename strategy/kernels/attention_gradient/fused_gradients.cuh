// All gradients of attention in one pass on wgmma. A block keeps a tile of keys and values, with
// the sums of their gradients in registers, and takes the queries chunk by chunk. It finds the
// weights again from the saved totals, with the keys as rows, so that weights and slopes feed the
// next products from registers. The queries' gradient sums over the blocks, atomically in float32.
#pragma once

#include "strategy/device/ptx/wgmma_registers.cuh"
#include "strategy/kernels/attention/banded_jobs.cuh"
#include "strategy/kernels/attention/running_softmax.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

template <class Config>
class FusedGradients {
  static_assert(
      kHasParameters<Config, AttentionGradientParameters, RoleParameters, QueueParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    Shared& shared = *shared_memory<Shared>();
    if (thread_index() == 0) {
      shared.tile_ring.init(1, kConsumerWarps);
      shared.chunk_ring.init(2, kConsumerWarps);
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
  enum Loader { kChunkLoader, kTileLoader, kTotalLoader, kLoaders };
  enum Source { kQuery, kIncoming, kKey, kValue, kSources };

  static constexpr int kGroups = 2;
  static constexpr int kConsumerWarps = 4 * kGroups;
  static constexpr int kTileKeys = kGroups * kPanelSide;
  static constexpr int kChunk = Config::kChunkKeys;  // Queries.
  static constexpr int kChunkPanels = kChunk / kPanelSide;
  static constexpr int kDepthPanels = ceil_div(Config::kN, kPanelSide);
  static constexpr int kColumns = kDepthPanels * kPanelSide;
  static_assert(kChunkPanels * kDepthPanels == kGroups, "each takes a panel of a chunk's gradient");

  using Softmax = RunningSoftmax<Config, kChunk>;
  using Jobs = BandedJobs<Config, kTileKeys, false>;
  using Job = typename Jobs::Job;
  using TilePanels = uint8_t[kDepthPanels][kGroups][kPanelBytes];
  using ChunkPanels = uint8_t[kDepthPanels][kChunkPanels][kPanelBytes];
  using Along = Operand<Layout::kPanelsAlongK>;
  using Across = Operand<Layout::kPanelsAcrossK>;

  struct Shared {
    TilePanels keys[Config::kTileSlots], values[Config::kTileSlots];
    ChunkPanels queries[Config::kStages], incoming[Config::kStages];
    // With a line for each key. While one is multiplied, the other is written.
    uint8_t slopes[2][kChunkPanels][kGroups][kPanelBytes];
    TurningTile turning[kConsumerWarps];
    float origins[Config::kStages][kChunk];  // What the base-2 exponent of a weight starts from.
    float expected[Config::kStages][kChunk];
    RingBarriers<Config::kTileSlots> tile_ring;
    RingBarriers<Config::kStages> chunk_ring;
    JobQueue<Config> queue;
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  struct ValueWriter : Config {
    template <class... Arguments>
    static SCE_DEVICE void write(const Args& args, const Arguments&... arguments) {
      Config::write_values(args, arguments...);
    }
  };

  static SCE_DEVICE ptx::TensorMap* map_of(const Args& args, int source) {
    return reinterpret_cast<ptx::TensorMap*>(args.tensor_maps) + kSources * block_index() + source;
  }

  // Each loader makes those that it uses.
  static SCE_DEVICE void make_maps(const Args& args, Shared& shared, int loader) {
    Index strides[kSources][1], bounds[kSources][1];
    Config::strides(args, strides[0], strides[1], strides[2], strides[3]);
    Config::bounds(args, bounds[0], bounds[1], bounds[2], bounds[3]);
    const auto make = [&](int source, const void* start, uint32_t rows) {
      ptx::make_tensor_map(
          map_of(args, source), reinterpret_cast<ptx::TensorMap*>(shared.turning) + source,
          ptx::TensorShape{start, Config::kN, rows, static_cast<uint32_t>(bounds[source][0]),
                           2 * static_cast<uint64_t>(strides[source][0]), 16});
    };
    if (loader == kChunkLoader) {
      make(kQuery, args.query_source, value_of(args, Config::kKeys));
      make(kIncoming, args.incoming_source, value_of(args, Config::kKeys));
    } else if (loader == kTileLoader) {
      make(kKey, args.key_source, value_of(args, Config::kM));
      make(kValue, args.value_source, value_of(args, Config::kM));
    }
  }

  static SCE_DEVICE void produce(const Args& args, Shared& shared, int warp) {
    if (warp >= kLoaders) return;
    RingWriter<Config::kTileSlots> tiles{{&shared.tile_ring}};
    RingWriter<Config::kStages> chunks{{&shared.chunk_ring}};
    shared.queue.for_each(args, Jobs::job_count(args), warp == kChunkLoader, [&](uint32_t number) {
      const Job job = Jobs::job_at(args, number);
      Index starts[kSources][1];
      Config::starts(args, job.batch, starts[0], starts[1], starts[2], starts[3]);
      const auto copy = [&](auto& panels, Source source, int tile, ptx::Barrier* full) {
        copy_rows(panels, map_of(args, source), static_cast<int>(starts[source][0]), tile, full);
      };
      if (warp == kTileLoader) {
        const int slot = tiles.acquire();
        copy(shared.keys[slot], kKey, job.tile, tiles.full());
        copy(shared.values[slot], kValue, job.tile, tiles.full());
        tiles.template publish<true>(2 * sizeof(TilePanels));
        return;
      }
      const auto range = ChunkRange<Config>::of_tile(args, job.batch, job.tile);
      SCE_NO_UNROLL
      for (int chunk = range.first; chunk < range.end; ++chunk) {
        if (warp == kTotalLoader) {
          load_totals(args, shared, chunks, job.batch, chunk);
          continue;
        }
        const int slot = chunks.acquire();
        copy(shared.queries[slot], kQuery, chunk, chunks.full());
        copy(shared.incoming[slot], kIncoming, chunk, chunks.full());
        chunks.template publish<true>(2 * sizeof(ChunkPanels));
      }
    });
  }

  static SCE_DEVICE void load_totals(const Args& args, Shared& shared,
                                     RingWriter<Config::kStages>& ring, int batch, int chunk) {
    float totals[kChunk / kWarpSize][1], expected[kChunk / kWarpSize][1];
    SCE_UNROLL
    for (int i = 0; i < kChunk / kWarpSize; ++i) {
      const Index query = Index(chunk) * kChunk + i * kWarpSize + lane_index();
      Config::totals(args, batch, min_of(query, value_of(args, Config::kKeys) - 1), totals[i],
                     expected[i]);
    }
    const int slot = ring.acquire();
    SCE_UNROLL
    for (int i = 0; i < kChunk / kWarpSize; ++i) {
      const float total = totals[i][0];
      shared.origins[slot][i * kWarpSize + lane_index()] =
          total == -math::infinity() ? total : -kLog2E * total;
      shared.expected[slot][i * kWarpSize + lane_index()] = expected[i][0];
    }
    ring.template publish<false>();
  }

  struct Consumer {
    SCE_DEVICE void run() {
      shared.queue.for_each(args, Jobs::job_count(args), false, [&](uint32_t number) {
        const Job job = Jobs::job_at(args, number);
        const auto range = ChunkRange<Config>::of_tile(args, job.batch, job.tile);
        SCE_UNROLL
        for (int i = 0; i < kColumns / 2; ++i) of_keys[i] = of_values[i] = 0;
        pin(of_keys);
        pin(of_values);
        const int tile_slot = tile_ring.acquire();
        SCE_NO_UNROLL
        for (int chunk = range.first; chunk < range.end; ++chunk)
          step(job, tile_slot, chunk, range.is_open(chunk));
        tile_ring.release_latest();
        const TilePlace<Config> place = {job.batch, 0, top_of(job), 0};
        if constexpr (Config::kOfKeys)
          store_tile<Config, kTileKeys, kColumns>(args, of_keys, shared.turning[warp], place);
        if constexpr (Config::kOfValues) {
          store_tile<ValueWriter, kTileKeys, kColumns>(args, of_values, shared.turning[warp],
                                                       {job.batch, 0, place.top, 0});
        }
      });
    }

    // Each piece of arithmetic runs beside the product that was started before it.
    SCE_DEVICE void step(const Job& job, int tile_slot, int chunk, bool is_open) {
      const int slot = chunk_ring.acquire();
      float weights[kChunk / 2], slopes[kChunk / 2];
      typename Softmax::Weights narrow_weights, narrow_slopes;
      start_scores(weights, shared.keys[tile_slot], shared.queries[slot]);
      start_scores(slopes, shared.values[tile_slot], shared.incoming[slot]);
      ptx::wgmma_wait<1>();
      pin(weights);
      weigh(weights, job, slot, chunk, is_open);
      Softmax::narrow(weights, narrow_weights);
      ptx::wgmma_wait<0>();
      pin(slopes);
      start_sums<Config::kOfValues>(of_values, narrow_weights, shared.incoming[slot]);
      for_each_pair(shared.expected[slot], [&](int i, float expected) {
        slopes[i] = weights[i] * (slopes[i] - expected);
      });
      Softmax::narrow(slopes, narrow_slopes);
      if constexpr (Config::kOfQueries) {
        float of_queries[kPanelSide / 2];
        share(narrow_slopes);
        start_queries(of_queries, shared.keys[tile_slot]);
        start_sums<Config::kOfKeys>(of_keys, narrow_slopes, shared.queries[slot]);
        ptx::wgmma_wait<1>();
        pin(of_queries);
        add_to_queries(of_queries, job.batch, chunk);
      } else {
        start_sums<Config::kOfKeys>(of_keys, narrow_slopes, shared.queries[slot]);
      }
      ptx::wgmma_wait<0>();
      pin(of_keys);
      pin(of_values);
      chunk_ring.release_latest();
    }

    SCE_DEVICE void start_scores(float (&scores)[kChunk / 2], const TilePanels& tile,
                                 const ChunkPanels& chunk) {
      const auto rows = Along::from(ptx::shared_address(tile[0][warp / 4]));
      const auto columns = Along::from(ptx::shared_address(chunk));
      ptx::wgmma_fence();
      ptx::wgmma<kChunk, Config::kBFloat16, false, false, false>(scores, rows.descriptor(),
                                                                 columns.descriptor());
      SCE_UNROLL
      for (int step = 1; step < ceil_div(Config::kN, 16); ++step) {
        ptx::wgmma<kChunk, Config::kBFloat16, false, false>(
            scores, rows.plus(step / 4 * kGroups * kPanelBytes).step(step % 4).descriptor(),
            columns.plus(step / 4 * kChunkPanels * kPanelBytes).step(step % 4).descriptor());
      }
      ptx::wgmma_commit();
    }

    SCE_DEVICE void weigh(float (&values)[kChunk / 2], const Job& job, int slot, int chunk,
                          bool is_open) {
      Softmax::score(args, values, job.batch, top_of(job), Index(chunk) * kChunk, is_open);
      const float scale = log2_scale<Config>(args);
      for_each_pair(shared.origins[slot], [&](int i, float origin) {
        values[i] = math::approx_exp2(math::fma(values[i], scale, origin));
        const Index key = top_of(job) + lane_index() / 4 + i / 2 % 2 * 8;
        if (!is_multiple(Config::kM, kTileKeys) && key >= value_of(args, Config::kM)) values[i] = 0;
      });
    }

    // Calls body(register, the value of that register's query).
    template <class Body>
    static SCE_DEVICE void for_each_pair(const float (&of_queries)[kChunk], const Body& body) {
      SCE_UNROLL
      for (int j = 0; j < kChunk / 8; ++j) {
        const auto pair =
            *reinterpret_cast<const Vector<float, 2>*>(of_queries + 8 * j + lane_index() % 4 * 2);
        SCE_UNROLL
        for (int i = 0; i < 4; ++i) body(4 * j + i, pair[i % 2]);
      }
    }

    template <bool kWanted>
    SCE_DEVICE void start_sums(float (&sums)[kColumns / 2],
                               const typename Softmax::Weights& factors, const ChunkPanels& chunk) {
      const auto columns = Across::from(ptx::shared_address(chunk), kChunkPanels * kPanelBytes);
      ptx::wgmma_fence();
      SCE_UNROLL
      for (int step = 0; kWanted && step < kChunk / 16; ++step) {
        ptx::wgmma_from_registers<kColumns, Config::kBFloat16>(sums, factors[step],
                                                               columns.step(step).descriptor());
      }
      ptx::wgmma_commit();
    }

    // A query's gradient needs the slopes of both warpgroups' keys.
    SCE_DEVICE void share(const typename Softmax::Weights& slopes) {
      turn ^= 1;
      const uint32_t lines = ptx::shared_address(shared.slopes[turn]) + 16 * 128 * warp;
      SCE_UNROLL
      for (int step = 0; step < kChunk / 16; ++step) {
        ptx::store_matrices(
            lines + step / 4 * kGroups * kPanelBytes +
                swizzle(lane_index() % 16 * 128 + step % 4 * 32 + lane_index() / 16 * 16),
            slopes[step]);
      }
      ptx::fence_async_proxy();
      sync_named(1, kConsumerWarps * kWarpSize);
    }

    SCE_DEVICE void start_queries(float (&sums)[kPanelSide / 2], const TilePanels& keys) {
      const int group = warp / 4;
      const auto rows =
          Across::from(ptx::shared_address(shared.slopes[turn][group % kChunkPanels]));
      const auto columns = Across::from(ptx::shared_address(keys[group % kDepthPanels]));
      ptx::wgmma_fence();
      ptx::wgmma<kPanelSide, Config::kBFloat16, true, true, false>(sums, rows.descriptor(),
                                                                   columns.descriptor());
      SCE_UNROLL
      for (int step = 1; step < kTileKeys / 16; ++step) {
        ptx::wgmma<kPanelSide, Config::kBFloat16, true, true>(sums, rows.step(step).descriptor(),
                                                              columns.step(step).descriptor());
      }
      ptx::wgmma_commit();
    }

    // In the registers' own order, so that a warp's accesses are contiguous.
    SCE_DEVICE void add_to_queries(const float (&sums)[kPanelSide / 2], int batch, int chunk) {
      const Index chunks = ceil_div(value_of(args, Config::kKeys), kChunk);
      auto* to = reinterpret_cast<Vector<float, 4>*>(args.query_sums) +
                 ((batch * chunks + chunk) * kConsumerWarps + warp) * 256 + lane_index();
      SCE_UNROLL
      for (int j = 0; j < kPanelSide / 8; ++j) {
        ptx::add_global(to + j * kWarpSize, Vector<float, 4>{sums[4 * j], sums[4 * j + 1],
                                                             sums[4 * j + 2], sums[4 * j + 3]});
      }
    }

    SCE_DEVICE Index top_of(const Job& job) const {
      return Index(job.tile) * kTileKeys + 16 * warp;
    }

    const Args& args;
    Shared& shared;
    const int warp;
    RingReader<Config::kTileSlots> tile_ring{{&shared.tile_ring}};
    RingReader<Config::kStages> chunk_ring{{&shared.chunk_ring}};
    int turn = 0;
    float of_keys[kColumns / 2] = {};
    float of_values[kColumns / 2] = {};
  };
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void fused_gradients(const typename Config::Args& args) {
  tensor::FusedGradients<Config>::run(args);
}

}  // namespace sce

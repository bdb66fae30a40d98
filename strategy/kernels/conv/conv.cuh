// Convolution as an implicit matrix product on tensor cores, in the layout that
// strategy/kernels/conv/conv_layout.h describes.
//
// Loader warps read a tile of the input with its halo once, in the layout that it comes in, and
// write it to shared memory as 16-bit planes. A tap is then only an offset into those planes.
#pragma once

#include "strategy/kernels/conv/conv_depthwise.cuh"
#include "strategy/kernels/conv/conv_fold.cuh"
#include "strategy/kernels/conv/conv_operands.cuh"
#include "strategy/kernels/conv/conv_pool.cuh"
#include "strategy/kernels/conv/conv_rows.cuh"
#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/job_queue.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

template <class Config>
class Conv {
  static_assert(kHasParameters<Config, ConvLayoutParameters, ConvParameters, ConvAxisParameters,
                               RoleParameters, QueueParameters, EpilogueParameters>);

 public:
  using Args = typename Config::Args;

  static SCE_DEVICE void run(const Args& args) {
    Shared& shared = *shared_memory<Shared>();
    if (thread_index() == 0) {
      shared.input_ring.init(kLoaderWarps, kConsumerWarps);
      shared.weight_ring.init(1, kConsumerWarps);
      shared.queue.init(kProducerWarps + kConsumerWarps);
    }
    sync_block();
    split_roles<Config>(
        [&](int warp) {
          if (warp == kProducerWarps - 1) feed_weights(args, shared);
          if (warp < kLoaderWarps) load_input(args, shared, warp);
        },
        [&](int warp) { consume(args, shared, warp); });
  }

 private:
  static constexpr bool kPools = ConvLayoutParameters<Config>::kPools;
  static constexpr bool kHasRows = ConvParameters<Config>::kRowReductions > 0;
  static constexpr bool kSkipBatches = ConvParameters<Config>::kSkipBatches;
  static constexpr bool kDepthwise = ConvParameters<Config>::kDepthwise;
  static constexpr bool kResident = Config::kWeightSlots == 1;
  static constexpr int kConsumerWarps = 4 * Config::kConsumerGroups;
  static constexpr int kProducerWarps = 4 * Config::kProducerGroups;
  static constexpr int kLoaderWarps = kResident ? kProducerWarps : kProducerWarps - 1;
  static constexpr int kHalo = Config::kHaloD * Config::kHaloH * Config::kHaloW;
  static constexpr int kStepBytes = Config::kRowBlocks * 2048;
  static constexpr int kBatches = Config::kStageSteps / Config::kBatchSteps;
  static constexpr int kBatchBytes = Config::kBatchSteps * kStepBytes;
  static constexpr int kRowTileBytes = Config::kStages * Config::kStageSteps * kStepBytes;
  static constexpr int kWeightSlotBytes =
      kResident ? Config::kBundles * Config::kRowTiles * kRowTileBytes : kBatchBytes;
  static constexpr int kPlaces = kPlacesOfAValue<Config>;

  using Sums = ConvSums<Config>;
  using Planes = Operand<Layout::kPlanes>;
  using Store = Conditional<kPools, StorePooled<Config>,
                            Conditional<kHasRows, StoreChannelRows<Config>, ConvStore<Config>>>;
  using Watch = RangeWatch<Config::kCheckRange, true>;

  // The input comes first: dropped columns read past its end.
  struct Shared {
    Packed<8> input[Config::kInputSlots][Config::kSites][Config::kSitePlanes][Config::kPlaneUnits];
    uint8_t weights[Config::kWeightSlots][kWeightSlotBytes];
    Store stores[kConsumerWarps];
    RingBarriers<Config::kInputSlots> input_ring;
    RingBarriers<Config::kWeightSlots> weight_ring;
    JobQueue<Config> queue;
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  using Job = ConvJob;

  template <class Body>
  static SCE_DEVICE void for_each_job(const Args& args, Shared& shared, bool leads, Body body) {
    shared.queue.for_each(args, value_of(args, Config::kJobs), leads, [&](uint32_t number) {
      uint32_t rest = number;
      const auto next = [&rest](uint32_t extent) {
        const int digit = rest % extent;
        rest /= extent;
        return digit;
      };
      Job job;
      const int turn = next(Config::kRowTiles);
      // Rotated, or a block could get only the row tiles that have work in them.
      job.row_tile = (turn + rest) % Config::kRowTiles;
      job.corner.w = next(Config::kTilesW) * Config::kTileW;
      job.corner.h = next(Config::kTilesH) * Config::kTileH;
      job.corner.d = next(Config::kTilesD) * Config::kTileD;
      job.bundle = next(Config::kBundles);
      job.image = rest;
      job.stages = Config::kStages;
      if constexpr (Config::kSkipEmptyRows) job.stages *= Config::row_tile_has_taps(job.row_tile);
      if constexpr (kSkipBatches) job.batches = Config::live_batches(job.row_tile);
      body(job);
    });
  }

  // The first batch of a stage, from `batch` on, that the job takes; kBatches if there is none.
  static SCE_DEVICE int taken_from(const Job& job, int batch) {
    if constexpr (kSkipBatches) {
      return batch + ptx::lowest_bit((job.batches | 1u << kBatches) >> batch);
    } else {
      return batch;
    }
  }

  static SCE_DEVICE void feed_weights(const Args& args, Shared& shared) {
    RingWriter<Config::kWeightSlots> ring{{&shared.weight_ring}};
    const auto feed = [&](int64_t offset) {
      const int slot = ring.acquire();
      start_copy<Config::kBulkCopy>(shared.weights[slot],
                                    reinterpret_cast<const uint8_t*>(args.packed_weights) + offset,
                                    kWeightSlotBytes, ring.full(), lane_index(), 32);
      ring.template publish<Config::kBulkCopy>(kWeightSlotBytes);
    };
    if constexpr (kResident) {
      feed(0);
    } else {
      for_each_job(args, shared, false, [&](const Job& job) {
        const int64_t first =
            int64_t{job.bundle * Config::kRowTiles + job.row_tile} * kRowTileBytes;
        SCE_NO_UNROLL
        for (int stage = 0; stage < job.stages; ++stage) {
          SCE_NO_UNROLL
          for (int batch = taken_from(job, 0); batch < kBatches; batch = taken_from(job, batch + 1))
            feed(first + (stage * kBatches + batch) * kBatchBytes);
        }
      });
    }
  }

  // One position of kPlanes planes, on its way through registers.
  template <int kPlanes>
  struct Item {
    SCE_DEVICE void read(const Args& args, const Job& job, int stage, int number, int first_plane) {
      site = Config::kSites > 1 ? static_cast<uint32_t>(number) / kHalo : 0;
      unit = number - site * kHalo;
      exists = number < Config::kSites * kHalo;
      const Position at = halo_position<Config>(unit);
      const int known_site = exists ? site : 0;
      const int d = (job.corner.d + at.d) * Config::input_step(0) + Config::site_depth(known_site);
      const int h = (job.corner.h + at.h) * Config::input_step(1) + Config::site_height(known_site);
      const int w = (job.corner.w + at.w) * Config::input_step(2);
      const bool in_plane = exists && within(d, Config::kInputD) && within(h, Config::kInputH);
      SCE_UNROLL
      for (int i = 0; i < 8 * kPlanes; ++i) {
        const int value = 8 * first_plane + i;
        const int residue = value / Config::kStageChannels;
        const int channel =
            stage * (Config::kStageChannels / kPlaces) + value % Config::kStageChannels / kPlaces;
        constexpr int kChannels = Config::kBundleInputs / kPlaces;
        float loaded[1] = {};
        if (i % kPlaces == 0 && residue < Config::kWidthResidues && in_plane &&
            within(w + Config::width_residue(residue), Config::kInputW) &&
            (Config::kBundleInputs % Config::kStageChannels == 0 || channel < kChannels)) {
          Config::read_input(args, job.image, job.bundle * kChannels + channel, d, h,
                             w + Config::width_residue(residue), loaded);
        }
        values[i / 8][i % 8] = loaded[0];
      }
    }

    SCE_DEVICE void write(Shared& shared, int slot, int first_plane, Watch& watch) const {
      SCE_UNROLL
      for (int i = 0; i < kPlanes && first_plane + i < Config::kSitePlanes; ++i) {
        watch.observe(values[i]);
        const auto packed = pack_plane<Config>(values[i]);
        if (exists) ptx::store_shared(&shared.input[slot][site][first_plane + i][unit], packed);
      }
    }

    float values[kPlanes][8];
    int site, unit;
    bool exists;
  };

  static SCE_DEVICE constexpr int stripes_in_a_stage() {
    if constexpr (kDepthwise) {
      return DepthwiseStrip<Config>::kInAStage;
    } else {
      return (Config::kSites * kHalo + 31) / 32;
    }
  }

  // This stripe, and the warp's next kItemsInFlight - 1. It asks for the slot only after its first
  // loads, so that they are under way while the slot is still being read.
  static SCE_DEVICE void load_stripes(const Args& args, Shared& shared, const Job& job, int stage,
                                      int stripe, RingWriter<Config::kInputSlots>& ring,
                                      Watch& watch) {
    if constexpr (kDepthwise) {
      const DepthwiseStrip<Config> strip(args, job, stage, stripe);
      ring.acquire();
      strip.write(args, job, shared.input[ring.slot][0], watch);
    } else {
      constexpr int kItems = Config::kItemsInFlight;
      SCE_UNROLL
      for (int plane = 0; plane < Config::kSitePlanes; plane += Config::kPlanesInFlight) {
        Item<Config::kPlanesInFlight> items[kItems];
        SCE_UNROLL
        for (int i = 0; i < kItems; ++i) {
          items[i].read(args, job, stage, (stripe + i * kLoaderWarps) * 32 + lane_index(), plane);
        }
        if (plane == 0) ring.acquire();
        SCE_UNROLL
        for (int i = 0; i < kItems; ++i) {
          if (i == 0 || stripe + i * kLoaderWarps < stripes_in_a_stage())
            items[i].write(shared, ring.slot, plane, watch);
        }
      }
    }
  }

  static SCE_DEVICE void load_input(const Args& args, Shared& shared, int warp) {
    constexpr int kStripes = stripes_in_a_stage();
    RingWriter<Config::kInputSlots> ring{{&shared.input_ring}};
    Watch watch;
    // Stripes of 32 positions are dealt round the warps without regard to stages, so that the
    // remainder does not always fall on the same warp.
    int stripe = warp;
    for_each_job(args, shared, warp == 0, [&](const Job& job) {
      SCE_NO_UNROLL
      for (int stage = 0; stage < job.stages; ++stage) {
        SCE_NO_UNROLL
        while (stripe < kStripes) {
          load_stripes(args, shared, job, stage, stripe, ring, watch);
          SCE_UNROLL
          for (int i = 0; i < Config::kItemsInFlight; ++i)
            stripe += stripe < kStripes ? kLoaderWarps : 0;
          watch.checkpoint(args.out_of_range);
        }
        stripe -= kStripes;
        if constexpr (kStripes < kLoaderWarps) ring.acquire();
        ptx::fence_async_proxy();
        ring.template publish<false>();
      }
    });
    watch.conclude(args.out_of_range);
  }

  static SCE_DEVICE void consume(const Args& args, Shared& shared, int warp) {
    // Two warpgroups split the rows if the tile has two blocks of them, and else the runs.
    const int row_block = Config::kRowBlocks > 1 ? warp / 4 : 0;
    const int first_run = Config::kRowBlocks > 1 ? 0 : warp / 4 * Config::kRuns;
    RingReader<Config::kInputSlots> inputs{{&shared.input_ring}};
    RingReader<Config::kWeightSlots> weights{{&shared.weight_ring}};
    const Planes all_weights =
        Planes::from(ptx::shared_address(shared.weights) + row_block * 2048, 1024);
    const Planes all_inputs = Planes::from(ptx::shared_address(shared.input));
    if constexpr (kResident) weights.acquire();
    [[maybe_unused]] int meetings = 0;

    for_each_job(args, shared, false, [&](const Job& job) {
      Sums sums;
      sums.clear();
      const int first_batch = taken_from(job, 0);
      const int row_tile = job.bundle * Config::kRowTiles + job.row_tile;
      SCE_NO_UNROLL
      for (int stage = 0; stage < job.stages; ++stage) {
        const Planes b = all_inputs.plus(inputs.acquire() * sizeof(shared.input[0]));
        // A stage has a batch. If the compiler cannot see that, it copies sums that are in flight.
        int batch = first_batch;
        SCE_NO_UNROLL
        do {
          const Planes a = all_weights.plus(
              kBatchBytes * (kResident ? (row_tile * Config::kStages + stage) * kBatches + batch
                                       : weights.acquire()));
          if constexpr (Config::kWgmma && !Config::kBulkCopy) ptx::fence_async_proxy();
          sums.begin();
          SCE_UNROLL
          for (int step = 0; step < Config::kBatchSteps; ++step) {
            const uint32_t word = b.word + Config::step_word(batch * Config::kBatchSteps + step);
            SCE_UNROLL
            for (int run = 0; run < Config::kRuns; ++run) {
              sums.multiply(run, a.plus(step * kStepBytes),
                            Planes{word + Config::run_start(first_run + run)});
            }
          }
          sums.commit();
          if constexpr (!kResident) {
            weights.template release_after_round<Config::kWgmma>(stage * kBatches + batch -
                                                                 first_batch);
          }
          if (Config::kWgmma && batch == first_batch && stage > 0) inputs.release_previous();
          batch = taken_from(job, batch + 1);
        } while (batch < kBatches);
        if constexpr (!Config::kWgmma) inputs.release_latest();
      }
      sums.finish();
      if (Config::kWgmma && job.stages > 0) {
        if constexpr (!kResident) weights.release_latest();
        inputs.release_latest();
      }

      const int slab = (job.row_tile * Config::kRowBlocks + row_block) * 4 + warp % 4;
      if (slab >= Config::kSlabs) return;
      if constexpr (ConvParameters<Config>::kEarlyValue)
        make_early_values<Config>(args, {job, slab}, sums);
      if constexpr (kPools) {
        shared.stores[warp].write(args, job, slab, first_run / Config::kRuns, sums);
      } else if constexpr (kHasRows) {
        SCE_UNROLL
        for (int run = 0; run < Config::kRuns; ++run) {
          shared.stores[warp].write(args, job, slab, warp, Config::run_start(first_run + run),
                                    sums.sums[run], meetings);
        }
      } else if constexpr (Config::kWrites) {
        SCE_UNROLL
        for (int run = 0; run < Config::kRuns; ++run) {
          shared.stores[warp].write(args, job, slab, Config::run_start(first_run + run),
                                    sums.sums[run]);
        }
      }
      if constexpr (Config::kFold != kNoFold) {
        fold_slab<Config>(args, job, slab, first_run, sums, shared.stores[warp]);
      }
    });
  }
};

}  // namespace sce::tensor

namespace sce {

template <class Config>
SCE_DEVICE void tensor_conv(const typename Config::Args& args) {
  tensor::Conv<Config>::run(args);
}

}  // namespace sce

// Matrix product on tensor cores. Consumer warps multiply what the loader has put into its ring,
// and the skeleton that uses this class says what becomes of their sums.
#pragma once

#include "strategy/kernels/matmul/block_scales.cuh"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/tile_loader.cuh"
#include "strategy/kernels/matmul/tile_store.cuh"

namespace sce::tensor {

template <class Config>
class TiledProduct {
  static_assert(kHasParameters<Config, ProductParameters, PanelParameters, RoleParameters,
                               QueueParameters, TiledProductParameters>);
  using Loader = TileLoader<Config>;
  using Shared = typename Loader::Shared;
  using A = typename Loader::A;
  using B = typename Loader::B;
  using Jobs = typename Loader::Jobs;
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
        const uint32_t slot = slots + ring.acquire() * Loader::kSlotBytes;
        if constexpr (Config::kWgmma && !Config::kBulkCopy) ptx::fence_async_proxy();
        const auto a = Operand<A::kLayout>::from(slot + first_block() * kPanelBytes);
        const auto b = Operand<B::kLayout>::from(slot + Loader::kPanelsA * kPanelBytes);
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
        BlockScales<Config, kBlocks> next_scales(
            args, place(job, 0), min_of(job.first_round, A::depth_panels(args) - 1));
        if constexpr (Sums::kCanRestart) recent.clear();
        const bool staggers = Sums::kCanRestart && first_block() > 0;
        int batch = staggers ? (Config::kRoundsPerFlush + 1) / 2 : Config::kRoundsPerFlush;
        SCE_NO_UNROLL
        for (int left = rounds; left > 0; left -= batch, batch = Config::kRoundsPerFlush) {
          if constexpr (!Sums::kCanRestart) recent.clear();
          const BlockScales<Config, kBlocks> scales = next_scales;
          next_scales = {args, place(job, 0), job.end_round - max_of(left - 1, 1)};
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
      shared.ring.init(Loader::kFillingWarps, kTileWarps * kCluster);
      shared.queue.init(Loader::kFillingWarps + Loader::kConsumerWarps);
    }
    if (warp_index() == Loader::kConsumerWarps) Loader::make_maps(args, shared);
    sync_team();
    split_roles<Config>([&](int warp) { Loader::produce(args, shared, warp); },
                        [&](int warp) {
                          take_jobs(args, {shared, warp}, consume);
                        });
    // The peer may still be arriving on this block's barriers.
    if constexpr (kCluster > 1) sync_team();
  }

 private:
  static SCE_DEVICE void sync_team() {
    if constexpr (kCluster > 1) {
      ptx::sync_cluster();
    } else {
      sync_block();
    }
  }

  // With ping-pong, a consumer passes over the other's jobs, and their slots.
  template <class Consume>
  static SCE_DEVICE void take_jobs(const Args& args, Consumer consumer, Consume& consume) {
    bool has_next = consumer.warp < 4;
    if (kPingPong && !has_next) consumer.pass_turn();
    consumer.shared.queue.for_each(args, Jobs::count(args), false, [&](uint32_t number) {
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
};

}  // namespace sce::tensor

// Pools a warp's sums of a convolution, and writes the windows' results.
//
// The rows of a tile start eight positions apart, so a thread holds the same columns of each, and
// merges a window's depth and height in its registers. So it does a pair along the width, and a
// pair of phases. The rest of a window meets in shared memory, where lanes also turn to follow the
// width.
#pragma once

#include "strategy/kernels/conv/conv_store.cuh"
#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/fold.cuh"

namespace sce::tensor {

template <class Config>
class alignas(16) StorePooled {
  static_assert(kHasParameters<Config, ConvPoolParameters>);

 public:
  using Args = typename Config::Args;
  using Sums = ConvSums<Config>;

  // `part` says which of the tile's parts these sums are.
  SCE_DEVICE void write(const Args& args, const ConvJob& job, int slab, int part, Sums& sums) {
    const SlabOutputs<Config> outputs(job, slab);
    const Position corner = {
        (job.corner.d + part * (Config::kTileD - Config::kPartD)) / Config::kPoolD,
        (job.corner.h + part * (Config::kTileH - Config::kPartH)) / Config::kPoolH,
        job.corner.w / Config::kPoolW};
    SCE_UNROLL
    for (int d = 0; d < Config::kPartD / Config::kPoolD; ++d) {
      SCE_UNROLL
      for (int h = 0; h < Config::kPartH / Config::kPoolH; ++h) {
        if (corner.d + d >= Config::kOutputD || corner.h + h >= Config::kOutputH) continue;
        SCE_UNROLL
        for (int w = 0; w < Config::kTileW; w += kSpan) {
          stage(sums, {d * Config::kPoolD, h * Config::kPoolH, w});
          write_staged(args, outputs, {corner.d + d, corner.h + h, corner.w + w / Config::kPoolW},
                       min_of(kSpan, Config::kTileW - w) / Config::kPoolW);
        }
      }
    }
  }

 private:
  using Merger = Tally<Config::kPoolIsSum ? kFoldSum : kFoldMax>;

  // A thread's two rows are two phases of one channel, if there are phases.
  static constexpr int kRows = Config::kSlabChannels == 16 ? 16 : 8;
  static constexpr int kPair = Config::kPoolW % 2 == 0 ? 2 : 1;
  static constexpr int kColumns = 512 / kRows;
  // The positions that are staged at a time: whole windows, and whole eights.
  static constexpr int kSpan =
      kColumns * kPair / (Config::kPoolW == 3 ? 4 : 1) * (Config::kPoolW == 3 ? 3 : 1);

  static constexpr int lanes_for(int windows) {
    return windows <= 1 ? 1 : 2 * lanes_for((windows + 1) / 2);
  }
  static constexpr int kLanes = lanes_for(min_of(kSpan, Config::kTileW) / Config::kPoolW);

  // The first of a thread's four registers for the eight positions from `at` on.
  static SCE_DEVICE int register_of(const Position& at) {
    const int unit = (at.d * Config::kHaloH + at.h) * Config::kHaloW + at.w;
    int column = 0;
    SCE_UNROLL
    for (int run = 0; run < Config::kRuns; ++run) {
      if (unit >= Config::run_start(run))
        column = run * Config::kRunLength + unit - Config::run_start(run);
    }
    return column / 2;
  }

  SCE_DEVICE void stage(Sums& sums, const Position& first) {
    const int lane = lane_index();
    ptx::sync_warp();
    SCE_UNROLL
    for (int w = 0; w < kSpan; w += 8) {
      if (first.w + w >= Config::kTileW) continue;
      float merged[4];
      SCE_UNROLL
      for (int row = 0; row < Config::kPoolD * Config::kPoolH; ++row) {
        const int from = register_of(
            {first.d + row / Config::kPoolH, first.h + row % Config::kPoolH, first.w + w});
        SCE_UNROLL
        for (int i = 0; i < 4; ++i)
          merged[i] = row == 0 ? sums.at(from + i) : Merger::merge(merged[i], sums.at(from + i));
      }
      SCE_UNROLL
      for (int half = 0; half < kRows / 8; ++half) {
        float pair[2];
        SCE_UNROLL
        for (int i = 0; i < 2; ++i)
          pair[i] = kRows == 16 ? merged[2 * half + i] : Merger::merge(merged[i], merged[2 + i]);
        float* to = &staged_[lane / 4 + 8 * half][(w + lane % 4 * 2) / kPair];
        if constexpr (kPair == 2) {
          *to = Merger::merge(pair[0], pair[1]);
        } else {
          ptx::store_shared(ptx::as_vector<2>(to), {pair[0], pair[1]});
        }
      }
    }
    ptx::sync_warp();
  }

  SCE_DEVICE void write_staged(const Args& args, const SlabOutputs<Config>& outputs,
                               const Position& first, int windows) const {
    constexpr int kWidth = Config::kPoolW / kPair;
    SCE_UNROLL
    for (uint32_t pass = 0; pass < Config::kSlabChannels * kLanes; pass += kWarpSize) {
      const int window = (pass + lane_index()) % kLanes;
      const int own = (pass + lane_index()) / kLanes;
      if (window >= windows || first.w + window >= Config::kOutputW ||
          own >= Config::kSlabChannels || !outputs.has(own)) {
        continue;
      }
      float total[1];
      SCE_UNROLL
      for (int i = 0; i < kRows / Config::kSlabChannels * kWidth; ++i) {
        const float value =
            staged_[i / kWidth * Config::kSlabChannels + own][window * kWidth + i % kWidth];
        total[0] = i == 0 ? value : Merger::merge(total[0], value);
      }
      Config::write(args, outputs.job.image, outputs.channel(own), first.d, first.h,
                    first.w + window, total);
    }
  }

  // The padding keeps the rows that a warp stages at once in different banks.
  float staged_[kRows][kColumns + 8 / kPair];
};

}  // namespace sce::tensor

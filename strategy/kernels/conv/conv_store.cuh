// Writes a warp's sums of a convolution. Lanes follow the output's width, through the phases of one
// grid position and on to the next.
#pragma once

#include "strategy/device/math.cuh"
#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/accumulator.cuh"

namespace sce::tensor {

template <class Config, ByteType kType = ConvLayoutParameters<Config>::kInTf32 ? kTf32 : kNotBytes>
using ConvSums = Accumulator<Config, Config::kRuns, Config::kRunLength, kType, kType>;

struct Position {
  int d, h, w;
};

struct ConvJob {
  int image, bundle, row_tile;
  Position corner;   // On the grid.
  int stages;        // None where no tap reaches these rows.
  uint32_t batches;  // With kSkipBatches, a bit for each of a stage that has taps for these rows.
};

SCE_DEVICE bool within(int at, uint32_t extent) { return static_cast<uint32_t>(at) < extent; }

template <class Config>
SCE_DEVICE Position halo_position(uint32_t unit) {
  return {static_cast<int>(unit / (Config::kHaloH * Config::kHaloW)),
          static_cast<int>(unit / Config::kHaloW % Config::kHaloH),
          static_cast<int>(unit % Config::kHaloW)};
}

// Where a slab's sums go.
template <class Config>
struct SlabOutputs {
  using Axes = ConvAxisParameters<Config>;

  SCE_DEVICE SlabOutputs(const ConvJob& job, int slab)
      : job(job),
        phase(slab / Config::kSlabsPerPhase),
        first(slab % Config::kSlabsPerPhase * Config::kSlabChannels) {}

  // The output of a position's first width phase. False if its row is halo or past the edge.
  SCE_DEVICE bool locate(const Position& at, Position& output) const {
    output = {(job.corner.d + at.d) * Config::phases(0) + phase / Config::phases(1) - Axes::kLeadD,
              (job.corner.h + at.h) * Config::phases(1) + phase % Config::phases(1) - Axes::kLeadH,
              (job.corner.w + at.w) * Config::kWidthPhases - Axes::kLeadW};
    return at.d < Config::kTileD && at.h < Config::kTileH && within(output.d, Config::kOutputD) &&
           within(output.h, Config::kOutputH);
  }

  // The output number `along` from a unit on, counting every width phase. False if there is none.
  SCE_DEVICE bool locate_lane(int first_unit, uint32_t along, Position& output) const {
    const Position at = halo_position<Config>(first_unit + along / Config::kWidthPhases);
    const bool inside = locate(at, output);
    output.w += along % Config::kWidthPhases;
    return inside && at.w < Config::kTileW && within(output.w, Config::kOutputW);
  }

  SCE_DEVICE bool has(int i) const {
    return Config::kBundleOutputs % Config::kSlabChannels == 0 ||
           first + i < Config::kBundleOutputs;
  }
  SCE_DEVICE int channel(int i) const { return job.bundle * Config::kBundleOutputs + first + i; }

  const ConvJob& job;
  const int phase;
  const int first;
};

// Does the part of the epilogue that no position enters, while a thread's sums are of two channels
// only, so that what depends on the channel is loaded and worked out twice, and not for each sum.
template <class Config, class Sums>
SCE_DEVICE void make_early_values(const typename Config::Args& args,
                                  const SlabOutputs<Config>& outputs, Sums& sums) {
  SCE_UNROLL
  for (int i = 0; i < Config::kRuns * Config::kRunLength / 2; ++i) {
    const int row = lane_index() / 4 + i / 2 % 2 * 8;
    const int own = ConvLayoutParameters<Config>::kPools ? row % Config::kSlabChannels
                                                         : row / Config::kWidthPhases;
    const bool exists = own < Config::kSlabChannels && outputs.has(own);
    const float sum[1] = {sums.at(i)};
    float value[1];
    Config::early_value(args, outputs.job.image, outputs.channel(exists ? own : 0), sum, value);
    sums.at(i) = value[0];
  }
}

// 32 positions of all the slab's channels at a time.
template <class Config>
class StoreByColumns {
 public:
  SCE_DEVICE void write(const typename Config::Args& args, const ConvJob& job, int slab,
                        int first_unit, const float* sums) {
    SCE_UNROLL
    for (int column = 0; column < Config::kRunLength; column += TurningTile::kColumns) {
      tile_.fill(sums + column / 2);
      write_tile(args, {job, slab}, first_unit + column);
    }
  }

  SCE_DEVICE TurningTile& tile() { return tile_; }

 private:
  SCE_DEVICE void write_tile(const typename Config::Args& args, const SlabOutputs<Config>& outputs,
                             int first_unit) const {
    constexpr uint32_t kPhases = Config::kWidthPhases;
    SCE_NO_UNROLL
    for (uint32_t pass = 0; pass < kPhases; ++pass) {
      const uint32_t along = 32 * pass + lane_index();
      Position to;
      if (!outputs.locate_lane(first_unit, along, to)) continue;
      SCE_UNROLL
      for (int i = 0; i < Config::kSlabChannels; ++i) {
        const float sum[1] = {tile_.values[i * kPhases + along % kPhases][along / kPhases]};
        if (outputs.has(i)) {
          Config::write(args, outputs.job.image, outputs.channel(i), to.d, to.h, to.w, sum);
        }
      }
    }
  }

  TurningTile tile_;
};

// A whole run of four matrix rows at a time, so that each output row is written without a break.
// Where rows do not start on a cache line, memory then sees far fewer partly written lines.
template <class Config>
class alignas(16) StoreByRows {
 public:
  SCE_DEVICE void write(const typename Config::Args& args, const ConvJob& job, int slab,
                        int first_unit, const float* sums) {
    const int lane = lane_index();
    SCE_UNROLL
    for (int half = 0; half < 2; ++half) {
      SCE_NO_UNROLL
      for (int quarter = 0; quarter < 2; ++quarter) {
        ptx::sync_warp();
        if (lane / 16 == quarter) {
          SCE_UNROLL
          for (int j = 0; j < Config::kRunLength / 8; ++j) {
            ptx::store_shared(ptx::as_vector<2>(&values_[lane / 4 % kRows][8 * j + lane % 4 * 2]),
                              {sums[4 * j + 2 * half], sums[4 * j + 2 * half + 1]});
          }
        }
        ptx::sync_warp();
        write_rows(args, {job, slab}, (2 * half + quarter) * kChannels, first_unit);
      }
    }
  }

 private:
  static constexpr int kRows = 4;
  static constexpr int kPhases = Config::kWidthPhases;
  static constexpr int kChannels = kRows / kPhases;

  SCE_DEVICE void write_rows(const typename Config::Args& args, const SlabOutputs<Config>& outputs,
                             int first_channel, int first_unit) const {
    constexpr int kPositions =
        Config::kTileW < Config::kRunLength ? Config::kTileW : Config::kRunLength;
    constexpr int kPasses = (kPositions * kPhases + 31) / 32 + Config::kAlignLines;
    const int image = outputs.job.image;
    // `start` is where a row of the tile begins, counted from the run's first position.
    SCE_NO_UNROLL
    for (int start = -(first_unit % Config::kHaloW); start < Config::kRunLength;
         start += Config::kHaloW) {
      Position to;
      if (!outputs.locate(halo_position<Config>(first_unit + start), to)) continue;
      const int skipped = math::maximum(-start, 0);
      const int positions = math::minimum<int>(Config::kTileW, Config::kRunLength - start);
      const int count =
          math::minimum<int>(positions * kPhases, Config::kOutputW - to.w) - skipped * kPhases;
      if (count <= 0) continue;
      to.w += skipped * kPhases;
      const int unreal = ConvAxisParameters<Config>::kLeadW > 0 ? math::maximum(-to.w, 0) : 0;
      SCE_UNROLL
      for (int i = 0; i < kChannels; ++i) {
        if (!outputs.has(first_channel + i)) continue;
        const int channel = outputs.channel(first_channel + i);
        int in_line[1] = {};
        if constexpr (Config::kAlignLines) {
          Config::offset_in_line(args, image, channel, to.d, to.h, to.w + unreal, in_line);
        }
        const int along = lane_index() + unreal - in_line[0];
        // The mask and the shift round down, also below zero.
        const float* from = &values_[i * kPhases + (along & (kPhases - 1))][start + skipped] +
                            (along >> kPhases / 2);
        SCE_UNROLL
        for (int pass = 0; pass < kPasses; ++pass) {
          if (!within(along + 32 * pass - unreal, count - unreal)) continue;
          const float sum[1] = {from[32 / kPhases * pass]};
          Config::write(args, image, channel, to.d, to.h, to.w + along + 32 * pass, sum);
        }
      }
    }
  }

  float values_[kRows][Config::kRunLength + 8];
};

template <class Config>
using ConvStore = Conditional<Config::kStoreRows, StoreByRows<Config>, StoreByColumns<Config>>;

}  // namespace sce::tensor

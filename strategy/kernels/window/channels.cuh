// Pooling and depthwise convolution of images whose channels are contiguous. The lanes of a warp
// take neighbouring channels of one tile of outputs, and each keeps its tile in registers.
#pragma once

#include "strategy/kernels/window/axis.cuh"
#include "strategy/kernels/window/parameters.cuh"

namespace sce::window {

template <class Config>
class ChannelTile {
  static_assert(kHasParameters<Config, ChannelTileParameters>);
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  using Rows = typename Config::Rows;
  using Columns = typename Config::Columns;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kHeight = Config::kTileRows;
  static constexpr int kLength = Config::kTileColumns;
  static constexpr int kBlockChannels = Config::kLanes * kWidth;
  static constexpr int kTaps = Rows::kTaps * Columns::kTaps;
  using Values = float[kWidth];
  // The padding spreads one channel's taps over the banks.
  using Weights = float[kTaps][kBlockChannels + kWidth];

 public:
  static SCE_DEVICE void run(const Args& args) {
    constexpr int kGroups = ceil_div(Config::kChannels, kBlockChannels);
    constexpr int kAcross = ceil_div(Columns::kOutput, kLength);
    constexpr int kDown = ceil_div(Rows::kOutput, kHeight);
    const int first_channel = block_index() % kGroups * kBlockChannels;
    if constexpr (Config::kWeighted) stage_weights(args, first_channel);
    const Index tile = Index(block_index() / kGroups) * (Config::kBlockThreads / Config::kLanes) +
                       Index(thread() / Config::kLanes);
    const Index image = tile / (kAcross * kDown);
    const int top = tile / kAcross % kDown * kHeight;
    const int left = tile % kAcross * kLength;
    const int channel = first_channel + thread() % Config::kLanes * kWidth;
    if (image >= Config::kImages || channel >= Config::kChannels) return;

    Values results[kHeight][kLength];
    SCE_UNROLL
    for (int i = 0; i < kHeight * kLength; ++i) reset(results[i / kLength][i % kLength]);
    SCE_UNROLL
    for (int row = 0; row < (kHeight - 1) * Rows::kStride + Rows::kSpan; ++row) {
      Values line[(kLength - 1) * Columns::kStride + Columns::kSpan];
      read(args, image, channel, top * Rows::kStride + row, left * Columns::kStride, line);
      SCE_UNROLL
      for (int output = 0; output < kHeight; ++output) {
        const int reach = row - output * Rows::kStride;
        if (reach < 0 || reach >= Rows::kSpan || reach % Rows::kDilation != 0) continue;
        apply_row(reach / Rows::kDilation, line, results[output]);
      }
    }
    SCE_UNROLL
    for (int i = 0; i < kHeight * kLength; ++i) {
      const int row = top + i / kLength;
      const int column = left + i % kLength;
      if ((Rows::kOutput % kHeight == 0 || row < Rows::kOutput) &&
          (Columns::kOutput % kLength == 0 || column < Columns::kOutput)) {
        Config::write(args, image, channel, 0, row, column, results[i / kLength][i % kLength]);
      }
    }
  }

 private:
  static SCE_DEVICE uint32_t thread() { return thread_index(); }

  static SCE_DEVICE void reset(Values& values) {
    SCE_UNROLL
    for (float& value : values) value = identity<Config>();
  }

  // In memory a channel's taps are neighbours, and here a tap's channels.
  static SCE_DEVICE void stage_weights(const Args& args, int first_channel) {
    SCE_UNROLL
    for (int first = 0; first < kTaps * kBlockChannels; first += Config::kBlockThreads) {
      const uint32_t at = min_of(first + thread(), uint32_t{kTaps * kBlockChannels - 1});
      const int channel = min_of(first_channel + int(at / kTaps), Config::kChannels - 1);
      float weight[1];
      Config::weight(args, channel, 0, at % kTaps / Columns::kTaps, at % Columns::kTaps, weight);
      if (at == first + thread()) {
        ptx::store_shared(&(*shared_memory<Weights>())[at % kTaps][at / kTaps], weight[0]);
      }
    }
    sync_block();
  }

  // Positions count from the padding's start. The compiler drops the positions that no tap reads.
  template <int kCount>
  static SCE_DEVICE void read(const Args& args, Index image, int channel, int row, int left,
                              Values (&line)[kCount]) {
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) Config::read(args, image, channel, 0, row, left + i, line[i]);
  }

  static SCE_DEVICE void apply_row(int tap_row, const Values* line, Values (&results)[kLength]) {
    SCE_UNROLL
    for (int tap = 0; tap < Columns::kTaps; ++tap) {
      Vector<float, min_of(kWidth, 4)> weights[ceil_div(kWidth, 4)];
      if constexpr (Config::kWeighted) {
        const float* own = &(*shared_memory<Weights>())[tap_row * Columns::kTaps + tap]
                                                       [thread() % Config::kLanes * kWidth];
        SCE_UNROLL
        for (int i = 0; i < kWidth; i += 4) {
          weights[i / 4] = ptx::load_shared(ptx::as_vector<min_of(kWidth, 4)>(own + i));
        }
      }
      SCE_UNROLL
      for (int i = 0; i < kLength * kWidth; ++i) {
        const int lane = i % kWidth;
        float value = line[i / kWidth * Columns::kStride + tap * Columns::kDilation][lane];
        if constexpr (Config::kWeighted) value *= weights[lane / 4][lane % 4];
        results[i / kWidth][lane] = combine<Config>(results[i / kWidth][lane], value);
      }
    }
  }
};

template <class Config>
SCE_DEVICE void channel_tiles(const typename Config::Args& args) {
  ChannelTile<Config>::run(args);
}

}  // namespace sce::window

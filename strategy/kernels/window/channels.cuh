// Pooling and depthwise convolution of images whose channels are contiguous. The lanes of a warp
// take neighbouring channels of one strip of outputs. Each goes down its strip, reads every input
// row once, and adds it to all the output rows that it reaches.
#pragma once

#include "strategy/kernels/window/axis.cuh"
#include "strategy/kernels/window/parameters.cuh"

namespace sce::window {

template <class Config>
class ChannelStrip {
  static_assert(kHasParameters<Config, ChannelStripParameters>);
  using Args = typename Config::Args;
  using Index = typename Config::Index;
  using Rows = typename Config::Rows;
  using Columns = typename Config::Columns;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kHeight = Config::kStripRows;
  static constexpr int kLength = Config::kStripColumns;
  static constexpr int kBlockChannels = Config::kLanes * kWidth;
  static constexpr int kTaps = Rows::kTaps * Columns::kTaps;
  // A step reads the rows from one output's window to the next one's, and these outputs are open.
  static constexpr int kStepRows = Rows::kStride < Rows::kSpan ? Rows::kStride : Rows::kSpan;
  static constexpr int kOpen = ceil_div(Rows::kSpan, Rows::kStride);
  static constexpr int kReach = (kLength - 1) * Columns::kStride + Columns::kSpan;
  using Values = float[kWidth];
  struct Lines {
    Values values[kStepRows][kReach];
  };

 public:
  static SCE_DEVICE void run(const Args& args) {
    constexpr int kGroups = ceil_div(Config::kChannels, kBlockChannels);
    constexpr int kAcross = ceil_div(Columns::kOutput, kLength);
    constexpr int kDown = ceil_div(Rows::kOutput, kHeight);
    const int first_channel = block_index() % kGroups * kBlockChannels;
    const Index strip = Index(block_index() / kGroups) * (Config::kBlockThreads / Config::kLanes) +
                        Index(thread() / Config::kLanes);
    const Index image = strip / (kAcross * kDown);
    const int top = strip / kAcross % kDown * kHeight;
    const int left = strip % kAcross * kLength;
    const int channel = first_channel + thread() % Config::kLanes * kWidth;
    Values weights[kTaps];
    if constexpr (Config::kWeighted) load_weights(args, first_channel, weights);
    if (image >= value_of(args, Config::kImages) || channel >= Config::kChannels) return;

    Values open[kOpen][kLength] = {};  // Those of the step's own row first, and then earlier ones.
    Lines lines = read(args, image, channel, top, left);
    const int end = min_of(top + kHeight, Rows::kOutput) + kOpen - 1;
    SCE_NO_UNROLL
    for (int step = top; step < end; ++step) {
      const Lines next = read(args, image, channel, step + 1, left);
      SCE_UNROLL
      for (int age = kOpen - 1; age >= 0; --age) {
        SCE_UNROLL
        for (int i = 0; i < kLength * kWidth; ++i) {
          const float before =
              age == 0 ? identity<Config>() : open[age - (age > 0)][i / kWidth][i % kWidth];
          open[age][i / kWidth][i % kWidth] =
              apply(lines, weights, age, i / kWidth, i % kWidth, before);
        }
      }
      const int row = step - (kOpen - 1);
      SCE_UNROLL
      for (int i = 0; i < kLength; ++i) {
        if (row >= top && (Columns::kOutput % kLength == 0 || left + i < Columns::kOutput)) {
          Config::write(args, image, channel, 0, row, left + i, open[kOpen - 1][i]);
        }
      }
      lines = next;
    }
  }

 private:
  static SCE_DEVICE uint32_t thread() { return thread_index(); }

  // In memory a channel's taps are neighbours, so they pass through shared memory.
  static SCE_DEVICE void load_weights(const Args& args, int first_channel,
                                      Values (&weights)[kTaps]) {
    constexpr int kPitch = kTaps | 1;
    float* staged = shared_memory<float>();
#pragma unroll 4
    for (uint32_t at = thread(); at < kTaps * kBlockChannels; at += Config::kBlockThreads) {
      const int channel = min_of(first_channel + int(at / kTaps), Config::kChannels - 1);
      float weight[1];
      Config::weight(args, channel, 0, at % kTaps / Columns::kTaps, at % Columns::kTaps, weight);
      ptx::store_shared(staged + at / kTaps * kPitch + at % kTaps, weight[0]);
    }
    sync_block();
    const float* own = staged + thread() % Config::kLanes * kWidth * kPitch;
    SCE_UNROLL
    for (int i = 0; i < kTaps * kWidth; ++i) {
      weights[i % kTaps][i / kTaps] = ptx::load_shared(own + i / kTaps * kPitch + i % kTaps);
    }
  }

  // Positions count from the padding's start. The compiler drops those that no tap reads.
  static SCE_DEVICE Lines read(const Args& args, Index image, int channel, int step, int left) {
    Lines lines;
    SCE_UNROLL
    for (int i = 0; i < kStepRows * kReach; ++i) {
      Config::read(args, image, channel, 0, step * Rows::kStride + i / kReach,
                   left * Columns::kStride + i % kReach, lines.values[i / kReach][i % kReach]);
    }
    return lines;
  }

  // Adds a step's rows to an output whose window began `age` steps ago.
  static SCE_DEVICE float apply(const Lines& lines, const Values (&weights)[kTaps], int age,
                                int column, int lane, float result) {
    SCE_UNROLL
    for (int i = 0; i < kStepRows * Columns::kTaps; ++i) {
      const int row = i / Columns::kTaps;
      const int tap = i % Columns::kTaps;
      const int reach = age * Rows::kStride + row;
      if (reach >= Rows::kSpan || reach % Rows::kDilation != 0) continue;
      float value = lines.values[row][column * Columns::kStride + tap * Columns::kDilation][lane];
      if constexpr (Config::kWeighted) {
        value *= weights[reach / Rows::kDilation * Columns::kTaps + tap][lane];
      }
      result = combine<Config>(result, value);
    }
    return result;
  }
};

template <class Config>
SCE_DEVICE void channel_strips(const typename Config::Args& args) {
  ChannelStrip<Config>::run(args);
}

}  // namespace sce::window

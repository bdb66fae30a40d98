// The loader of a pointwise convolution that computes the depthwise one before it.
#pragma once

#include "strategy/kernels/conv/conv_operands.cuh"
#include "strategy/kernels/conv/conv_store.cuh"

namespace sce::tensor {

// A warp's share of one plane: a few rows of 32 positions. It loads each input once, and lanes pass
// theirs to their neighbours. What belongs to a channel is loaded by one lane, together with the
// inputs, so that the strip waits for memory once.
template <class Config>
class DepthwiseStrip {
  static_assert(kHasParameters<Config, ConvDepthwiseParameters>);
  static_assert(Config::kSites == 1 && Config::kHaloD == 1 && Config::kBundles == 1);
  using Args = typename Config::Args;
  static constexpr int kRows = Config::kStripRows;
  static constexpr int kAcross = (Config::kHaloW + 31) / 32;

 public:
  static constexpr int kInAStage =
      kAcross * ((Config::kHaloH + kRows - 1) / kRows) * Config::kSitePlanes;

  SCE_DEVICE DepthwiseStrip(const Args& args, const ConvJob& job, int stage, uint32_t number)
      : plane_(number / kAcross % Config::kSitePlanes),
        top_(number / kAcross / Config::kSitePlanes * kRows),
        column_(number % kAcross * 32 + lane_index()),
        first_channel_((stage * Config::kSitePlanes + plane_) * kChannels) {
    const int lane = lane_index();
    const int h = job.corner.h + top_ - Config::kPaddingH;
    const int w = job.corner.w + column_ - Config::kPaddingW;
    SCE_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const auto load = [&](bool wanted, int row, int column) {
        float loaded[1] = {};
        if (wanted && has(c) && within(row, Config::kSourceH) && within(column, Config::kSourceW))
          Config::read_input(args, job.image, first_channel_ + c, 0, row, column, loaded);
        return loaded[0];
      };
      SCE_UNROLL
      for (int line = 0; line < kLines; ++line) lines_[c][line] = load(true, h + line, w);
      if constexpr (kBeyond > 0) {
        beyond_[c] =
            load(lane < kLines * kBeyond, h + lane / kBeyond, w - lane + 32 + lane % kBeyond);
      }
    }
    const int channel = channel_of(lane % kChannels);
    SCE_UNROLL
    for (int i = 0; i < kTaps; ++i)
      Config::read_tap(args, channel, 0, i / Config::kTapsW, i % Config::kTapsW, taps_[i]);
    Config::read_channel_terms(args, job.image, channel, terms_[0], terms_[1], terms_[2], terms_[3],
                               terms_[4]);
  }

  template <class Watch>
  SCE_DEVICE void write(const Args& args, const ConvJob& job,
                        Packed<8> (&planes)[Config::kSitePlanes][Config::kPlaneUnits],
                        Watch& watch) const {
    const int h = job.corner.h + top_, w = job.corner.w + column_;
    float values[kRows][8] = {};
    SCE_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      float sums[kRows][1] = {};
      convolve(c, sums);
      float terms[kMostChannelTerms][1] = {};
      SCE_UNROLL
      for (int i = 0; i < Config::kChannelTerms; ++i) terms[i][0] = ptx::shuffle(terms_[i][0], c);
      SCE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const bool exists = has(c) && h + row < Config::kInputH && w < Config::kInputW;
        float value[1];
        Config::finish_input(args, job.image, channel_of(c), 0, exists ? h + row : 0,
                             exists ? w : 0, sums[row], terms[0], terms[1], terms[2], terms[3],
                             terms[4], value);
        values[row][c * kPlacesOfAValue<Config>] = exists ? value[0] : 0;
      }
    }
    SCE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      watch.observe(values[row]);
      if (top_ + row < Config::kHaloH && column_ < Config::kHaloW) {
        ptx::store_shared(&planes[plane_][(top_ + row) * Config::kHaloW + column_],
                          pack_plane<Config>(values[row]));
      }
    }
  }

 private:
  static constexpr int kChannels = 8 / kPlacesOfAValue<Config>;
  static constexpr int kTaps = Config::kTapsH * Config::kTapsW;
  static constexpr int kLines = kRows + Config::kTapsH - 1;
  static constexpr int kBeyond = Config::kTapsW - 1;  // Columns that are read past the 32.
  static_assert(kLines * kBeyond <= 32);

  SCE_DEVICE bool has(int c) const {
    return Config::kBundleInputs % Config::kStageChannels == 0 ||
           first_channel_ + c < Config::kBundleInputs / kPlacesOfAValue<Config>;
  }

  SCE_DEVICE int channel_of(int c) const { return has(c) ? first_channel_ + c : 0; }

  SCE_DEVICE void convolve(int c, float (&sums)[kRows][1]) const {
    const int lane = lane_index();
    float taps[kTaps];
    SCE_UNROLL
    for (int i = 0; i < kTaps; ++i) taps[i] = ptx::shuffle(taps_[i][0], c);
    SCE_UNROLL
    for (int line = 0; line < kLines; ++line) {
      const float own = lines_[c][line];
      const float beyond = kBeyond > 0 ? ptx::shuffle(beyond_[c], (line * kBeyond + lane) % 32) : 0;
      SCE_UNROLL
      for (int across = 0; across < Config::kTapsW; ++across) {
        const float input =
            across == 0 ? own : ptx::shuffle(lane < across ? beyond : own, (lane + across) % 32);
        SCE_UNROLL
        for (int down = 0; down < Config::kTapsH; ++down) {
          if (within(line - down, kRows))
            sums[line - down][0] += input * taps[down * Config::kTapsW + across];
        }
      }
    }
  }

  const int plane_, top_, column_, first_channel_;
  float lines_[kChannels][kLines];
  float beyond_[kChannels];
  float taps_[kTaps][1];
  float terms_[kMostChannelTerms][1];
};

}  // namespace sce::tensor

// Folds a warp's sums of a convolution into slots.
#pragma once

#include "strategy/kernels/conv/conv_store.cuh"
#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/fold.cuh"

namespace sce::tensor {

// For a slot and a value that do not depend on the position. The sums stay in their registers,
// where a thread has two rows, and so two pairs of a channel and a width phase.
template <class Config>
class FoldByChannel {
 public:
  SCE_DEVICE FoldByChannel(const ConvJob& job, int slab) : outputs_(job, slab) {
    totals_[0] = totals_[1] = Tally().total();
  }

  SCE_DEVICE void add(const typename Config::Args& args, int first_unit, const float* sums) {
    Tally tallies[2];
    SCE_UNROLL
    for (int column = 0; column < Config::kRunLength; column += kWarpSize) {
      const Position at = halo_position<Config>(first_unit + column + lane_index());
      Position to;
      const bool inside = outputs_.locate(at, to) && at.w < Config::kTileW;
      uint32_t valid[2] = {};
      SCE_UNROLL
      for (int phase = 0; phase < kPhases; ++phase) {
        const uint32_t columns = ptx::ballot(inside && within(to.w + phase, Config::kOutputW));
        SCE_UNROLL
        for (int half = 0; half < 2; ++half) {
          if (row(half) % kPhases == phase) valid[half] = columns >> lane_index() % 4 * 2;
        }
      }
      SCE_UNROLL
      for (int half = 0; half < 2; ++half) {
        float values[8];
        SCE_UNROLL
        for (int i = 0; i < 8; ++i) {
          const float sum[1] = {sums[column / 2 + i / 2 * 4 + 2 * half + i % 2]};
          float value[1];
          Config::fold(args, outputs_.job.image, channel(half), 0, 0, 0, sum, slots_[half], value);
          values[i] = value[0];
        }
        const uint32_t own = valid[half] & 0x03030303;  // Two columns of each eight.
        const auto is_valid = [&](int i) { return (own >> (i / 2 * 8 + i % 2) & 1) != 0; };
        if constexpr (Config::kFold == kFoldMoments) {
          tallies[half].add_all(values, is_valid, ptx::count_bits(own));
        } else {
          SCE_UNROLL
          for (int i = 0; i < 8; ++i) tallies[half].add(values[i], is_valid(i));
        }
      }
    }
    SCE_UNROLL
    for (int half = 0; half < 2; ++half)
      totals_[half] = Tally::merge(totals_[half], tallies[half].total());
  }

  SCE_DEVICE void commit(const typename Config::Args& args) const {
    SCE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int slot = exists(half) ? slots_[half][0] : -1;
      SlotRuns<Config, kPhases % 2 == 0 ? 8 : 4>(slot).commit(args, slot, totals_[half]);
    }
  }

 private:
  using Tally = tensor::Tally<Config::kFold>;
  static constexpr int kPhases = Config::kWidthPhases;

  static SCE_DEVICE int row(int half) { return lane_index() / 4 + 8 * half; }
  SCE_DEVICE bool exists(int half) const {
    return row(half) / kPhases < Config::kSlabChannels && outputs_.has(row(half) / kPhases);
  }
  SCE_DEVICE int channel(int half) const {
    return outputs_.channel(exists(half) ? row(half) / kPhases : 0);
  }

  const SlabOutputs<Config> outputs_;
  typename Tally::Total totals_[2];
  int slots_[2][1];
};

// For any slot. Lanes follow the output's width, and each goes through the slab's channels.
template <class Config>
SCE_DEVICE void fold_by_position(const typename Config::Args& args,
                                 const SlabOutputs<Config>& outputs, int first_unit,
                                 const TurningTile& tile) {
  constexpr uint32_t kPhases = Config::kWidthPhases;
  SCE_NO_UNROLL
  for (uint32_t pass = 0; pass < kPhases; ++pass) {
    const uint32_t along = 32 * pass + lane_index();
    Position to;
    const bool inside = outputs.locate_lane(first_unit, along, to);
    if (!ptx::vote_any(inside)) continue;
    if (!inside) to = {};
    const auto take = [&](int i, auto& tally) {
      const float sum[1] = {tile.values[i * kPhases + along % kPhases][along / kPhases]};
      int slot[1];
      float value[1];
      Config::fold(args, outputs.job.image, outputs.channel(i), to.d, to.h, to.w, sum, slot, value);
      tally.add(value[0], true);
      return inside ? slot[0] : -1;
    };
    using Tally = tensor::Tally<Config::kFold>;
    Tally first;
    const int first_slot = take(0, first);
    const SlotRuns<Config, Config::kFoldLanes> runs(first_slot);
    if constexpr (Config::kFoldAcrossChannels) {
      SCE_UNROLL
      for (int i = 1; i < Config::kSlabChannels; ++i) {
        if (outputs.has(i)) take(i, first);
      }
      runs.commit(args, first_slot, first.total());
    } else {
      constexpr int kBatch = min_of(Config::kSlabChannels, Config::kFold == kFoldMoments ? 2 : 8);
      SCE_UNROLL
      for (int begin = 0; begin < Config::kSlabChannels; begin += kBatch) {
        int slots[kBatch];
        typename Tally::Total totals[kBatch];
        SCE_UNROLL
        for (int i = begin; i < begin + kBatch; ++i) {
          Tally own;
          slots[i - begin] = i < Config::kSlabChannels && outputs.has(i) ? take(i, own) : -1;
          totals[i - begin] = own.total();
        }
        runs.commit(args, slots, totals);
      }
    }
  }
}

// Folds the runs of a consumer warp's slab, which begin at run number `first_run`.
template <class Config, class Sums>
SCE_DEVICE void fold_slab(const typename Config::Args& args, const ConvJob& job, int slab,
                          int first_run, const Sums& sums, ConvStore<Config>& store) {
  static_assert(kHasParameters<Config, ConvReductionParameters>);
  if constexpr (Config::kFoldByChannel) {
    FoldByChannel<Config> fold(job, slab);
    SCE_UNROLL
    for (int run = 0; run < Config::kRuns; ++run) {
      fold.add(args, Config::run_start(first_run + run), sums.sums[run]);
    }
    fold.commit(args);
  } else {
    SCE_UNROLL
    for (int run = 0; run < Config::kRuns; ++run) {
      SCE_UNROLL
      for (int column = 0; column < Config::kRunLength; column += TurningTile::kColumns) {
        store.tile().fill(sums.sums[run] + column / 2);
        fold_by_position<Config>(args, {job, slab}, Config::run_start(first_run + run) + column,
                                 store.tile());
      }
    }
  }
}

}  // namespace sce::tensor

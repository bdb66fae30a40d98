// Reduces a convolution's sums over the channels of each position, and writes what is made of that.
//
// A lane takes one position of its slab's channels. The warps that hold the other channels of those
// positions are neighbours, and they merge their totals through shared memory.
#pragma once

#include "strategy/kernels/conv/conv_store.cuh"

namespace sce::tensor {

template <class Config>
class StoreChannelRows {
 public:
  using Args = typename Config::Args;

  // `this` is element `warp` of an array. `meetings` counts those that this warp has taken part in.
  SCE_DEVICE void write(const Args& args, const ConvJob& job, int slab, int warp, int first_unit,
                        const float* sums, int& meetings) {
    const SlabOutputs<Config> outputs(job, slab);
    const Team team = {warp, slab % Config::kSlabsPerPhase, meetings};
    SCE_UNROLL
    for (int column = 0; column < Config::kRunLength; column += TurningTile::kColumns) {
      tile_.fill(sums + column / 2);
      SCE_NO_UNROLL
      for (uint32_t along = lane_index(); along < 32 * kPhases; along += 32) {
        Position to;
        const bool inside = outputs.locate_lane(first_unit + column, along, to);
        if (ptx::vote_any(inside)) write_position(args, outputs, team, along, inside, to);
      }
    }
  }

 private:
  static constexpr uint32_t kPhases = Config::kWidthPhases;

  struct Team {
    int warp;
    int place;  // Of this warp among them.
    int& meetings;
  };

  static SCE_DEVICE float merge(int reduction, float a, float b) {
    return Config::reduction_is_sum(reduction) ? a + b : math::maximum(a, b);
  }

  SCE_DEVICE void write_position(const Args& args, const SlabOutputs<Config>& outputs,
                                 const Team& team, uint32_t along, bool inside,
                                 const Position& to) {
    const int image = outputs.job.image;
    float values[Config::kSlabChannels][1];
    SCE_UNROLL
    for (int i = 0; i < Config::kSlabChannels; ++i)
      values[i][0] = tile_.values[i * kPhases + along % kPhases][along / kPhases];
    float totals[3][1] = {};
    SCE_UNROLL
    for (int reduction = 0; reduction < ConvParameters<Config>::kRowReductions; ++reduction) {
      float total = 0;
      SCE_UNROLL
      for (int i = 0; i < Config::kSlabChannels; ++i) {
        if (i > 0 && !outputs.has(i)) continue;
        float terms[3][1];
        Config::terms(args, image, outputs.channel(i), values[i], totals[0], totals[1], totals[2],
                      terms[0], terms[1], terms[2]);
        total = i == 0 ? terms[reduction][0] : merge(reduction, total, terms[reduction][0]);
      }
      totals[reduction][0] = Config::kSlabsPerPhase > 1 ? meet(team, reduction, total) : total;
    }
    SCE_UNROLL
    for (int i = 0; i < Config::kSlabChannels; ++i) {
      if (!inside || !outputs.has(i)) continue;
      Config::write(args, image, outputs.channel(i), to.d, to.h, to.w, values[i], totals[0],
                    totals[1], totals[2]);
    }
  }

  // Two places take turns, since a warp can be only one meeting ahead of another.
  SCE_DEVICE float meet(const Team& team, int reduction, float own) {
    const int turn = team.meetings++ % 2;
    partials_[turn][lane_index()] = own;
    sync_named(1 + team.warp - team.place, kWarpSize * Config::kSlabsPerPhase);
    const StoreChannelRows* first = this - team.place;
    float total = first->partials_[turn][lane_index()];
    SCE_UNROLL
    for (int other = 1; other < Config::kSlabsPerPhase; ++other)
      total = merge(reduction, total, first[other].partials_[turn][lane_index()]);
    return total;
  }

  TurningTile tile_;
  float partials_[2][kWarpSize];
};

}  // namespace sce::tensor

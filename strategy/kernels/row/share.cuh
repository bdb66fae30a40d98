// Which rows and items a thread takes. strategy/kernels/row/layout.h explains the words.
#pragma once

#include "strategy/kernels/row/pack.cuh"
#include "strategy/kernels/row/parameters.cuh"

namespace sce::row {

template <class Config>
struct Share {
  using Index = typename Config::Index;
  using Position = typename Config::Position;

  static constexpr int kTeams = Config::kBlockThreads / Config::kTeam;
  static constexpr int kRows = Config::kColumnForm ? Config::kWidth : 1;  // For each team.
  static constexpr int kItemLength = Config::kWidth / kRows;
  // From one member of a team to the next, in threads.
  static constexpr int kMemberStride = Config::kColumnForm ? kTeams : 1;
  static constexpr int kHeldSteps = Config::kRegisterSteps + Config::kSharedSteps;

  // A split part is contiguous. Other parts interleave, so that only the last steps can be ragged.
  static constexpr bool kContiguous = Config::kSpread == kSplit;

  static constexpr Position kStepStride =
      Position{Config::kTeam} * (kContiguous ? 1 : Config::kParts);

  uint32_t tile;
  uint32_t part;
  uint32_t team;
  uint32_t member;
  // Teams past the last row repeat it without storing, and so reach every barrier and shuffle.
  bool has_row;
  Point<Index> row;
  Position head = 0;  // Peeled elements before the first item.
  Position items;
  Position run_length, length, part_stride;

  SCE_DEVICE explicit Share(const typename Config::Args& args)
      : run_length(value_of(args, Config::kPositions)),
        length(run_length * value_of(args, Config::kRuns)),
        part_stride(Position{Config::kTeam} *
                    (kContiguous ? value_of(args, Config::kStreamedSteps) : 1)) {
    const uint32_t tiles = value_of(args, Config::kTiles);
    constexpr uint32_t kParts = Config::kParts;
    const uint32_t block =
        Config::kReverseBlocks ? tiles * kParts - 1 - block_index() : block_index();
    tile = Config::kInterleaveRows ? block % tiles : block / kParts;
    part = Config::kInterleaveRows ? block / tiles : block % kParts;
    const uint32_t thread = thread_index();
    team = kTeams == 1 ? 0 : Config::kColumnForm ? thread % kTeams : thread / Config::kTeam;
    member = Config::kTeam == 1 ? 0 : thread / kMemberStride % Config::kTeam;

    using Count =
        Conditional<(most_of(Config::kTiles) < (int64_t{1} << 32) / kTeams), uint32_t, uint64_t>;
    const Count per_slab = value_of(args, Config::kColumns) / kRows;
    const Count count = per_slab * value_of(args, Config::kSlabs);
    Count index = Count{tile} * kTeams + team;
    has_row = (!varies(Config::kSlabs) && !varies(Config::kColumns) && count % kTeams == 0) ||
              index < count;
    if (!has_row) index = count - 1;
    row = {static_cast<Index>(index / per_slab), static_cast<Index>(index % per_slab * kRows), 0,
           0};

    if constexpr (Config::kPeel) {
      Pack<Types<int>, 1> peeled;
      call<Config::head>(args, row, NoValues{}, NoValues{}, peeled);
      head = lane_of<0>(peeled, 0);
    }
    items = (length - head) / kItemLength;
  }

  SCE_DEVICE Position item(int step) const {
    return part * part_stride + member + step * kStepStride;
  }
  SCE_DEVICE Position position_of(Position item) const { return head + item * kItemLength; }
  // The peeled element of this thread, which is past the row's end if it has none.
  SCE_DEVICE Position edge() const { return member + (member < head ? 0 : items * kItemLength); }

  SCE_DEVICE Point<Index> point(Position position) const {
    if constexpr (most_of(Config::kRuns) <= 1 || most_of(Config::kPositions) == 0) {
      return {row.slab, row.column, 0, static_cast<Index>(position)};
    } else {
      return {row.slab, row.column, static_cast<Index>(position / run_length),
              static_cast<Index>(position % run_length)};
    }
  }
};

}  // namespace sce::row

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
  static constexpr Position kLength = Position{Config::kRuns} * Config::kPositions;
  // A split part is contiguous. Other parts interleave, so that only the last steps can be ragged.
  static constexpr bool kContiguous = Config::kSpread == kSplit;
  static constexpr Position kPartStride =
      Position{Config::kTeam} * (kContiguous ? Config::kStreamedSteps : 1);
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

  SCE_DEVICE explicit Share(const typename Config::Args& args) {
    constexpr uint32_t kTiles = Config::kTiles;
    constexpr uint32_t kParts = Config::kParts;
    const uint32_t block =
        Config::kReverseBlocks ? kTiles * kParts - 1 - block_index() : block_index();
    tile = Config::kInterleaveRows ? block % kTiles : block / kParts;
    part = Config::kInterleaveRows ? block / kTiles : block % kParts;
    const uint32_t thread = thread_index();
    team = kTeams == 1 ? 0 : Config::kColumnForm ? thread % kTeams : thread / Config::kTeam;
    member = Config::kTeam == 1 ? 0 : thread / kMemberStride % Config::kTeam;

    using Count = Conditional<(uint64_t{kTiles} * kTeams >> 32) == 0, uint32_t, uint64_t>;
    constexpr Count kPerSlab = Config::kColumns / kRows;
    constexpr Count kCount = kPerSlab * Config::kSlabs;
    Count index = Count{tile} * kTeams + team;
    has_row = kCount % kTeams == 0 || index < kCount;
    if (!has_row) index = kCount - 1;
    row = {static_cast<Index>(index / kPerSlab), static_cast<Index>(index % kPerSlab * kRows), 0,
           0};

    if constexpr (Config::kPeel) {
      Pack<Types<int>, 1> peeled;
      call<Config::head>(args, row, NoValues{}, NoValues{}, peeled);
      head = lane_of<0>(peeled, 0);
    }
    items = (kLength - head) / kItemLength;
  }

  SCE_DEVICE Position item(int step) const {
    return part * kPartStride + member + step * kStepStride;
  }
  SCE_DEVICE Position position_of(Position item) const { return head + item * kItemLength; }
  // The peeled element of this thread, which is past the row's end if it has none.
  SCE_DEVICE Position edge() const { return member + (member < head ? 0 : items * kItemLength); }

  SCE_DEVICE Point<Index> point(Position position) const {
    if constexpr (Config::kRuns <= 1 || Config::kPositions == 0) {
      return {row.slab, row.column, 0, static_cast<Index>(position)};
    } else {
      constexpr Position kRunLength = Config::kPositions;
      return {row.slab, row.column, static_cast<Index>(position / kRunLength),
              static_cast<Index>(position % kRunLength)};
    }
  }
};

}  // namespace sce::row

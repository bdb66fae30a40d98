// Where a thread of the sliding kernel works.
#pragma once

#include "strategy/kernels/window/axis.cuh"

namespace sce::window {

// A block is kBlockPlanes x kSliceGroups x kRowGroups groups of kLanes threads, and a group lies
// along a row. Positions are those of outputs. Neighbouring blocks are neighbours in memory, so
// the halo that they share is still in L2.
template <class Config>
struct Place {
  using Index = typename Config::Index;
  using Coord = typename Config::Coord;

  static constexpr int kGroupSlices = Config::kUnroll * Config::kSteps;
  static constexpr int kBlockSlices = Config::kSliceGroups * kGroupSlices;
  static constexpr int kBlockRows = Config::kRowGroups * Config::kTileRows;
  static constexpr int kPlaneGroups = Config::kSliceGroups * Config::kRowGroups;

  Index block_plane;
  Coord block_slice;
  Coord block_row;
  Coord block_column;

  int lane;
  int group;
  int plane_in_block;
  Index plane;  // Always a real one, so that an idle thread may read.
  Coord slice;
  Coord row;
  bool active;  // Idle threads still reach every barrier, and write nothing.

  explicit SCE_DEVICE Place(const typename Config::Args& args) {
    unsigned block = block_index();
    block_column = static_cast<Coord>(block % Config::kColumnTiles) * Config::kBlockColumns;
    block /= Config::kColumnTiles;
    block_row = static_cast<Coord>(block % Config::kRowTiles) * kBlockRows;
    block /= Config::kRowTiles;
    block_slice = static_cast<Coord>(block % Config::kSliceTiles) * kBlockSlices;
    block_plane = static_cast<Index>(block / Config::kSliceTiles) * Config::kBlockPlanes;

    // The remainder changes nothing, and tells the compiler the thread's range.
    const unsigned thread = static_cast<unsigned>(thread_index()) % Config::kBlockThreads;
    lane = thread % Config::kLanes;
    group = thread / Config::kLanes;
    const int wanted_plane = group / kPlaneGroups;
    plane_in_block = min_of(wanted_plane, Config::kBlockPlanes - 1);
    plane = block_plane + plane_in_block;
    active = wanted_plane < Config::kBlockPlanes;
    if constexpr (!is_multiple(Config::kPlanes, Config::kBlockPlanes)) {
      active = active && plane < value_of(args, Config::kPlanes);
      plane = min_of(plane, value_of(args, Config::kPlanes) - 1);
    }
    slice = block_slice + group / Config::kRowGroups % Config::kSliceGroups * kGroupSlices;
    row = block_row + group % Config::kRowGroups * Config::kTileRows;
  }

  // The block's first output column. A line has no axis to slide along, so it is cut into pieces
  // that stand in for slices.
  SCE_DEVICE Coord first_output_column(Coord at_slice) const {
    return Config::kIsLine ? at_slice * Config::kBlockColumns : block_column;
  }

  // The input column of that output's first tap.
  SCE_DEVICE Coord first_tap(Coord at_slice) const {
    return first_output_column(at_slice) * Config::Columns::kStride - Config::Columns::kPadding;
  }

  // The input column that lane 0 starts at.
  SCE_DEVICE Coord first_input_column(Coord at_slice) const {
    if constexpr (!Config::kSeparable) {
      return first_output_column(at_slice) * Config::Columns::kStride;
    } else if constexpr (Config::kWholeRows) {
      return 0;
    } else {
      return first_tap(at_slice) & -static_cast<Coord>(Config::kOriginAlignment);
    }
  }
};

}  // namespace sce::window

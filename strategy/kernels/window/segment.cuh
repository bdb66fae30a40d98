// A segment is the part of one input row that a thread holds in registers.
#pragma once

#include "strategy/kernels/window/axis.cuh"

namespace sce::window {

// The inputs of Config::kTileColumns neighbouring outputs. Columns count from the thread's own
// first one, a multiple of Config::kReadWidth, and are read in aligned chunks of that width.
template <class Config>
struct Segment {
  using Value = typename Config::Value;
  using Columns = typename Config::ThreadColumns;

  static constexpr int kChunk = Config::kReadWidth;
  static constexpr int kOwn = Config::kTileColumns * Columns::kStride;
  static constexpr int kFirst = -Config::kSegmentLead;
  static constexpr int kLength = Config::kSegmentLength;

  Value values[kLength];

  // The taps of the thread's output number `column` start here.
  SCE_DEVICE const Value* taps_of(int column) const {
    return values + (column * Columns::kStride - Columns::kPadding - kFirst);
  }

  // Calls read(column, is_halo, chunk) for each chunk that a tap needs, narrowed to the aligned
  // part of it that is needed.
  template <int kColumn = kFirst, class Read>
  SCE_DEVICE void load(const Read& read) {
    if constexpr (kColumn < kFirst + kLength) {
      load_chunk<kColumn, kChunk>(read);
      load<kColumn + kChunk>(read);
    }
  }

  // Whether the lane that owns `column` is in this warp.
  static SCE_DEVICE bool owner_is_in_warp(int column) {
    return static_cast<unsigned>(lane_index() + owner_of(column)) < 32u;
  }

  // Takes the halo from the lanes that own it. Lanes at a warp's ends have loaded theirs.
  template <int kColumn = kFirst>
  SCE_DEVICE void shuffle_halo() {
    if constexpr (kColumn < kFirst + kLength) {
      if constexpr (is_halo(kColumn) && is_tapped(kColumn)) {
        constexpr int kOwner = owner_of(kColumn);
        const Value theirs =
            ptx::shuffle(values[kColumn - kOwner * kOwn - kFirst], (lane_index() + kOwner) & 31);
        if (owner_is_in_warp(kColumn)) values[kColumn - kFirst] = theirs;
      }
      shuffle_halo<kColumn + 1>();
    }
  }

 private:
  static SCE_CONSTEXPR bool is_halo(int column) { return column < 0 || column >= kOwn; }
  static SCE_CONSTEXPR int owner_of(int column) {
    return (column < 0 ? column - kOwn + 1 : column) / kOwn;
  }
  static SCE_CONSTEXPR bool is_tapped(int column) {
    return Columns::reads(column + Columns::kPadding, Config::kTileColumns);
  }
  static SCE_CONSTEXPR bool needs(int first, int count) {
    for (int column = first; column < first + count; ++column) {
      if (is_tapped(column) || (Config::kShuffle && !is_halo(column))) return true;
    }
    return false;
  }

  template <int kColumn, int kWidth, class Read>
  SCE_DEVICE void load_chunk(const Read& read) {
    constexpr int kHalf = kWidth / 2;
    if constexpr (!needs(kColumn, kWidth)) {
      return;
    } else if constexpr (kHalf > 0 && !needs(kColumn, kHalf)) {
      load_chunk<kColumn + kHalf, kHalf>(read);
    } else if constexpr (kHalf > 0 && !needs(kColumn + kHalf, kHalf)) {
      load_chunk<kColumn, kHalf>(read);
    } else {
      Value chunk[kWidth];
      read(kColumn, is_halo(kColumn), chunk);
      SCE_UNROLL
      for (int i = 0; i < kWidth; ++i) values[kColumn - kFirst + i] = chunk[i];
    }
  }
};

// Reads kWidth neighbours of the input if `inside`, and gives the identity if not.
template <class Config, class Coord, class Value, int kWidth>
SCE_DEVICE void read_input(const typename Config::Args& args, bool inside,
                           typename Config::Index plane, Coord slice, Coord row, Coord column,
                           Value (&chunk)[kWidth]) {
  const auto fill = [&] {
    SCE_UNROLL
    for (Value& value : chunk) value = identity<Config>();
  };
  const auto read = [&](Coord s, Coord r, Coord c) {
    if constexpr (kWidth == 1) Config::input1(args, plane, s, r, c, chunk);
    if constexpr (kWidth == 2) Config::input2(args, plane, s, r, c, chunk);
    if constexpr (kWidth == 4) Config::input4(args, plane, s, r, c, chunk);
    if constexpr (kWidth == 8) Config::input8(args, plane, s, r, c, chunk);
  };
  if constexpr (Config::kHasPrologue) {
    // A branch around arithmetic would make each load wait for the one before it.
    read(inside ? slice : 0, inside ? row : 0, inside ? column : 0);
    if (!inside) fill();
  } else {
    // This becomes a predicated load, and nothing waits for it.
    fill();
    if (inside) read(slice, row, column);
  }
}

}  // namespace sce::window

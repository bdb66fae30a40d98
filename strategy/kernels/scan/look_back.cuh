// Decoupled look-back (Merrill and Garland): each tile publishes its own total at once, and its
// inclusive prefix as soon as it has found the tiles before it. Tiles are dealt out by ticket, so a
// block only waits for blocks that already run.
#pragma once

#include "strategy/device/ptx/warp.cuh"
#include "strategy/kernels/row/meeting.cuh"

namespace sce::scan {

// `board` holds the ticket counter, padded to 8 bytes, and then two mailboxes for each tile.
SCE_DEVICE uint32_t take_ticket(int* board) {
  return row::announce(thread_index() == 0 ? ptx::atomic_add(board, 1) : 0);
}

// The tiles of one row.
template <class Carry>
class LookBack {
 public:
  using State = typename Carry::State;

  SCE_DEVICE LookBack(int* board, uint64_t first_tile)
      : tiles_(reinterpret_cast<Tile*>(board + 2) + first_tile) {}

  // Called by a whole warp. Returns what comes before `tile`, which for the first is `start`.
  SCE_DEVICE State exchange(int tile, const State& start, const State& total) const {
    State before = start;
    if (tile > 0) {
      if (lane_index() == 0) tiles_[tile].total.post(total);
      before = prefix(tile);
    }
    if (lane_index() == 0) tiles_[tile].prefix.post(Carry::merge(before, total));
    return before;
  }

 private:
  struct Tile {
    row::Mailbox<State> total;
    row::Mailbox<State> prefix;
  };

  // Each lane looks at one tile, the first lane at the nearest.
  SCE_DEVICE State prefix(int tile) const {
    State later = Carry::identity();
    SCE_NO_UNROLL
    for (int other = tile - 1 - lane_index();; other -= kWarpSize) {
      State state = Carry::identity();
      bool is_prefix = false;
      for (bool found = other < 0; !found;) {
        State prefix;
        is_prefix = tiles_[other].prefix.try_read(prefix);
        found = tiles_[other].total.try_read(state) | is_prefix;
        if (is_prefix) state = prefix;
      }
      const int nearest_prefix = ptx::lowest_bit(ptx::ballot(is_prefix));
      if (nearest_prefix >= 0 && lane_index() > nearest_prefix) state = Carry::identity();
      SCE_UNROLL
      for (int distance = 1; distance < kWarpSize; distance *= 2) {
        state = Carry::merge(ptx::shuffle_down(state, distance), state);
      }
      later = Carry::merge(ptx::shuffle(state, 0), later);
      if (nearest_prefix >= 0) return later;
    }
  }

  Tile* tiles_;
};

}  // namespace sce::scan

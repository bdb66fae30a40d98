// How blocks that share a row learn, through global memory, that all parts are published.
// Every thread of a block must make each of these calls.
#pragma once

#include "strategy/kernels/row/mailbox.cuh"

namespace sce::row {

// Gives all threads the first thread's `value`.
SCE_DEVICE int announce(int value) {
  int* word = shared_memory<int>();
  if (thread_index() == 0) *word = value;
  sync_block();
  value = *word;
  sync_block();
  return value;
}

// Whether this block is the last of `parts` to get here. It may then read what the others
// published.
SCE_DEVICE bool arrives_last(int* arrivals, int parts) {
  sync_block();
  bool last = false;
  if (thread_index() == 0) {
    last = ptx::atomic_add(arrivals, 1) == parts - 1;
    if (last) ptx::fence_device();
  }
  return sync_block_count(last) != 0;
}

// A block that holds a part of a row waits here for the other parts. Their blocks normally run at
// the same time, but nothing guarantees it. So the wait is bounded, and then the block works
// through the missing parts itself. A part's state has the same bits whoever computes it.
template <class State, int kParts>
class Meeting {
 public:
  static constexpr int kComplete = -1;

  // For each row, `arrivals` has a count of posted parts, padded to 8 bytes, and then their states.
  SCE_DEVICE Meeting(int* arrivals, uint32_t row)
      : count_(arrivals + uint64_t{row} * (2 + kParts * sizeof(Mailbox<State>) / 4)),
        states_(reinterpret_cast<Mailbox<State>*>(count_ + 2)) {
    if (thread_index() == 0) *is_first_visit() = true;
  }

  // Posts the state of `part`. Returns a part that this block must do next, or kComplete.
  SCE_DEVICE int post(int part, const State& state) const {
    int next = kComplete;
    if (thread_index() == 0) {
      const bool first_visit = *is_first_visit();
      *is_first_visit() = false;
      states_[part].post(state);
      if (first_visit) ptx::atomic_add(count_, 1);
      if (!all_arrive(first_visit ? kPatience : 1)) next = missing_part();
    }
    return announce(next);
  }

  // After kComplete. The count may overtake a state, but then that is on its way.
  SCE_DEVICE State read(int part) const {
    State state;
    while (!states_[part].try_read(state)) continue;
    return state;
  }

 private:
#ifdef SCE_EMULATE
  static constexpr int kPatience = 4;
#else
  static constexpr int kPatience = 2048;  // Polls: a millisecond or so.
#endif

  // Beside the word for announcements, as the registers are full of the row.
  static SCE_DEVICE bool* is_first_visit() { return shared_memory<bool>(sizeof(int)); }

  SCE_DEVICE bool all_arrive(int polls) const {
    SCE_NO_UNROLL
    for (int poll = 0; poll < polls; ++poll) {
      if (ptx::load_relaxed(count_) >= kParts) return true;
      ptx::sleep_ns(100);
    }
    return false;
  }

  SCE_DEVICE int missing_part() const {
    State state;
    SCE_NO_UNROLL
    for (int part = 0; part < kParts; ++part) {
      if (!states_[part].try_read(state)) return part;
    }
    // Spares the owners of the parts that were done for them the same wait.
    ptx::atomic_max(count_, kParts);
    return kComplete;
  }

  int* count_;
  Mailbox<State>* states_;
};

}  // namespace sce::row

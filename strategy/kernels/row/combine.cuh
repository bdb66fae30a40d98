// Merges the states of the threads and blocks that share a row. The order of merging is fixed, so
// results do not depend on timing. Every thread of a block must make each of these calls.
#pragma once

#include "strategy/device/ptx/cluster.cuh"
#include "strategy/device/ptx/warp.cuh"
#include "strategy/kernels/row/pass.cuh"
#include "strategy/kernels/row/share.cuh"

namespace sce::row {

// An arrival at the cluster's barrier that orders no memory, and so costs no fence.
SCE_DEVICE void show_cluster_started() {
#ifdef SCE_EMULATE
  ptx::cluster_arrive();
#elif SCE_SM >= 90
  asm volatile("barrier.cluster.arrive.relaxed;");
#endif
}

template <class Config, class Pass>
class Combiner {
 public:
  using Share = row::Share<Config>;
  using State = typename Pass::State;
  using States = row::States<Pass, Share::kRows>;
  static_assert(sizeof(State) <= Config::kStateBytes);

  // Leaves every member with the team's total.
  static SCE_DEVICE void across_team(const Share& share, States& states) {
    if constexpr (Config::kExchangeRows > 1) {
      states = across_members<AllRows>(share, states);
    } else {
      SCE_UNROLL
      for (int row = 0; row < Share::kRows; ++row) {
        states.row[row] = across_members<Pass>(share, states.row[row]);
      }
    }
  }

  // The kernel has arrived at the cluster's barrier once before the first pass. Waiting for that
  // shows that the peers run. Totals are pushed, so no block touches a peer that has exited.
  static SCE_DEVICE void across_cluster(const Share& share, States& states) {
    constexpr int kParts = Config::kParts;
    State* inbox =
        shared_memory<State>(Config::kInboxOffset + Pass::kSweep * kParts * Config::kStateBytes);
    if constexpr (Pass::kSweep == 0) ptx::cluster_wait();
    if (share.member < kParts) {
      const auto words = bit_cast<Words>(states.row[0]);
      SCE_UNROLL
      for (int i = 0; i < kWords; ++i) {
        ptx::store_peer(reinterpret_cast<uint32_t*>(inbox + share.part) + i, share.member,
                        words.word[i]);
      }
    }
    ptx::sync_cluster();
    if constexpr (Config::kWarpMembers > 1) {
      states.row[0] = across_lanes<Pass, kParts, 1>(inbox[share.member % kParts]);
    } else {
      states.row[0] = fold<Pass, 0, kParts>(inbox);
    }
  }

  // Where the parts of split rows leave their totals.
  static SCE_DEVICE State* partials(const typename Config::Args& args, const Share& share,
                                    uint32_t part) {
    const uint64_t block = uint64_t{share.tile} * Config::kParts + part;
    return reinterpret_cast<State*>(args.partials) +
           (block * Share::kTeams + share.team) * Share::kRows;
  }

  // Ordered before the block's arrival.
  static SCE_DEVICE void publish(const typename Config::Args& args, const Share& share,
                                 const States& states) {
    if (share.member != 0) return;
    SCE_UNROLL
    for (int row = 0; row < Share::kRows; ++row) {
      partials(args, share, share.part)[row] = states.row[row];
    }
    ptx::fence_device();
  }

  // The total of all parts, whose states `read(part, row)` gives.
  template <class Read>
  static SCE_DEVICE States gather(const Share& share, const Read& read) {
    constexpr int kRounds = ceil_div(Config::kParts, Config::kTeam);
    constexpr int kGroup = group_length(kRounds);
    constexpr int kTogether = min_of(kRounds, max_of(8 / Share::kRows / kWords, 1));
    States total;
    SCE_NO_UNROLL
    for (int first = 0; first < kRounds; first += kGroup / kTogether * kTogether) {
      States group;
      const int end = min_of(first + kGroup / kTogether * kTogether, kRounds);
      SCE_NO_UNROLL
      for (int round = first; round < end; round += kTogether) {
        States found[kTogether];
        SCE_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          const uint32_t part = (round + i) * Config::kTeam + share.member;
          SCE_UNROLL
          for (int row = 0; row < Share::kRows; ++row) {
            if (part < Config::kParts) found[i].row[row] = read(part, row);
          }
        }
        SCE_UNROLL
        for (int i = 0; i < kTogether; ++i) group.merge(found[i]);
      }
      total.merge(group);
    }
    across_team(share, total);
    return total;
  }

 private:
  static constexpr int kWarps = Config::kTeam / Config::kWarpMembers;  // That a team spans.
  static constexpr int kWords = sizeof(State) / 4;
  struct Words {
    uint32_t word[kWords];
  };

  struct AllRows {
    static SCE_DEVICE States merge(States a, const States& b) {
      a.merge(b);
      return a;
    }
  };

  template <class Op, int kCount, int kStride, class T>
  static SCE_DEVICE T across_lanes(T state) {
    if constexpr (kCount > 1) {
      SCE_UNROLL
      for (int distance = kStride; distance < kCount * kStride; distance *= 2) {
        state = Op::merge(state, ptx::shuffle_xor(state, distance));
      }
      // Rounding makes a merge depend on its order, so all take the first lane's total.
      state = ptx::shuffle(state, lane_index() & ~((kCount - 1) * kStride));
    }
    return state;
  }

  template <class Op, class T>
  static SCE_DEVICE T across_members([[maybe_unused]] const Share& share, T state) {
    state = across_lanes<Op, Config::kWarpMembers, Share::kMemberStride>(state);
    if constexpr (kWarps > 1) state = across_warps<Op>(share, state);
    return state;
  }

  // Without shuffles each member counts as a warp of its own.
  template <class Op, class T>
  static SCE_DEVICE T across_warps(const Share& share, T state) {
    constexpr int kMembers = Config::kWarpMembers;
    constexpr int kStride = Share::kMemberStride;
    // What is left for the members to read by themselves, after a tree in shared memory.
    constexpr int kLeft = min_of(kWarps, 8 * kMembers);
    T* slots =
        shared_memory<T>(Config::kExchangeOffset) + share.team * (Config::kColumnForm ? 1 : kWarps);
    const uint32_t warp = share.member / kMembers;
    const bool leads = share.member % kMembers == 0;
    if (leads) slots[warp * kStride] = state;
    sync_block();
    SCE_UNROLL
    for (int half = kWarps / 2; half >= kLeft; half /= 2) {
      if (leads && warp < half) {
        slots[warp * kStride] = Op::merge(slots[warp * kStride], slots[(warp + half) * kStride]);
      }
      sync_block();
    }
    constexpr int kReaders = min_of(kLeft, kMembers);
    const uint32_t reader = share.member % kReaders;
    state = slots[reader * kStride];
    SCE_UNROLL
    for (int next = kReaders; next < kLeft; next += kReaders) {
      state = Op::merge(state, slots[(reader + next) * kStride]);
    }
    sync_block();
    return across_lanes<Op, kReaders, kStride>(state);
  }
};

}  // namespace sce::row

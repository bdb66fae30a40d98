// One thread's walk over its items, from wherever each is kept.
#pragma once

#include "strategy/kernels/row/pass.cuh"
#include "strategy/kernels/row/share.cuh"

namespace sce::row {

// Every stage takes a whole batch before the next begins, in straight-line code, so that a batch's
// loads are in flight together. Items past the row's end repeat its last one instead of branching.
template <class Config>
class Sweeper {
 public:
  using Share = row::Share<Config>;
  template <class Pass>
  using States = row::States<Pass, Share::kRows>;

  // What the terms and the outputs are made from, besides the elements.
  Pack<typename Config::Results, Share::kRows> results{};
  Pack<typename Config::Constants, Share::kRows> constants{};

  SCE_DEVICE Sweeper(const typename Config::Args& args, const Share& share)
      : args_(args), share_(share) {}

  // The first sweep fills the registers last, and later ones empty them first: either way the
  // batches of the rest pass through registers that hold nothing.
  template <class Pass>
  SCE_DEVICE States<Pass> sweep() {
    States<Pass> states;
    if constexpr (Pass::kSweep == 0) {
      if constexpr (Config::kPeel) fetch_edge();
      if constexpr (Config::kAsyncCopy) {
        start_copies();
      } else {
        visit_shared(states);
      }
      visit_streamed(states);
      if constexpr (Config::kRegisterSteps > 0) {
        fetch<true>(places<Config::kRegisterSteps>(0, Config::kSureSteps), registers_);
      }
      visit_registers<Pass, 0>(states);
      if constexpr (Config::kAsyncCopy) {
        ptx::cp_async_wait<0>();
        visit_shared(states);
      }
    } else {
      visit_registers<Pass, 0>(states);
      visit_streamed(states);
      visit_shared(states);
    }
    if constexpr (Config::kPeel) visit<true>(edge_place(), &edge_, states);
    return states;
  }

 private:
  using Position = typename Config::Position;
  template <int kWidth>
  using Fetched = Pack<typename Config::Fetched, kWidth>;
  using Item = Fetched<Config::kWidth>;
  using Held = SharedCopy<Item, Config::kBlockThreads>;
  static constexpr int kBatch = Config::kBatch;
  static constexpr int kHeldStepBytes = sizeof(Item) * Config::kBlockThreads;
  static_assert(Config::kHeldOffset + Config::kSharedSteps * kHeldStepBytes <= Config::kHeldEnd);

  template <int kItems>
  struct Places {
    Position position[kItems];
    bool valid[kItems];
  };

  // The first `sure` of these steps are known to lie within the row.
  template <int kItems>
  SCE_DEVICE Places<kItems> places(int first_step, int sure) const {
    Places<kItems> places;
    SCE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const Position item = share_.item(first_step + i);
      places.valid[i] = i < sure || item < share_.items;
      places.position[i] = share_.position_of(i < sure ? item : min_of(item, share_.items - 1));
    }
    return places;
  }

  SCE_DEVICE Places<1> edge_place() const {
    return {{min_of(share_.edge(), share_.length - 1)},
            {share_.part == 0 && share_.edge() < share_.length}};
  }

  SCE_DEVICE void fetch_edge() {
    call<Config::fetch_edge>(args_, share_.point(edge_place().position[0]), NoValues{}, NoValues{},
                             edge_);
  }

  // `kLast` says that this launch does not load the items again.
  template <bool kLast, int kItems>
  SCE_DEVICE void fetch(const Places<kItems>& places, Item* items) const {
    SCE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      call<kLast ? Config::fetch_last : Config::fetch>(args_, share_.point(places.position[i]),
                                                       NoValues{}, NoValues{}, items[i]);
    }
  }

  static SCE_DEVICE unsigned char* home(int shared_step) {
    return shared_memory(Config::kHeldOffset + shared_step * kHeldStepBytes);
  }

  // An item is then 16 bytes of `args.source`, as they are. The loop keeps the compiler from
  // putting arithmetic that waits for other loads between the copies.
  SCE_DEVICE void start_copies() const {
    SCE_NO_UNROLL
    for (int i = 0; i < Config::kSharedSteps; ++i) {
      const Places<1> at =
          places<1>(Config::kRegisterSteps + i, Config::kSureSteps >= Share::kHeldSteps);
      Pack<Types<int64_t>, 1> offset;
      call<Config::source_offset>(args_, share_.point(at.position[0]), NoValues{}, NoValues{},
                                  offset);
      ptx::cp_async<sizeof(Item)>(home(i) + thread_index() * sizeof(Item),
                                  args_.source + lane_of<0>(offset, 0));
    }
    ptx::cp_async_commit();
  }

  template <int kItems, int kWidth, auto kTerms, class Pass>
  SCE_DEVICE void reduce(const Places<kItems>& places, const Fetched<kWidth>* items,
                         States<Pass>& states) const {
    // The functor gives the terms of every pass. The compiler drops those that this one ignores.
    TermBatch<Config, kItems, kWidth> batch;
    SCE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      call<kTerms>(args_, share_.point(places.position[i]), items[i], broadcast<kWidth>(results),
                   batch.terms[i]);
      batch.position[i] = places.position[i];
      batch.valid[i] = places.valid[i];
    }
    SCE_UNROLL
    for (int row = 0; row < Share::kRows; ++row) {
      states.row[row] = Pass::merge(states.row[row], Pass::of(batch, row));
    }
  }

  template <int kItems, int kWidth, auto kOutputs, auto kStore>
  SCE_DEVICE void store(const Places<kItems>& places, const Fetched<kWidth>* items) const {
    Pack<typename Config::Outputs, kWidth> outputs[kItems];
    SCE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      call<kOutputs>(args_, share_.point(places.position[i]), items[i],
                     broadcast<kWidth>(constants), outputs[i]);
    }
    SCE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      if (share_.has_row && places.valid[i]) {
        call<kStore>(args_, share_.point(places.position[i]), outputs[i]);
      }
    }
  }

  template <bool kEdge, int kItems, class Values, class Pass>
  SCE_DEVICE void visit(const Places<kItems>& places, const Values* items,
                        [[maybe_unused]] States<Pass>& states) const {
    if constexpr (Pass::kStores && kEdge) {
      store<kItems, 1, Config::outputs_edge, Config::store_edge>(places, items);
    } else if constexpr (Pass::kStores) {
      store<kItems, Config::kWidth, Config::outputs, Config::store>(places, items);
    } else if constexpr (kEdge) {
      reduce<kItems, 1, Config::terms_edge>(places, items, states);
    } else {
      reduce<kItems, Config::kWidth, Config::terms>(places, items, states);
    }
  }

  template <class Pass, int kFirst>
  SCE_DEVICE void visit_registers([[maybe_unused]] States<Pass>& states) const {
    if constexpr (kFirst < Config::kRegisterSteps) {
      // Few at a time, since their intermediate values need registers beside the held ones.
      constexpr int kItems = min_of(16 / Config::kWidth, Config::kRegisterSteps - kFirst);
      visit<false>(places<kItems>(kFirst, Config::kSureSteps - kFirst), registers_ + kFirst,
                   states);
      visit_registers<Pass, kFirst + kItems>(states);
    }
  }

  // A thread reads back only what it wrote, so this needs no barrier.
  template <bool kFills, int kItems, class Pass>
  SCE_DEVICE void visit_shared_batch(int first, States<Pass>& states) const {
    const Places<kItems> at = places<kItems>(Config::kRegisterSteps + first,
                                             Config::kSureSteps >= Share::kHeldSteps ? kItems : 0);
    Item items[kItems];
    if constexpr (kFills) fetch<true>(at, items);
    SCE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      if constexpr (kFills) {
        Held::put(home(first + i), items[i]);
      } else {
        items[i] = Held::get(home(first + i));
      }
    }
    visit<false>(at, items, states);
  }

  // Unrolled, this would have the compiler load every item at once, and spill the held registers.
  template <class Pass>
  SCE_DEVICE void visit_shared([[maybe_unused]] States<Pass>& states) const {
    constexpr bool kFills = Pass::kSweep == 0 && !Config::kAsyncCopy;
    constexpr int kItems = kFills ? kBatch : 2;
    constexpr int kRest = Config::kSharedSteps % kItems;
    constexpr int kEnd = Config::kSharedSteps - kRest;
    if constexpr (kEnd > 0) {
      SCE_NO_UNROLL
      for (int first = 0; first < kEnd; first += kItems) {
        visit_shared_batch<kFills, kItems>(first, states);
      }
    }
    if constexpr (kRest > 0) visit_shared_batch<kFills, kRest>(kEnd, states);
  }

  template <class Pass>
  SCE_DEVICE void visit_batch(int step, int sure, States<Pass>& states) const {
    constexpr bool kLast = Pass::kSweep + 1 == Config::kPassCount + Config::kStoresElements;
    const Places<kBatch> at = places<kBatch>(step, sure);
    Item items[kBatch];
    fetch<kLast>(at, items);
    visit<false>(at, items, states);
  }

  template <class Pass>
  SCE_DEVICE void visit_streamed([[maybe_unused]] States<Pass>& states) const {
    constexpr int kBatches = min_of(most_of(Config::kStreamedSteps) / kBatch, 1 << 24);  // At most.
    const int batches = value_of(args_, Config::kStreamedSteps) / kBatch;
    constexpr int kGroup = group_length(kBatches);
    constexpr bool kAllSure =
        Config::kSureSteps >= Share::kHeldSteps + most_of(Config::kStreamedSteps);
    // Whole batches get code without masks, where there are enough to pay for compiling it.
    constexpr bool kTwoVersions = kBatch > 1 && kBatches > 2;
    constexpr bool kBackwards = Config::kReverseSweeps && Pass::kSweep % 2 == 1;
    if constexpr (kBatches > 0) {
      SCE_NO_UNROLL
      for (int first = 0; first < batches; first += kGroup) {
        States<Pass> group;
        SCE_NO_UNROLL
        for (int batch = first; batch < min_of(first + kGroup, batches); ++batch) {
          const int step = Share::kHeldSteps + kBatch * (kBackwards ? batches - 1 - batch : batch);
          if (kAllSure || (kTwoVersions && share_.item(step + kBatch - 1) < share_.items)) {
            visit_batch(step, kBatch, group);
          } else if (share_.item(step) < share_.items) {
            visit_batch(step, 1, group);
          }
        }
        states.merge(group);
      }
    }
  }

  const typename Config::Args& args_;
  const Share& share_;
  Item registers_[max_of(Config::kRegisterSteps, 1)];
  Fetched<1> edge_;
};

}  // namespace sce::row

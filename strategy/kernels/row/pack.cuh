// The arguments and results of generated functors, whose number and types vary with the region.
#pragma once

#include "strategy/device/common.cuh"
#include "strategy/device/ptx/memory.cuh"

namespace sce::row {

template <class... T>
struct Types {};

template <int kIndex, class T, int kWidth>
struct Slot {
  T lanes[kWidth];
};

template <class... Slots>
struct SlotSet : Slots... {};

template <int kWidth, class List, class... Slots>
struct PackOf {
  using Type = SlotSet<Slots...>;
};
template <int kWidth, class T, class... Rest, class... Slots>
struct PackOf<kWidth, Types<T, Rest...>, Slots...>
    : PackOf<kWidth, Types<Rest...>, Slots..., Slot<sizeof...(Slots), T, kWidth>> {};

// An array of `kWidth` lanes for each of the types in `List`.
template <class List, int kWidth>
using Pack = typename PackOf<kWidth, List>::Type;

template <int kIndex, class T, int kWidth>
SCE_DEVICE T& lane_of(Slot<kIndex, T, kWidth>& slot, int lane) {
  return slot.lanes[lane];
}

template <int kWidth, int kIndex, class T, int kFrom>
SCE_DEVICE Slot<kIndex, T, kWidth> broadcast_slot(const Slot<kIndex, T, kFrom>& slot) {
  Slot<kIndex, T, kWidth> wide;
  SCE_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) wide.lanes[lane] = slot.lanes[lane % kFrom];
  return wide;
}

// Repeats a pack of one lane. One that has `kWidth` lanes already stays as it is.
template <int kWidth, class... Slots>
SCE_DEVICE auto broadcast(const SlotSet<Slots...>& pack) {
  return SlotSet<decltype(broadcast_slot<kWidth>(Slots{}))...>{
      broadcast_slot<kWidth>(static_cast<const Slots&>(pack))...};
}

template <class Index>
struct Point {
  Index slab;
  Index column;
  Index run;
  Index position;
};

using NoValues = SlotSet<>;

template <auto kFunctor, class Args, class Index, class... First, class... Second, class... Results>
SCE_DEVICE void call(const Args& args, Point<Index> at,
                     [[maybe_unused]] const SlotSet<First...>& first,
                     [[maybe_unused]] const SlotSet<Second...>& second,
                     [[maybe_unused]] SlotSet<Results...>& results) {
  kFunctor(args, at.slab, at.column, at.run, at.position, static_cast<const First&>(first).lanes...,
           static_cast<const Second&>(second).lanes..., static_cast<Results&>(results).lanes...);
}

// For a functor that only stores.
template <auto kFunctor, class Args, class Index, class... Inputs>
SCE_DEVICE void call(const Args& args, Point<Index> at, const SlotSet<Inputs...>& inputs) {
  NoValues none;
  call<kFunctor>(args, at, inputs, none, none);
}

// Copies a value to or from shared memory in the widest pieces that its size allows. The pieces of
// neighbouring threads lie side by side, free of bank conflicts; `home` is the start of all of
// theirs.
template <class T, int kThreads>
class SharedCopy {
 public:
  static SCE_DEVICE void put(unsigned char* home, const T& value) {
    const auto pieces = bit_cast<Pieces>(value);
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) ptx::store_shared(place(home, i), pieces.piece[i]);
  }
  static SCE_DEVICE T get(unsigned char* home) {
    Pieces pieces;
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) pieces.piece[i] = ptx::load_shared(place(home, i));
    return bit_cast<T>(pieces);
  }

 private:
  static constexpr int kBytes = min_of(sizeof(T) & (0 - sizeof(T)), 16u);
  static constexpr int kCount = sizeof(T) / kBytes;
  using Piece = ptx::Bits<unsigned char[kBytes]>;
  struct Pieces {
    Piece piece[kCount];
  };

  static SCE_DEVICE Piece* place(unsigned char* home, int piece) {
    return reinterpret_cast<Piece*>(home) + piece * kThreads + thread_index();
  }
};

}  // namespace sce::row

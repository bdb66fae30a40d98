// Segment sums without atomic additions. The writers of each place are linked in a list, and the
// threads of a place follow it. A link is a writer's number plus one, and zero ends a list.
#pragma once

#include "strategy/device/ptx/memory.cuh"
#include "strategy/kernels/segment/parameters.cuh"

namespace sce::segment {

template <class Config>
SCE_DEVICE void link_writers(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, LinkParameters>);
  const int writer = block_index() * Config::kThreads + thread_index();
  if (writer >= Config::kWriters) return;
  typename Config::Index place[1];
  Config::place(args, 0, writer, place);
  ptx::store_global(args.links + writer, ptx::atomic_exchange(args.heads + place[0], writer + 1));
}

template <class Config>
SCE_DEVICE void sum_lists(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, SumParameters>);
  using Index = typename Config::Index;
  constexpr int kWidth = Config::kWidth;
  constexpr int kStep = Config::kLanes * kWidth;
  constexpr Index kTiles = ceil_div(Config::kInner, kStep * Config::kVectors);
  const Index team =
      Index(block_index()) * (Config::kThreads / Config::kLanes) + thread_index() / Config::kLanes;
  const Index place = team / kTiles % Config::kPlaces;
  const Index outer = team / kTiles / Config::kPlaces;
  if (outer >= Config::kOuter) return;
  const Index first =
      team % kTiles * (kStep * Config::kVectors) + thread_index() % Config::kLanes * kWidth;

  float sums[Config::kVectors][kWidth] = {};
  SCE_NO_UNROLL
  for (int link = ptx::load_global(args.heads + place); link != 0;) {
    const int writer = link - 1;
    link = ptx::load_global(args.links + writer);
    SCE_UNROLL
    for (int vector = 0; vector < Config::kVectors; ++vector) {
      // Past the row's end it reads the end again: a branch here would serialize the loads.
      const Index column = min_of(first + vector * kStep, Index{Config::kInner - kWidth});
      float terms[kWidth];
      Config::term(args, outer, writer, column, terms);
      SCE_UNROLL
      for (int i = 0; i < kWidth; ++i) sums[vector][i] += terms[i];
    }
  }
  SCE_UNROLL
  for (int vector = 0; vector < Config::kVectors; ++vector) {
    const Index column = first + vector * kStep;
    if (column < Config::kInner) Config::write(args, outer, place, column, sums[vector]);
  }
}

}  // namespace sce::segment

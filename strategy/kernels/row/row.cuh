// Reductions over rows, then stores for each row and each element. docs/memory-bound.md describes
// the forms, and strategy/kernels/row/kernel.cc what Config holds.
#pragma once

#include "strategy/kernels/row/combine.cuh"
#include "strategy/kernels/row/meeting.cuh"
#include "strategy/kernels/row/parameters.cuh"
#include "strategy/kernels/row/sweep.cuh"

namespace sce {
namespace row {

template <class Config, class Pass>
SCE_DEVICE auto reduce_own_part(const Share<Config>& share, Sweeper<Config>& sweeper) {
  auto states = sweeper.template sweep<Pass>();
  Combiner<Config, Pass>::across_team(share, states);
  return states;
}

// Returns the row's total, with the block holding its own part.
template <class Config, class Pass>
SCE_DEVICE auto reduce_all_parts(const typename Config::Args& args, Share<Config>& share,
                                 Sweeper<Config>& sweeper) {
  const Meeting<typename Pass::State, Config::kParts> meeting(args.arrivals, share.tile);
  const uint32_t own = share.part;
  SCE_NO_UNROLL
  while (true) {
    const auto states = reduce_own_part<Config, Pass>(share, sweeper);
    const int next = meeting.post(share.part, states.row[0]);
    if (next == meeting.kComplete && share.part == own) break;
    share.part = next == meeting.kComplete ? own : next;
  }
  return Combiner<Config, Pass>::gather(share, [&](int part, int) { return meeting.read(part); });
}

// Returns whether this block goes on: of a split row's blocks, only the last one does.
template <class Config, class Pass>
SCE_DEVICE bool run_pass([[maybe_unused]] const typename Config::Args& args, Share<Config>& share,
                         Sweeper<Config>& sweeper) {
  using Combiner = Combiner<Config, Pass>;
  typename Combiner::States states;
  if constexpr (Config::kSpread == kGrid) {
    states = reduce_all_parts<Config, Pass>(args, share, sweeper);
  } else {
    states = reduce_own_part<Config, Pass>(share, sweeper);
  }
  if constexpr (Config::kSpread == kCluster) Combiner::across_cluster(share, states);
  if constexpr (Config::kSpread == kSplit) {
    Combiner::publish(args, share, states);
    if (!arrives_last(args.arrivals + share.tile, Config::kParts)) return false;
    states = Combiner::gather(
        share, [&](int part, int row) { return Combiner::partials(args, share, part)[row]; });
  }
  SCE_UNROLL
  for (int row = 0; row < Share<Config>::kRows; ++row) {
    Pass::finish(states.row[row], sweeper.results, row);
  }
  return true;
}

template <class Config, class... Passes>
SCE_DEVICE bool run_passes([[maybe_unused]] const typename Config::Args& args,
                           [[maybe_unused]] Share<Config>& share,
                           [[maybe_unused]] Sweeper<Config>& sweeper, Types<Passes...>) {
  return (run_pass<Config, Passes>(args, share, sweeper) && ...);
}

}  // namespace row

template <class Config>
SCE_DEVICE void reduce_rows(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, row::RowParameters>);
  if constexpr (Config::kSpread == row::kCluster) row::show_cluster_started();
  row::Share<Config> share(args);
  row::Sweeper<Config> sweeper(args, share);
  if (!row::run_passes(args, share, sweeper, typename Config::Passes{})) return;

  const bool sole_block = Config::kSpread == row::kSplit && Config::kPassCount > 0;
  if (share.has_row && share.member == 0 && (sole_block || share.part == 0)) {
    row::call<Config::store_row>(args, share.row, sweeper.results);
  }
  if constexpr (Config::kStoresElements) {
    row::call<Config::constants>(args, share.row, sweeper.results, row::NoValues{},
                                 sweeper.constants);
    sweeper.template sweep<row::Pass<Config::kPassCount>>();
  }
}

}  // namespace sce

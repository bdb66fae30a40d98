// Zeroes buffers, through a functor that writes element i of each that has one.
#pragma once

#include "strategy/device/common.cuh"
#include "strategy/kernels/clear/parameters.cuh"

namespace sce {

template <class Config>
SCE_DEVICE void clear_buffers(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, ClearParameters>);
  if constexpr (Config::kOnlyIfOutOfRange) {
    if (*args.out_of_range == 0) return;
  }
  for (int64_t i = block_index() * Config::kThreads + thread_index();
       i < value_of(args, Config::kElements);
       i += value_of(args, Config::kGridBlocks) * Config::kThreads) {
    Config::clear(args, i);
  }
}

}  // namespace sce

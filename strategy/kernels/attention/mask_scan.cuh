// Finds the ChunkRange of each tile of queries from a mask that data decides. A block takes one
// tile for all the heads that share the mask.
#pragma once

#include "strategy/device/ptx/memory.cuh"
#include "strategy/kernels/attention/parameters.cuh"

namespace sce {

template <class Config>
SCE_DEVICE void scan_mask(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, tensor::MaskScanParameters>);
  using Index = typename Config::Index;
  constexpr int kChunkKeys = Config::kChunkKeys;
  constexpr int kPairs = Config::kRows * kChunkKeys;
  const int group = block_index() / value_of(args, Config::kTiles);
  const Index top = Index(block_index() % value_of(args, Config::kTiles)) * Config::kRows;
  int first = 0, end = 0, first_open = 0, end_open = 0;
  SCE_NO_UNROLL
  for (int chunk = 0; chunk < ceil_div(value_of(args, Config::kKeys), kChunkKeys); ++chunk) {
    bool some = false, all = Index(chunk + 1) * kChunkKeys <= value_of(args, Config::kKeys);
    SCE_UNROLL
    for (int i = 0; i < ceil_div(kPairs, Config::kThreads); ++i) {
      const int pair = min_of(i * Config::kThreads + thread_index(), kPairs - 1);
      bool visible[1];
      Config::visible(
          args, group, min_of(top + pair / kChunkKeys, value_of(args, Config::kQueries) - 1),
          min_of(Index(chunk) * kChunkKeys + pair % kChunkKeys, value_of(args, Config::kKeys) - 1),
          visible);
      some |= visible[0];
      all &= visible[0];
    }
    if (sync_block_count(some) == 0) continue;
    if (end == 0) first = chunk;
    end = chunk + 1;
    if (sync_block_count(!all) > 0) continue;
    if (end_open == 0) first_open = end_open = chunk;
    if (end_open == chunk) ++end_open;
  }
  // A tile that sees nothing still takes a chunk, from which it gets its zeros or NaNs.
  if (thread_index() == 0) {
    ptx::store_global(ptx::as_vector<4>(args.ranges + 4 * block_index()),
                      {first, max_of(end, 1), first_open, end_open});
  }
}

}  // namespace sce

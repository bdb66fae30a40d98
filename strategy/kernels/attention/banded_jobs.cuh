// What the attention kernels on wgmma share: the order of their jobs, and their copies.
#pragma once

#include "strategy/device/ptx/tensor_map.cuh"
#include "strategy/kernels/matmul/job_queue.cuh"

namespace sce::tensor {

// A job is one tile of the Config::kQueries rows of a batch.
template <class Config, int kTileRows, bool kLastTileFirst>
struct BandedJobs {
  using Args = typename Config::Args;

  struct Job {
    int batch, tile;
  };

  static SCE_DEVICE uint32_t tile_count(const Args& args) {
    return ceil_div(value_of(args, Config::kQueries), kTileRows);
  }
  static SCE_DEVICE uint32_t job_count(const Args& args) {
    return value_of(args, Config::kBatch) * tile_count(args);
  }

  // Batches go in bands whose operands stay in L2. In a band those tiles come first that have the
  // most work under a causal mask.
  static SCE_DEVICE Job job_at(const Args& args, uint32_t number) {
    const uint32_t tiles = tile_count(args);
    const uint32_t blocks = value_of(args, Config::kGridBlocks);
    // Where jobs go round in turn, every other round goes backwards, which evens the work out.
    const uint32_t round = number / blocks;
    if (Config::kJobCounter == 0 && round % 2 == 1 && round < job_count(args) / blocks) {
      number = (2 * round + 1) * blocks - 1 - number;
    }
    const uint32_t band = value_of(args, Config::kBandBatches);
    const uint32_t last_band = (value_of(args, Config::kBatch) - 1) % band + 1;
    const uint32_t first = number / (band * tiles) * band;
    const uint32_t within = number % (band * tiles);
    const bool last = first + band > value_of(args, Config::kBatch);
    const uint32_t rank = last ? within / last_band : within / band;
    return {static_cast<int>(first + (last ? within % last_band : within % band)),
            static_cast<int>(kLastTileFirst ? tiles - 1 - rank : rank)};
  }
};

// One lane starts the copies of a tile of rows, of the batch that begins at `start`.
template <int kColumnPanels, int kRowPanels>
SCE_DEVICE void copy_rows(uint8_t (&panels)[kColumnPanels][kRowPanels][kPanelBytes],
                          const ptx::TensorMap* map, int start, int tile, ptx::Barrier* full) {
  if (lane_index() != 0) return;
  SCE_UNROLL
  for (int i = 0; i < kColumnPanels * kRowPanels; ++i) {
    const int column = i % kColumnPanels, row = i / kColumnPanels;
    ptx::copy_tile<1>(panels[column][row], map,
                      {column * kPanelSide, (tile * kRowPanels + row) * kPanelSide, start}, full);
  }
}

// Keeps the compiler from moving a use of them across a wait.
template <int kCount>
SCE_DEVICE void pin(float (&values)[kCount]) {
  SCE_UNROLL
  for (int i = 0; i < kCount; ++i) ptx::pin_register(values[i]);
}

}  // namespace sce::tensor

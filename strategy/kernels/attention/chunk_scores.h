// Plans running_softmax.cuh: the scores' functors, and the chunks of keys that each tile takes.
#pragma once

#include "strategy/ir/attention_mask.h"
#include "strategy/schedule/plan.h"

namespace sce::tensor {

struct ScoreTiling {
  int64_t tile_queries;
  int64_t chunk_keys;
  bool skips_masked;
  bool scans_mask = false;  // See mask_scan.h.
};

// The functor `scale`, and the constants that a row's last steps need.
void AddScoreScale(const AttentionRegion& attention, int64_t chunk_keys, KernelPlan& kernel);
// All of it. Returns the chunks that one batch takes, summed over its tiles. Each takes at least 1.
int64_t AddChunkScores(const AttentionRegion& attention, const ScoreTiling& tiling,
                       KernelPlan& kernel);

}  // namespace sce::tensor

// The techniques of scan regions, beside those that they share with rows.
#pragma once

#include <vector>

#include "strategy/kernels/row/techniques.h"
#include "strategy/schedule/genes.h"
#include "strategy/schedule/scheduler.h"

namespace sce::scan {

inline constexpr struct ScanTileTechnique : Technique {
  TechniqueParameter threads{this, "threads", kSnapDown};
  TechniqueParameter threads_per_row{this, "threads_per_row", kSnapDown};
} kScanTile = {{.name = "scan_tile",
                .group = GeneGroup::kTiling,
                .relieves = Bound::kLatency,
                .summary = "Gives each row a team of a block's threads.",
                .required = true}};

inline constexpr Technique kPrefetchTile = {
    .name = "prefetch_tile",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kLatency,
    .summary = "Loads a row's next tile before scanning the present one."};

inline constexpr Technique kLookBack = {
    .name = "look_back",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kLatency,
    .summary = "Gives each tile a block, which finds its carry from those before it."};

inline constexpr Technique kInterleaveRows = {
    .name = "interleave_rows",
    .group = GeneGroup::kWorkDistribution,
    .relieves = Bound::kMemory,
    .summary = "Runs the same tile of all rows together, which shortens look-back.",
    .condition = "several rows"};

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context);
std::vector<Genes> Seeds(const ScheduleContext& context);

}  // namespace sce::scan

// Reads the strategies that a user gives with --strategy.
#pragma once

#include <filesystem>
#include <vector>

#include "strategy/schedule/program_plan.h"

namespace sce {

// The file holds one strategy as JSON, as beside each winner; or one on each line, as JSON or as
// the journal prints them: "row: tile(threads=256) warp_shuffle; map: ...". A line that starts
// with # is a comment. Throws InputError for a name that the catalogue lacks, with the nearest.
std::vector<ProgramGenes> ReadStrategyFile(const std::filesystem::path& file);

}  // namespace sce

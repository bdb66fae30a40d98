// Differences and three-way merges in strategy space. Pure functions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agents/team/direction.h"

namespace sce {

// Whether both have regions of the same kinds in the same order.
bool SameRegions(const ProgramGenes& a, const ProgramGenes& b);

// Each technique that `genes` set otherwise than `base`, as "tile(threads=64)" or "no prefetch",
// behind its region's number if there are several; and each idea in words that they add.
std::vector<std::string> ChangesFrom(const ProgramGenes& base, const ProgramGenes& genes);

// Whether one list of changes holds all of the other, which is not empty.
bool SameIdea(std::vector<std::string> a, std::vector<std::string> b);

// `base` with the changes of both. Where both changed one technique, as when the resolver made
// room for another, `second` has its way only within `its_direction`. Nothing if the three do not
// have the same regions.
std::optional<ProgramGenes> MergeGenes(const ProgramGenes& base, const ProgramGenes& first,
                                       const ProgramGenes& second, const Direction& its_direction);

}  // namespace sce

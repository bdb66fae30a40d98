// Crosses two cuts of a program layer by layer, where a technique pays at only some of its edges.
#pragma once

#include <vector>

#include "agents/region_ledger.h"

namespace sce {

// The leader's cut crossed with each other that has been timed, the greatest gain first. Those that
// should gain little are left out.
std::vector<Genes> CrossedCuts(const Candidate& leader, const Population& population,
                               const RegionLedger& ledger, Translator& translator);

}  // namespace sce

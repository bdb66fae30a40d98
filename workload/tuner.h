// The tunables of the programs that a search has tried. Pure functions.
#pragma once

#include <deque>

#include "agents/tunable.h"
#include "workload/trial.h"

namespace sce::workload {

TunableSource TunablesOf(const Trial& trial);

// For each tunable, the value whose programs have the best mean rank. A failure ranks last.
TunableValues RecommendedValues(const std::deque<Trial>& history);

}  // namespace sce::workload

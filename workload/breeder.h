// Decides how each child of a generation is made, and from which parents.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "workload/islands.h"
#include "workload/session.h"
#include "workload/tuner.h"

namespace sce::workload {

struct PlannedChild {
  Trial trial;
  // Set only if a language model is to write it. Else `trial` has its source, or is journaled.
  const Trial* parent = nullptr;
  const Trial* mate = nullptr;
};

// `search.children` for every island, or fewer where tunables have no untried values left. The
// choices depend only on `search.seed`, the generation and the scores so far. The first child takes
// the `recommended` values, if that makes a new program.
std::vector<PlannedChild> PlanGeneration(const Session& session, const Islands& islands,
                                         int generation, const TunableValues& recommended);

}  // namespace sce::workload

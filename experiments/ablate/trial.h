// One search of an ablation: one arm on one problem, with one seed.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "agents/evolution.h"
#include "experiments/ablate/arms.h"

namespace sce::ablate {

// A kernel that was faster than all before it in its search. On a GPU it has been screened, and
// the last has passed every draw.
struct Improvement {
  int evaluation = 0;  // From 1.
  double time_ms = 0;  // Without a GPU, the estimate of the cost model's prior.
  std::string candidate;
  std::string origin;
  std::string strategy;
};

struct Trace {
  int evaluations = 0;  // The budget, unless the search ran out of new plans.
  int rejected = 0;
  std::vector<Improvement> improvements;
};

// `options` and `resources` are already as the arm has them. The budget is the last of
// `checkpoints`; what a last generation screens beyond it is ignored. `on_round` may throw, and the
// journal then lets a later call go on. Throws as Evolution::Run does.
Trace RunTrial(const Task& task, const Arm& arm, SearchOptions options,
               const SearchResources& resources, std::span<const int> checkpoints,
               const std::function<void(Round)>& on_round);

}  // namespace sce::ablate

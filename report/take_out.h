// What each technique of a winner is worth: the winner is timed beside copies that lack one.
#pragma once

#include <string>
#include <vector>

#include "agents/evolution.h"

namespace sce::report {

struct TakenOut {
  int region = 0;
  std::string technique;
  double time_ms = 0;  // Zero if there is none, and then `why_not` says why.
  std::string why_not;
  std::string strategy;  // What the copy realises: other techniques may fall with this one.
};

struct Worth {
  double winner_ms = 0;  // Zero if the winner itself did not pass.
  std::vector<TakenOut> techniques;
};

// Times are from one screening draw, or without a GPU the cost model's estimates. Throws
// EnvironmentError.
Worth TakeOutEach(const Task& task, const Draft& winner, Translator& translator,
                  const SearchResources& resources);

}  // namespace sce::report

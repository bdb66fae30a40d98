#include "workload/tuner.h"

#include <algorithm>

#include "workload/tunables.h"

namespace sce::workload {

TunableSource TunablesOf(const Trial& trial) {
  return {trial.source, FindTunables({trial.source}, trial.id)};
}

TunableValues RecommendedValues(const std::deque<Trial>& history) {
  struct Ranks {
    double sum = 0;
    int count = 0;
  };
  std::map<std::string, std::map<std::string, Ranks>> tally;
  for (const Trial& trial : history) {
    const auto rank = std::ranges::count_if(
        history, [&](const Trial& other) { return other.assessed.score > trial.assessed.score; });
    for (const auto& [name, value] : TunablesOf(trial).Values()) {
      tally[name][value].sum += static_cast<double>(rank);
      ++tally[name][value].count;
    }
  }
  TunableValues best;
  for (const auto& [name, values] : tally) {
    best[name] = std::ranges::min_element(values, {}, [](const auto& entry) {
                   return entry.second.sum / entry.second.count;
                 })->first;
  }
  return best;
}

}  // namespace sce::workload

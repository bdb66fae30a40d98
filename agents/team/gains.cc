#include "agents/team/gains.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace sce {

std::vector<double> GainsFrom(Round first, const Population& population) {
  constexpr double kNoTime = std::numeric_limits<double>::infinity();
  std::map<Round, double> fastest_ms;
  for (const Candidate& candidate : population.all()) {
    double& time_ms = fastest_ms.try_emplace(candidate.born(), kNoTime).first->second;
    if (candidate.sound()) time_ms = std::min(time_ms, candidate.time_ms());
  }
  std::vector<double> gains;
  double best_ms = kNoTime;
  for (const auto& [round, time_ms] : fastest_ms) {
    if (round >= first) gains.push_back(time_ms < best_ms ? 1 - time_ms / best_ms : 0);
    best_ms = std::min(best_ms, time_ms);
  }
  return gains;
}

int LastWithout(double least, const std::vector<double>& gains, int before) {
  int count = before;
  for (const double gain : gains) count = gain > least ? 0 : count + 1;
  return count;
}

bool OnPlateau(const Population& population, const TeamOptions& options) {
  return options.plateau > 0 &&
         LastWithout(options.small_gain, GainsFrom({1, 1}, population)) >= options.plateau;
}

}  // namespace sce

// What an ablation shows, with 95% intervals. Pure functions: equal records give equal figures.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiments/ablate/record.h"

namespace sce::ablate {

// A kernel this near the best known one counts as having reached it.
inline constexpr double kNearBest = 0.03;

// From a percentile bootstrap that draws problems, and then seeds within each.
struct Interval {
  double value = 0;
  double low = 0;
  double high = 0;
};

struct Generation {
  Interval time_over_best;  // The geometric mean, of the best so far over the best known.
  Interval full_saves;      // 1 - the full search's time / this arm's, paired by problem and seed.
  // Searches that had no kernel yet. They count as the slowest that any search held.
  int without_kernel = 0;
};

struct ArmFigures {
  std::string arm;
  int searches = 0;
  int fewest_evaluations = 0;
  std::vector<Generation> generations;
  std::vector<Generation> doublings;  // After each of Doublings.
  // Evaluations to come near the best known kernel.
  int reached = 0;
  std::optional<int> median;  // Empty if fewer than half got there within the budget.
  Interval capped_mean;       // A search that did not get there counts as the budget.
  Interval full_needs;        // The full search's capped mean over this arm's.
};

struct ProblemFigures {
  Subject problem;
  double best_ms = 0;
  std::vector<ArmFigures> arms;
};

// Only a problem's seeds that every arm has finished count, and only problems with some kernel.
struct Figures {
  std::vector<ArmFigures> arms;  // Empty if nothing counts.
  std::vector<ProblemFigures> problems;
  std::vector<Subject> left_out;
};

// 1, 2, 4 and so on, and last the budget.
std::vector<int> Doublings(const Record& record);

Figures Analyse(const Record& record);

}  // namespace sce::ablate

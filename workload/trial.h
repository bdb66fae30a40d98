// One program of a search, and what became of it: a line of the journal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workload/evaluator.h"

namespace sce::workload {

struct Trial {
  std::string id;  // Such as "gen_3_island_1_child_1". It names its folder and its exchange.
  int generation = 0;
  int island = 0;     // From 1; 0 for none.
  std::string phase;  // explore or exploit.
  // seed, tune, tune_crossover, recommendation, diff, rewrite, crossover, repair, final, or a stage
  // of the transform.
  std::string origin;
  std::vector<std::string> parents;
  std::string technique;  // That the model was asked to try.
  std::optional<double> temperature;
  std::string change;  // The tunables that moved, or the model's own first line.
  std::string source;  // Empty if the child was refused; then only `assessed.error` is set.
  Assessed assessed;

  bool passed() const { return assessed.score.has_value(); }
  bool refused() const { return source.empty(); }
  double score() const { return assessed.score.value(); }
};

// "score 8123.4, 0.231 ms", or why it has none.
std::string OutcomeOf(const Trial& trial);

std::string ToLine(const Trial& trial);
// Nothing if it is damaged.
std::optional<Trial> TrialFromLine(std::string_view line);

}  // namespace sce::workload

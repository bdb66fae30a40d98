// What a run is asked to do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agents/candidate.h"
#include "kernelbench/suite.h"
#include "run/config.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

// A strategy that joins a first population.
struct GivenStrategy {
  int problem = 0;  // Zero for every problem that has a region of one of its kinds.
  ProgramGenes genes;
  std::optional<Written> written;  // Its kernel, where a language model wrote that.

  bool operator==(const GivenStrategy&) const = default;
};

struct RunRequest {
  std::vector<std::string> command;  // As it was typed, for the record.
  ProblemSelection selection;
  Config config;
  std::vector<GivenStrategy> strategies;

  // As in pb::Record. A built-in suite's problem belongs to the working folder's project.
  std::string ProjectOf(int problem) const;
};

}  // namespace sce

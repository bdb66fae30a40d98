// A strategy that the Manager has thought of, and that has not been planned.
#pragma once

#include <string>
#include <vector>

#include "strategy/schedule/program_plan.h"

namespace sce {

struct Idea {
  ProgramGenes genes;
  std::string origin;
  std::vector<std::string> parents;
};

}  // namespace sce

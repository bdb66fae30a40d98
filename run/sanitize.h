// Runs the winners of an earlier run under NVIDIA's compute-sanitizer.
#pragma once

#include <string>
#include <vector>

#include "run/run_request.h"

namespace sce {

struct SanitizerFinding {
  int id;
  std::string name;
  // Empty if memcheck and racecheck both passed. Else what one of them said, or why neither ran.
  std::string complaint;
};

// Plans each strategy of `request` for `target`, at its problem's small shape if it has one.
// Throws EnvironmentError if the sanitizer is missing or cannot use GPU number `gpu`.
std::vector<SanitizerFinding> Sanitize(const RunRequest& request, const Target& target, int gpu);

}  // namespace sce

// A whole run: many problems at once, over one executor, one history and one pool of compilers.
#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"
#include "run/run_request.h"

namespace sce {

struct RunOutcome {
  ExitCode code;
  std::string json;   // results.json.
  std::string table;  // The same for a terminal.
  std::filesystem::path folder;
};

// `request` is settled (machine.h). If `resume` is set and `out` holds a run, `request` must be
// that run's. An empty `out` stands for a new folder below runs/. The process may be killed at any
// moment, and loses only the evaluations in progress. Throws InputError and EnvironmentError.
RunOutcome Run(const RunRequest& request, std::filesystem::path out, bool resume);

}  // namespace sce

// A whole ablation: its folder, its device and its problems.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "experiments/ablate/record.h"
#include "run/run_request.h"

namespace sce::ablate {

struct Request {
  RunRequest run;  // Settled.
  std::vector<std::string> arms;
  int repeats = 0;              // The seeds count up from the config's.
  bool starter_history = true;  // Or else the config's history, which is only read.
  int long_evaluations = 0;     // As in Record.
};

struct Outcome {
  ExitCode code;
  std::filesystem::path folder;
  Record record;
};

// With `resume`, `out` holds an ablation of the same problems and settings; the arms and repeats
// may differ. An empty `out` stands for a new folder below runs/ablations. The process may be
// killed at any moment. Throws InputError and EnvironmentError.
Outcome Ablate(const Request& request, std::filesystem::path out, bool resume);

}  // namespace sce::ablate

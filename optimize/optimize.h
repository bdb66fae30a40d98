// `sce optimize`: check, time, profile, diagnose and improve one kernel.
#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"
#include "judge/judge.h"
#include "optimize/reports.h"
#include "run/run_request.h"

namespace sce {

struct OptimizeRequest {
  RunRequest run;                   // Settled, with no problems. Its epochs are the iterations.
  CandidateFile kernel;             // Its file may be empty.
  std::filesystem::path reference;  // May be empty.
  std::string description;          // For a language model to draft a reference from.
  bool trust_draft = false;
  bool profile = false;
  std::filesystem::path out;  // Exists, and holds nothing that would be overwritten.
};

struct OptimizeOutcome {
  ExitCode code;
  OptimizeReport report;
};

// Throws InputError and EnvironmentError. What has been written by then stays.
OptimizeOutcome Optimize(const OptimizeRequest& request, Judge& judge);

}  // namespace sce

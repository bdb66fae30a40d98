// Judges one candidate file on one problem: the work of `sce eval`.
#pragma once

#include <filesystem>
#include <string>

#include "judge/judge.h"
#include "run/config.h"

namespace sce {

struct EvalRequest {
  // In KernelBench's format, or with a `reference` function for a solve().
  std::filesystem::path problem;
  int workload = 1;  // Of a file that has several.
  CandidateFile candidate;
  Config config;  // Only its device, target and precision count.
  bool compile_only = false;
  std::filesystem::path log_dir;  // Gets judge.log; empty to keep none.
};

struct CandidateReport {
  bool passed;  // Accepted, or with `compile_only`, built.
  std::string json;
  std::string text;
};

// Throws InputError and EnvironmentError. A candidate's own failure is a verdict.
CandidateReport JudgeCandidate(EvalRequest request);

}  // namespace sce

// Runs one call under Nsight Compute.
#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "judge/judge.h"
#include "roofline/ncu_report.h"

namespace sce {

struct EagerPyTorch {};

// A CandidateFile runs unconfined here. An Executable gets constant inputs, and skips its
// fallbacks.
using Profiled = std::variant<EagerPyTorch, CandidateFile, Executable>;

// Every call profiles afresh, while `judge` uses the GPU for nothing else. Throws EnvironmentError,
// with the cause and the fix, if there is no report.
std::vector<NcuKernel> Profile(const Profiled& subject, const JudgeTask& task, int gpu,
                               Judge& judge);

}  // namespace sce

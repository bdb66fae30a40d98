// The pages that `sce optimize` writes. docs/optimize.md lists them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agents/task.h"
#include "base/json_file.h"
#include "optimize/version_log.h"

namespace sce {

// correctness.md, ncu_summary.md and ncu_details.md.
void WriteVersionReports(const KernelVersion& version, const std::filesystem::path& folder);

// Its entry in optimize.json.
RunJson ToJson(const KernelVersion& version);

// For the progress log.
std::string OneLine(const KernelVersion& version);

struct OptimizeReport {
  std::string text;  // For a terminal.
  std::string json;
};

// final_report.md, benchmark.md and optimize.json. `eager` is PyTorch's profile, and may be empty.
OptimizeReport WriteFinalReports(const VersionLog& log, const Task& task,
                                 const std::vector<NcuKernel>& eager,
                                 const std::filesystem::path& folder);

}  // namespace sce

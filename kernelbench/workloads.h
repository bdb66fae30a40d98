// Files of other benchmarks that hold one computation at many sizes. Each size is a problem.
#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "kernelbench/problem.h"

namespace sce {

// The suite whose `suite_dir` is such a file.
inline constexpr std::string_view kWorkloadsSuite = "workloads";

// Whether it is named like a definition of SOL-ExecBench or FlashInfer-Bench, or a GPU MODE task.
bool HasWorkloads(const std::filesystem::path& file);

// Numbered from 1, with their names and specs. Throws InputError.
std::map<int, Problem> ListWorkloads(const std::filesystem::path& file);

}  // namespace sce

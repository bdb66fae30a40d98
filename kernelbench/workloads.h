// Files that hold one computation at many sizes. Each size of another benchmark's file is a
// problem, and so is each band of the ranges of a definition or a problem file.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string_view>

#include "kernelbench/problem.h"

namespace sce {

// The suite whose `suite_dir` is such a file.
inline constexpr std::string_view kWorkloadsSuite = "workloads";

// The same for the forward and the backward pass of a problem file.
inline constexpr std::string_view kPassesSuite = "passes";

// Forward and backward with the operands of products saved, and then the same with those computed
// again.
std::map<int, Problem> ListPasses(const std::filesystem::path& file);

// Of those four, loaded: whether the second pair differs from the first, and moves so few bytes
// that it may be faster.
bool MayRecomputingPay(std::span<const Problem> passes);

// Whether it is named like a definition of SOL-ExecBench or FlashInfer-Bench, or a GPU MODE task,
// or has size_ranges.
bool HasWorkloads(const std::filesystem::path& file);

// The workloads and then the bands, numbered from 1, with their names and specs. Those after
// `last_wanted` may be left out. If that is zero, it gives the bands alone where there are any.
// Throws InputError.
std::map<int, Problem> ListWorkloads(const std::filesystem::path& file, int last_wanted);

}  // namespace sce

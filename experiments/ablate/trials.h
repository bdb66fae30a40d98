// Runs the searches that an ablation still lacks, many at once.
#pragma once

#include <chrono>
#include <filesystem>
#include <span>

#include "experiments/ablate/record.h"

namespace sce::ablate {

// What the searches share. All of it is thread-safe.
struct TrialContext {
  const Config& config;
  std::filesystem::path folder;
  const History& history;  // Only read.
  uint64_t history_id;
  Judge& judge;
  CompileFunction compile;
  CompileSourceFunction compile_source;
  std::chrono::steady_clock::time_point start;  // Of the time limit.
};

// Adds each search to `record` as it ends, and writes that to the folder. At the time limit the
// rest is left for a later call. `tasks` has one for each problem of `record`, in its order.
// Returns how many searches wait for replies in a mailbox. Throws EnvironmentError.
int RunTrials(const TrialContext& context, std::span<const Task> tasks, Record& record);

}  // namespace sce::ablate

// One problem from start to end: the search, the final measurement, its files and its records.
#pragma once

#include <functional>

#include "agents/evolution.h"
#include "rag/history.h"
#include "run/problem_result.h"
#include "run/run_directory.h"

namespace sce {

// What the problems of one run share. All of it is thread-safe.
struct RunContext {
  const RunRequest& request;
  const RunDirectory& directory;
  const SearchResources& resources;
  History& history;
};

// `hooks.on_epoch_end` and `hooks.on_team` are replaced. Throws EnvironmentError if a compiler, the
// judge or the disk fails.
ProblemResult Solve(const Task& task, const RunContext& run, SearchHooks hooks);

}  // namespace sce

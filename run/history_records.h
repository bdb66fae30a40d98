// What a search leaves in the history. An estimate never becomes a record's time.
#pragma once

#include <string>
#include <vector>

#include "agents/population.h"
#include "agents/task.h"
#include "run/problem_result.h"

namespace sce {

// The candidates whose latest verdict came in `epoch`: those that were timed, and the failures.
std::vector<pb::Record> EpochRecords(const Task& task, const Population& population, int epoch);

// `result` is verified or emulated, and `source` is its kernel's.
pb::Record WinRecord(const Task& task, const ProblemResult& result, const std::string& source);

}  // namespace sce

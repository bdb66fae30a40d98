// How a workload is built and started on a site.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "workload/workload.h"

namespace sce::workload {

struct Commands {
  std::vector<std::string> build;   // Makes `program` of main.EXTENSION, in the working folder.
  std::vector<std::string> launch;  // The program and its arguments follow.
  std::map<std::string, std::string> environment;  // For both.
};

Commands CommandsFor(const Workload& workload);

// All that the standard evaluator needs to know, as JSON.
std::string EvaluatorPlan(const Workload& workload, const Commands& commands);

// What this machine lacks to carry out the commands, and the fix; empty if nothing. A GPU counts
// only if the program `ran`.
std::string WhatIsMissing(const Workload& workload, const Commands& commands, bool ran);

}  // namespace sce::workload

// How a workload is built and started on a site.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "experiments/workload/workload.h"

namespace sce::workload {

struct Commands {
  std::vector<std::string> build;   // Makes `program` of main.EXTENSION, in the working folder.
  std::vector<std::string> launch;  // The program and its arguments follow.
  std::map<std::string, std::string> environment;  // For both.
};

Commands CommandsFor(const Workload& workload);

// Writes evaluate.json into the workload's folder: all that the standard evaluator needs to know.
// Throws EnvironmentError.
void WriteEvaluatorPlan(const Workload& workload, const Commands& commands);

// What this machine lacks to run the commands, and the fix. Empty if nothing.
std::string WhatIsMissing(const Workload& workload, const Commands& commands);

}  // namespace sce::workload

// Settles what a config leaves to the machine that it runs on.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "judge/judge.h"
#include "roofline/ceilings.h"
#include "run/run_request.h"

namespace sce {

// The ordinals in "cuda:N,M", or none for "cpu"; and the first of them. For a settled config. Under
// Slurm, "cuda:0" is each job's own GPU.
std::vector<int> GpusOf(const Config& config);
std::optional<int> GpuOf(const Config& config);

bool OnSlurm(const Config& config);
// How many processes judge kernels at once.
int MeasuringJobs(const Config& config);

// Replaces each "auto" but a GPU's target with what it stands for, and makes paths absolute.
// Throws InputError for an unknown device or target, and EnvironmentError for a missing GPU or
// Slurm.
void Settle(RunRequest& request);

struct RunDevice {
  std::string name;  // The driver's, or "cpu".
  Hardware hardware;
  std::map<std::string, std::string> versions;
};

// Waits for the judge to measure a GPU's ceilings. Throws InputError if the config's target is not
// of that GPU's architecture.
RunDevice OpenDevice(const Config& config, Judge& judge);

int CompileJobs(const Config& config);
int ConcurrentProblems(const Config& config);

}  // namespace sce

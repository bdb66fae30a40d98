// What a run asks of Slurm. configs/default.yaml has the defaults.
#pragma once

#include <string>

namespace sce {

// Text that is "none" is left to Slurm.
struct SlurmOptions {
  int jobs = 0;  // At once. Each measures on one GPU.
  std::string partition;
  std::string account;
  std::string time_limit;  // Of one job, as sbatch takes it.
  std::string gres;
  std::string constraint;
  std::string memory;
  int cpus = 0;
  std::string options;      // More for sbatch, with spaces between them.
  double poll_s = 0;        // Between questions to the controller.
  double lost_after_s = 0;  // A job that is silent for this long is given up.
  double linger_s = 0;      // A job waits this long for a silent coordinator.
};

}  // namespace sce

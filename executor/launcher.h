// Starts and stops the jobs of one spool.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "executor/slurm_options.h"
#include "executor/spool.h"

namespace sce {

// For one thread at a time.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Returns the new job's id. Throws EnvironmentError.
  virtual std::string Launch() = 0;
  // The jobs that wait or run, an earlier coordinator's too. Nothing if it cannot tell just now.
  virtual std::optional<std::set<std::string>> Alive() = 0;
  // These two do what they can, and do not throw.
  virtual void Cancel(const std::string& job) = 0;
  virtual void CancelAll() = 0;
  // The last that a job wrote to standard error, or nothing.
  virtual std::string LastWords(const std::string& job) = 0;
};

// Each job runs `command`, followed by the spool's folder and the job's id.

// One child process for each of this machine's `gpus`. They die with this process.
std::unique_ptr<Launcher> MakeLocalLauncher(const Spool& spool, std::vector<std::string> command,
                                            std::vector<int> gpus);

// Batch jobs with the name of the spool, which must be open. They outlive this process.
std::unique_ptr<Launcher> MakeSlurmLauncher(const Spool& spool, std::vector<std::string> command,
                                            const SlurmOptions& options);

}  // namespace sce

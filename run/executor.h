// Where a run's kernels are judged: in one process beside the coordinator, in one for each of this
// machine's GPUs, or in Slurm jobs. All else stays with the coordinator.
#pragma once

#include <filesystem>
#include <memory>

#include "judge/judge.h"
#include "run/config.h"

namespace sce {

// Thread-safe. Its jobs end with it, and on Ctrl-C.
class Executor {
 public:
  // Returns at once. `config` is settled, and `run` is the run's folder. Throws EnvironmentError.
  Executor(const Config& config, const std::filesystem::path& run);
  ~Executor();

  // A team's workers count from 1, and get GPUs of their own while there are enough. The first
  // shares its GPU with the rest of its search.
  Judge& JudgeOf(int worker = 1);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sce

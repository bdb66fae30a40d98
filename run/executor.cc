#include "run/executor.h"

#include <algorithm>
#include <future>

#include "base/log.h"
#include "base/paths.h"
#include "executor/gpus.h"
#include "executor/pool_judge.h"
#include "run/machine.h"

namespace sce {
namespace {

constexpr double kLocalPollS = 0.1;
// A child process is never taken for lost, and dies with this one.
constexpr double kForeverS = 1e9;

}  // namespace

struct Executor::State {
  void StartAlone(const Config& config, const std::filesystem::path& run) {
    const std::optional<int> gpu = GpuOf(config);
    // One look, while PyTorch loads and before it takes any of the GPU.
    idle_check = std::async(std::launch::async, [gpu] {
      if (const auto why = gpu ? WhyBusy(*gpu, 0) : std::nullopt) {
        LogWarning("cuda:{} is not idle, so its times may be off: {}", *gpu, *why);
      }
    });
    judges.push_back(Judge::Start({.gpu = gpu,
                                   .work_dir = run,
                                   .cache_dir = JudgeCacheDir(),
                                   .compile_helpers = std::max(1, CompileJobs(config) / 4)}));
  }

  void StartJobPool(const Config& config, const std::filesystem::path& run) {
    const SlurmOptions& slurm = config.slurm;
    const bool local = !OnSlurm(config);
    const int size = MeasuringJobs(config);
    const int cores = local ? CompileJobs(config) / size : slurm.cpus;
    const Spool spool(run / "executor");
    spool.Open({.on_gpu = GpuOf(config).has_value(),
                .compile_helpers = std::max(1, cores / 4),
                .linger_s = local ? kForeverS : slurm.linger_s});
    const std::vector<std::string> command = {ExecutablePath().string(), "job"};
    if (local) {
      pool.emplace(spool, MakeLocalLauncher(spool, command, GpusOf(config)),
                   JobPoolOptions{size, true, kLocalPollS, kForeverS});
    } else {
      pool.emplace(spool, MakeSlurmLauncher(spool, command, slurm),
                   JobPoolOptions{size, false, slurm.poll_s, slurm.lost_after_s});
    }
    dispatcher.emplace(spool, *pool);
    const TeamOptions& team = config.search.team;
    for (int lane = 0; lane < std::max({1, team.workers, team.plateau_workers}); ++lane) {
      judges.push_back(MakePoolJudge(spool, *pool, *dispatcher, lane));
    }
  }

  std::future<void> idle_check;
  std::optional<JobPool> pool;
  std::optional<Dispatcher> dispatcher;
  std::vector<std::unique_ptr<Judge>> judges;
};

Executor::Executor(const Config& config, const std::filesystem::path& run)
    : state_(std::make_unique<State>()) {
  if (OnSlurm(config) || MeasuringJobs(config) > 1) {
    state_->StartJobPool(config, run);
  } else {
    state_->StartAlone(config, run);
  }
}

Executor::~Executor() = default;

Judge& Executor::JudgeOf(int worker) {
  return *state_->judges[(worker - 1) % state_->judges.size()];
}

}  // namespace sce

#include "run/run.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/files.h"
#include "base/log.h"
#include "run/executor.h"
#include "run/machine.h"
#include "run/problem_queue.h"
#include "run/progress.h"
#include "run/results.h"
#include "run/run_resources.h"
#include "run/solve.h"

namespace sce {
namespace {

using RunClock = std::chrono::steady_clock;

// Under a time limit, problem i of n may breed until start + span * i / n of the limit has passed.
// So what a quick problem leaves goes to later ones, and the last still get a first population.
constexpr double kScheduleStart = 0.2;
constexpr double kScheduleSpan = 0.55;

// Runs the problems of one stream on several threads.
class Driver {
 public:
  Driver(const RunRequest& request, Results& results, Judge& judge, size_t total,
         RunClock::time_point start)
      : config_(request.config),
        results_(results),
        judge_(judge),
        finished_(results.Finished()),
        to_do_(total - finished_.size()),
        start_(start),
        progress_(static_cast<int>(total), static_cast<int>(finished_.size())) {}

  // Runs `body`. If it throws, the run winds down and Rethrow throws the same.
  void Guarded(const std::function<void()>& body) {
    try {
      body();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      abandoned_ = true;
      queue_.Abandon();
    }
  }

  void Rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  void Load(ProblemStream& stream) {
    for (std::optional<Problem> problem; !abandoned_ && (problem = stream.Next());) {
      if (finished_.contains(problem->id)) continue;
      if (problem->graph != nullptr && config_.baselines && GpuOf(config_)) {
        judge_.Prefetch(MakeJudgeTask(*problem, config_.precision));
      }
      queue_.Push(std::move(*problem));
    }
    queue_.Close();
  }

  void Work(const RunContext& run, const RunDevice& device) {
    while (const std::optional<Problem> problem = queue_.Take()) {
      const ProblemResult result = Attempt(*problem, run, device);
      ThrowIfOutOfSpace(result.detail);
      results_.Add(result);
      progress_.Finished(problem->id, OneLine(result));
      queue_.Done(*problem);
    }
  }

 private:
  ProblemResult Attempt(const Problem& problem, const RunContext& run, const RunDevice& device) {
    const auto failure = [&](std::string_view reason, const std::string& detail) {
      return ProblemResult{.problem = problem, .reason = std::string(reason), .detail = detail};
    };
    const double due = kScheduleStart + kScheduleSpan * ++started_ / static_cast<double>(to_do_);
    if (problem.graph == nullptr) return failure(kBadInputReason, problem.error);
    if (IsPast(1)) return failure(kNotStartedReason, "the time limit came first; use --resume");

    SearchHooks hooks;
    hooks.out_of_time = [&] { return IsPast(due); };
    if (config_.time_limit_s > 0) hooks.past_limit = [&] { return IsPast(1); };
    hooks.on_round = [&](Round round) {
      // A search that is cut short by another's failure must not be recorded as finished.
      if (abandoned_) throw EnvironmentError("the run was abandoned");
      progress_.Working(
          problem.id,
          round.epoch == 0 ? "seeding" : fmt::format("epoch {}.{}", round.epoch, round.generation));
    };
    try {
      Task task = MakeTask(problem, config_.precision, device.name, device.hardware);
      task.project = run.request.ProjectOf(problem.id);
      return Solve(task, run, hooks);
    } catch (const EnvironmentError&) {
      throw;
    } catch (const std::system_error&) {
      throw;
    } catch (const std::exception& error) {
      return failure(kInternalErrorReason, error.what());
    }
  }

  bool IsPast(double share_of_limit) const {
    const double elapsed_s = std::chrono::duration<double>(RunClock::now() - start_).count();
    return config_.time_limit_s > 0 && elapsed_s > share_of_limit * config_.time_limit_s;
  }

  const Config& config_;
  Results& results_;
  Judge& judge_;
  const std::set<int> finished_;
  const size_t to_do_;
  const RunClock::time_point start_;
  Progress progress_;
  ProblemQueue queue_;
  std::atomic<int> started_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

std::filesystem::path NewRunFolder() {
  return RunDirectory::CreateUnique(
      fmt::format("runs/{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr))));
}

void SolveAll(const RunRequest& request, const RunDirectory& directory, History& history,
              ProblemStream& stream, Results& results, RunClock::time_point start) {
  const Config& config = request.config;
  Executor executor(config, directory.path());
  Judge& judge = executor.JudgeOf();
  Driver driver(request, results, judge, stream.listing().size(), start);
  const std::jthread loader([&] { driver.Guarded([&] { driver.Load(stream); }); });

  driver.Guarded([&] {
    std::optional<llm::Client> client;
    if (config.llm.enabled()) client.emplace(config.llm, directory.path());
    const RunResources resources(config, directory, history, judge, client ? &*client : nullptr,
                                 [&](int worker) -> Judge& { return executor.JudgeOf(worker); });
    const RunContext run{request, directory, resources.search(), history};

    const RunDevice device = OpenDevice(config, judge);
    results.SetDevice(device.name, device.hardware, device.versions);
    std::vector<std::jthread> workers;
    workers.reserve(ConcurrentProblems(config));
    for (int i = 0; i < ConcurrentProblems(config); ++i) {
      workers.emplace_back([&] { driver.Guarded([&] { driver.Work(run, device); }); });
    }
  });
  driver.Rethrow();
}

}  // namespace

RunOutcome Run(const RunRequest& request, std::filesystem::path out, bool resume) {
  const RunClock::time_point start = RunClock::now();
  // What can be wrong with the request or the machine shows before any folder is made.
  ProblemStream stream(request.selection);
  FindToolchain(Backend::kCuda);
  History history(request.config.history);

  if (out.empty()) out = NewRunFolder();
  const RunDirectory directory(out);
  const bool resuming = resume && RunDirectory::HoldsRun(out);
  if (!resuming) directory.Begin(request, history.LastId());
  SetLogFile(out / "sce.log");

  std::vector<int> problems;
  for (const Problem& problem : stream.listing()) problems.push_back(problem.id);
  Results results(directory.results(), request, problems);
  const size_t left = problems.size() - results.Finished().size();
  LogInfo("{} {}: {} problem{} to do on {}", resuming ? "resuming" : "writing to", out.string(),
          left, left == 1 ? "" : "s", OnSlurm(request.config) ? "Slurm" : request.config.device);
  if (left > 0) SolveAll(request, directory, history, stream, results, start);
  return {results.Outcome(), results.Json(),
          fmt::format("{}Results: {}\n", results.Table(), directory.results().string()), out};
}

}  // namespace sce

#include "executor/job_pool.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "base/ticker.h"
#include "executor/deferred_signals.h"

namespace sce {
namespace {

constexpr std::chrono::milliseconds kSupervisorNap{50};
// For each place in the pool.
constexpr int kMostFailedStarts = 3;
constexpr size_t kMostLastWordsBytes = 500;

}  // namespace

JobPool::JobPool(Spool spool, std::unique_ptr<Launcher> launcher, const JobPoolOptions& options)
    : spool_(std::move(spool)),
      launcher_(std::move(launcher)),
      options_(options),
      supervisor_([this](const std::stop_token& stop) { Supervise(stop); }) {}

std::vector<std::string> JobPool::Ready() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return failure_ || (begun_ && !ready_.empty()); });
  if (failure_) std::rethrow_exception(failure_);
  return {ready_.begin(), ready_.end()};
}

nlohmann::json JobPool::Device() {
  Ready();
  const std::lock_guard lock(mutex_);
  return device_;
}

bool JobPool::IsReady(const std::string& job) const {
  const std::lock_guard lock(mutex_);
  return !failure_ && ready_.contains(job);
}

// No other thread starts a job, so none can be started after all have been cancelled.
void JobPool::Supervise(const std::stop_token& stop) {
  const DeferredSignals signals;
  try {
    const Ticker pulse(Spool::kBeat, [this] { spool_.Pulse(); });
    for (Deadline next_poll; !stop.stop_requested() && !signals.pending();) {
      Listen();
      // A controller is asked only while something is amiss.
      const auto quiet = [](const auto& each) {
        return each.second.status.is_null() || Clock::now() - each.second.heard > 3 * Spool::kBeat;
      };
      const bool amiss = std::ssize(jobs_) < options_.size || std::ranges::any_of(jobs_, quiet);
      if (amiss && Clock::now() >= next_poll) {
        CheckJobs();
        next_poll = DeadlineIn(options_.poll_s);
      }
      std::this_thread::sleep_for(kSupervisorNap);
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }
  launcher_->CancelAll();
  spool_.Close();
}

// Silence is timed by this machine's clock alone.
void JobPool::Listen() {
  for (auto each = jobs_.begin(); each != jobs_.end();) {
    const std::string id = each->first;
    Job& job = each++->second;
    const Clock::time_point asked = Clock::now();
    if (auto status = spool_.StatusOf(id); status && *status != job.status) {
      job = {std::move(*status)};
    }
    const double silent_s = std::chrono::duration<double>(asked - job.heard).count();
    if (job.status.contains("error")) {
      Refuse(id, job.status.value("error", ""));
    } else if (job.status.contains("device") && !IsReady(id)) {
      Admit(id, job.status);
    } else if (!job.status.is_null() && silent_s > options_.lost_after_s) {
      Drop(id, fmt::format("it has been silent for {:.0f} s", silent_s));
    }
  }
}

void JobPool::CheckJobs() {
  const std::optional<std::set<std::string>> alive = launcher_->Alive();
  if (!alive && jobs_.empty() && dropped_.empty()) {
    throw EnvironmentError("Slurm's controller does not answer; try `squeue`, then add --resume");
  }
  if (!alive) return;
  Listen();  // A job that has ended may have said why.
  for (auto each = jobs_.begin(); each != jobs_.end();) {
    const std::string id = each++->first;
    if (alive->contains(id)) continue;
    const std::string words = launcher_->LastWords(id);
    const std::string_view last = Split(Trim(words), '\n').back().substr(0, kMostLastWordsBytes);
    const std::string why = last.empty() ? "it has ended" : fmt::format("it has ended ({})", last);
    if (IsReady(id)) {
      failed_starts_ = 0;
      Drop(id, why);
    } else {
      Refuse(id, why);
    }
  }
  for (const std::string& id : *alive) {
    if (jobs_.contains(id) || dropped_.contains(id) || spool_.IsDismissed(id)) continue;
    LogInfo("taking over job {}, which this run started earlier", id);
    jobs_[id] = {};
  }
  Replenish();
}

void JobPool::Replenish() {
  const auto may_try = [&] { return failed_starts_ < kMostFailedStarts * options_.size; };
  while (std::ssize(jobs_) < options_.size && may_try()) {
    try {
      const std::string id = launcher_->Launch();
      jobs_[id] = {};
      LogInfo("started job {}", id);
    } catch (const EnvironmentError& error) {
      if (jobs_.empty() && dropped_.empty()) throw;
      Log(LogLevel::kWarning, error.what());
      last_failure_ = error.what();
      ++failed_starts_;
      break;
    }
  }
  if (jobs_.empty() && !may_try()) {
    throw EnvironmentError(fmt::format("no job can serve: {}; the logs are in {}", last_failure_,
                                       spool_.folder().string()));
  }
}

void JobPool::Admit(const std::string& job, const nlohmann::json& status) {
  const std::string model = status["device"].value("name", "");
  std::unique_lock lock(mutex_);
  if (device_.is_null()) device_ = status["device"];
  if (const std::string first = device_.value("name", ""); model != first) {
    lock.unlock();
    return Refuse(job, fmt::format("its GPU is {} and another's is {}, whose times cannot be "
                                   "compared; choose one model with --device or slurm.gres",
                                   model, first));
  }
  LogInfo("job {} is ready on {}: {}", job, Printable(status.value("host", "")), Printable(model));
  failed_starts_ = 0;
  ready_.insert(job);
  begun_ = begun_ || !options_.needs_all || std::ssize(ready_) == options_.size;
  changed_.notify_all();
}

void JobPool::Refuse(const std::string& job, const std::string& why) {
  last_failure_ = Printable(fmt::format("job {}: {}", job, why));
  if (options_.needs_all) throw EnvironmentError(last_failure_);
  ++failed_starts_;
  Drop(job, why);
}

void JobPool::Drop(const std::string& job, const std::string& why) {
  LogWarning("giving up job {}: {}", job, Printable(why));
  spool_.Dismiss(job);  // For one that cancelling does not reach.
  {
    const std::lock_guard lock(mutex_);
    ready_.erase(job);
  }
  launcher_->Cancel(job);
  dropped_.insert(job);
  jobs_.erase(job);
}

}  // namespace sce

// Keeps a number of jobs alive: it takes over those that an earlier coordinator left, replaces
// those that end or fall silent, and cancels them all at the end or on Ctrl-C.
#pragma once

#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "executor/launcher.h"

namespace sce {

struct JobPoolOptions {
  int size = 1;
  // Work begins only when all are ready, and one that cannot serve ends the run. Otherwise work
  // begins with the first, and such a job is replaced.
  bool needs_all = false;
  double poll_s = 0;  // Between questions to the launcher.
  double lost_after_s = 0;
};

// Thread-safe. `spool` must be open. Once no job is left or can be started, the methods that wait
// throw EnvironmentError.
class JobPool {
 public:
  // Returns at once.
  JobPool(Spool spool, std::unique_ptr<Launcher> launcher, const JobPoolOptions& options);

  // Waits until there is a job that takes requests, and gives all that do.
  std::vector<std::string> Ready();
  // Waits likewise. What the first job said of its GPU; all that are ready have that model.
  nlohmann::json Device();
  // Once this is false for a job that was ready, it stays so.
  bool IsReady(const std::string& job) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Job {
    nlohmann::json status;  // Null until it has begun.
    Clock::time_point heard = Clock::now();
  };

  void Supervise(const std::stop_token& stop);
  void Listen();
  void CheckJobs();
  void Replenish();
  void Admit(const std::string& job, const nlohmann::json& status);
  void Refuse(const std::string& job, const std::string& why);
  void Drop(const std::string& job, const std::string& why);

  const Spool spool_;
  const std::unique_ptr<Launcher> launcher_;
  const JobPoolOptions options_;

  // Only the supervisor's.
  std::map<std::string, Job> jobs_;
  std::set<std::string> dropped_;
  int failed_starts_ = 0;  // Since a job last began or ended well.
  std::string last_failure_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::string> ready_;
  nlohmann::json device_;
  bool begun_ = false;
  std::exception_ptr failure_;

  std::jthread supervisor_;  // Last, so that it ends first.
};

}  // namespace sce

// Jobs that are threads of this process. The spool, the pool and the job's loop are the real ones.
#pragma once

#include <future>
#include <map>

#include "base/files.h"
#include "executor/dispatcher.h"
#include "executor/job.h"

namespace sce::test {

// Jobs count from 1.
using JobAnswers = std::function<nlohmann::json(int job, const nlohmann::json& request)>;

class ThreadLauncher : public Launcher {
 public:
  ThreadLauncher(Spool spool, JobAnswers answers)
      : spool_(std::move(spool)), answers_(std::move(answers)) {}

  std::string Launch() override {
    const int job = static_cast<int>(jobs_.size()) + 1;
    jobs_[std::to_string(job)] = std::async(std::launch::async, [this, job] {
      ServeSpool(spool_, std::to_string(job),
                 [&](const nlohmann::json& request) { return answers_(job, request); });
    });
    return std::to_string(job);
  }
  std::optional<std::set<std::string>> Alive() override {
    std::set<std::string> alive;
    for (const auto& [job, ended] : jobs_) {
      if (ended.wait_for(std::chrono::seconds(0)) != std::future_status::ready) alive.insert(job);
    }
    return alive;
  }
  void Cancel(const std::string& /*job*/) override {}
  void CancelAll() override {
    for (const auto& [job, ended] : jobs_) spool_.Dismiss(job);
  }
  std::string LastWords(const std::string& /*job*/) override { return ""; }

 private:
  const Spool spool_;
  const JobAnswers answers_;
  std::map<std::string, std::future<void>> jobs_;
};

struct ThreadJobPool {
  ThreadJobPool(int size, bool needs_all, JobAnswers answers, bool on_gpu = false)
      : name(spool.Open({.on_gpu = on_gpu, .linger_s = 600})),
        pool(spool, std::make_unique<ThreadLauncher>(spool, std::move(answers)),
             {size, needs_all, 0.01, 600}) {}

  const TempDir folder;
  const Spool spool{folder.path()};
  const std::string name;
  JobPool pool;
  Dispatcher dispatcher{spool, pool};
};

}  // namespace sce::test

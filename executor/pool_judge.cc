#include "executor/pool_judge.h"

#include "judge/judge_protocol.h"
#include "judge/protocol_judge.h"

namespace sce {
namespace {

class PoolJudge : public ProtocolJudge {
 public:
  PoolJudge(Spool spool, JobPool& pool, Dispatcher& dispatcher, int lane)
      : spool_(std::move(spool)), pool_(pool), dispatcher_(dispatcher), lane_(lane) {}

  DeviceInfo Device() override { return judge_protocol::DecodeDevice(pool_.Device()); }

  // Only the job that gets the problem is told, along with the problem's first request.
  void Prefetch(const JudgeTask& task) override {
    const std::lock_guard lock(mutex_);
    with_baselines_.insert(task.name);
  }

  void Exclusively(const std::function<void()>& work) override { dispatcher_.Exclusively(work); }

  PhaseTimes Finish(const JudgeTask& task) override {
    PhaseTimes total_s;
    const json request = {{"op", "finish"}, {"task", judge_protocol::Encode(task)}};
    for (const json& reply : dispatcher_.Release(task.name, request)) {
      for (const auto& [phase, time_s] : reply.value("phases", PhaseTimes())) {
        total_s[phase] += time_s;
      }
    }
    return total_s;
  }

 private:
  using json = nlohmann::json;

  // Binaries lie in this machine's cache, which the jobs may not see.
  std::filesystem::path Share(const std::filesystem::path& file) override {
    return spool_.Share(file);
  }

  json Ask(const JudgeTask& task, json request) override {
    json greeting = json::object();
    if (const std::lock_guard lock(mutex_); with_baselines_.contains(task.name)) {
      greeting["prefetch"].push_back(request["task"]);
    }
    return dispatcher_.Ask({task.name, lane_}, request, greeting);
  }

  const Spool spool_;
  JobPool& pool_;
  Dispatcher& dispatcher_;
  const int lane_;
  std::mutex mutex_;
  std::set<std::string> with_baselines_;
};

}  // namespace

std::unique_ptr<Judge> MakePoolJudge(const Spool& spool, JobPool& pool, Dispatcher& dispatcher,
                                     int lane) {
  return std::make_unique<PoolJudge>(spool, pool, dispatcher, lane);
}

}  // namespace sce

#include "judge/judge.h"

#include <condition_variable>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "judge/judge_protocol.h"
#include "judge/judge_worker.h"
#include "judge/protocol_judge.h"

namespace sce {
namespace {

// A lock that is handed on in order of arrival, so that no problem's search starves.
class TurnLock {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const uint64_t ticket = issued_++;
    turn_.wait(guard, [&] { return serving_ == ticket; });
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++serving_;
    turn_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_;
  uint64_t issued_ = 0;
  uint64_t serving_ = 0;
};

class WorkerJudge : public ProtocolJudge {
 public:
  explicit WorkerJudge(const JudgeOptions& options)
      : has_gpu_(options.gpu.has_value()), worker_(options) {}

  DeviceInfo Device() override {
    RequireGpu();
    const std::lock_guard guard(device_mutex_);
    if (!device_) {
      const nlohmann::json reply = Ask({}, {{"op", "device"}});
      if (reply.contains("verdict")) {
        throw EnvironmentError(judge_protocol::DecodeVerdict(reply["verdict"]).detail);
      }
      device_ = judge_protocol::DecodeDevice(reply);
    }
    return *device_;
  }

  void Prefetch(const JudgeTask& task) override {
    const std::lock_guard guard(coming_mutex_);
    if (has_gpu_) coming_.push_back(judge_protocol::Encode(task));
  }

  Measurement Measure(const JudgeTask& task, const Executable& executable) override {
    RequireGpu();
    return ProtocolJudge::Measure(task, executable);
  }

  void Exclusively(const std::function<void()>& work) override {
    const std::lock_guard turn(turns_);
    work();
  }

  PhaseTimes Finish(const JudgeTask& task) override {
    return Ask(task, Request("finish", task)).value("phases", PhaseTimes());
  }

 private:
  nlohmann::json Ask(const JudgeTask& /*task*/, nlohmann::json request) override {
    const std::lock_guard turn(turns_);
    {
      const std::lock_guard guard(coming_mutex_);
      request["prefetch"] = std::exchange(coming_, {});
    }
    return worker_.Ask(request);
  }

  void RequireGpu() const {
    if (!has_gpu_) throw std::logic_error("this judge has no GPU to measure on");
  }

  const bool has_gpu_;
  TurnLock turns_;
  JudgeWorker worker_;  // Guarded by turns_.
  std::mutex coming_mutex_;
  std::vector<nlohmann::json> coming_;  // Hints, which go with the next request.
  std::mutex device_mutex_;
  std::optional<DeviceInfo> device_;
};

}  // namespace

std::unique_ptr<Judge> Judge::Start(const JudgeOptions& options) {
  return std::make_unique<WorkerJudge>(options);
}

}  // namespace sce

#include "executor/job.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/ticker.h"
#include "executor/gpus.h"
#include "judge/judge_worker.h"
#include "rag/node_claim.h"

namespace sce {
namespace {

// The memory of a job that has just ended takes a moment to come free.
constexpr double kIdlePatienceS = 2;
constexpr std::chrono::seconds kCrashDelay{1};
// On a network file system, reading a file can fail while it is being replaced.
constexpr int kMostMissedPulses = 20;

// Tells the coordinator, again and again, that the job lives and how it is.
class Heartbeat {
 public:
  Heartbeat(const Spool& spool, const std::string& job) : spool_(spool), job_(job) {}

  void Set(const char* field, nlohmann::json value) {
    const std::lock_guard lock(mutex_);
    status_[field] = std::move(value);
    spool_.Report(job_, status_);
  }

 private:
  const Spool& spool_;
  const std::string job_;
  std::mutex mutex_;
  nlohmann::json status_ = {{"host", HostName()}, {"pid", ::getpid()}};
  int64_t beats_ = 0;
  const Ticker ticker_{Spool::kBeat, [this] { Set("beat", ++beats_); }};
};

bool TellsOfACrash(const nlohmann::json& reply) {
  const auto crashed = [](const nlohmann::json& holder) {
    const std::string reason = holder.value(nlohmann::json::json_pointer("/verdict/reason"), "");
    return reason == NameOf(Reason::kFault) || reason == NameOf(Reason::kUndecided) ||
           reason == NameOf(Reason::kLaunchFailed);
  };
  const nlohmann::json screenings = reply.value("screenings", nlohmann::json::array());
  return crashed(reply) || std::any_of(screenings.begin(), screenings.end(), crashed);
}

void AnswerRequests(const Spool& spool, const std::string& job, const AnswerFunction& answer) {
  using Clock = std::chrono::steady_clock;
  const std::chrono::duration<double> linger(spool.Settings().linger_s);
  std::string last_pulse;
  Clock::time_point heard = Clock::now();
  Clock::time_point answered = heard;
  int missed_pulses = 0;
  while (!spool.IsDismissed(job)) {
    const std::optional<std::string> pulse = spool.ReadPulse();
    if (pulse && *pulse != last_pulse) {
      last_pulse = *pulse;
      heard = Clock::now();
    }
    // A coordinator that ends removes its pulse. One that is killed leaves it, and may come back.
    missed_pulses = pulse ? 0 : missed_pulses + 1;
    if (missed_pulses > kMostMissedPulses || Clock::now() - heard > linger) return;
    const auto request = spool.NextRequest(job);
    if (!request) {
      NapSince(answered);
      continue;
    }
    const nlohmann::json reply = answer(request->second);
    // When a job is killed its judge may die first, which must not be held against a candidate.
    if (TellsOfACrash(reply)) std::this_thread::sleep_for(kCrashDelay);
    spool.Answer(job, request->first, reply);
    answered = Clock::now();
  }
}

}  // namespace

void ServeSpool(const Spool& spool, const std::string& job, const AnswerFunction& answer) {
  const bool on_gpu = spool.Settings().on_gpu;
  Heartbeat heartbeat(spool, job);
  try {
    nlohmann::json device = {{"name", "cpu"}};
    if (on_gpu) device = answer({{"op", "device"}});
    if (device.contains("verdict")) throw EnvironmentError(device["verdict"].value("detail", ""));
    heartbeat.Set("device", device);
    AnswerRequests(spool, job, answer);
  } catch (const std::exception& error) {
    heartbeat.Set("error", error.what());
    throw;
  }
}

void RunJob(const Spool& spool, const std::string& job) {
  const SpoolSettings settings = spool.Settings();
  std::optional<JudgeWorker> judge;
  ServeSpool(spool, job, [&](const nlohmann::json& request) {
    if (judge) return judge->Ask(request);
    if (const auto why = settings.on_gpu ? WhyBusy(0, kIdlePatienceS) : std::nullopt) {
      throw EnvironmentError("its GPU is not idle: " + *why + "; wait, or use other GPUs");
    }
    judge.emplace(JudgeOptions{.gpu = settings.on_gpu ? std::optional(0) : std::nullopt,
                               .work_dir = spool.FolderOf(job),
                               .cache_dir = JudgeCacheDir(),
                               .compile_helpers = settings.compile_helpers});
    return judge->Ask(request);
  });
}

}  // namespace sce

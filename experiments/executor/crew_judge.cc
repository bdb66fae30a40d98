#include "experiments/executor/crew_judge.h"

#include "base/error.h"
#include "kernelbench/judge_protocol.h"

namespace sce {
namespace {

class CrewJudge : public Judge {
 public:
  CrewJudge(Spool spool, Crew& crew, Dispatcher& dispatcher, int lane)
      : spool_(std::move(spool)), crew_(crew), dispatcher_(dispatcher), lane_(lane) {}

  DeviceInfo Device() override { return judge_protocol::DecodeDevice(crew_.Device()); }

  // Only the job that gets the problem is told, along with the problem's first request.
  void Prefetch(const JudgeTask& task) override {
    const std::lock_guard lock(mutex_);
    with_baselines_.insert(task.name);
  }

  std::vector<Screening> Screen(const JudgeTask& task, std::span<const Executable> batch,
                                double best_ms) override {
    if (batch.empty()) return {};
    const json reply = Ask("screen", task, batch, {{"best_ms", best_ms}});
    std::vector<Screening> screenings;
    for (size_t i = 0; i < batch.size(); ++i) {
      screenings.push_back(reply.contains("verdict")
                               ? Screening{judge_protocol::DecodeVerdict(reply["verdict"])}
                               : judge_protocol::DecodeScreening(reply.at("screenings").at(i)));
    }
    return screenings;
  }

  Verdict Verify(const JudgeTask& task, const Executable& executable) override {
    return judge_protocol::DecodeVerdict(Ask("verify", task, {&executable, 1}).at("verdict"));
  }

  Measurement Measure(const JudgeTask& task, const Executable& executable) override {
    return judge_protocol::DecodeMeasurement(Ask("measure", task, {&executable, 1}));
  }

  std::vector<Bite> CheckTeeth(const JudgeTask& task, const Executable& executable) override {
    const json listed = Ask("teeth", task, {&executable, 1}).value("bites", json::array());
    std::vector<Bite> bites(listed.size());
    std::transform(listed.begin(), listed.end(), bites.begin(), judge_protocol::DecodeBite);
    return bites;
  }

  std::vector<std::string> Flags(const JudgeTask& task) override {
    return Ask("flags", task, {}).value("flags", std::vector<std::string>());
  }

  Evaluation Evaluate(const JudgeTask& task, const CandidateFile& candidate) override {
    CandidateFile shared = candidate;
    shared.file = spool_.Share(candidate.file);
    const json reply = Ask("evaluate", task, {}, {{"candidate", judge_protocol::Encode(shared)}});
    if (reply.contains("bad_input")) throw InputError(reply.value("bad_input", ""));
    if (reply.contains("missing")) throw EnvironmentError(reply.value("missing", ""));
    return judge_protocol::DecodeEvaluation(reply);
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

  // The binaries lie in this machine's cache, which the jobs may not see.
  json Ask(const char* op, const JudgeTask& task, std::span<const Executable> batch,
           json request = json::object()) {
    request.update(
        {{"op", op}, {"task", judge_protocol::Encode(task)}, {"executables", json::array()}});
    for (Executable executable : batch) {
      for (Step& step : executable.steps) {
        if (auto* launch = std::get_if<Launch>(&step))
          launch->binary = spool_.Share(launch->binary);
      }
      request["executables"].push_back(judge_protocol::Encode(executable));
    }
    json greeting = json::object();
    if (const std::lock_guard lock(mutex_); with_baselines_.contains(task.name)) {
      greeting["prefetch"].push_back(request["task"]);
    }
    return dispatcher_.Ask({task.name, lane_}, request, greeting);
  }

  const Spool spool_;
  Crew& crew_;
  Dispatcher& dispatcher_;
  const int lane_;
  std::mutex mutex_;
  std::set<std::string> with_baselines_;
};

}  // namespace

std::unique_ptr<Judge> MakeCrewJudge(const Spool& spool, Crew& crew, Dispatcher& dispatcher,
                                     int lane) {
  return std::make_unique<CrewJudge>(spool, crew, dispatcher, lane);
}

}  // namespace sce

#include "judge/protocol_judge.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "judge/judge_protocol.h"

namespace sce {

std::vector<Screening> ProtocolJudge::Screen(const JudgeTask& task,
                                             std::span<const Executable> batch, double best_ms) {
  if (batch.empty()) return {};
  nlohmann::json request = Request("screen", task, batch);
  request["best_ms"] = best_ms;
  const nlohmann::json reply = Ask(task, std::move(request));
  std::vector<Screening> screenings;
  for (size_t i = 0; i < batch.size(); ++i) {
    screenings.push_back(reply.contains("verdict")
                             ? Screening{judge_protocol::DecodeVerdict(reply["verdict"])}
                             : judge_protocol::DecodeScreening(reply.at("screenings").at(i)));
  }
  return screenings;
}

Verdict ProtocolJudge::Verify(const JudgeTask& task, const Executable& executable) {
  const nlohmann::json reply = Ask(task, Request("verify", task, {&executable, 1}));
  return judge_protocol::DecodeVerdict(reply.at("verdict"));
}

bool ProtocolJudge::IsPreparing(const JudgeTask& task) {
  return Ask(task, Request("preparing", task)).value("preparing", false);
}

Measurement ProtocolJudge::Measure(const JudgeTask& task, const Executable& executable) {
  return judge_protocol::DecodeMeasurement(Ask(task, Request("measure", task, {&executable, 1})));
}

std::vector<InjectedFault> ProtocolJudge::InjectFaults(const JudgeTask& task,
                                                       const Executable& executable) {
  const nlohmann::json reply = Ask(task, Request("inject_faults", task, {&executable, 1}));
  std::vector<InjectedFault> faults;
  for (const nlohmann::json& fault : reply.value("faults", nlohmann::json::array())) {
    faults.push_back(judge_protocol::DecodeInjectedFault(fault));
  }
  return faults;
}

std::vector<std::string> ProtocolJudge::Flags(const JudgeTask& task) {
  return Ask(task, Request("flags", task)).value("flags", std::vector<std::string>());
}

Evaluation ProtocolJudge::Evaluate(const JudgeTask& task, const CandidateFile& candidate) {
  CandidateFile shared = candidate;
  shared.file = Share(candidate.file);
  nlohmann::json request = Request("evaluate", task);
  request["candidate"] = judge_protocol::Encode(shared);
  const nlohmann::json reply = Ask(task, std::move(request));
  if (reply.contains("bad_input")) throw InputError(reply["bad_input"].get<std::string>());
  if (reply.contains("missing")) throw EnvironmentError(reply["missing"].get<std::string>());
  return judge_protocol::DecodeEvaluation(reply);
}

nlohmann::json ProtocolJudge::Request(const char* op, const JudgeTask& task,
                                      std::span<const Executable> batch) {
  nlohmann::json executables = nlohmann::json::array();
  for (Executable executable : batch) {
    for (Step& step : executable.steps) {
      if (auto* launch = std::get_if<Launch>(&step)) launch->binary = Share(launch->binary);
    }
    executables.push_back(judge_protocol::Encode(executable));
  }
  return {{"op", op}, {"task", judge_protocol::Encode(task)}, {"executables", executables}};
}

}  // namespace sce

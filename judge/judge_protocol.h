// The JSON in which the judge's process (sce_judge/service.py) is asked and answers.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "judge/judge.h"

namespace sce::judge_protocol {

nlohmann::json Encode(const JudgeTask& task);
nlohmann::json Encode(const CandidateFile& candidate);
nlohmann::json Encode(const Executable& executable);

Verdict DecodeVerdict(const nlohmann::json& verdict);
Screening DecodeScreening(const nlohmann::json& screening);
Measurement DecodeMeasurement(const nlohmann::json& measurement);
Evaluation DecodeEvaluation(const nlohmann::json& evaluation);
InjectedFault DecodeInjectedFault(const nlohmann::json& fault);
DeviceInfo DecodeDevice(const nlohmann::json& device);

}  // namespace sce::judge_protocol

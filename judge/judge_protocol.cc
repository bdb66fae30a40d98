#include "judge/judge_protocol.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <nlohmann/json.hpp>

namespace sce::judge_protocol {
namespace {

using nlohmann::json;

Reason DecodeReason(const json& name) { return ParseReason(name.get<std::string>()).value(); }

// These come as text, since they may be NaN or infinite.
double DecodeNumber(const json& text) {
  return std::strtod(text.get<std::string>().c_str(), nullptr);
}

Timing DecodeTiming(const json& timing) {
  if (timing.empty()) return {};
  return {.median_ms = timing.at("median_ms"),
          .mean_ms = timing.at("mean_ms"),
          .min_ms = timing.at("min_ms"),
          .max_ms = timing.at("max_ms"),
          .spread = timing.at("spread"),
          .calls = timing.at("calls")};
}

// The known card whose name is a word of the device's, else its architecture.
std::string TargetNameOf(const std::string& device_name, int sm) {
  std::string words = " ";
  for (const unsigned char c : device_name) {
    words += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
  }
  words += ' ';
  for (const std::string& name : TargetNames()) {
    if (words.find(" " + name + " ") != std::string::npos && FindTarget(name).sm == sm) return name;
  }
  return "sm_" + std::to_string(sm);
}

}  // namespace

json Encode(const JudgeTask& task) {
  return {{"name", task.name},
          {"source_json", task.source_json},
          {"precision", task.precision},
          {"least_bytes", task.least_bytes},
          {"frozen_weights", task.frozen_weights},
          {"tunes", task.tunes}};
}

json Encode(const Executable& executable) { return json::parse(ToJson(executable)); }

json Encode(const CandidateFile& candidate) {
  json includes = json::array();
  for (const auto& folder : candidate.includes) includes.push_back(absolute(folder).string());
  return {{"file", absolute(candidate.file).string()},
          {"entry", candidate.entry},
          {"values", candidate.values},
          {"includes", includes},
          {"flags", candidate.flags},
          {"allow_library", candidate.allow_library},
          {"allow_swallowed_nan", candidate.allow_swallowed_nan},
          {"baselines", candidate.baselines},
          {"repeats", candidate.repeats},
          {"compile_for_sm", candidate.compile_for_sm},
          {"build_timeout_s", candidate.build_timeout_s},
          {"call_timeout_s", candidate.call_timeout_s},
          {"memory_bytes", candidate.memory_bytes}};
}

Verdict DecodeVerdict(const json& verdict) {
  Verdict decoded{.reason = DecodeReason(verdict.at("reason")),
                  .detail = verdict.at("detail"),
                  .draws = verdict.value("draws", std::vector<std::string>()),
                  .notes = verdict.value("notes", std::vector<std::string>()),
                  .relative_error = verdict.value("relative_error", 0.0),
                  .limit = verdict.value("limit", 0.0)};
  if (const json evidence = verdict.value("evidence", json()); !evidence.is_null()) {
    decoded.evidence = {.draw = evidence.at("draw"),
                        .output = evidence.at("output"),
                        .index = evidence.at("index"),
                        .expected = DecodeNumber(evidence.at("expected")),
                        .got = DecodeNumber(evidence.at("got"))};
  }
  return decoded;
}

Screening DecodeScreening(const json& screening) {
  return {.verdict = DecodeVerdict(screening.at("verdict")),
          .latency_ms = screening.at("latency_ms"),
          .calls = screening.at("calls"),
          .step_ms = screening.at("step_ms")};
}

Measurement DecodeMeasurement(const json& measurement) {
  Measurement decoded{.verdict = DecodeVerdict(measurement.at("verdict"))};
  if (!decoded.verdict.accepted()) return decoded;
  decoded.candidate = DecodeTiming(measurement.at("candidate"));
  decoded.eager_ms = measurement.at("eager_ms");
  decoded.best_torch_ms = measurement.at("best_torch_ms");
  decoded.best_torch = measurement.at("best_torch");
  decoded.wall_ms = measurement.at("wall_ms");
  decoded.best_torch_wall_ms = measurement.at("best_torch_wall_ms");
  decoded.wins = measurement.at("wins");
  decoded.fallback_share = measurement.at("fallback_share");
  for (const json& baseline : measurement.at("baselines")) {
    decoded.baselines.push_back({.name = baseline.at("name"),
                                 .timing = DecodeTiming(baseline.at("timing")),
                                 .failure = baseline.at("failure"),
                                 .wall_ms = baseline.at("wall_ms")});
  }
  return decoded;
}

Evaluation DecodeEvaluation(const json& evaluation) {
  const auto strings = [&](const char* key) {
    return evaluation.value(key, std::vector<std::string>());
  };
  Evaluation decoded{.verdict = DecodeVerdict(evaluation.at("verdict")),
                     .wins = evaluation.value("wins", 0),
                     .allclose = evaluation.value("allclose", std::vector<bool>()),
                     .kernels = strings("kernels"),
                     .fallback_ops = strings("fallback_ops"),
                     .isolation = strings("isolation")};
  if (decoded.verdict.accepted() && evaluation.contains("measurement")) {
    decoded.measurement = DecodeMeasurement(evaluation["measurement"]);
    decoded.measurement->fallback_share = evaluation.value("fallback_share", 0.0);
  }
  return decoded;
}

InjectedFault DecodeInjectedFault(const json& fault) {
  return {.damage = fault.at("damage"),
          .changed = fault.at("changed"),
          .rejected = fault.at("rejected"),
          .reason = DecodeReason(fault.at("reason"))};
}

DeviceInfo DecodeDevice(const json& device) {
  const json& ceilings = device.at("ceilings");
  return {.name = device.at("name"),
          .target = {.name = TargetNameOf(device.at("name"), device.at("sm")),
                     .sm = device.at("sm"),
                     .multiprocessors = device.at("multiprocessors"),
                     .max_threads_per_sm = device.at("max_threads_per_sm"),
                     .shared_bytes_per_block = device.at("shared_bytes_per_block"),
                     .shared_bytes_per_sm = device.at("shared_bytes_per_sm"),
                     .l2_bytes = device.at("l2_bytes")},
          .memory_bytes = device.at("memory_bytes"),
          .ceilings = {.read_bytes_per_s = ceilings.at("read_bytes_per_s"),
                       .write_bytes_per_s = ceilings.at("write_bytes_per_s"),
                       .copy_bytes_per_s = ceilings.at("copy_bytes_per_s"),
                       .fp32_flops_per_s = ceilings.at("fp32_flops_per_s"),
                       .tf32_flops_per_s = ceilings.at("tf32_flops_per_s"),
                       .fp16_flops_per_s = ceilings.at("fp16_flops_per_s"),
                       .peak_bytes_per_s = ceilings.at("peak_bytes_per_s")},
          .torch_version = device.at("torch_version")};
}

}  // namespace sce::judge_protocol

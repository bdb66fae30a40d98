#include "run/candidate_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "agents/task.h"
#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "judge/reference_file.h"
#include "kernelbench/suite.h"
#include "run/machine.h"
#include "run/problem_result.h"

namespace sce {
namespace {

constexpr int64_t kMostCandidateBytes = 4 << 20;

struct Findings {
  const EvalRequest& request;
  Task task;
  Evaluation evaluation;
  std::vector<std::string> flags;

  bool OnlyCompiled() const { return request.compile_only && evaluation.verdict.accepted(); }
  std::string_view Outcome() const {
    return OnlyCompiled() ? "compiled" : NameOf(evaluation.verdict.reason);
  }
  double LatencyMs() const { return evaluation.measurement->candidate.median_ms; }
  double GigabytesPerS() const {
    return static_cast<double>(task.work.LeastBytes()) / LatencyMs() / 1e6;
  }
};

// JSON has no NaN or infinity.
RunJson NumberOrText(double value) {
  return std::isfinite(value) ? RunJson(value) : RunJson(fmt::format("{}", value));
}

RunJson FindingsJson(const Findings& findings) {
  const auto& [request, task, evaluation, flags] = findings;
  const Verdict& verdict = evaluation.verdict;
  RunJson json = {{"format", 1},
                  {"accepted", verdict.accepted() && !request.compile_only},
                  {"reason", findings.Outcome()},
                  {"detail", verdict.detail},
                  {"evidence", nullptr},
                  {"problem", request.problem.string()},
                  {"candidate", request.candidate.file.string()},
                  {"device", task.device_name},
                  {"precision", JudgedClass(task)},
                  {"draws", verdict.draws},
                  {"relative_error", NumberOrText(verdict.relative_error)},
                  {"limit", verdict.limit},
                  {"allclose", nullptr},
                  {"flags", flags},
                  {"notes", verdict.notes},
                  {"isolation", evaluation.isolation},
                  {"kernels", evaluation.kernels},
                  {"fallback_ops", evaluation.fallback_ops},
                  {"measured", evaluation.measurement.has_value()},
                  {"latency_ms", nullptr}};
  if (const std::optional<Evidence>& evidence = verdict.evidence) {
    json["evidence"] = {{"draw", evidence->draw},
                        {"output", evidence->output},
                        {"index", evidence->index},
                        {"expected", NumberOrText(evidence->expected)},
                        {"got", NumberOrText(evidence->got)}};
  }
  if (!evaluation.allclose.empty()) {
    json["allclose"] = {{"1e-2", evaluation.allclose[0]}, {"1e-4", evaluation.allclose[1]}};
  }
  if (!evaluation.measurement) return json;
  const Placement placement = task.Place(findings.LatencyMs());
  json["latency_ms"] = findings.LatencyMs();
  AddMeasurement(*evaluation.measurement, json);
  json.update({{"measurements", request.candidate.repeats},
               {"wins", evaluation.wins},
               {"bandwidth_gb_per_s", findings.GigabytesPerS()},
               {"floor_ms", placement.floor_ms},
               {"time_over_floor", findings.LatencyMs() / placement.floor_ms},
               {"bound", NameOf(placement.zone)}});
  return json;
}

std::string Row(std::string_view label, const std::string& text) {
  return fmt::format("{:<14}{}\n", label, text);
}

std::string TimeRows(const Findings& findings) {
  const Measurement& measurement = *findings.evaluation.measurement;
  const Timing& time = measurement.candidate;
  const Placement placement = findings.task.Place(time.median_ms);
  std::string text =
      Row("time", fmt::format("median {:.4g} ms, mean {:.4g}, minimum {:.4g}, maximum {:.4g}, of "
                              "{} calls on {}",
                              time.median_ms, time.mean_ms, time.min_ms, time.max_ms, time.calls,
                              findings.task.device_name)) +
      Row("bandwidth", fmt::format("{:.0f} GB/s, counting each byte that must move once",
                                   findings.GigabytesPerS())) +
      Row("floor",
          fmt::format("{:.2f}x the floor of {:.4g} ms; {}", time.median_ms / placement.floor_ms,
                      placement.floor_ms, NameOf(placement.zone)));
  if (measurement.eager_ms > 0) {
    text += Row("eager", fmt::format("{:.2f}x as fast as {:.4g} ms",
                                     measurement.eager_ms / time.median_ms, measurement.eager_ms));
  }
  if (measurement.best_torch_ms > 0) {
    text += Row("best PyTorch",
                fmt::format("{:.2f}x as fast as {:.4g} ms ({}); a win in {} of {} measurements",
                            measurement.best_torch_ms / time.median_ms, measurement.best_torch_ms,
                            measurement.best_torch, findings.evaluation.wins,
                            findings.request.candidate.repeats));
  }
  if (!findings.evaluation.fallback_ops.empty()) {
    text += Row("fallbacks", fmt::format("{}: {:.0f}% of the time",
                                         fmt::join(findings.evaluation.fallback_ops, ", "),
                                         100 * measurement.fallback_share));
  }
  return text;
}

std::string FindingsText(const Findings& findings) {
  const auto& [request, task, evaluation, flags] = findings;
  const Verdict& verdict = evaluation.verdict;
  std::string text =
      findings.OnlyCompiled() ? "compiled, and not run\n"
      : verdict.accepted()
          ? "accepted\n"
          : fmt::format("{}: {}: {}\n",
                        verdict.reason == Reason::kUndecided ? "no verdict" : "rejected",
                        findings.Outcome(), verdict.detail);
  if (verdict.limit > 0) {
    text += Row("error", fmt::format("{:.3g} against a limit of {:.3g}, in the class {}",
                                     verdict.relative_error, verdict.limit, JudgedClass(task)));
  }
  if (!verdict.draws.empty()) {
    text += Row("draws passed", fmt::format("{}", fmt::join(verdict.draws, ", ")));
  }
  if (!evaluation.allclose.empty()) {
    const auto says = [](bool close) { return close ? "passes" : "fails"; };
    text += Row("allclose", fmt::format("{} at 1e-2, {} at 1e-4", says(evaluation.allclose[0]),
                                        says(evaluation.allclose[1])));
  }
  if (evaluation.measurement) text += TimeRows(findings);
  for (const std::string& flag : flags) text += Row("flag", std::string(ExplainFlag(flag)));
  for (const std::string& note : verdict.notes) text += Row("note", note);
  return Printable(text);
}

void CheckFiles(const EvalRequest& request) {
  const CandidateFile& candidate = request.candidate;
  ReadText(candidate.file, kMostCandidateBytes);
  const std::string kind = ToLower(candidate.file.extension().string());
  if (kind != ".py" && kind != ".cu" && kind != ".json") {
    throw InputError(
        fmt::format("{}: a candidate is a .py or a .cu file, or a .json solution; rename it",
                    candidate.file.string()));
  }
  for (const std::filesystem::path& folder : candidate.includes) {
    if (!is_directory(folder)) {
      throw InputError(fmt::format("{}: is no folder; give --include one", folder.string()));
    }
  }
}

}  // namespace

CandidateReport JudgeCandidate(EvalRequest request) {
  CheckFiles(request);
  RunRequest settled{.config = request.config};
  Settle(settled);
  const Config& config = settled.config;
  const TempDir folder("sce-eval");
  const std::unique_ptr<Judge> judge =
      Judge::Start({.gpu = GpuOf(config),
                    .work_dir = request.log_dir.empty() ? folder.path() : request.log_dir,
                    .cache_dir = JudgeCacheDir(),
                    .compile_helpers = 0,
                    .generated = false});
  const std::filesystem::path file = AsProblemFile(request.problem, request.candidate.file,
                                                   request.candidate.values, folder.path());
  if (file != request.problem) request.candidate.values.clear();  // They are the problem's now.
  const Problem problem = LoadProblemFile(file, request.workload);
  Hardware hardware{FindTarget(config.target == "auto" ? "h100" : config.target)};
  Findings findings{request, MakeTask(problem, config.precision, "cpu", hardware)};
  const JudgeTask& judged = findings.task.judged;
  if (request.compile_only) {
    request.candidate.compile_for_sm = hardware.target.sm;
  } else {
    findings.flags = judge->Flags(judged);
  }
  findings.evaluation = judge->Evaluate(judged, request.candidate);
  if (GpuOf(config) && !request.compile_only) {
    const RunDevice device = OpenDevice(config, *judge);
    findings.task.device_name = device.name;
    findings.task.hardware = device.hardware;
  }
  return {findings.evaluation.verdict.accepted(), FormatRunJson(FindingsJson(findings)),
          FindingsText(findings)};
}

}  // namespace sce

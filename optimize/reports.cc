#include "optimize/reports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/markdown.h"
#include "base/text.h"
#include "run/problem_result.h"

namespace sce {
namespace {

using TableRows = std::vector<std::vector<std::string>>;

std::string TimeText(const KernelVersion& version) {
  if (version.time_ms == 0) return "not timed";
  return fmt::format("{}{:.4g} ms", version.measured ? "" : "estimated ", version.time_ms);
}

std::string VerdictText(const Verdict& verdict) {
  return fmt::format("{}{}{}", NameOf(verdict.reason), verdict.detail.empty() ? "" : ": ",
                     verdict.detail);
}

std::string SpeedUpText(const KernelVersion& version, double Measurement::*baseline_ms) {
  const std::optional<Measurement>& measurement = version.evaluation.measurement;
  if (!measurement || (*measurement).*baseline_ms == 0) return "";
  return fmt::format("{:.2f}x", (*measurement).*baseline_ms / version.time_ms);
}

std::string DiagnosisText(const KernelVersion& version) {
  const bool known = !version.rejected && (version.time_ms > 0 || !version.kernels.empty());
  return known ? std::string(NameOf(version.assessment.bottleneck)) : "";
}

std::string StopText(const std::string& reason) {
  static const std::map<std::string, std::string> kTexts = {
      {"iterations", "it has had its --iterations"},
      {"small_gains", "two rounds in a row gained under 2%"},
      {"no_actions", "no P0 or P1 action is left"},
      {"roofline", "the kernel is at the roofline"},
      {"time_limit", "the time limit is reached"},
      {"llm_limit", "the language model's limit is reached"},
      {"team_empty_rounds", "the team found nothing in two rounds"},
      {"team_small_gains", "the team gained little in three rounds"},
      {"cannot_run", "the judge cannot run the problem"},
      {"no_gpu", "Triton's settings can be ranked only by timing them on a GPU"}};
  return kTexts.contains(reason) ? kTexts.at(reason) : reason;
}

std::string CorrectnessPage(const KernelVersion& version) {
  const Verdict& verdict = version.evaluation.verdict;
  TableRows rows = {
      {"Check", "Result"},
      {version.measured ? "At the tuned sizes" : "Without a GPU", VerdictText(verdict)}};
  if (verdict.limit > 0) {
    rows.push_back({"Relative error", fmt::format("{:.3g}, against a limit of {:.3g}",
                                                  verdict.relative_error, verdict.limit)});
  }
  if (!verdict.draws.empty())
    rows.push_back({"Draws passed", fmt::to_string(fmt::join(verdict.draws, ", "))});
  for (const auto& [sizes, other] : version.other_sizes)
    rows.push_back({"At " + sizes, VerdictText(other)});
  for (const std::string& note : verdict.notes) rows.push_back({"Note", note});
  return fmt::format("# {}: {}\n\n{}", version.name, version.Status(), MarkdownTable(rows));
}

std::string SummaryPage(const KernelVersion& version) {
  std::string page = fmt::format("# {}: profile\n\n", version.name);
  if (!version.why_unprofiled.empty())
    page +=
        fmt::format("There is no Nsight Compute profile, since {}.\n\n", version.why_unprofiled);
  if (version.rejected) return page;
  TableRows figures = {{"Figure", "Value"}, {"Time", TimeText(version)}};
  if (!DiagnosisText(version).empty()) figures.push_back({"Diagnosis", DiagnosisText(version)});
  for (const auto& [label, figure] : version.assessment.figures) figures.push_back({label, figure});
  TableRows actions = {{"Priority", "Action", "Techniques"}};
  for (const Action& action : version.assessment.actions) {
    actions.push_back({fmt::format("P{}", action.priority), action.text,
                       fmt::to_string(fmt::join(action.techniques, ", "))});
  }
  return page + MarkdownTable(figures) + "\n" + MarkdownTable(actions);
}

std::string DetailsPage(const KernelVersion& version) {
  std::string page = fmt::format("# {}: all metrics\n", version.name);
  if (version.kernels.empty())
    page += fmt::format("\nThere are none, since {}.\n", version.why_unprofiled);
  for (const NcuKernel& kernel : version.kernels) {
    TableRows rows = {{"Section", "Metric", "Value", "Unit"}};
    for (const NcuMetric& metric : kernel.metrics)
      rows.push_back({metric.section, metric.name, metric.text, metric.unit});
    page += fmt::format("\n## {}\n\n{}", AsMarkdown(kernel.name), MarkdownTable(rows));
    for (const std::string& remark : kernel.remarks)
      page += fmt::format("\nNsight Compute: {}\n", AsMarkdown(remark));
  }
  return page;
}

std::string BenchmarkPage(const KernelVersion& best, const Task& task,
                          const std::vector<NcuKernel>& eager) {
  std::string page = fmt::format("# {} beside PyTorch\n\n", best.name);
  if (!best.evaluation.measurement)
    return page + fmt::format("Nothing was measured. Its time: {}.\n", TimeText(best));
  const Measurement& measurement = *best.evaluation.measurement;
  TableRows times = {{"", "Median ms", "Mean ms", "Least ms", "Most ms", "Calls", "GB/s"}};
  const auto add = [&](const std::string& name, const Timing& time) {
    if (time.calls == 0) return;
    std::vector<std::string>& row = times.emplace_back(1, name);
    for (const double figure :
         {time.median_ms, time.mean_ms, time.min_ms, time.max_ms, 1.0 * time.calls,
          static_cast<double>(task.work.LeastBytes()) / time.median_ms / 1e6}) {
      row.push_back(fmt::format("{:.4g}", figure));
    }
  };
  add(best.name, measurement.candidate);
  for (const Baseline& baseline : measurement.baselines)
    add("PyTorch, " + baseline.name, baseline.timing);
  page += fmt::format(
      "On {}, in the class {}, with L2 flushed. The floor is {:.4g} ms. GB/s counts each byte that "
      "must move once.\n\n{}",
      AsMarkdown(task.device_name), JudgedClass(task), task.Place(0).floor_ms,
      MarkdownTable(times));
  if (best.kernels.empty() || eager.empty()) return page;
  const auto longest = [](const std::vector<NcuKernel>& kernels) {
    return FiguresOf(*std::ranges::max_element(kernels, {}, &NcuKernel::DurationMs));
  };
  const auto ours = longest(best.kernels);
  const auto theirs = longest(eager);
  TableRows figures = {
      {"Of the longest launch", best.name, "PyTorch, eager"},
      {"Launches", std::to_string(best.kernels.size()), std::to_string(eager.size())}};
  for (size_t i = 0; i < ours.size(); ++i)
    figures.push_back({ours[i].first, ours[i].second, theirs[i].second});
  return page + "\n" + MarkdownTable(figures);
}

}  // namespace

RunJson ToJson(const KernelVersion& version) {
  RunJson json = {
      {"name", version.name},
      {"kernel", version.file.string()},
      {"change", version.change},
      {"status", version.Status()},
      {"reason", NameOf(version.evaluation.verdict.reason)},
      {"detail", version.evaluation.verdict.detail},
      {"latency_ms", version.time_ms > 0 ? RunJson(version.time_ms) : RunJson()},
      {"diagnosis", DiagnosisText(version).empty() ? RunJson() : RunJson(DiagnosisText(version))},
      {"actions", RunJson::array()},
      {"other_sizes", RunJson::array()}};
  if (version.evaluation.measurement) AddMeasurement(*version.evaluation.measurement, json);
  for (const Action& action : version.assessment.actions) {
    json["actions"].push_back({{"priority", action.priority}, {"text", action.text}});
  }
  for (const auto& [sizes, verdict] : version.other_sizes) {
    json["other_sizes"].push_back({{"sizes", sizes}, {"reason", NameOf(verdict.reason)}});
  }
  return json;
}

void WriteVersionReports(const KernelVersion& version, const std::filesystem::path& folder) {
  WriteFileAtomically(folder / "correctness.md", CorrectnessPage(version));
  WriteFileAtomically(folder / "ncu_summary.md", SummaryPage(version));
  WriteFileAtomically(folder / "ncu_details.md", DetailsPage(version));
}

std::string OneLine(const KernelVersion& version) {
  std::string line = fmt::format("{}: {}, {}", version.name, version.Status(), TimeText(version));
  if (const std::string ratio = SpeedUpText(version, &Measurement::best_torch_ms); !ratio.empty()) {
    line += ", " + ratio + " best PyTorch";
  }
  if (!DiagnosisText(version).empty()) line += ", " + DiagnosisText(version);
  if (!version.evaluation.verdict.accepted()) {
    const std::string verdict = VerdictText(version.evaluation.verdict);
    line += "; " + verdict.substr(0, verdict.find('\n'));
  }
  for (const auto& [sizes, verdict] : version.other_sizes) {
    if (!verdict.accepted()) line += fmt::format("; at {}: {}", sizes, NameOf(verdict.reason));
  }
  return Printable(line);
}

OptimizeReport WriteFinalReports(const VersionLog& log, const Task& task,
                                 const std::vector<NcuKernel>& eager,
                                 const std::filesystem::path& folder) {
  const KernelVersion* best = log.Best();
  RunJson json = {{"format", 1},
                  {"device", task.device_name},
                  {"measured", task.measured()},
                  {"precision", JudgedClass(task)},
                  {"best", best != nullptr ? RunJson(best->name) : RunJson()},
                  {"stopped_by", log.StoppedBy()},
                  {"rounds", log.RoundsDone()},
                  {"versions", RunJson::array()}};
  std::string text;
  for (const KernelVersion& version : log.versions()) {
    json["versions"].push_back(ToJson(version));
    text += OneLine(version) + "\n";
  }
  TableRows rows = {{"Round", "Steered by", "Version", "What changed", "Status", "Time", "Gain",
                     "Over eager", "Over best PyTorch", "Diagnosis"}};
  for (const OptimizeRound& round : log.rounds()) {
    std::vector<std::string> row = {std::to_string(round.number), round.steered_by, "",
                                    "Nothing faster was found."};
    if (round.version) {
      const KernelVersion& version = log.versions()[*round.version];
      row = {row[0],
             row[1],
             version.name,
             version.change,
             version.Status(),
             TimeText(version),
             round.gain > 0 ? fmt::format("{:.1f}%", 100 * round.gain) : "",
             SpeedUpText(version, &Measurement::eager_ms),
             SpeedUpText(version, &Measurement::best_torch_ms),
             DiagnosisText(version)};
    }
    row.resize(rows[0].size());
    rows.push_back(std::move(row));
  }
  const std::string conclusion = fmt::format(
      "{} It stopped because {}.{}\n",
      best != nullptr ? fmt::format("The best version is {}: {}.", best->name, best->file.string())
                      : "No version is right.",
      StopText(log.StoppedBy()),
      task.measured() ? "" : " There is no GPU, so times and gains are estimates.");
  WriteFileAtomically(folder / "final_report.md",
                      "# Report\n\n" + conclusion + "\n" + MarkdownTable(rows));
  if (best != nullptr)
    WriteFileAtomically(folder / "benchmark.md", BenchmarkPage(*best, task, eager));
  WriteFileAtomically(folder / "optimize.json", FormatRunJson(json));
  return {fmt::format("{}{}Report: {}\n", text, conclusion, (folder / "final_report.md").string()),
          FormatRunJson(json)};
}

}  // namespace sce

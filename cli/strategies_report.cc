#include "cli/strategies_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/text.h"
#include "rag/advice.h"
#include "rag/exchange.h"
#include "rag/record.h"

namespace sce {
namespace {

using ReportJson = nlohmann::ordered_json;

std::string DumpReport(const ReportJson& report) {
  return report.dump(2, ' ', false, ReportJson::error_handler_t::replace) + '\n';
}

// Over a measured baseline; nothing where either time is missing.
std::optional<double> SpeedupOver(float baseline_ms, const pb::Record& record) {
  const double latency_ms = record.metrics().latency_ms();
  return baseline_ms > 0 && latency_ms > 0 ? std::optional(baseline_ms / latency_ms) : std::nullopt;
}

ReportJson NumberOrNull(std::optional<double> value) {
  return value ? ReportJson(*value) : ReportJson();
}

std::string TimesOrDash(std::optional<double> speedup) {
  return speedup ? fmt::format("{:.2f}x", *speedup) : "-";
}

std::string MillisecondsOrDash(float time_ms) {
  return time_ms > 0 ? fmt::format("{:.4g} ms", time_ms) : "-";
}

std::string OutcomeName(const pb::Record& record) {
  return ToLower(pb::Record::Outcome_Name(record.outcome()));
}

ReportJson RecordSummary(const pb::Record& record) {
  const pb::Metrics& metrics = record.metrics();
  return {
      {"id", record.id()},
      {"problem", record.problem().name()},
      {"family", record.problem().family()},
      {"outcome", OutcomeName(record)},
      {"device", record.device().name()},
      {"strategy", SummarizeStrategy(record.strategy())},
      {"latency_ms", metrics.latency_ms() > 0 ? ReportJson(metrics.latency_ms()) : ReportJson()},
      {"speedup", NumberOrNull(SpeedupOver(metrics.best_torch_ms(), record))},
      {"speedup_over_eager", NumberOrNull(SpeedupOver(metrics.eager_ms(), record))},
      {"speedup_over_initial", NumberOrNull(SpeedupOver(metrics.initial_ms(), record))}};
}

double MeanOf(std::span<const HeldOutProblem> problems, double HeldOutProblem::*figure) {
  double sum = 0;
  for (const HeldOutProblem& problem : problems) sum += problem.*figure;
  return sum / static_cast<double>(problems.size());
}

}  // namespace

std::string ReportQuery(const KernelReading& kernel, std::span<const KernelMatch> matches,
                        bool json) {
  std::vector<std::string> uses;
  for (const UsedTechnique& technique : kernel.techniques) uses.push_back(technique.name);
  ReportJson report = {{"format", 1},
                       {"kernels", kernel.kernels},
                       {"computes", DescribeTraits(kernel.traits)},
                       {"techniques", uses},
                       {"matches", ReportJson::array()},
                       {"try_next", ReportJson::array()}};
  if (uses.empty()) uses.emplace_back("no technique that sce recognizes");
  std::string text = fmt::format(
      "The code {}.\nIt uses: {}.\n\n{}\n", DescribeTraits(kernel.traits), fmt::join(uses, ", "),
      matches.empty() ? "This history has no win to compare it with." : "Nearest records:");

  for (const auto& [similarity, record] : matches) {
    report["matches"].emplace_back(RecordSummary(record))["similarity"] = similarity;
    const auto speedup = SpeedupOver(record.metrics().best_torch_ms(), record);
    text += fmt::format("  {:.2f}  {} ({}), record {}: {}\n        {}\n", similarity,
                        record.problem().name(), record.problem().family(), record.id(),
                        speedup ? fmt::format("{} over best PyTorch on {}", TimesOrDash(speedup),
                                              record.device().name())
                                : "no measured speed-up",
                        SummarizeStrategy(record.strategy()));
  }
  for (const Advice& advice : TechniquesToTry(kernel, matches)) {
    if (report["try_next"].empty()) text += "\nWorth trying:\n";
    report["try_next"].push_back(
        {{"technique", advice.technique}, {"summary", advice.summary}, {"wins", advice.wins}});
    text += fmt::format("  {}: {}\n", advice.technique, advice.summary);
  }
  return json ? DumpReport(report) : Printable(text);
}

std::string ReportRecords(std::span<const pb::Record> records, uint64_t total, bool json) {
  if (json) {
    ReportJson list = ReportJson::array();
    for (const pb::Record& record : records) list.push_back(RecordSummary(record));
    return DumpReport({{"format", 1}, {"total", total}, {"records", list}});
  }
  constexpr const char* kRow = "{:>7}  {:<32.32}  {:<10}  {:<8}  {:>11}  {:>10}  {}\n";
  std::string text =
      fmt::format(kRow, "id", "problem", "family", "outcome", "time", "vs PyTorch", "device");
  for (const pb::Record& record : records) {
    text += fmt::format(kRow, record.id(), record.problem().name(), record.problem().family(),
                        OutcomeName(record), MillisecondsOrDash(record.metrics().latency_ms()),
                        TimesOrDash(SpeedupOver(record.metrics().best_torch_ms(), record)),
                        record.device().name());
  }
  return Printable(text + fmt::format("{} of {} records. `sce strategies show ID` gives one's "
                                      "strategy.\n",
                                      records.size(), total));
}

std::string ReportRecord(const pb::Record& record, bool json) {
  if (json) {
    ReportJson report = RecordSummary(record);
    report["format"] = 1;
    report["record"] = ReportJson::parse(MessageToJson(record));
    return DumpReport(report);
  }
  std::string text;
  const auto line = [&](const char* label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<14}{}\n", label, value);
  };
  const auto baseline = [&](const char* label, float time_ms) {
    if (time_ms <= 0) return;
    line(label, fmt::format("{} (speed-up {})", MillisecondsOrDash(time_ms),
                            TimesOrDash(SpeedupOver(time_ms, record))));
  };
  const pb::ProblemShape& problem = record.problem();
  line("record", fmt::format("{}{}", record.id(), record.starter() ? " (came with sce)" : ""));
  line("problem",
       fmt::format("{} ({}, {})", problem.name(), problem.family(), problem.precision()));
  line("device", record.device().name());
  line("outcome", OutcomeName(record));
  line("failure", record.failure());
  line("strategy", SummarizeStrategy(record.strategy()));
  line("time", MillisecondsOrDash(record.metrics().latency_ms()));
  baseline("best PyTorch", record.metrics().best_torch_ms());
  baseline("eager", record.metrics().eager_ms());
  baseline("first kernel", record.metrics().initial_ms());
  line("floor", MillisecondsOrDash(record.metrics().floor_ms()));
  for (const pb::LaunchCounts& launch : record.launches()) {
    line("launch", fmt::format("{}: {} blocks of {} threads, {} registers, {} bytes shared, {} "
                               "spilled",
                               launch.skeleton(), launch.blocks(), launch.threads(),
                               launch.registers(), launch.shared_bytes(), launch.spill_bytes()));
  }
  if (!record.initial_source().empty()) text += "\n// Initial kernel\n" + record.initial_source();
  if (!record.optimized_source().empty()) {
    text += "\n// Optimized kernel\n" + record.optimized_source();
  }
  return Printable(text);
}

std::string ReportValidation(std::span<const HeldOutProblem> problems,
                             const std::map<std::string, std::string>& names, bool json) {
  const double prior = MeanOf(problems, &HeldOutProblem::prior_correlation);
  const double model = MeanOf(problems, &HeldOutProblem::model_correlation);
  ReportJson list = ReportJson::array();
  std::string text = fmt::format("{:<32}  {:>7}  {:>6}  {:>6}  {:>6}  {}\n", "problem", "samples",
                                 "prior", "model", "error", "device");
  for (const HeldOutProblem& held : problems) {
    list.push_back({{"problem", names.at(held.problem)},
                    {"device", held.device},
                    {"samples", held.samples},
                    {"prior_correlation", held.prior_correlation},
                    {"model_correlation", held.model_correlation},
                    {"median_error_factor", held.median_error_factor}});
    text += fmt::format("{:<32.32}  {:>7}  {:>6.2f}  {:>6.2f}  {:>5.2f}x  {}\n",
                        names.at(held.problem), held.samples, held.prior_correlation,
                        held.model_correlation, held.median_error_factor, held.device);
  }
  if (json) {
    return DumpReport({{"format", 1},
                       {"prior_correlation", prior},
                       {"model_correlation", model},
                       {"problems", list}});
  }
  return Printable(
      text + fmt::format("Mean rank correlation (Spearman) within {} problems and regions, each "
                         "left out of the fit: {:.2f}; the prior alone: {:.2f}.\n",
                         problems.size(), model, prior));
}

}  // namespace sce

#include "run/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/text.h"
#include "run/progress.h"

namespace sce {
namespace {

constexpr std::array kFamilyOrder = {"matmul", "conv",   "attention", "activation", "norm",
                                     "pool",   "reduce", "scan",      "loss",       "fused"};
// A run of at most this many problems lists each.
constexpr size_t kMostProblemsListed = 12;
constexpr size_t kScreenColumns = 100;

using Rows = std::vector<const RunJson*>;

// Over the rows that have both times; null if none has.
RunJson GeometricMean(const Rows& rows, const char* numerator, const char* denominator) {
  double log_sum = 0;
  int count = 0;
  for (const RunJson* row : rows) {
    const double above = NumberIn(*row, numerator);
    const double below = NumberIn(*row, denominator);
    if (above <= 0 || below <= 0) continue;
    log_sum += std::log(above / below);
    ++count;
  }
  return count == 0 ? RunJson() : RunJson(std::exp(log_sum / count));
}

bool IsFlagged(const RunJson& row) { return !FieldIn(row, "flags").empty(); }

RunJson SummarizeRows(const Rows& rows) {
  RunJson group = {{"problems", rows.size()}};
  for (const char* status : {"verified", "emulated", "unverified", "failed"}) {
    group[status] = std::ranges::count_if(
        rows, [&](const RunJson* row) { return row->at("status") == status; });
  }
  group["with_fallback"] = std::ranges::count_if(
      rows, [](const RunJson* row) { return !row->value("fallback_ops", RunJson()).empty(); });
  group["compared"] = std::ranges::count_if(
      rows, [](const RunJson* row) { return NumberIn(*row, "best_torch_ms") > 0; });
  group["geomean_over_best_torch"] = GeometricMean(rows, "best_torch_ms", "latency_ms");
  group["geomean_wall_over_best_torch"] = GeometricMean(rows, "best_torch_wall_ms", "wall_ms");
  group["geomean_over_eager"] = GeometricMean(rows, "eager_ms", "latency_ms");
  group["geomean_time_over_floor"] = GeometricMean(rows, "latency_ms", "floor_ms");
  return group;
}

// Adds counts, and the objects of counts within them. What is unknown in one stays unknown.
void AddUsage(const RunJson& part, RunJson& total) {
  for (const auto& [key, value] : part.items()) {
    if (!total.contains(key)) {
      total[key] = value;
    } else if (RunJson& sum = total[key]; value.is_object()) {
      AddUsage(value, sum);
    } else if (value.is_boolean()) {
      sum = sum == true || value == true;
    } else if (value.is_number_integer() && sum.is_number_integer()) {
      sum = sum.get<int64_t>() + value.get<int64_t>();
    } else {
      sum = value.is_number() && sum.is_number() ? RunJson(sum.get<double>() + value.get<double>())
                                                 : RunJson();
    }
  }
}

std::string UsageLine(const RunJson& usage) {
  return fmt::format(
      "Language models: {} requests, {}{} tokens in and {} out, {}; {} of {} replies were "
      "usable.\n",
      NumberIn(usage, "requests"), usage.value("tokens_estimated", false) ? "an estimated " : "",
      NumberIn(usage, "input_tokens"), NumberIn(usage, "output_tokens"),
      usage.at("dollars").is_null() ? "no price set"
                                    : fmt::format("${:.4f}", NumberIn(usage, "dollars")),
      NumberIn(usage, "usable_replies"), NumberIn(usage, "replies"));
}

std::string Ratio(const RunJson& group, const char* key) {
  const double value = NumberIn(group, key);
  return value > 0 ? fmt::format("{:.2f}x", value) : "-";
}

std::string TableLine(std::string_view label, const RunJson& group, bool measured) {
  const auto count = [&](const char* key) { return group.at(key).get<int>(); };
  std::string line = fmt::format("{:<11}{:>9}{:>10}{:>8}", label, count("problems"),
                                 count(measured ? "verified" : "emulated"), count("failed"));
  if (measured) {
    line += fmt::format("{:>10}{:>17}", Ratio(group, "geomean_over_eager"),
                        Ratio(group, "geomean_over_best_torch"));
  }
  return line +
         fmt::format("{:>{}}\n", Ratio(group, "geomean_time_over_floor"), measured ? 14 : 26);
}

// A line for each part of a strategy, with equal regions counted once. A whole model has many.
std::string StrategyLines(const std::string& strategy) {
  constexpr size_t kMostParts = 4;
  std::vector<std::string_view> parts;
  std::map<std::string_view, int> counts;
  for (const std::string_view piece : Split(strategy, ';')) {
    if (++counts[Trim(piece)] == 1) parts.push_back(Trim(piece));
  }
  std::string lines;
  for (size_t i = 0; i < std::min(parts.size(), kMostParts); ++i) {
    const std::string_view text = parts[i];
    const int count = counts[text];
    lines += Wrapped(count > 1 ? fmt::format("{} x {}", count, text) : std::string(text), "  ",
                     "      ", kScreenColumns);
  }
  if (parts.size() > kMostParts) {
    lines +=
        fmt::format("  and {} more, in the kernel's .strategy.json\n", parts.size() - kMostParts);
  }
  return lines;
}

// Empty if the problem is as it should be, and `always` is not set.
std::string ProblemLines(const RunJson& row, bool always) {
  const auto text = [&](const char* key) { return TextIn(row, key); };
  std::string lines;
  if (!text("reason").empty()) lines += fmt::format("  {}: {}\n", text("reason"), text("detail"));
  if (const RunJson ops = row.value("fallback_ops", RunJson()); !ops.empty()) {
    lines += fmt::format("  run by PyTorch: {}\n", ops.dump());
  }
  if (IsFlagged(row)) lines += fmt::format("  flagged: {}\n", row.at("flags").dump());
  for (const RunJson& fault : row.value("teeth", RunJson::array())) {
    if (fault.at("changed") == true && fault.at("rejected") == false) {
      lines += fmt::format("  the judge passed a damaged copy: {}\n", fault.at("damage").dump());
    }
  }
  if (always && !text("kernel").empty()) {
    lines += fmt::format("  {}\n{}", text("kernel"), StrategyLines(text("strategy_text")));
  }
  if (lines.empty()) return "";
  return fmt::format("{} {}: {}\n{}", row.at("id").get<int>(), text("name"), text("status"), lines);
}

}  // namespace

RunJson Summarize(const RunJson& rows, std::span<const int> problems) {
  Rows all;
  std::vector<int> pending(problems.begin(), problems.end());
  int faults = 0;
  int missed_faults = 0;
  for (const RunJson& row : rows) {
    all.push_back(&row);
    std::erase(pending, row.at("id").get<int>());
    for (const RunJson& fault : row.value("teeth", RunJson::array())) {
      if (fault.at("changed") == false) continue;
      ++faults;
      if (fault.at("rejected") == false) ++missed_faults;
    }
  }
  RunJson summary = SummarizeRows(all);
  summary["pending"] = pending;
  if (std::ranges::any_of(rows,
                          [](const RunJson& row) { return row.contains("frozen_weights"); })) {
    summary["frozen_weights"] = true;
  }
  if (faults > 0) summary["teeth"] = {{"damaged", faults}, {"rejected", faults - missed_faults}};
  for (const RunJson& row : rows) {
    if (row.contains("llm")) AddUsage(row.at("llm"), summary["llm"]);
  }
  Rows unflagged = all;
  std::erase_if(unflagged, [](const RunJson* row) { return IsFlagged(*row); });
  summary["unflagged"] = SummarizeRows(unflagged);
  summary["families"] = RunJson::object();
  for (const char* family : kFamilyOrder) {
    Rows members = all;
    std::erase_if(members,
                  [&](const RunJson* row) { return row->value("family", RunJson()) != family; });
    if (!members.empty()) summary["families"][family] = SummarizeRows(members);
  }
  return summary;
}

std::string ClosingTable(const RunJson& results) {
  const bool measured = results.at("measured") == true;
  const RunJson& summary = results.at("summary");
  const RunJson& rows = results.at("problems");
  std::string text;
  for (const RunJson& row : rows) text += ProblemLines(row, rows.size() <= kMostProblemsListed);
  if (!text.empty()) text += "\n";

  text += measured
              ? "family      problems  verified  failed  vs eager  vs best PyTorch  time / floor\n"
              : "family      problems  emulated  failed  time / floor (estimated)\n";
  for (const auto& family : summary.at("families").items()) {
    text += TableLine(family.key(), family.value(), measured);
  }
  text += TableLine("all", summary, measured);
  if (summary.contains("unflagged") && std::ranges::any_of(rows, IsFlagged)) {
    text += TableLine("unflagged", summary.at("unflagged"), measured);
  }
  text += "\n";
  if (summary.contains("teeth")) {
    text += fmt::format("The judge rejected {} of {} kernels that were damaged on purpose.\n",
                        summary["teeth"]["rejected"].get<int>(),
                        summary["teeth"]["damaged"].get<int>());
  }
  if (summary.contains("frozen_weights")) {
    text +=
        "The weights are frozen, so these times are not KernelBench's, which reads them anew.\n";
  }
  if (summary.contains("llm")) text += UsageLine(summary.at("llm"));
  const std::string wall = FormatDuration(NumberIn(summary, "wall_s"));
  if (measured) {
    text += fmt::format("Geometric means over the verified problems, measured on {} in {}.\n",
                        results.at("device").get<std::string>(), wall);
  } else {
    text += fmt::format(
        "Nothing was timed: these are the cost model's estimates for {}. The run took {}.\n"
        "`sce verify` measures it on a GPU.\n",
        results.at("target").get<std::string>(), wall);
  }
  return Printable(text);
}

}  // namespace sce

#include "roofline/ncu_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace sce {
namespace {

// Above any 64-bit counter, and finite in any unit.
constexpr double kLargestFigure = 1e30;

constexpr std::array kStallReasons = {"long_scoreboard",
                                      "short_scoreboard",
                                      "barrier",
                                      "membar",
                                      "lg_throttle",
                                      "mio_throttle",
                                      "math_pipe_throttle",
                                      "wait",
                                      "not_selected",
                                      "branch_resolving",
                                      "no_instruction",
                                      "sleeping",
                                      "drain",
                                      "tex_throttle",
                                      "dispatch_stall",
                                      "gmma"};

std::string StallMetric(std::string_view reason) {
  return fmt::format("smsp__average_warps_issue_stalled_{}_per_issue_active.ratio", reason);
}

// Every field is quoted. Empty for any other line.
std::vector<std::string> QuotedFields(std::string_view line) {
  std::vector<std::string> fields;
  while (line.starts_with('"')) {
    size_t end = 1;
    while ((end = line.find('"', end)) != std::string_view::npos &&
           line.substr(end).starts_with("\"\"")) {
      end += 2;
    }
    if (end == std::string_view::npos) return {};
    fields.push_back(ReplaceAll(std::string(line.substr(1, end - 1)), "\"\"", "\""));
    line.remove_prefix(std::min(line.size(), end + 2));
  }
  return fields;
}

// Groups have three digits, and fractions at most two.
std::optional<double> LocaleNumber(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text.back())) == 0)
    return std::nullopt;
  const size_t last = text.find_last_of(".,");
  const bool has_fraction = last != std::string_view::npos && text.size() - last != 4;
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (std::isalpha(byte) != 0) return std::nullopt;
    if (std::isdigit(byte) != 0 || byte == '-') plain += text[i];
    if (has_fraction && i == last) plain += '.';
  }
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  const bool whole = error == std::errc() && end == plain.data() + plain.size();
  return whole && std::abs(value) < kLargestFigure ? std::optional(value) : std::nullopt;
}

double ScaleOfUnit(std::string_view unit) {
  static const std::map<std::string_view, double> kScales = {
      {"us", 1e3},     {"usecond", 1e3}, {"ms", 1e6},    {"msecond", 1e6}, {"s", 1e9},
      {"second", 1e9}, {"Kbyte", 1e3},   {"Mbyte", 1e6}, {"Gbyte", 1e9}};
  const auto found = kScales.find(unit.substr(0, unit.find('/')));
  return found == kScales.end() ? 1 : found->second;
}

}  // namespace

std::optional<double> NcuKernel::Find(std::string_view metric, std::string_view unit) const {
  for (const NcuMetric& each : metrics) {
    if (each.name == metric && (unit.empty() || each.unit == unit)) return each.value;
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, double>> NcuKernel::Stalls() const {
  std::vector<std::pair<std::string, double>> stalls;
  const double cycles = Find("Warp Cycles Per Issued Instruction").value_or(0);
  for (const char* reason : kStallReasons) {
    const double stalled = Find(StallMetric(reason)).value_or(0);
    if (stalled > 0 && cycles > 0) stalls.emplace_back(reason, std::min(1.0, stalled / cycles));
  }
  std::ranges::stable_sort(stalls, std::greater(), &std::pair<std::string, double>::second);
  return stalls;
}

std::vector<std::string> NcuMetricOptions() {
  std::vector<std::string> options = {"--csv", "--page", "details", "--print-units", "base"};
  for (const char* section : {"SpeedOfLight", "MemoryWorkloadAnalysis", "SchedulerStats",
                              "WarpStateStats", "LaunchStats", "Occupancy"}) {
    options.insert(options.end(), {"--section", section});
  }
  std::string metrics =
      "dram__bytes.sum,sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active,"
      "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct,"
      "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct,"
      "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum,"
      "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum";
  // By pattern, since only Hopper has the stall gmma, and a name that a chip lacks is an error.
  metrics += ",regex:" + StallMetric(".*");
  options.insert(options.end(), {"--metrics", metrics});
  return options;
}

std::vector<NcuKernel> ParseNcuReport(std::string_view output) {
  std::vector<NcuKernel> kernels;
  std::vector<std::string> header;
  std::string launch;
  for (const std::string_view line : Split(output, '\n')) {
    const std::vector<std::string> fields = QuotedFields(Trim(line));
    if (!fields.empty() && fields[0] == "ID") {
      header = fields;
      continue;
    }
    const auto field = [&](const char* name) {
      const size_t column = std::ranges::find(header, name) - header.begin();
      return column < std::min(header.size(), fields.size()) ? fields[column] : "";
    };
    if (field("Section Name").empty()) continue;
    if (kernels.empty() || field("ID") != launch) {
      kernels.push_back({field("Kernel Name"), field("Grid Size"), field("Block Size")});
      launch = field("ID");
    }
    if (field("Rule Type") == "OPT") kernels.back().remarks.push_back(field("Rule Description"));
    if (field("Metric Name").empty()) continue;
    NcuMetric metric{field("Section Name"), field("Metric Name"), field("Metric Unit"),
                     field("Metric Value"), LocaleNumber(field("Metric Value"))};
    if (metric.value) *metric.value *= ScaleOfUnit(metric.unit);
    kernels.back().metrics.push_back(std::move(metric));
  }
  return kernels;
}

}  // namespace sce

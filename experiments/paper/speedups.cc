#include "experiments/paper/speedups.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "report/csv.h"
#include "report/run_files.h"

namespace sce::report {
namespace {

std::optional<double> SpeedupOf(const RunJson& row, const char* baseline) {
  if (row.at("status") != "verified" || NumberIn(row, "latency_ms") <= 0 ||
      NumberIn(row, baseline) <= 0) {
    return std::nullopt;
  }
  return NumberIn(row, baseline) / NumberIn(row, "latency_ms");
}

std::optional<double> MeanOf(const std::vector<double>& values) {
  if (values.empty()) return std::nullopt;
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

std::optional<double> GeometricMeanOf(std::vector<double> values) {
  for (double& value : values) value = std::log(value);
  return values.empty() ? std::nullopt : std::optional(std::exp(*MeanOf(values)));
}

std::optional<double> MedianOfSorted(const std::vector<double>& values) {
  if (values.empty()) return std::nullopt;
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::string Factor(std::optional<double> factor) {
  return factor && *factor > 0 ? fmt::format("{:.2f}×", *factor) : "";
}

// The paper's groups, then each family that is in none.
RunJson GroupsOf(const RunJson& rows, const RunJson& paper) {
  RunJson groups = paper.at("groups");
  std::set<std::string> covered;
  for (const RunJson& group : groups) {
    for (const RunJson& family : group.at("families")) covered.insert(family.get<std::string>());
  }
  for (const RunJson& row : rows) {
    const std::string family = TextIn(row, "family");
    if (!covered.insert(family).second) continue;
    groups.push_back({{"name", family}, {"families", RunJson::array({family})}});
  }
  return groups;
}

// A search that has stopped keeps its last time. Zero while it has no kernel.
double BestMsAt(const RunJson& row, size_t epoch) {
  const RunJson& times = FieldIn(FieldIn(row, "search"), "best_ms_by_epoch");
  if (times.empty()) return 0;
  const RunJson& time = times.at(std::min(epoch, times.size() - 1));
  return time.is_number() ? time.get<double>() : 0;
}

}  // namespace

std::vector<double> SpeedupsOver(const RunJson& rows, const char* baseline) {
  std::vector<double> speedups;
  for (const RunJson& row : rows) {
    if (const std::optional<double> speedup = SpeedupOf(row, baseline))
      speedups.push_back(*speedup);
  }
  std::ranges::sort(speedups);
  return speedups;
}

std::string GeometricMeanText(const std::vector<double>& values) {
  return Factor(GeometricMeanOf(values));
}

Section SuiteSpeedups(const RunJson& results, const RunJson& paper) {
  const RunJson& rows = results.at("problems");
  const RunJson& table = paper.at("table");
  const size_t problems = rows.size() + FieldIn(FieldIn(results, "summary"), "pending").size();
  const std::vector<double> eager = SpeedupsOver(rows, "eager_ms");
  const std::vector<double> best = SpeedupsOver(rows, "best_torch_ms");
  Section section{
      .title = "Speed-up over the suite",
      .text = fmt::format(
          "Eager PyTorch is the paper's baseline, and its matrix products use no tensor cores. "
          "Best "
          "PyTorch is the fastest baseline in the kernel's own precision class. The paper's "
          "geometric mean and median are computed from its published table of {} problems. "
          "KernelBench's fast_p is the share of all {} problems that are verified and more than p "
          "times as fast, by however little.",
          table.at("problems").get<int>(), problems),
      .columns = {"", "Paper, over eager", "sce, over eager", "sce, over best PyTorch"},
      .rows = {
          {"Problems in the means", "", std::to_string(eager.size()), std::to_string(best.size())},
          {"Arithmetic mean", Factor(NumberIn(paper, "mean")), Factor(MeanOf(eager)),
           Factor(MeanOf(best))},
          {"Geometric mean", Factor(NumberIn(table, "geometric_mean")), GeometricMeanText(eager),
           GeometricMeanText(best)},
          {"Median", Factor(NumberIn(table, "median")), Factor(MedianOfSorted(eager)),
           Factor(MedianOfSorted(best))}}};
  for (const double p : {0.0, 1.0, 1.5, 2.0}) {
    const auto share = [&](const std::vector<double>& speedups) {
      const auto faster = speedups.end() - std::ranges::upper_bound(speedups, p);
      return fmt::format("{:.0f}%",
                         100.0 * static_cast<double>(faster) / static_cast<double>(problems));
    };
    section.rows.push_back({fmt::format("fast_{:g}", p), "", share(eager), share(best)});
  }
  return section;
}

Section FamilySpeedups(const RunJson& results, const RunJson& paper) {
  Section section{
      .title = "Speed-up by family",
      .text =
          "Over eager, but for the last column. The families are sce's, so a row may not hold "
          "exactly the problems of the paper's.",
      .columns = {"Family", "Verified", "Paper's mean", "Mean", "Geometric mean", "Median",
                  "Geometric mean over best PyTorch"},
      .plot = Plot{
          .bars = true,
          .logarithmic = true,
          .y_title = "Arithmetic mean of the speed-ups",
          .series = {
              {"Paper, over eager", 4}, {"sce, over eager", 0}, {"sce, over best PyTorch", 2}}}};
  for (const RunJson& group : GroupsOf(results.at("problems"), paper)) {
    const RunJson& families = group.at("families");
    RunJson rows = RunJson::array();
    for (const RunJson& row : results.at("problems")) {
      if (std::count(families.begin(), families.end(), TextIn(row, "family")) > 0)
        rows.push_back(row);
    }
    if (rows.empty()) continue;
    const std::vector<double> eager = SpeedupsOver(rows, "eager_ms");
    const std::vector<double> best = SpeedupsOver(rows, "best_torch_ms");
    const auto published =
        group.contains("mean") ? std::optional(NumberIn(group, "mean")) : std::nullopt;
    section.rows.push_back({group.at("name"), fmt::format("{} of {}", eager.size(), rows.size()),
                            Factor(published), Factor(MeanOf(eager)), GeometricMeanText(eager),
                            Factor(MedianOfSorted(eager)), GeometricMeanText(best)});
    section.plot->labels.push_back(group.at("name"));
    section.plot->series[0].values.push_back(published);
    section.plot->series[1].values.push_back(MeanOf(eager));
    section.plot->series[2].values.push_back(MeanOf(best));
  }
  return section;
}

Section EpochSpeedups(const RunJson& results) {
  Section section{
      .title = "Gain by epoch",
      .text =
          "From the screening times of the first population's fastest kernel, which may not have "
          "been verified, and of each epoch's elite. The other tables have the fresh final "
          "measurement, and so differ a little.",
      .columns = {"After", "Problems", "Mean over eager", "Geometric mean over eager",
                  "Time saved since the first population", "Problems that gained over 3%"},
      .plot = Plot{.y_title = "Time saved since the first population, %", .series = {{"sce"}}}};
  size_t epochs = 0;
  for (const RunJson& row : results.at("problems")) {
    epochs = std::max(epochs, FieldIn(FieldIn(row, "search"), "best_ms_by_epoch").size());
  }
  for (size_t epoch = 0; epoch < epochs; ++epoch) {
    std::vector<double> speedups;
    std::vector<double> shares;
    for (const RunJson& row : results.at("problems")) {
      if (!SpeedupOf(row, "eager_ms") || BestMsAt(row, 0) <= 0 || BestMsAt(row, epoch) <= 0)
        continue;
      speedups.push_back(NumberIn(row, "eager_ms") / BestMsAt(row, epoch));
      shares.push_back(BestMsAt(row, epoch) / BestMsAt(row, 0));
    }
    const double saved = 100 * (1 - GeometricMeanOf(shares).value_or(1));
    section.rows.push_back(
        {epoch == 0 ? "First population" : fmt::format("Epoch {}", epoch),
         std::to_string(shares.size()), Factor(MeanOf(speedups)), GeometricMeanText(speedups),
         fmt::format("{:.1f}%", saved),
         std::to_string(std::ranges::count_if(shares, [](double share) { return share < 0.97; }))});
    section.plot->labels.push_back(section.rows.back().front());
    section.plot->series[0].values.emplace_back(saved);
  }
  return section;
}

Section ProblemSpeedups(const RunJson& results) {
  Section section{
      .title = "Speed-up by problem",
      .columns = {"Problem", "Family", "Status", "Time, ms", "Over eager", "Over best PyTorch"},
      .plot = Plot{.bars = true,
                   .logarithmic = true,
                   .x_title = "Problem",
                   .y_title = "Speed-up",
                   .series = {{"Over eager", 0}, {"Over best PyTorch", 2}}}};
  for (const RunJson& row : results.at("problems")) {
    const double latency_ms = NumberIn(row, "latency_ms");
    section.rows.push_back(
        {fmt::format("{} {}", row.at("id").dump(), TextIn(row, "name")), TextIn(row, "family"),
         TextIn(row, "status"), latency_ms > 0 ? fmt::format("{:.3f}", latency_ms) : "",
         Factor(SpeedupOf(row, "eager_ms")), Factor(SpeedupOf(row, "best_torch_ms"))});
    section.plot->labels.push_back(row.at("id").dump());
    section.plot->series[0].values.push_back(SpeedupOf(row, "eager_ms"));
    section.plot->series[1].values.push_back(SpeedupOf(row, "best_torch_ms"));
  }
  return section;
}

std::string ProblemsCsv(const RunJson& results) {
  const std::vector<const char*> fields = {"id",
                                           "name",
                                           "family",
                                           "status",
                                           "latency_ms",
                                           "eager_ms",
                                           "best_torch_ms",
                                           "floor_ms",
                                           "speedup_over_eager",
                                           "speedup_over_best_torch"};
  std::string csv = CsvLine({fields.begin(), fields.end()});
  for (const RunJson& row : results.at("problems")) {
    std::vector<RunJson> cells;
    for (const char* field : fields) cells.push_back(FieldIn(row, field));
    csv += CsvLine(cells);
  }
  return csv;
}

}  // namespace sce::report

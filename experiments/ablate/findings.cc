#include "experiments/ablate/findings.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "report/csv.h"
#include "run/progress.h"
#include "run/run_directory.h"

namespace sce::ablate {
namespace {

using report::Section;

std::string LabelOf(const ArmFigures& figures) { return std::string(FindArm(figures.arm).label); }

std::string WithInterval(const Interval& interval, int digits) {
  return fmt::format("{1:.{0}f} ({2:.{0}f} to {3:.{0}f})", digits, interval.value, interval.low,
                     interval.high);
}

std::string MedianOf(const Record& record, const ArmFigures& figures) {
  return figures.median ? std::to_string(*figures.median)
                        : fmt::format("over {}", record.checkpoints.back());
}

// A row for each doubling of the evaluations, and a column for each arm from `first_arm` on.
Section ByEvaluations(const Record& record, const Figures& figures, size_t first_arm,
                      Interval Generation::*figure, bool percent) {
  Section section{.columns = {"Evaluations"}, .plot = report::Plot()};
  for (const int evaluations : Doublings(record)) {
    section.rows.push_back({std::to_string(evaluations)});
    section.plot->labels.push_back(std::to_string(evaluations));
  }
  section.plot->x_title = "Evaluations";
  const double scale = percent ? 100 : 1;
  for (size_t arm = first_arm; arm < figures.arms.size(); ++arm) {
    section.columns.push_back(LabelOf(figures.arms[arm]));
    report::Series series{.name = section.columns.back(), .colour = static_cast<int>(arm)};
    for (size_t i = 0; i < section.rows.size(); ++i) {
      const Interval& interval = figures.arms[arm].doublings[i].*figure;
      section.rows[i].push_back(percent ? AsPercent(interval) : WithInterval(interval, 3));
      series.values.emplace_back(scale * interval.value);
      series.lows.push_back(scale * interval.low);
      series.highs.push_back(scale * interval.high);
    }
    section.plot->series.push_back(std::move(series));
  }
  return section;
}

Section Latency(const Record& record, const Figures& figures) {
  Section section = ByEvaluations(record, figures, 0, &Generation::time_over_best, false);
  section.title = "Latency by evaluations";
  section.text =
      "The best time so far over that of the best kernel that any search found: the geometric "
      "mean, with its 95% interval.";
  section.plot->y_title = "Time ÷ best known";
  section.plot->logarithmic = true;
  for (const ArmFigures& arm : figures.arms) {
    if (arm.doublings.front().without_kernel == 0) continue;
    section.text += fmt::format(
        " {}: {} searches had no kernel at first, and {} at the end; they count as the slowest "
        "that any search held.",
        LabelOf(arm), arm.doublings.front().without_kernel, arm.generations.back().without_kernel);
  }
  return section;
}

Section Savings(const Record& record, const Figures& figures) {
  Section section = ByEvaluations(record, figures, 1, &Generation::full_saves, true);
  section.title = "What the full search saves";
  section.text =
      "How much lower its latency is than each other arm's. An interval that holds zero shows no "
      "effect.";
  section.plot->y_title = "Latency saved, %";
  // The control would flatten the others, and the plot before this one has it.
  if (figures.arms.back().arm == kRandomArm) section.plot->series.pop_back();
  if (section.plot->series.empty()) section.plot.reset();
  return section;
}

Section Effort(const Record& record, const Figures& figures) {
  Section section{
      .title = fmt::format("Evaluations to come within {:.0f}% of the best known kernel",
                           100 * kNearBest),
      .text = fmt::format(
          "In the capped mean, a search that did not get there counts as {}, so that mean is a "
          "lower bound for an arm with such searches.",
          record.checkpoints.back()),
      .columns = {"Arm", "Got there", "Median", "Capped mean", "Full ÷ arm", "Shortest search"}};
  for (const ArmFigures& arm : figures.arms) {
    section.rows.push_back({LabelOf(arm), fmt::format("{} of {}", arm.reached, arm.searches),
                            MedianOf(record, arm), WithInterval(arm.capped_mean, 1),
                            arm.arm == kFullArm ? "" : WithInterval(arm.full_needs, 2),
                            std::to_string(arm.fewest_evaluations)});
  }
  return section;
}

Section ByProblem(const Record& record, const Figures& figures) {
  Section section{
      .title = "Each problem",
      .text = "The final time over the best known; then the median evaluations to come near it.",
      .columns = {"Problem", "Family", "Best known, ms"}};
  for (const ArmFigures& arm : figures.arms) section.columns.push_back(LabelOf(arm));
  for (const auto& [problem, best_ms, arms] : figures.problems) {
    section.rows.push_back({fmt::format("{} {}", problem.id, problem.name), problem.family,
                            fmt::format("{:.4g}", best_ms)});
    for (const ArmFigures& arm : arms) {
      section.rows.back().push_back(fmt::format(
          "{:.3f}; {}", arm.generations.back().time_over_best.value, MedianOf(record, arm)));
    }
  }
  return section;
}

RunJson IntervalJson(const Interval& interval) {
  return {{"value", interval.value}, {"low", interval.low}, {"high", interval.high}};
}

RunJson ProgressJson(const std::vector<int>& evaluations, const std::vector<Generation>& figures) {
  RunJson json = RunJson::array();
  for (size_t i = 0; i < figures.size(); ++i) {
    json.push_back({{"evaluations", evaluations[i]},
                    {"time_over_best", IntervalJson(figures[i].time_over_best)},
                    {"full_saves", IntervalJson(figures[i].full_saves)},
                    {"without_kernel", figures[i].without_kernel}});
  }
  return json;
}

RunJson ArmsJson(const Record& record, const std::vector<ArmFigures>& arms) {
  RunJson json = RunJson::object();
  for (const ArmFigures& arm : arms) {
    json[arm.arm] = {{"searches", arm.searches},
                     {"fewest_evaluations", arm.fewest_evaluations},
                     {"reached", arm.reached},
                     {"median", arm.median ? RunJson(*arm.median) : RunJson()},
                     {"capped_mean", IntervalJson(arm.capped_mean)},
                     {"full_needs", IntervalJson(arm.full_needs)},
                     {"generations", ProgressJson(record.checkpoints, arm.generations)},
                     {"doublings", ProgressJson(Doublings(record), arm.doublings)}};
  }
  return json;
}

std::string JsonOf(const Record& record, const Figures& figures) {
  RunJson problems = RunJson::array();
  for (const auto& [problem, best_ms, arms] : figures.problems) {
    problems.push_back({{"id", problem.id},
                        {"name", problem.name},
                        {"best_ms", best_ms},
                        {"arms", ArmsJson(record, arms)}});
  }
  return FormatRunJson({{"format", kRunFormat},
                        {"device", record.device},
                        {"measured", record.measured},
                        {"unfinished", record.Unfinished().size()},
                        {"arms", ArmsJson(record, figures.arms)},
                        {"problems", std::move(problems)}});
}

std::string CsvOf(const Record& record, const Figures& figures) {
  std::string csv = report::CsvLine({"problem", "name", "measured", "arm", "generation",
                                     "evaluations", "time_over_best", "low", "high", "best_ms",
                                     "searches", "reached", "median_evaluations"});
  const auto add = [&](const RunJson& id, const std::string& name, const RunJson& best_ms,
                       const std::vector<ArmFigures>& arms) {
    for (const ArmFigures& arm : arms) {
      for (size_t i = 0; i < arm.generations.size(); ++i) {
        const auto& [value, low, high] = arm.generations[i].time_over_best;
        csv += report::CsvLine({id, name, record.measured, arm.arm, i, record.checkpoints[i], value,
                                low, high, best_ms, arm.searches, arm.reached,
                                arm.median ? RunJson(*arm.median) : RunJson()});
      }
    }
  };
  add(nullptr, "all", nullptr, figures.arms);
  for (const auto& [problem, best_ms, arms] : figures.problems) {
    add(problem.id, problem.name, best_ms, arms);
  }
  return csv;
}

}  // namespace

std::string AsPercent(const Interval& interval) {
  return fmt::format("{:.1f}% ({:.1f} to {:.1f})", 100 * interval.value, 100 * interval.low,
                     100 * interval.high);
}

std::string Describe(const Record& record, const Figures& figures) {
  std::string text = fmt::format(
      "Problems: {}. Seeds: {}. Evaluations in each search: {}. Agents: {}. Device: {}. Time: {}.",
      record.problems.size(), record.seeds.size(), record.checkpoints.back(),
      record.llm.empty() ? "native" : record.llm, record.device, FormatDuration(record.wall_s));
  if (record.long_evaluations > 0)
    text += fmt::format(" Each problem also has one search of {}.", record.long_evaluations);
  if (const size_t left = record.Unfinished().size(); left > 0) {
    text += fmt::format(
        " Unfinished searches: {}. A problem's seed counts only once every arm has finished it.",
        left);
  }
  std::vector<int> left_out;
  for (const Subject& problem : figures.left_out) left_out.push_back(problem.id);
  if (!left_out.empty()) {
    text +=
        fmt::format(" Left out, with no whole seed or no kernel: {}.", fmt::join(left_out, ", "));
  }
  return text;
}

std::vector<Section> Sections(const Record& record, const Figures& figures) {
  if (figures.arms.empty()) return {};
  std::vector<Section> sections = {Latency(record, figures)};
  if (figures.arms.size() > 1) sections.push_back(Savings(record, figures));
  sections.push_back(Effort(record, figures));
  sections.push_back(ByProblem(record, figures));
  for (Section& section : sections) section.estimated = !record.measured;
  return sections;
}

Findings Publish(const Record& record, const std::filesystem::path& page) {
  const Figures figures = Analyse(record);
  const report::Document document{"Ablation", Describe(record, figures), Sections(record, figures)};
  WriteFileAtomically(std::filesystem::path(page).replace_extension(".csv"),
                      CsvOf(record, figures));
  WriteFileAtomically(page, report::ToPage(document));
  return {report::ToMarkdown(document), JsonOf(record, figures)};
}

}  // namespace sce::ablate

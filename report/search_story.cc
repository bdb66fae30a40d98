#include "report/search_story.h"

#include <fmt/core.h>

#include <map>
#include <optional>
#include <regex>

#include "agents/candidate.h"
#include "report/run_files.h"

namespace sce::report {
namespace {

Round RoundOfLine(const RunJson& line) {
  return {line.value("epoch", 0), line.value("generation", 0)};
}

// The judge may be unable to decide, which rejects nothing.
bool Rejects(const RunJson& line) {
  const std::string outcome = TextIn(line, "outcome");
  if (outcome == kAcceptedOutcome || outcome == kCompiledOutcome) return false;
  return TextIn(line, "stage") == kScreenStage || (outcome != "no_model" && outcome != "undecided");
}

RunJson CandidatesOf(std::span<const RunJson> journal, bool measured, RunJson& steps) {
  RunJson candidates = RunJson::array();
  std::map<std::string, size_t> places;
  std::optional<Round> round;
  for (const RunJson& line : journal) {
    if (RoundOfLine(line) != round) {
      round = RoundOfLine(line);
      const std::string label = fmt::format("{}.{}", round->epoch, round->generation);
      steps.push_back({{"label", round->epoch == 0 ? "seeds" : label}, {"best_ms", nullptr}});
    }
    const auto [place, is_new] = places.try_emplace(TextIn(line, "candidate"), candidates.size());
    if (is_new) {
      const double time_ms = NumberIn(line, measured ? "latency_ms" : "estimate_ms");
      candidates.push_back({{"id", place->first},
                            {"step", steps.size() - 1},
                            {"origin", TextIn(line, "origin")},
                            {"strategy", TextIn(line, "strategy")},
                            {"ms", time_ms > 0 ? RunJson(time_ms) : RunJson()}});
    }
    if (!Rejects(line)) continue;
    for (const char* field : {"stage", "outcome", "detail"}) {
      candidates[place->second][field] = TextIn(line, field);
    }
  }
  return candidates;
}

// A candidate that was rejected later never counts as the best.
void SetBestTimes(const RunJson& candidates, RunJson& steps) {
  for (const RunJson& candidate : candidates) {
    if (candidate.contains("outcome") || candidate.at("ms").is_null()) continue;
    for (size_t step = candidate.at("step"); step < steps.size(); ++step) {
      RunJson& best_ms = steps[step]["best_ms"];
      if (best_ms.is_null() || candidate.at("ms") < best_ms) best_ms = candidate.at("ms");
    }
  }
}

// A row that lacks the fields may have the figures in the Prophet's guidance.
RunJson IntensityOf(const RunJson& row) {
  if (const double ridge = NumberIn(row, "ridge_flops_per_byte"); ridge > 0) {
    return NumberIn(row, "flops_per_byte") / ridge;
  }
  constexpr size_t kPlacementBytes = 200;
  static const std::regex kFigures(R"((\d+\.\d) FLOP/byte against a ridge of ([1-9]\d*))");
  for (const RunJson& guidance : FieldIn(FieldIn(row, "search"), "guidance")) {
    const std::string text = guidance.get<std::string>().substr(0, kPlacementBytes);
    if (std::smatch found; std::regex_search(text, found, kFigures)) {
      return std::stod(found[1]) / std::stod(found[2]);
    }
  }
  return nullptr;
}

}  // namespace

RunJson SearchStory(const RunJson& row, std::span<const RunJson> journal, bool measured) {
  RunJson steps = RunJson::array();
  const RunJson candidates = CandidatesOf(journal, measured, steps);
  SetBestTimes(candidates, steps);
  if (journal.empty()) {
    for (const RunJson& best_ms : FieldIn(FieldIn(row, "search"), "best_ms_by_epoch")) {
      steps.push_back({{"label", steps.empty() ? "seeds" : fmt::format("epoch {}", steps.size())},
                       {"best_ms", best_ms}});
    }
  }
  return {{"candidates", candidates}, {"steps", steps}, {"intensity", IntensityOf(row)}};
}

}  // namespace sce::report

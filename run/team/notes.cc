#include "run/team/notes.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "agents/evaluation.h"
#include "base/files.h"
#include "base/line_file.h"
#include "base/markdown.h"
#include "base/paths.h"
#include "base/text.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

class TeamNotes {
 public:
  TeamNotes(const TeamRecord& team, const Task& task, std::filesystem::path folder)
      : team_(team), round_(team.rounds.back()), task_(task), folder_(std::move(folder)) {}

  void WritePlan() const {
    Rows rows = {{"Worker", "Direction", "Techniques", "Why"}};
    for (const WorkerRound& part : round_.parts) {
      rows.push_back({std::to_string(part.worker), DirectionOf(part),
                      List(part.direction.techniques), part.why});
    }
    const Rows baseline = {
        {"Tag", "Candidate", "Time", "Strategy"},
        {Tag(), round_.baseline, Time(round_.baseline_ms), StrategyText(round_.baseline_genes)}};
    WritePage("plan", fmt::format("round{}_plan.md", round_.number),
              {{"baseline", MarkdownTable(baseline)}, {"workers", MarkdownTable(rows)}});
    WriteStrategy(folder_ / Tag(), round_.baseline_genes);
  }

  void WriteResults() const {
    Rows rows = {{"Worker", "Direction", "Children", "Best", "Changes", "Baseline on its GPU",
                  "Best on its GPU", "Best beside the baseline", "Result"}};
    for (const WorkerRound& part : round_.parts) {
      std::string result = part.won ? "won" : part.promising ? "promising" : "no win";
      if (!part.rerouted.empty()) result += "; rerouted: " + part.rerouted;
      rows.push_back({std::to_string(part.worker), DirectionOf(part),
                      std::to_string(part.children.size()), part.best.id, List(part.best.changes),
                      Time(part.baseline_ms), Time(part.best.time_ms), Time(part.compared_ms),
                      result});
      AppendToPerfLog(part);
    }
    WritePage("results", fmt::format("round{}_results.md", round_.number),
              {{"baseline", Time(round_.baseline_ms)},
               {"workers", MarkdownTable(rows)},
               {"decision", DecisionOf(round_)}});
  }

  void WriteMergeLog() const {
    Rows rows = {{"Round", "Best so far", "Joined with", "Merge", "Changes from the baseline",
                  "Kept", "Why"}};
    for (const TeamRound& round : team_.rounds) {
      for (const MergeTrial& trial : round.merges) {
        rows.push_back(
            {std::to_string(round.number), Timed(trial.first, trial.first_ms),
             fmt::format("{} of worker {}", Timed(trial.second, trial.second_ms), trial.worker),
             Timed(trial.merged, trial.merged_ms), List(trial.changes), trial.kept ? "yes" : "no",
             trial.why});
      }
    }
    WritePage("merge_log", "merge_log.md",
              {{"merges", rows.size() > 1 ? MarkdownTable(rows) : "No round had two winners.\n"}});
  }

  void WriteSummary() const {
    Rows rows = {{"Round", "Epoch", "Baseline", "Decision", "Winner", "Gain"}};
    for (const TeamRound& round : team_.rounds) {
      rows.push_back({std::to_string(round.number), std::to_string(round.epoch),
                      Timed(round.baseline, round.baseline_ms), DecisionOf(round),
                      Timed(round.winner, round.winner_ms),
                      fmt::format("{:.1f}%", 100 * round.gain())});
    }
    const char* end = team_.stopped_by.empty() ? "The team's own rules have not stopped it."
                      : team_.stopped_by == "team_empty_rounds"
                          ? "The team stopped after two rounds in a row that nobody won."
                          : "The team stopped after three rounds in a row of small gains.";
    WritePage("summary", "summary.md",
              {{"workers", std::to_string(team_.workers)},
               {"cause", team_.on_plateau ? "formed on a plateau" : "as asked"},
               {"rounds", MarkdownTable(rows)},
               {"end", end}});
  }

 private:
  using Rows = std::vector<std::vector<std::string>>;

  static std::string List(const std::vector<std::string>& items) {
    return fmt::to_string(fmt::join(items, ", "));
  }
  static std::string DirectionOf(const WorkerRound& part) {
    return part.direction.name.empty() ? "idle" : part.direction.name;
  }
  static void WriteStrategy(const std::filesystem::path& stem, const ProgramGenes& genes) {
    WriteFileAtomically(stem.string() + ".strategy.json", StrategyToJson(genes) + "\n");
  }

  std::string Tag() const { return fmt::format("round{}_baseline", round_.number); }
  std::string Time(double time_ms) const {
    if (!(time_ms > 0) || std::isinf(time_ms)) return "";
    return fmt::format("{}{:.4g} ms", task_.measured() ? "" : "estimated ", time_ms);
  }
  std::string Timed(const std::string& id, double time_ms) const {
    return Time(time_ms).empty() ? id : fmt::format("{} ({})", id, Time(time_ms));
  }

  std::string DecisionOf(const TeamRound& round) const {
    if (round.decision == Decision::kMerge) return "Merged independent wins";
    if (round.decision == Decision::kAdopt) {
      return round.merges.empty() ? "Adopted the one winner" : "Adopted the best winner";
    }
    if (&round == &round_ && !team_.stopped_by.empty()) return "Nobody won";
    return round.decision == Decision::kExtend ? "Nobody won; a promising worker goes on"
                                               : "Nobody won; fresh directions for all";
  }

  std::string Page(const std::string& name, std::map<std::string, std::string> fields) const {
    // A problem's name comes from a file's.
    const std::string table = MarkdownTable(
        {{"Problem", "Times"},
         {task_.judged.name, task_.measured() ? "measured on " + task_.device_name
                                              : "the cost model's estimates; nothing was timed"}});
    fields.insert({{"round", std::to_string(round_.number)}, {"problem", table}});
    return FillInResource("run/team/templates/" + name + ".md", fields);
  }
  void WritePage(const std::string& name, const std::string& file,
                 std::map<std::string, std::string> fields) const {
    WriteFileAtomically(folder_ / file, Page(name, std::move(fields)));
  }

  void AppendToPerfLog(const WorkerRound& part) const {
    Rows rows = {{"Round", "Direction", "Generation", "Candidate", "Origin", "Changes", "Outcome",
                  "Time", "Kept"}};
    for (const ChildRecord& child : part.children) {
      rows.push_back({std::to_string(round_.number), part.direction.name,
                      std::to_string(child.generation), child.id, child.origin, List(child.changes),
                      child.outcome, Time(child.time_ms), child.kept ? "kept" : "reverted"});
    }
    const std::filesystem::path own = folder_ / fmt::format("worker{}", part.worker);
    CreateDirectories(own);
    LineFile log(own / "perf_log.md");
    const std::string earlier = log.TakeEarlier();
    std::string text = MarkdownTable(rows);
    if (earlier.empty()) {
      log.Append(Page("perf_log", {{"worker", std::to_string(part.worker)}}));
    }
    for (const std::string_view line : Split(text, '\n')) {
      if (!line.empty() && earlier.find(line) == std::string::npos) log.Append(std::string(line));
    }
    if (part.best.id.empty()) return;
    WriteStrategy(own / fmt::format("round{}_best", round_.number), part.best_genes);
  }

  const TeamRecord& team_;
  const TeamRound& round_;
  const Task& task_;
  const std::filesystem::path folder_;
};

}  // namespace

void WriteTeamNotes(const TeamRecord& team, const Task& task, const std::filesystem::path& folder) {
  const TeamNotes notes(team, task, folder);
  if (team.rounds.back().decision == Decision::kPending) return notes.WritePlan();
  notes.WriteResults();
  notes.WriteMergeLog();
  notes.WriteSummary();
}

RunJson ToJson(const TeamRecord& team, bool measured) {
  RunJson rounds = RunJson::array();
  for (const TeamRound& round : team.rounds) {
    RunJson directions = RunJson::array();
    for (const WorkerRound& part : round.parts) {
      directions.push_back(part.direction.name.empty() ? RunJson() : RunJson(part.direction.name));
    }
    rounds.push_back({{"epoch", round.epoch},
                      {"baseline", round.baseline},
                      {"directions", directions},
                      {"decision", NameOf(round.decision)},
                      {"winner", round.winner.empty() ? RunJson() : RunJson(round.winner)},
                      {measured ? "gain" : "estimated_gain", round.gain()},
                      {"merges_tried", round.merges.size()},
                      {"merges_kept", std::ranges::count(round.merges, true, &MergeTrial::kept)}});
  }
  return {{"workers", team.workers}, {"on_plateau", team.on_plateau}, {"rounds", rounds}};
}

}  // namespace sce

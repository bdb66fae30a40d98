#include "workload/search.h"

#include <future>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "workload/author.h"
#include "workload/breeder.h"
#include "workload/harness.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

// Returns the warnings, which it has logged.
std::vector<std::string> CheckEvolvable(const Workload& workload) {
  const std::string file = workload.seed_file();
  const MarkedProgram seed = FindBlocks(workload.seed, file);
  if (seed.blocks.empty()) {
    throw InputError(fmt::format(
        "{}: nothing in it may change; put `// {}` and `// {}` around what may, or let `sce "
        "workload transform` do so",
        file, kBlockStart, kBlockEnd));
  }
  if (FindTunables(seed, file).empty() && !workload.config.llm.enabled()) {
    throw InputError(file +
                     ": it has no tunables; mark a constant with a comment such as "
                     "`// tunable: 64, 128, 256`, or add --llm");
  }
  const std::vector<std::string> warnings = HarnessWarnings(seed, workload.settings, file);
  for (const std::string& warning : warnings) LogWarning("{}", warning);
  return warnings;
}

class Search {
 public:
  Search(const Workload& workload, const SessionPlace& place)
      : settings_(workload.settings),
        deadline_(settings_.time_limit_s > 0 ? DeadlineIn(settings_.time_limit_s) : kNoDeadline),
        warnings_(CheckEvolvable(workload)),
        session_(workload, "run", place),
        islands_(settings_, session_.SettleSeed()),
        pool_(
            std::max(settings_.jobs, session_.has_model() ? workload.config.llm.concurrency : 1)) {}

  // Returns why it ended.
  std::string Run() try {
    TunableValues recommended;
    while (generation_ < settings_.generations) {
      if (std::chrono::steady_clock::now() >= deadline_) return "the time limit is reached";
      const auto children = PlanGeneration(session_, islands_, generation_ + 1, recommended);
      if (children.empty()) return "no untried values of the tunables were found";
      ++generation_;
      RunGeneration(children);
      if (IsDue(settings_.migration_interval)) islands_.Migrate();
      recommended = IsDue(settings_.recommendation_interval) ? Recommend() : TunableValues();
    }
    return "all generations have run";
  } catch (const OverLimit& limit) {
    return limit.what();
  }

  Printed Report(const std::string& ended) {
    const auto [seed, best] = MeasureAgain();
    const std::filesystem::path file =
        session_.folder() / ("best" + session_.workload().extension());
    WriteFileAtomically(file, best.source);
    const std::deque<Trial>& history = islands_.history();
    const auto passed = std::ranges::count_if(history, &Trial::passed) - 1;
    const auto refused = std::ranges::count_if(history, &Trial::refused);
    const auto failed = std::ssize(history) - 1 - passed - refused;
    RunJson json = {{"generations", generation_},
                    {"ended", ended},
                    {"seed", SummaryOf(seed)},
                    {"best", SummaryOf(best)},
                    {"program", file.filename().string()},
                    {"speedup", nullptr},
                    {"children", {{"passed", passed}, {"failed", failed}, {"refused", refused}}},
                    {"islands", RunJson::array()},
                    {"archive", IdsOf(islands_.archive())},
                    {"migrations", islands_.migrations()},
                    {"warnings", warnings_}};
    for (int island = 1; island <= settings_.islands; ++island) {
      json["islands"].push_back(IdsOf(islands_.members(island)));
    }
    std::string text = fmt::format(
        "{} generations ({}): {} children passed, {} failed, {} refused\nseed  {}\nbest  {} ({})\n",
        generation_, ended, passed, failed, refused, OutcomeOf(seed), OutcomeOf(best), best.id);
    for (const auto& [name, value] : ValuesOf(best))
      text += fmt::format("      {} = {}\n", name, value);
    if (seed.assessed.time_ms > 0.0 && best.assessed.time_ms > 0.0) {
      json["speedup"] = *seed.assessed.time_ms / *best.assessed.time_ms;
      text += fmt::format("{:.2f}x, as the program reports it\n", json["speedup"].get<double>());
    }
    for (const std::string& warning : warnings_) text += "warning: " + warning + "\n";
    return {text + file.string() + "\n", session_.WriteResults(json)};
  }

 private:
  static RunJson IdsOf(const Ranking& ranking) {
    RunJson ids = RunJson::array();
    for (const Trial* trial : ranking) ids.push_back(trial->id);
    return ids;
  }

  bool IsDue(int interval) const {
    return interval > 0 && generation_ % interval == 0 && generation_ < settings_.generations;
  }

  // All children are made from the islands as they were, so the order of replies does not matter.
  void RunGeneration(const std::vector<PlannedChild>& children) {
    std::vector<std::future<std::vector<Trial>>> lines;
    for (const PlannedChild& child : children) {
      lines.push_back(pool_.Submit([&] {
        if (child.parent == nullptr) return std::vector{session_.Settle(child.trial)};
        return WriteChild(session_, islands_, child.trial, *child.parent, child.mate, advice_);
      }));
    }
    for (const auto& line : lines) line.wait();
    bool over_limit = false;
    for (auto& line : lines) {
      try {
        for (const Trial& trial : line.get()) islands_.Add(trial);
      } catch (const OverLimit&) {
        over_limit = true;
      }
    }
    if (over_limit) throw OverLimit();
  }

  TunableValues Recommend() {
    const TunableValues values = RecommendedValues(islands_.history());
    advice_ =
        session_.has_model() ? AskForRecommendations(session_, islands_, generation_, advice_) : "";
    for (const auto& [name, value] : values) {
      advice_ += fmt::format("\n- {} has done best at {}.", name, value);
    }
    notes_ += fmt::format("# After generation {}\n\n{}\n\n", generation_, Trim(advice_));
    WriteFileAtomically(session_.folder() / "recommendations.md", notes_);
    return values;
  }

  // The best of many scores is partly luck, so the seed and the winner are measured anew. A winner
  // that now fails, or is no better than the seed, gives way to the next.
  std::pair<Trial, Trial> MeasureAgain() {
    constexpr int kMostFinalists = 3;
    const auto again = [&](const Trial& trial) {
      Trial fresh = session_.Settle({.id = fmt::format("final_{}_{}", generation_, trial.id),
                                     .generation = generation_,
                                     .origin = "final",
                                     .parents = {trial.id},
                                     .source = trial.source});
      fresh.id = trial.id;
      return fresh;
    };
    const Trial& first = islands_.history().front();
    if (islands_.archive().front() == &first) return {first, first};
    const Trial seed = again(first);
    if (!seed.passed()) {
      throw Error(ExitCode::kFailed,
                  "the seed passed once and now does not: " + seed.assessed.error);
    }
    int finalists = 0;
    for (const Trial* trial : islands_.archive()) {
      if (trial == &first || finalists++ == kMostFinalists) break;
      const Trial fresh = again(*trial);
      if (fresh.assessed.score > seed.assessed.score) return {seed, fresh};
    }
    return {seed, seed};
  }

  const Settings& settings_;
  const Deadline deadline_;
  const std::vector<std::string> warnings_;
  Session session_;
  Islands islands_;
  int generation_ = 0;  // The last that has begun.
  std::string advice_;  // The latest recommendations.
  std::string notes_;   // All of them.
  ThreadPool pool_;
};

}  // namespace

Printed Evolve(const Workload& workload, const SessionPlace& place) {
  Search search(workload, place);
  return search.Report(search.Run());
}

}  // namespace sce::workload

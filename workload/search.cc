#include "workload/search.h"

#include <future>
#include <nlohmann/json.hpp>

#include "agents/search_loop.h"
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

// One epoch. All of a generation's children are made from the islands as they were before it, so
// the order of replies does not matter.
class WorkloadSearch : public Search {
 public:
  WorkloadSearch(const Workload& workload, const SessionPlace& place)
      : settings_(workload.settings),
        deadline_(settings_.time_limit_s > 0 ? DeadlineIn(settings_.time_limit_s) : kNoDeadline),
        warnings_(CheckEvolvable(workload)),
        session_(workload, "run", place),
        islands_(settings_, session_.SettleSeed()),
        pool_(
            std::max(settings_.jobs, session_.has_model() ? workload.config.llm.concurrency : 1)) {}

  bool GoesOnTo(Round /*round*/) override {
    if (ended_.empty() && std::chrono::steady_clock::now() >= deadline_) {
      ended_ = "the time limit is reached";
    }
    return ended_.empty();
  }

  bool Breed(Round round) override {
    lines_.clear();
    for (PlannedChild& child : PlanGeneration(session_, islands_, round.generation, recommended_)) {
      lines_.push_back({std::move(child)});
    }
    if (lines_.empty()) {
      ended_ = "no untried values of the tunables were found";
      return false;
    }
    generation_ = round.generation;
    for (Line& line : lines_) {
      line.next = pool_.Submit([this, &child = line.planned] {
        if (child.parent == nullptr) return session_.Settle(child.trial);
        return WriteChild(session_, islands_, child.trial, *child.parent, child.mate, advice_);
      });
    }
    return true;
  }

  void Evaluate() override {
    for (const Line& line : lines_) {
      if (line.next.valid()) line.next.wait();
    }
    for (Line& line : lines_) {
      try {
        if (line.next.valid()) line.trials.push_back(line.next.get());
      } catch (const OverLimit& limit) {
        if (line.trials.empty()) ended_ = limit.what();
      }
    }
  }

  bool Repair(int attempt) override {
    if (attempt > session_.workload().config.llm.repair_tries) return false;
    bool any = false;
    for (Line& line : lines_) {
      if (line.planned.parent == nullptr || std::ssize(line.trials) != attempt) continue;
      if (line.trials.back().passed() || line.trials.back().refused()) continue;
      line.next = pool_.Submit([this, &line, attempt] {
        return RepairChild(session_, islands_, line.planned.trial, line.trials.back(), attempt);
      });
      any = true;
    }
    return any;
  }

  void Select() override {
    for (const Line& line : lines_) {
      for (const Trial& trial : line.trials) islands_.Add(trial);
    }
    if (!ended_.empty()) return;
    if (IsDue(settings_.migration_interval)) islands_.Migrate();
    try {
      recommended_ = IsDue(settings_.recommendation_interval) ? Recommend() : TunableValues();
    } catch (const OverLimit& limit) {
      ended_ = limit.what();
    }
  }

  Printed Report() {
    const std::string ended = ended_.empty() ? "all generations have run" : ended_;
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
    for (const auto& [name, value] : TunablesOf(best).Values())
      text += fmt::format("      {} = {}\n", name, value);
    if (seed.assessed.time_ms > 0.0 && best.assessed.time_ms > 0.0) {
      json["speedup"] = *seed.assessed.time_ms / *best.assessed.time_ms;
      text += fmt::format("{:.2f}x, as the program reports it\n", json["speedup"].get<double>());
    }
    for (const std::string& warning : warnings_) text += "warning: " + warning + "\n";
    return {text + file.string() + "\n", session_.WriteResults(json)};
  }

 private:
  // A child, and then each repair of it.
  struct Line {
    PlannedChild planned;
    std::vector<Trial> trials;
    std::future<Trial> next;
  };

  static RunJson IdsOf(const Ranking& ranking) {
    RunJson ids = RunJson::array();
    for (const Trial* trial : ranking) ids.push_back(trial->id);
    return ids;
  }

  bool IsDue(int interval) const {
    return interval > 0 && generation_ % interval == 0 && generation_ < settings_.generations;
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
  TunableValues recommended_;
  std::string ended_;        // Why it ended early.
  std::vector<Line> lines_;  // Of this generation.
  ThreadPool pool_;
};

}  // namespace

Printed Evolve(const Workload& workload, const SessionPlace& place) {
  WorkloadSearch search(workload, place);
  RunEpochs(search, 1, workload.settings.generations);
  return search.Report();
}

}  // namespace sce::workload

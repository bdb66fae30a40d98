// After a round: who won, what is merged, who is rerouted, and whether the team goes on.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "agents/team/gains.h"
#include "agents/team/merge.h"
#include "agents/team/orchestrator.h"

namespace sce {
namespace {

constexpr int kMostEmptyRounds = 2;
constexpr int kMostSmallRounds = 3;
// A worker that is still getting faster, and is this near the baseline, may yet pass it.
constexpr double kPromisingRatio = 1.05;

ChildRecord ChildRecordOf(const Candidate& child, const ProgramGenes& baseline, int generation) {
  const bool timed = child.passed_screening() && std::isfinite(child.time_ms());
  return {.generation = generation,
          .id = child.id,
          .origin = child.origin,
          .changes = ChangesFrom(baseline, child.genes()),
          .outcome = child.latest().outcome(),
          .time_ms = timed ? child.time_ms() : 0};
}

// Its best child came last, and after others.
bool StillImproving(const WorkerRound& part) {
  return part.best.generation > 1 && part.best.generation == part.children.back().generation;
}

std::string WhyTheTeamStops(const TeamRecord& record, double small_gain) {
  int empty = 0;
  std::vector<double> gains;
  for (const TeamRound& round : record.rounds) {
    empty = round.winner.empty() ? empty + 1 : 0;
    gains.push_back(round.gain());
  }
  if (empty >= kMostEmptyRounds) return "team_empty_rounds";
  return LastWithout(small_gain, gains) >= kMostSmallRounds ? "team_small_gains" : "";
}

}  // namespace

Round Orchestrator::Decide() {
  TeamRound& round = record_.rounds.back();
  Round turn{round.epoch, record_.workers * options_.generations + 1};
  const std::vector<WorkerRound*> winners = Winners(turn);
  Reroute();
  if (winners.empty()) {
    round.decision = WithNoWinner();
  } else {
    round.decision = Decision::kAdopt;
    round.winner = winners.front()->best.id;
    round.winner_ms = winners.front()->compared_ms;
  }
  for (size_t i = 1; i < winners.size(); ++i) {
    ++turn.generation;
    const MergeTrial& trial =
        round.merges.emplace_back(TryMerge(*population_.Find(round.winner), *winners[i], turn));
    if (!trial.kept) continue;
    round.decision = Decision::kMerge;
    round.winner = trial.merged;
    round.winner_ms = trial.merged_ms;
  }
  population_.PinFirst(round.winner.empty() ? round.baseline : round.winner);
  record_.stopped_by = WhyTheTeamStops(record_, options_.team.small_gain);
  return {turn.epoch, turn.generation + 1};
}

void Orchestrator::Collect(const Assignment& assignment, const Population& island) {
  TeamRound& round = record_.rounds.back();
  WorkerRound& part = round.parts[assignment.worker - 1];
  part.baseline_ms = island.Find(round.baseline)->time_ms();
  part.reverts =
      LastWithout(options_.noise, GainsFrom(assignment.first, island), assignment.reverts);
  double kept_ms = part.baseline_ms;
  for (const Candidate& candidate : island.all()) {
    if (candidate.id == round.baseline) continue;
    const bool is_new = candidate.born() >= assignment.first;
    ChildRecord child =
        ChildRecordOf(candidate, round.baseline_genes,
                      is_new ? candidate.born().generation - assignment.first.generation + 1 : 0);
    child.kept = candidate.sound() && Beats(child.time_ms, kept_ms);
    if (child.kept) kept_ms = child.time_ms;
    if (is_new) part.children.push_back(child);
    // The island has verified its fastest child, unless that is within noise of one that it had.
    const bool better = part.best.id.empty() || child.time_ms < part.best.time_ms;
    const Candidate* elite = island.Elite();
    const bool has_own = task_.measured() && elite != nullptr && elite->id != round.baseline;
    if (has_own ? &candidate == elite : candidate.sound() && child.time_ms > 0 && better) {
      part.best = child;
      part.best_genes = candidate.genes();
    }
  }
}

// The workers timed their children on different GPUs, and the best of many times is a little too
// good. So whoever claims a win is timed again, beside the baseline. The fastest comes first.
std::vector<WorkerRound*> Orchestrator::Winners(Round turn) {
  TeamRound& round = record_.rounds.back();
  std::vector<WorkerRound*> winners;
  std::vector<const Candidate*> compared = {population_.Find(round.baseline)};
  for (WorkerRound& part : round.parts) {
    if (!Qualifies(part.best.id) || !Beats(part.best.time_ms, part.baseline_ms)) continue;
    const Candidate* claim = population_.Find(part.best.id);
    if (std::ranges::count(compared, claim) != 0) continue;
    compared.push_back(claim);
    winners.push_back(&part);
  }
  if (winners.empty()) return winners;
  const std::vector<double> times_ms = examiner_.Compare(compared, turn);
  round.baseline_ms = times_ms.front();
  for (size_t i = 0; i < winners.size(); ++i) {
    winners[i]->compared_ms = times_ms[i + 1];
    winners[i]->won = Beats(times_ms[i + 1], round.baseline_ms);
  }
  std::erase_if(winners, [](const WorkerRound* each) { return !each->won; });
  std::ranges::stable_sort(winners, {}, &WorkerRound::compared_ms);
  return winners;
}

MergeTrial Orchestrator::TryMerge(const Candidate& first, const WorkerRound& part, Round turn) {
  const ProgramGenes& base = record_.rounds.back().baseline_genes;
  const Candidate& second = *population_.Find(part.best.id);
  MergeTrial trial{.worker = part.worker, .first = first.id, .second = second.id};
  const auto ending = [&](std::string why) {
    trial.why = std::move(why);
    return trial;
  };
  if (first.written || second.written) return ending("a language model wrote one of the two");
  const auto genes = MergeGenes(base, first.genes(), second.genes(), part.direction);
  if (!genes) return ending("they cut the program into different regions");
  std::optional<Draft> draft = revisor_.Fit(
      *genes, [&](const std::string& id) { return id != first.id && id != second.id; });
  if (!draft) return ending("together they give no plan but one of their own");
  draft->origin = "merge";
  draft->parents = {first.id, second.id};
  trial.merged = draft->id;
  trial.changes = ChangesFrom(base, draft->genes());

  examiner_.Recall(turn);
  if (population_.Find(draft->id) == nullptr) examiner_.Screen({*draft}, turn);
  const Candidate& merged = *population_.Find(draft->id);
  const auto failure = [&] { return ending("it failed: " + merged.latest().outcome()); };
  if (!merged.passed_screening()) return failure();
  const std::vector<double> times_ms = examiner_.Compare({&first, &second, &merged}, turn);
  trial.first_ms = times_ms[0];
  trial.second_ms = times_ms[1];
  trial.merged_ms = times_ms[2];
  if (trial.merged_ms <= 0) return failure();
  if (!Beats(trial.merged_ms, trial.first_ms) || !Beats(trial.merged_ms, trial.second_ms)) {
    return ending("it is not faster than each");
  }
  if (task_.measured() && !merged.verification) examiner_.Verify(merged, turn);
  if (!Qualifies(merged.id)) return failure();
  trial.kept = true;
  return ending(task_.measured() ? "it is faster than each, and verified"
                                 : "it is estimated to be faster than each");
}

void Orchestrator::Reroute() {
  std::vector<WorkerRound>& parts = record_.rounds.back().parts;
  for (WorkerRound& part : parts) {
    if (part.reverts >= kMostReverts) part.rerouted = fmt::format("{} reverts", part.reverts);
    for (const WorkerRound& other : parts) {
      const bool behind =
          std::pair(part.best.time_ms, part.worker) > std::pair(other.best.time_ms, other.worker);
      if (behind && SameIdea(part.best.changes, other.best.changes)) {
        part.rerouted = fmt::format("it came upon the idea of worker {}", other.worker);
      }
    }
  }
}

Decision Orchestrator::WithNoWinner() {
  WorkerRound* nearest = nullptr;
  const auto ratio = [](const WorkerRound& each) { return each.best.time_ms / each.baseline_ms; };
  for (WorkerRound& part : record_.rounds.back().parts) {
    if (part.best.id.empty() || part.goes_on || !part.rerouted.empty()) continue;
    const bool promising =
        ratio(part) < 1 || (ratio(part) < kPromisingRatio && StillImproving(part));
    if (promising && (nearest == nullptr || ratio(part) < ratio(*nearest))) nearest = &part;
  }
  if (nearest == nullptr) return Decision::kFresh;
  nearest->promising = true;
  return Decision::kExtend;
}

// Whether it may be a baseline. Without a GPU, only the search's winner is ever verified.
bool Orchestrator::Qualifies(const std::string& id) const {
  const Candidate* candidate = population_.Find(id);
  return std::ranges::count(population_.Ranked(), candidate) != 0 &&
         (candidate->verified() || !task_.measured());
}

// A time of zero is a failure, which beats nothing and is beaten by all else.
bool Orchestrator::Beats(double time_ms, double other_ms) const {
  return time_ms > 0 && (other_ms <= 0 || time_ms < other_ms * (1 - options_.noise));
}

}  // namespace sce

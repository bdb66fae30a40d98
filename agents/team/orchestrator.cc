// Before a round: when there is a team, and who goes where. decision.cc has what comes after.
#include "agents/team/orchestrator.h"

#include <fmt/format.h>

#include <algorithm>

#include "agents/team/gains.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

constexpr int kPastWinsConsulted = 4;

int TimesGiven(const TeamRecord& record, const Direction& direction) {
  int times = 0;
  for (const TeamRound& round : record.rounds) {
    for (const WorkerRound& part : round.parts) times += part.direction.Overlaps(direction) ? 1 : 0;
  }
  return times;
}

}  // namespace

Orchestrator::Orchestrator(const Task& task, const SearchOptions& options, Translator& translator,
                           Revisor& revisor, Examiner& examiner, Population& population,
                           const Retriever* retriever)
    : task_(task),
      options_(options),
      translator_(translator),
      revisor_(revisor),
      examiner_(examiner),
      population_(population),
      retriever_(retriever) {}

bool Orchestrator::Leads(int epoch) {
  const TeamOptions& team = options_.team;
  // Estimates level out at once, so only measured times make a plateau.
  const bool due =
      record_.workers > 0 || team.workers > 0 || (task_.measured() && OnPlateau(population_, team));
  if (!due || Baseline() == nullptr || examiner_.WasBegunAlone(epoch)) return false;
  if (record_.workers > 0) return true;

  record_.on_plateau = team.workers == 0;
  record_.workers = record_.on_plateau ? team.plateau_workers : team.workers;
  if (retriever_ != nullptr) {
    for (const RetrievedSeed& seed :
         retriever_->Seeds(task_.shape, task_.hardware.target, kPastWinsConsulted)) {
      past_wins_.push_back(FromProto(seed.strategy));
    }
  }
  return true;
}

const Candidate* Orchestrator::Baseline() const {
  return task_.measured() ? population_.Elite() : population_.Leader();
}

std::vector<Assignment> Orchestrator::Plan(int epoch, const pb::Guidance& guidance) {
  const Candidate& baseline = *Baseline();
  std::vector<WorkerRound> parts = Route(
      OpenDirections(baseline, population_, past_wins_, guidance, record_.workers, translator_));
  record_.rounds.push_back({.number = static_cast<int>(record_.rounds.size()) + 1,
                            .epoch = epoch,
                            .baseline = baseline.id,
                            .baseline_genes = baseline.genes(),
                            .baseline_ms = baseline.time_ms(),
                            .parts = std::move(parts)});
  std::vector<Assignment> assignments;
  for (const WorkerRound& part : record_.rounds.back().parts) {
    if (!part.direction.techniques.empty()) assignments.push_back(Brief(part, guidance));
  }
  return assignments;
}

// Workers keep their directions while the team wins. The others take those that have been given
// least often.
std::vector<WorkerRound> Orchestrator::Route(std::vector<Direction> open) const {
  const TeamRound* last = record_.rounds.empty() ? nullptr : &record_.rounds.back();
  std::vector<WorkerRound> parts(record_.workers);
  for (int i = 0; i < record_.workers; ++i) {
    WorkerRound& part = parts[i];
    part = {.worker = i + 1, .why = "the first round"};
    if (last == nullptr) continue;
    const WorkerRound& before = last->parts[i];
    const auto overlaps = [&](const Direction& each) { return each.Overlaps(before.direction); };
    if (before.direction.techniques.empty()) {
      part.why = "it was idle";
    } else if (!before.rerouted.empty()) {
      part.why = "rerouted: " + before.rerouted;
    } else if (last->winner.empty() && !before.promising) {
      part.why = "nobody won the last round";
    } else if (!before.promising && std::ranges::none_of(open, overlaps)) {
      part.why = "every step in its last direction has been tried";
    } else {
      part.direction = before.direction;
      part.goes_on = before.promising;
      part.reverts = before.reverts;
      part.why = part.goes_on ? "promising: it goes on from the old baseline" : "as before";
      std::erase_if(open, overlaps);
    }
  }
  std::ranges::stable_sort(open, {},
                           [&](const Direction& each) { return TimesGiven(record_, each); });
  for (WorkerRound& part : parts) {
    if (!part.direction.techniques.empty()) continue;
    const auto fresh = std::ranges::find_if(open, [&](const Direction& each) {
      return last == nullptr || !each.Overlaps(last->parts[part.worker - 1].direction);
    });
    if (fresh == open.end()) {
      part.why += ", and no other direction is open";
      continue;
    }
    part.direction = std::move(*fresh);
    open.erase(fresh);
  }
  return parts;
}

Assignment Orchestrator::Brief(const WorkerRound& part, const pb::Guidance& general) const {
  const TeamRound& round = record_.rounds.back();
  const Direction& direction = part.direction;
  const Candidate* baseline = population_.Find(round.baseline);
  // A team that nobody asked for shares out the children that one search would have had.
  const int children = options_.population / (record_.on_plateau ? record_.workers : 1);
  Assignment assignment{.worker = part.worker,
                        .first = {round.epoch, (part.worker - 1) * options_.generations + 1},
                        .children = std::max(1, children),
                        .reverts = part.reverts,
                        .guidance = general,
                        .parents = {baseline}};
  pb::Guidance& guidance = assignment.guidance;
  guidance.mutable_direction()->Assign(direction.techniques.begin(), direction.techniques.end());
  guidance.set_text(fmt::format("{} Change only the kernel's {}: {}.", general.text(),
                                direction.name, fmt::join(direction.techniques, ", ")));
  guidance.clear_techniques();
  for (const std::string& technique : general.techniques()) {
    if (direction.Has(technique)) guidance.add_techniques(technique);
  }
  for (const ProgramGenes& lead : LeadsIn(direction, baseline->plan->realised, past_wins_)) {
    *guidance.add_leads() = ToProto(lead);
  }
  if (!part.goes_on) return assignment;
  for (const ChildRecord& child :
       record_.rounds[round.number - 2].parts[part.worker - 1].children) {
    assignment.parents.push_back(population_.Find(child.id));
  }
  return assignment;
}

}  // namespace sce

#include "agents/revisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/diagnosis.h"
#include "base/hash.h"
#include "base/log.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/mutation.h"

namespace sce {
namespace {

// Planning is cheap beside compiling, so each try may shrink a strategy by this many steps.
constexpr int kShrinkStepsPerTry = 3;
// A kernel that spills and is still this near the leader may win without its spills.
constexpr double kWorthMendingRatio = 1.3;

struct RegionStep {
  size_t region;
  Neighbour step;

  ProgramGenes AppliedTo(ProgramGenes genes) const {
    genes.regions[region].genes = step.genes;
    return genes;
  }
};

std::vector<RegionStep> StepsFrom(const ProgramGenes& genes, const Cut& cut) {
  std::vector<RegionStep> steps;
  for (size_t region = 0; region < std::min(genes.regions.size(), cut.catalogues.size());
       ++region) {
    if (genes.regions[region].kind != KindOf(cut.program.regions[region])) continue;
    for (Neighbour& step : NeighboursOf(genes.regions[region].genes, cut.catalogues[region])) {
      steps.push_back({region, std::move(step)});
    }
  }
  return steps;
}

int RepairDepth(const Candidate& candidate, const Population& population) {
  if (candidate.origin != kRepairOrigin) return 0;
  const Candidate* parent = population.Find(candidate.parents.front());
  return 1 + (parent != nullptr ? RepairDepth(*parent, population) : 0);
}

bool HasRepair(const Candidate& candidate, const Population& population) {
  return std::ranges::any_of(population.all(), [&](const Candidate& other) {
    return other.origin == kRepairOrigin && other.parents.front() == candidate.id;
  });
}

}  // namespace

std::optional<Draft> Revisor::Fit(const ProgramGenes& genes, const IsNew& is_new) {
  auto planned = translator_.Plan(genes);
  if (auto* draft = std::get_if<Draft>(&planned)) {
    return is_new(draft->id) ? std::optional(std::move(*draft)) : std::nullopt;
  }
  const Refusal& refusal = std::get<Refusal>(planned);
  if (const Cut& cut = translator_.CutFor(genes.partition); cut.IsLarge()) {
    // The refused region and its twins go back to their first seed.
    if (genes.regions.size() != cut.keys.size()) return std::nullopt;
    const Genes seed = FirstSeedFor({cut.program.regions[refusal.region], cut.program.buffers,
                                     task_.hardware.target, task_.precision});
    ProgramGenes reseeded = genes;
    for (size_t region = 0; region < cut.keys.size(); ++region) {
      if (cut.keys[region] == cut.keys[refusal.region]) reseeded.regions[region].genes = seed;
    }
    return reseeded == genes ? std::nullopt : Fit(reseeded, is_new);
  }
  const std::string text = ToString(genes);

  ProgramGenes shrunk = genes;
  std::string changes;
  Random random(StableHash(text));
  for (int depth = 0; depth < options_.repair_tries * kShrinkStepsPerTry; ++depth) {
    std::vector<RegionStep> steps = StepsFrom(shrunk, translator_.CutFor(genes.partition));
    std::erase_if(steps, [](const RegionStep& each) {
      return each.step.move != Neighbour::Move::kLower &&
             each.step.move != Neighbour::Move::kSwitchOff;
    });
    if (steps.empty()) break;
    // Lowering a parameter keeps more of the idea than dropping a technique.
    std::optional<Draft> best;
    std::pair<bool, double> best_score;
    bool fits = false;
    for (const RegionStep& each : steps) {
      auto tried = translator_.Plan(each.AppliedTo(shrunk));
      auto* draft = std::get_if<Draft>(&tried);
      fits = fits || draft != nullptr;
      if (draft == nullptr || !is_new(draft->id)) continue;
      const std::pair score(each.step.move == Neighbour::Move::kSwitchOff,
                            model_.EstimateMs(draft->profile, task_.hardware));
      if (best && score >= best_score) continue;
      draft->repairs.push_back(fmt::format("{}: {}{}", refusal.detail, changes, each.step.change));
      best = std::move(*draft);
      best_score = score;
    }
    if (fits) return best;
    const RegionStep& taken = steps[random.Below(steps.size())];
    shrunk = taken.AppliedTo(shrunk);
    changes += taken.step.change + ", ";
  }
  LogDebug("{}: refused [{}]: {}", task_.judged.name, text, refusal.detail);
  return std::nullopt;
}

std::vector<Draft> Revisor::Repair(const Population& population, Round round) {
  int allowance = 0;
  for (const Candidate& candidate : population.all()) {
    if (candidate.born() != round || candidate.from_model()) continue;
    allowance += candidate.origin == kRepairOrigin ? -1 : 1;
  }
  std::vector<Draft> repairs;
  const IsNew is_new = [&](const std::string& id) {
    return population.Find(id) == nullptr && std::ranges::count(repairs, id, &Draft::id) == 0;
  };
  for (const Candidate& candidate : population.all()) {
    if (candidate.written) continue;
    // A rejection at verification is rare and costs a fast kernel, so no allowance limits it.
    const bool rejected = !candidate.sound() && candidate.verification;
    if ((rejected ? RoundOf(*candidate.verification) : candidate.born()) != round) continue;
    if (!rejected && std::cmp_greater_equal(repairs.size(), allowance)) continue;
    if (RepairDepth(candidate, population) >= options_.repair_tries) continue;
    if (HasRepair(candidate, population)) continue;
    if (auto repair = RepairOne(candidate, population, is_new)) repairs.push_back(*repair);
  }
  return repairs;
}

std::optional<Draft> Revisor::RepairOne(const Candidate& candidate, const Population& population,
                                        const IsNew& is_new) {
  const std::optional<FailureKind> kind = Diagnose(candidate);
  if (!kind || translator_.CutFor(candidate.genes().partition).IsLarge()) return std::nullopt;
  const Candidate* leader = population.Leader();
  if (kind == FailureKind::kSpills &&
      (leader == nullptr || candidate.time_ms() > kWorthMendingRatio * leader->time_ms())) {
    return std::nullopt;
  }
  const Candidate* elite = population.Elite();
  if (!candidate.sound() && candidate.verification && elite != nullptr &&
      candidate.time_ms() >= elite->time_ms() * (1 - options_.noise)) {
    return std::nullopt;
  }

  std::optional<Draft> best;
  std::pair<int, double> best_score;
  const ProgramGenes& genes = candidate.genes();
  for (const RegionStep& each : StepsFrom(genes, translator_.CutFor(genes.partition))) {
    const RepairStep repair{candidate, each.region, each.step};
    if (!MayEase(*kind, repair)) continue;
    auto tried = translator_.Plan(each.AppliedTo(genes));
    auto* draft = std::get_if<Draft>(&tried);
    if (draft == nullptr || !is_new(draft->id)) continue;
    const std::optional<int> rank = RankRepair(*kind, repair, *draft, population);
    if (!rank) continue;
    const std::pair score(*rank, model_.EstimateMs(draft->profile, task_.hardware));
    if (best && score >= best_score) continue;
    draft->origin = kRepairOrigin;
    draft->parents = {candidate.id};
    draft->repairs.push_back(fmt::format("{}: {}", NameOf(*kind), each.step.change));
    best = std::move(*draft);
    best_score = score;
  }
  return best;
}

}  // namespace sce

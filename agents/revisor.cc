#include "agents/revisor.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "agents/diagnosis.h"
#include "agents/region_ledger.h"
#include "base/hash.h"
#include "base/log.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/mutation.h"
#include "strategy/schedule/resolve.h"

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
    const Genes seed = FirstSeedFor(translator_.ContextOf(cut, refusal.region));
    ProgramGenes reseeded = genes;
    for (size_t region = 0; region < cut.keys.size(); ++region) {
      if (cut.keys[region] == cut.keys[refusal.region])
        reseeded.regions[region] = {genes.regions[region].kind, seed};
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
    if (candidate.written || (candidate.from_model() && !candidate.IsNative())) continue;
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

// Planning every neighbour would take too long, but few regions can be at fault: those whose genes
// have never worked. They go back to genes that have, half of them at first, so that a chain of
// repairs keeps as much of the idea as it can.
std::optional<Draft> Revisor::RepairLarge(FailureKind kind, const Candidate& candidate,
                                          const Population& population, const IsNew& is_new) {
  const Candidate* leader = population.Leader();
  const RegionLedger ledger(task_, translator_, population,
                            leader != nullptr ? *leader : candidate);
  ProgramGenes genes = candidate.genes();
  const Cut& cut = translator_.CutFor(genes.partition);
  const auto spills = [](const LaunchProfile& launch) { return launch.spill_bytes > 0; };
  std::vector<size_t> suspects;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    const bool is_suspect =
        kind == FailureKind::kSpills
            ? std::ranges::any_of(candidate.profile.regions[region].launches, spills)
            : !ledger.HasWorked(cut.keys[region], genes.regions[region]);
    if (is_suspect && cut.FirstTwinOf(region) == region) suspects.push_back(region);
  }
  const auto eased = [&](size_t region) -> RegionGenes {
    const RegionGenes& own = genes.regions[region];
    const ScheduleContext context = translator_.ContextOf(cut, region);
    for (const Neighbour& step : NeighboursOf(own.genes, cut.catalogues[region])) {
      if (kind == FailureKind::kBroken || !MayEase(kind, {candidate, region, step})) continue;
      const Resolution resolution = ResolveRegion(context, step.genes);
      const auto* plan = std::get_if<RegionPlan>(&resolution);
      if (plan != nullptr && plan->realised != own.genes) return {own.kind, plan->realised};
    }
    const Genes seed = FirstSeedFor(context);
    return {own.kind, seed == own.genes ? Genes() : seed};
  };
  const ProgramGenes known = ledger.Under(genes.partition).genes;
  const bool is_last = RepairDepth(candidate, population) + 1 >= options_.repair_tries;
  if (kind != FailureKind::kSpills && !is_last) suspects.resize((suspects.size() + 1) / 2);
  for (const size_t suspect : suspects) {
    const RegionGenes& working = known.regions[suspect];
    const bool goes_back =
        kind != FailureKind::kSpills && ledger.HasWorked(cut.keys[suspect], working);
    const RegionGenes mended = goes_back ? working : eased(suspect);
    for (size_t region = suspect; region < cut.keys.size(); ++region) {
      if (cut.keys[region] == cut.keys[suspect]) genes.regions[region] = mended;
    }
  }
  std::optional<Draft> draft = Fit(genes, is_new);
  if (!draft) return std::nullopt;
  draft->origin = kRepairOrigin;
  draft->parents = {candidate.id};
  draft->repairs.push_back(
      fmt::format("{}: other genes for the regions {}", NameOf(kind), suspects));
  return draft;
}

std::optional<Draft> Revisor::RepairOne(const Candidate& candidate, const Population& population,
                                        const IsNew& is_new) {
  const std::optional<FailureKind> kind = Diagnose(candidate);
  if (!kind) return std::nullopt;
  const Candidate* leader = population.Leader();
  // Regions' own times tell what their spills cost, and the breeder goes by those.
  if (kind == FailureKind::kSpills &&
      (leader == nullptr || candidate.time_ms() > kWorthMendingRatio * leader->time_ms() ||
       !candidate.screening.region_ms().empty())) {
    return std::nullopt;
  }
  const Candidate* elite = population.Elite();
  if (!candidate.sound() && candidate.verification && elite != nullptr &&
      candidate.time_ms() >= elite->time_ms() * (1 - options_.noise)) {
    return std::nullopt;
  }

  if (translator_.CutFor(candidate.genes().partition).IsLarge())
    return RepairLarge(*kind, candidate, population, is_new);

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

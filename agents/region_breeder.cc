#include "agents/region_breeder.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include "agents/team/direction.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/crossover.h"

namespace sce {
namespace {

constexpr int kRecalled = 5;
// Genes that were right for other sizes can leave most of the chip idle at these.
constexpr double kMostRecalledOverSeed = 1.5;
constexpr size_t kRivals = 3;
constexpr int kCrossesForEachRival = 2;
constexpr int kMutants = 24;
constexpr int kMutantsForEachRival = 3;
// A region that gets slower does no harm where only the others are taken from the child.
constexpr double kBreadthWithCrossover = 4;
constexpr double kLeastWideShare = 0.3;
constexpr size_t kUnrankedEvery = 4;

}  // namespace

RegionBreeder::RegionBreeder(const Task& task, const SearchOptions& options, Translator& translator,
                             Prophet& prophet, const CostModel& model, const Retriever* retriever)
    : task_(task),
      options_(options),
      translator_(translator),
      prophet_(prophet),
      model_(model),
      retriever_(retriever) {}

const std::vector<Genes>& RegionBreeder::Seeds(const Cut& cut, size_t region) {
  const auto [known, is_new] = seeds_.try_emplace(cut.keys[region]);
  if (is_new) known->second = SeedsFor(translator_.ContextOf(cut, region));
  return known->second;
}

const std::vector<RecalledGenes>& RegionBreeder::Recalled(const Cut& cut, size_t region) {
  const auto [known, is_new] = recalled_.try_emplace(cut.keys[region]);
  if (!is_new || retriever_ == nullptr) return known->second;
  known->second =
      retriever_->ForRegion(cut.ShapeOf(region), cut.keys[region], task_.shape.precision(),
                            task_.project, task_.hardware.target, kRecalled);
  if (known->second.empty() || Seeds(cut, region).empty()) return known->second;
  const auto estimate_ms = [&, model = model_.RefinedBy({})](const Genes& genes) {
    const std::optional<RegionProfile> profile = translator_.PlanRegion(cut, region, genes);
    return profile ? model.EstimateMs({{*profile}}, task_.hardware)
                   : std::numeric_limits<double>::infinity();
  };
  const double most_ms = kMostRecalledOverSeed * estimate_ms(Seeds(cut, region).front());
  std::erase_if(known->second, [&](const RecalledGenes& each) {
    return !each.of_same_layer && each.genes.source.empty() &&
           estimate_ms(each.genes.genes) > most_ms;
  });
  return known->second;
}

void RegionBreeder::BeginGeneration(const RegionLedger& ledger, const pb::Guidance& guidance) {
  ledger_ = &ledger;
  guidance_ = &guidance;
  waiting_.clear();
  if (options_.roofline) refined_ = model_.RefinedBy(ledger.Samples());
}

std::optional<Idea> RegionBreeder::Child(const Candidate& parent, Random& random) {
  const Cut& cut = translator_.CutFor(parent.genes().partition);
  Idea child{parent.genes(), "mutation", {parent.id}};
  std::vector<double> region_ms(parent.screening.region_ms().begin(),
                                parent.screening.region_ms().end());
  const bool crosses = options_.crossover_rate > 0 && guidance_->direction().empty();
  for (size_t region = 0; crosses && region < cut.keys.size(); ++region) {
    const std::span<const RegionLedger::Entry> entries = ledger_->Of(cut.keys[region]);
    if (entries.empty() || entries[0].genes == child.genes.regions[region]) continue;
    child.genes.regions[region] = entries[0].genes;
    region_ms[region] = entries[0].time_ms;
    child.origin = "crossover";
    if (std::ranges::count(child.parents, entries[0].donor) == 0)
      child.parents.push_back(entries[0].donor);
  }

  const std::vector<RegionAdvice> advice = prophet_.Diagnose(parent, region_ms);
  const std::vector<double> stakes_ms = OpenStakes(advice, child.genes, cut, *guidance_);
  if (stakes_ms.empty()) return std::nullopt;
  bool has_changed = false;
  for (const size_t region :
       RegionsToChange(stakes_ms, cut, crosses ? kBreadthWithCrossover : 1, random)) {
    Genes& own = child.genes.regions[region].genes;
    const auto [line, is_new] = waiting_.try_emplace({cut.keys[region], own});
    if (is_new) line->second = TrialsFor(cut, region, own, advice[region].weights, random);
    if (line->second.empty()) continue;
    own = std::move(line->second.front().genes);
    line->second.pop_front();
    has_changed = true;
  }
  return has_changed ? std::optional(std::move(child)) : std::nullopt;
}

std::optional<RegionProfile> RegionBreeder::NewTrial(const Cut& cut, size_t region,
                                                     const Genes& genes) const {
  std::optional<RegionProfile> trial = translator_.PlanRegion(cut, region, genes);
  if (trial && ledger_->WasTried(cut.keys[region], {trial->kind, trial->genes}))
    return std::nullopt;
  return trial;
}

std::deque<RegionProfile> RegionBreeder::TrialsFor(const Cut& cut, size_t region, const Genes& own,
                                                   const BoundWeights& weights, Random& random) {
  std::deque<RegionProfile> trials;
  std::set<Genes> offered = {own};
  const auto offer = [&](const Genes& genes) {
    if (!StaysWithin(*guidance_, own, genes)) return;
    std::optional<RegionProfile> trial = NewTrial(cut, region, genes);
    if (trial && offered.insert(trial->genes).second) trials.push_back(*std::move(trial));
  };
  for (const Genes& seed : Seeds(cut, region)) offer(seed);
  for (const RecalledGenes& each : Recalled(cut, region)) {
    if (each.genes.source.empty()) offer(each.genes.genes);
  }
  const std::vector<TechniqueSpec> allowed = Within(*guidance_, cut.catalogues[region]);
  for (int i = 0; i < kMutants; ++i) offer(MutateSomewhat(own, allowed, weights, random));
  size_t rivals = 0;
  for (const RegionLedger::Entry& entry : ledger_->Of(cut.keys[region])) {
    const Genes& rival = entry.genes.genes;
    if (rival == own || !entry.genes.source.empty() || ++rivals > kRivals) continue;
    for (int i = 0; i < kMutantsForEachRival; ++i)
      offer(MutateSomewhat(rival, allowed, weights, random));
    for (int i = 0; options_.crossover_rate > 0 && i < kCrossesForEachRival; ++i)
      offer(Cross(own, rival, cut.catalogues[region], random));
  }
  for (size_t i = trials.size(); i > 1; --i) std::swap(trials[i - 1], trials[random.Below(i)]);
  if (!options_.roofline) return trials;
  Rank(trials, random);
  PutRemediesFirst(cut, region, own, trials);
  return trials;
}

// No tile helps a region whose operands leave float16's range, and no count of work shows that.
void RegionBreeder::PutRemediesFirst(const Cut& cut, size_t region, const Genes& own,
                                     std::deque<RegionProfile>& trials) const {
  const ScheduleContext context = translator_.ContextOf(cut, region);
  std::set<Genes> too_narrow;
  for (const RegionLedger::Entry& entry : ledger_->Of(cut.keys[region])) {
    if (entry.wide_ms > kLeastWideShare * entry.time_ms)
      too_narrow.insert(cut.ArithmeticOf(region, entry.genes.genes));
  }
  const auto is_too_narrow = [&](const RegionProfile& trial) {
    return too_narrow.contains(cut.ArithmeticOf(region, trial.genes));
  };
  std::stable_partition(trials.begin(), trials.end(), std::not_fn(is_too_narrow));
  const auto remedies_for = SchedulerFor(context.region).value().with_more_range;
  if (remedies_for == nullptr || !too_narrow.contains(cut.ArithmeticOf(region, own))) return;
  const std::vector<Genes> remedies = remedies_for(context, own);
  for (auto remedy = remedies.rbegin(); remedy != remedies.rend(); ++remedy) {
    std::optional<RegionProfile> trial = NewTrial(cut, region, *remedy);
    if (trial && !is_too_narrow(*trial) && StaysWithin(*guidance_, own, trial->genes))
      trials.push_front(*std::move(trial));
  }
}

// Some keep their place by chance, so that the model can be shown wrong.
void RegionBreeder::Rank(std::deque<RegionProfile>& trials, Random& random) const {
  std::multimap<double, RegionProfile> ranked;
  for (RegionProfile& trial : trials) {
    const double doubt = 1 + kModelDoubt * random.Uniform();
    ranked.emplace(doubt * refined_.EstimateMs({{trial}}, task_.hardware), std::move(trial));
  }
  for (trials.clear(); !ranked.empty();) {
    const bool by_chance = trials.size() % kUnrankedEvery == kUnrankedEvery - 1;
    const auto next =
        std::next(ranked.begin(), by_chance ? static_cast<int>(random.Below(ranked.size())) : 0);
    trials.push_back(std::move(ranked.extract(next).mapped()));
  }
}

std::vector<double> OpenStakes(std::span<const RegionAdvice> advice, const ProgramGenes& genes,
                               const Cut& cut, const pb::Guidance& guidance) {
  std::vector<double> stakes_ms;
  for (size_t region = 0; region < advice.size(); ++region) {
    const bool may_change =
        MayChange(guidance, cut.catalogues[region]) && genes.regions[region].source.empty();
    stakes_ms.push_back(may_change ? advice[region].stake_ms : 0);
  }
  if (std::reduce(stakes_ms.begin(), stakes_ms.end()) <= 0) stakes_ms.clear();
  return stakes_ms;
}

std::vector<size_t> RegionsToChange(const std::vector<double>& stakes_ms, const Cut& cut,
                                    double breadth, Random& random) {
  std::vector<double> together_ms(stakes_ms.size());
  for (size_t region = 0; region < stakes_ms.size(); ++region) {
    together_ms[cut.FirstTwinOf(region)] += stakes_ms[region];
  }
  std::vector<size_t> regions = {random.Weighted(together_ms)};
  const double greatest_ms = std::ranges::max(together_ms);
  for (size_t region = 0; region < together_ms.size(); ++region) {
    if (region != regions[0] && random.Chance(breadth * together_ms[region] / greatest_ms)) {
      regions.push_back(region);
    }
  }
  return regions;
}

}  // namespace sce

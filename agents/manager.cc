#include "agents/manager.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "agents/alignment.h"
#include "agents/team/direction.h"
#include "agents/tournament.h"
#include "base/arithmetic.h"
#include "base/hash.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/crossover.h"
#include "strategy/schedule/mutation.h"
#include "strategy/schedule/resolve.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

// How many children are planned for each that is compiled, and ideas tried for each of those.
constexpr size_t kOversampling = 3;
constexpr size_t kIdeasPerDraft = 4;
constexpr double kFurtherMutationChance = 0.3;
constexpr double kPartitionMutationChance = 0.05;
// Estimates this close are ranked partly by chance. Otherwise the changes that the model cannot see
// at all would always come before those that it thinks a little worse.
constexpr double kModelDoubt = 0.15;
constexpr const char* kRecutOrigin = "recut";

// One region by the time at stake, and each other one by that beside the greatest. `region_ms` is
// zero for those that must stay. Twins count as their first.
std::vector<size_t> RegionsToChange(const std::vector<double>& region_ms, const Cut& cut,
                                    Random& random) {
  std::vector<double> together_ms(region_ms.size());
  for (size_t region = 0; region < region_ms.size(); ++region) {
    together_ms[cut.FirstTwinOf(region)] += region_ms[region];
  }
  std::vector<size_t> regions = {random.Weighted(together_ms)};
  const double slowest_ms = std::ranges::max(together_ms);
  for (size_t region = 0; region < together_ms.size(); ++region) {
    if (region != regions[0] && random.Chance(together_ms[region] / slowest_ms)) {
      regions.push_back(region);
    }
  }
  return regions;
}

// Gives twins the same genes, so that they are searched and compiled once.
ProgramGenes WithTwinsAlike(ProgramGenes genes, const Cut& cut) {
  if (!std::ranges::equal(genes.regions, cut.program.regions, {}, &RegionGenes::kind, KindOf)) {
    return genes;
  }
  for (size_t region = 0; region < genes.regions.size(); ++region) {
    genes.regions[region] = genes.regions[cut.FirstTwinOf(region)];
  }
  return genes;
}

}  // namespace

Manager::Manager(const Task& task, const SearchOptions& options, Translator& translator,
                 Revisor& revisor, Prophet& prophet, const CostModel& model,
                 const Retriever* retriever)
    : task_(task),
      options_(options),
      translator_(translator),
      revisor_(revisor),
      prophet_(prophet),
      model_(model),
      retriever_(retriever) {}

std::vector<Draft> Manager::Seed(std::span<const ProgramGenes> given,
                                 const pb::Guidance& guidance) {
  const Population nobody;
  std::vector<Draft> children;
  for (const ProgramGenes& genes : given) Admit({genes, "given", {}}, nobody, children);
  if (options_.seeds == 0) return children;

  const size_t asked_for = children.size();
  const size_t size = asked_for + options_.seeds;
  for (const Idea& idea : StartingIdeas()) {
    if (children.size() < size) Admit(idea, nobody, children);
  }
  Random random = RandomFor({});
  const size_t founders = children.size();
  for (size_t i = 0; founders > 0 && children.size() < size && i < size * kIdeasPerDraft; ++i) {
    const Draft& founder = children[i % founders];
    Admit({Mutant(founder, RegionTimes(founder), nullptr, guidance, random),
           "mutation",
           {founder.id}},
          nobody, children);
  }
  if (!task_.measured()) {
    Shortlist(asked_for + 1, asked_for + CompileBudget(options_.seeds), random, children);
  }
  return children;
}

std::vector<Draft> Manager::Breed(const Population& population, const pb::Guidance& guidance,
                                  Round round) {
  std::vector<const Candidate*> parents = population.Survivors(round.epoch, options_.population);
  std::vector<Draft> children;
  if (parents.empty()) {  // Nothing works yet, but a neighbour of a failure may.
    for (const Candidate& failure : population.all()) parents.push_back(&failure);
    if (parents.empty()) return children;
  } else {
    Recut(*parents.front(), population, guidance, children);
    for (const Idea& idea : AdvisedIdeas(*parents.front(), guidance)) {
      if (std::ssize(children) < CeilDiv(options_.population, 3)) Admit(idea, population, children);
    }
  }
  const size_t cuts = std::ranges::count(children, kRecutOrigin, &Draft::origin);
  Random random = RandomFor(round);
  const size_t drafts = kOversampling * options_.population;
  const RegionLedger ledger(task_, translator_, population, *parents.front());
  for (size_t i = 0; children.size() < drafts && i < drafts * kIdeasPerDraft; ++i) {
    Admit(ProposeChild(parents, ledger, guidance, random), population, children);
  }
  // A third go to the GPU whatever the model says, so that it can be shown wrong.
  const size_t count = CompileBudget(options_.population);
  if (children.empty() && !guidance.direction().empty()) {
    StepInDirection(*parents.front(), population, guidance, children);
  }
  Shortlist(task_.measured() ? std::max(count / 3, cuts) : 0, count, random, children);
  return children;
}

std::vector<Draft> Manager::Recombine(const Population& population) {
  std::vector<Draft> children;
  const Candidate* leader = population.Leader();
  if (leader == nullptr || options_.crossover_rate == 0) return children;
  if (auto best =
          RegionLedger(task_, translator_, population, *leader).Improvement(options_.noise)) {
    Admit({best->genes, std::string(kRecombinationOrigin), best->donors}, population, children);
  }
  return children;
}

void Manager::Recut(const Candidate& leader, const Population& population,
                    const pb::Guidance& guidance, std::vector<Draft>& children) {
  if (leader.written || leader.genes().regions.size() < 2) return;
  const RegionLedger ledger(task_, translator_, population, leader);
  const auto is_tried = [&](const Genes& partition) {
    return std::ranges::any_of(population.all(), [&](const Candidate& each) {
      return each.genes().partition == partition;
    });
  };
  const Cut& cut = translator_.CutFor(leader.genes().partition);
  for (const Genes& partition : NeighbouringPartitions(leader.genes().partition)) {
    if (std::ssize(children) >= CeilDiv(options_.population, 3)) break;
    if (is_tried(partition) || !StaysWithin(guidance, leader.genes().partition, partition))
      continue;
    const Cut& other = translator_.CutFor(partition);
    if (&other != &cut && other.keys == cut.keys) continue;
    const size_t before = children.size();
    const Assembly assembly = ledger.Under(partition);
    Admit({assembly.genes, kRecutOrigin, assembly.donors}, population, children);
    if (children.size() > before && is_tried(children.back().genes().partition))
      children.pop_back();
  }
}

void Manager::StepInDirection(const Candidate& leader, const Population& population,
                              const pb::Guidance& guidance, std::vector<Draft>& children) {
  ProgramGenes genes = leader.genes();
  const auto step_in = [&](Genes& part, std::span<const TechniqueSpec> catalogue) {
    const std::vector<TechniqueSpec> allowed = Within(guidance, catalogue);
    for (Neighbour& step : NeighboursOf(part, allowed)) {
      if (!children.empty()) return;
      part.swap(step.genes);
      Admit({genes, "mutation", {leader.id}}, population, children);
      part.swap(step.genes);
    }
  };
  step_in(genes.partition, PartitionTechniques());
  const Cut& cut = translator_.CutFor(genes.partition);
  for (size_t i = 0; i < genes.regions.size(); ++i)
    step_in(genes.regions[i].genes, cut.catalogues[i]);
}

std::vector<Manager::Idea> Manager::StartingIdeas() {
  const Target& target = task_.hardware.target;
  const Cut& cut = translator_.CutFor(GenesOf({.channels_last_results = true}));
  const std::vector<ProgramGenes> catalogue = SeedGenes(cut.program, target, task_.precision);
  const Cut& folded_cut = translator_.CutFor(GenesOf({.fold_norms = true,
                                                      .fold_pools = true,
                                                      .fold_reductions = true,
                                                      .fold_channel_rows = true,
                                                      .recompute_convolutions = !cut.IsLarge(),
                                                      .reorder_sums = true,
                                                      .channels_last_results = true,
                                                      .join_projections = true,
                                                      .join_siblings = true,
                                                      .chain_products = true}));
  std::vector<ProgramGenes> folded;
  if (folded_cut.keys != cut.keys) folded = SeedGenes(folded_cut.program, target, task_.precision);
  // Or else a fold that does not pay would hide that joining does.
  if (folded_cut.program.cut.join_siblings && folded_cut.program.cut.fold_norms) {
    const Cut& joined = translator_.CutFor(
        GenesOf({.channels_last_results = true, .join_projections = true, .join_siblings = true}));
    const std::vector<ProgramGenes> more = SeedGenes(joined.program, target, task_.precision);
    folded.resize(1);
    folded.insert(folded.begin() + 1, more.begin(), more.end());
  }
  std::vector<RetrievedSeed> retrieved;
  if (retriever_ != nullptr) {
    retrieved = retriever_->Seeds(task_.shape, target, std::max(1, options_.seeds * 3 / 8));
  }
  std::vector<Idea> recalled;
  if (retriever_ != nullptr && cut.keys.size() > 1) {
    const ProgramGenes& seed = folded.empty() ? catalogue.front() : folded.front();
    recalled =
        RecalledIdeas(translator_.CutFor(seed.partition), seed, std::max(1, options_.seeds / 4));
    // A whole strategy suits a program of several regions only if it is that very program.
    std::erase_if(retrieved, [&](const RetrievedSeed& each) {
      return !recalled.empty() && each.record.problem().key() != task_.shape.key();
    });
  }
  std::vector<Idea> ideas;
  for (size_t i = 0; i < std::max({catalogue.size(), retrieved.size(), recalled.size()}); ++i) {
    if (i < retrieved.size()) {
      ProgramGenes genes = FromProto(retrieved[i].strategy);
      // A region that history knows nothing of starts from the catalogue, not from nothing.
      if (!catalogue.empty() && genes.regions.size() == catalogue.front().regions.size()) {
        for (size_t region = 0; region < genes.regions.size(); ++region) {
          if (!genes.regions[region].genes.empty()) continue;
          genes.regions[region] = catalogue.front().regions[region];
        }
      }
      genes.partition[kOverlapLaunches];
      if (cut.options.channels_last_results) genes.partition[kChannelsLastResults];
      ideas.push_back({std::move(genes), "history", {}});
    }
    if (i < recalled.size()) ideas.push_back(recalled[i]);
    if (i < catalogue.size()) ideas.push_back({catalogue[i], "catalogue", {}});
    if (i < folded.size()) ideas.push_back({folded[i], "catalogue", {}});
  }
  return ideas;
}

std::vector<Manager::Idea> Manager::RecalledIdeas(const Cut& cut, const ProgramGenes& seed,
                                                  int count) const {
  std::vector<Idea> ideas;
  if (seed.regions.size() != cut.keys.size()) return ideas;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    if (cut.FirstTwinOf(region) != region) continue;
    const std::vector<RegionGenes> choices =
        retriever_->ForRegion(cut.ShapeOf(region), cut.keys[region], task_.shape.precision(),
                              task_.project, task_.hardware.target, count);
    ideas.resize(std::max(ideas.size(), choices.size()), {seed, "history", {}});
    for (size_t i = 0; i < choices.size(); ++i) ideas[i].genes.regions[region] = choices[i];
  }
  return ideas;
}

std::vector<Manager::Idea> Manager::AdvisedIdeas(const Candidate& leader,
                                                 const pb::Guidance& guidance) {
  const Cut& cut = translator_.CutFor(leader.genes().partition);
  std::vector<Idea> ideas;
  for (const pb::Strategy& lead : guidance.leads()) {
    ideas.push_back({FromProto(lead), "history", {}});
  }
  for (const std::string& technique : guidance.techniques()) {
    for (size_t region = 0; region < leader.genes().regions.size(); ++region) {
      for (Neighbour& step :
           NeighboursOf(leader.genes().regions[region].genes, cut.catalogues[region])) {
        const bool more =
            step.move == Neighbour::Move::kSwitchOn || step.move == Neighbour::Move::kRaise;
        if (!more || step.technique->name != technique) continue;
        ideas.push_back({leader.genes(), "advice", {leader.id}});
        ideas.back().genes.regions[region].genes = std::move(step.genes);
      }
    }
  }
  return ideas;
}

Manager::Idea Manager::ProposeChild(std::span<const Candidate* const> parents,
                                    const RegionLedger& ledger, const pb::Guidance& guidance,
                                    Random& random) {
  const Candidate& first = Tournament(parents, random);
  if (random.Chance(options_.crossover_rate)) {
    const Candidate& second = Tournament(parents, random);
    if (auto child = &second != &first ? Crossed(first, second, random) : std::nullopt) {
      return {*std::move(child), "crossover", {first.id, second.id}};
    }
  }
  std::vector<double> region_ms(first.screening.region_ms().begin(),
                                first.screening.region_ms().end());
  if (region_ms.empty()) region_ms = RegionTimes(first);
  return {Mutant(first, region_ms, &ledger, guidance, random), "mutation", {first.id}};
}

// In a region where one parent is far ahead, the child follows it. Elsewhere they mix by groups.
std::optional<ProgramGenes> Manager::Crossed(const Candidate& first, const Candidate& second,
                                             Random& random) {
  constexpr double kFarAhead = 1.25;
  ProgramGenes child = CreditedGenes(first);
  const ProgramGenes other = CreditedGenes(second);
  const Cut& cut = translator_.CutFor(child.partition);
  const std::vector<uint64_t>& keys = translator_.CutFor(other.partition).keys;
  if (child.regions.size() != cut.keys.size() || other.regions.size() != keys.size())
    return std::nullopt;
  const auto &first_ms = first.screening.region_ms(), &second_ms = second.screening.region_ms();
  bool shares_a_region = false;
  for (int region = 0; region < std::ssize(cut.keys); ++region) {
    const auto same = static_cast<int>(std::ranges::find(keys, cut.keys[region]) - keys.begin());
    if (same == std::ssize(keys)) continue;
    shares_a_region = true;
    RegionGenes& own = child.regions[region];
    const RegionGenes& theirs = other.regions[same];
    const double ratio =
        first_ms.empty() || second_ms.empty() ? 1 : first_ms[region] / second_ms[same];
    const bool can_mix = own.source.empty() && theirs.source.empty();
    if (can_mix && ratio < kFarAhead && ratio * kFarAhead > 1) {
      own.genes = Cross(own.genes, theirs.genes, cut.catalogues[region], random);
    } else if (ratio > 1) {
      own = theirs;
    }
  }
  return shares_a_region ? std::optional(child) : std::nullopt;
}

const Candidate& Manager::Tournament(std::span<const Candidate* const> parents,
                                     Random& random) const {
  return *parents[TournamentWinner(parents.size(), options_.tournament, random)];
}

ProgramGenes Manager::Mutant(const Draft& parent, std::span<const double> region_ms,
                             const RegionLedger* ledger, const pb::Guidance& guidance,
                             Random& random) {
  constexpr int kMostRedraws = 4;
  BoundWeights weights;
  if (!guidance.bound().empty()) {
    weights = {guidance.memory_weight(), guidance.compute_weight(), guidance.latency_weight()};
  }
  ProgramGenes genes = parent.genes();
  const Cut& cut = translator_.CutFor(genes.partition);
  const std::vector<RegionAdvice> advice = prophet_.Diagnose(parent, region_ms);
  std::vector<double> chances;
  for (size_t region = 0; region < advice.size(); ++region) {
    const bool may_change =
        MayChange(guidance, cut.catalogues[region]) && genes.regions[region].source.empty();
    chances.push_back(may_change ? advice[region].stake_ms : 0);
  }
  const std::vector<TechniqueSpec> of_partition = Within(guidance, PartitionTechniques());
  if (std::reduce(chances.begin(), chances.end()) <= 0 ||
      (!cut.IsLarge() && !of_partition.empty() && random.Chance(kPartitionMutationChance))) {
    genes.partition = Mutate(genes.partition, of_partition, weights, random);
    return genes;
  }
  for (const size_t region : RegionsToChange(chances, cut, random)) {
    // The guidance is the diagnosis of a program of one region, and may have a profile behind it.
    const BoundWeights& own_weights = advice.size() > 1 ? advice[region].weights : weights;
    const std::vector<TechniqueSpec> allowed = Within(guidance, cut.catalogues[region]);
    RegionGenes& own = genes.regions[region];
    for (int draw = 0; draw <= kMostRedraws; ++draw) {
      own = parent.genes().regions[region];
      do {
        own.genes = Mutate(std::move(own.genes), allowed, own_weights, random);
      } while (random.Chance(kFurtherMutationChance));
      if (ledger == nullptr || !ledger->HasWorked(cut.keys[region], own)) break;
    }
  }
  return genes;
}

std::vector<double> Manager::RegionTimes(const Draft& draft) const {
  std::vector<double> estimates_ms;
  for (const RegionProfile& region : draft.profile.regions) {
    estimates_ms.push_back(model_.EstimateMs({.regions = {region}}, task_.hardware));
  }
  return estimates_ms;
}

void Manager::Admit(const Idea& idea, const Population& population, std::vector<Draft>& children) {
  const ProgramGenes genes =
      idea.origin == "given" ? idea.genes
                             : WithTwinsAlike(idea.genes, translator_.CutFor(idea.genes.partition));
  std::optional<Draft> draft = revisor_.Fit(genes, [&](const std::string& id) {
    return population.Find(id) == nullptr && std::ranges::count(children, id, &Draft::id) == 0;
  });
  if (!draft) return;
  draft->origin = idea.origin;
  draft->parents = idea.parents;
  children.push_back(std::move(*draft));
}

void Manager::Shortlist(size_t spared, size_t count, Random& random,
                        std::vector<Draft>& drafts) const {
  std::vector<std::pair<double, size_t>> order;
  for (size_t i = 0; i < drafts.size(); ++i) {
    const double doubt = task_.measured() ? 1 + kModelDoubt * random.Uniform() : 1;
    order.emplace_back(
        i < spared ? 0 : doubt * model_.EstimateMs(drafts[i].profile, task_.hardware), i);
  }
  std::ranges::sort(order);
  order.resize(std::min(count, order.size()));
  std::vector<Draft> kept;
  kept.reserve(order.size());
  for (const auto& [estimate_ms, index] : order) kept.push_back(std::move(drafts[index]));
  drafts = std::move(kept);
}

size_t Manager::CompileBudget(int wanted) const {
  if (task_.measured()) return wanted;
  return std::max<size_t>(1, std::lround(wanted * options_.cpu_compile_share));
}

Random Manager::RandomFor(Round round) const {
  const uint64_t of_problem = StableHash(task_.problem.digest, options_.seed);
  return Random(HashCombine(HashCombine(of_problem, round.epoch), round.generation));
}

}  // namespace sce

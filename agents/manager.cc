#include "agents/manager.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "agents/alignment.h"
#include "agents/cut_crossover.h"
#include "agents/starting_ideas.h"
#include "agents/team/direction.h"
#include "agents/tournament.h"
#include "base/arithmetic.h"
#include "base/hash.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/crossover.h"
#include "strategy/schedule/mutation.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

// How many children are planned for each that is compiled, and ideas tried for each of those.
constexpr size_t kOversampling = 3;
constexpr size_t kIdeasPerDraft = 4;
constexpr double kPartitionMutationChance = 0.05;
constexpr Round kRoundOfLongShots{2, 2};
constexpr const char* kRecutOrigin = "recut";

BoundWeights WeightsOf(const pb::Guidance& guidance) {
  if (guidance.bound().empty()) return {};
  return {guidance.memory_weight(), guidance.compute_weight(), guidance.latency_weight()};
}

ProgramGenes WithMutatedCut(ProgramGenes genes, const pb::Guidance& guidance, Random& random) {
  genes.partition =
      Mutate(genes.partition, Within(guidance, PartitionTechniques()), WeightsOf(guidance), random);
  return genes;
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
      retriever_(retriever),
      regions_(task, options, translator, prophet, model, retriever) {}

std::vector<Draft> Manager::Seed(std::span<const ProgramGenes> given,
                                 const pb::Guidance& guidance) {
  const Population nobody;
  std::vector<Draft> children;
  for (const ProgramGenes& genes : given) Admit({genes, "given", {}}, nobody, children);
  if (options_.seeds == 0) return children;

  const size_t asked_for = children.size();
  const size_t size = asked_for + options_.seeds;
  for (const Idea& idea : StartingIdeas(task_, options_.seeds, translator_, retriever_, regions_)) {
    if (children.size() < size) Admit(idea, nobody, children);
  }
  Random random = RandomFor({});
  const size_t founders = children.size();
  for (size_t i = 0; founders > 0 && children.size() < size && i < size * kIdeasPerDraft; ++i) {
    const Draft& founder = children[i % founders];
    Admit({Mutant(founder, guidance, random), "mutation", {founder.id}}, nobody, children);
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
  const bool has_failed = parents.empty();  // Nothing works yet, but a neighbour of a failure may.
  if (has_failed) {
    for (const Candidate& failure : population.all()) parents.push_back(&failure);
    if (parents.empty()) return children;
  }
  const Candidate& leader = *parents.front();
  const RegionLedger ledger(task_, translator_, population, leader);
  if (!has_failed) {
    Recut(leader, population, ledger, guidance, round, children);
    for (const Idea& idea : AdvisedIdeas(leader, guidance)) {
      if (std::ssize(children) < CeilDiv(options_.population, 3)) Admit(idea, population, children);
    }
  }
  const size_t cuts = std::ranges::count(children, kRecutOrigin, &Draft::origin);
  Random random = RandomFor(round);
  regions_.BeginGeneration(ledger, guidance);
  // Where each region's changes come ranked, there is nothing left to choose among whole children.
  const bool are_ranked = options_.roofline && RegionBreeder::CanBreed(leader);
  const size_t drafts = (are_ranked ? 1 : kOversampling) * options_.population;
  for (size_t i = 0; children.size() < drafts && i < drafts * kIdeasPerDraft; ++i) {
    Admit(ProposeChild(parents, guidance, random), population, children);
  }
  // A third go to the GPU whatever the model says, so that it can be shown wrong.
  const size_t count = CompileBudget(options_.population);
  if (children.empty() && !guidance.direction().empty()) {
    StepInDirection(leader, population, guidance, children);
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
                    const RegionLedger& ledger, const pb::Guidance& guidance, Round round,
                    std::vector<Draft>& children) {
  if (leader.written || leader.genes().regions.size() < 2) return;
  const auto is_tried = [&](const Genes& partition) {
    return std::ranges::any_of(population.all(), [&](const Candidate& each) {
      return each.genes().partition == partition;
    });
  };
  const Cut& cut = translator_.CutFor(leader.genes().partition);
  std::vector<Genes> partitions;
  if (options_.crossover_rate > 0)
    partitions = CrossedCuts(leader, population, ledger, translator_);
  std::ranges::move(NeighbouringPartitions(leader.genes().partition, round >= kRoundOfLongShots),
                    std::back_inserter(partitions));
  for (const Genes& partition : partitions) {
    if (std::ssize(children) >= CeilDiv(options_.population, 3)) break;
    if (is_tried(partition) || !StaysWithin(guidance, leader.genes().partition, partition))
      continue;
    const Cut& other = translator_.CutFor(partition);
    if (&other != &cut && other.keys == cut.keys) continue;
    if (!prophet_.MayBeat(other, cut, ledger)) continue;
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

std::vector<Idea> Manager::AdvisedIdeas(const Candidate& leader, const pb::Guidance& guidance) {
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

Idea Manager::ProposeChild(std::span<const Candidate* const> parents, const pb::Guidance& guidance,
                           Random& random) {
  const Candidate& first = Tournament(parents, random);
  if (RegionBreeder::CanBreed(first)) {
    if (MutatesItsCut(first, guidance, random))
      return {WithMutatedCut(first.genes(), guidance, random), "mutation", {first.id}};
    if (std::optional<Idea> child = regions_.Child(first, random)) return *std::move(child);
  }
  if (random.Chance(options_.crossover_rate)) {
    const Candidate& second = Tournament(parents, random);
    if (auto child = &second != &first ? Crossed(first, second, random) : std::nullopt) {
      return {*std::move(child), "crossover", {first.id, second.id}};
    }
  }
  return {Mutant(first, guidance, random), "mutation", {first.id}};
}

std::optional<ProgramGenes> Manager::Crossed(const Candidate& first, const Candidate& second,
                                             Random& random) {
  ProgramGenes child = CreditedGenes(first);
  const ProgramGenes other = CreditedGenes(second);
  const Cut& cut = translator_.CutFor(child.partition);
  const std::vector<uint64_t>& keys = translator_.CutFor(other.partition).keys;
  if (child.regions.size() != cut.keys.size() || other.regions.size() != keys.size())
    return std::nullopt;
  bool shares_a_region = false;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    const auto same = std::ranges::find(keys, cut.keys[region]);
    if (same == keys.end()) continue;
    shares_a_region = true;
    RegionGenes& own = child.regions[region];
    const RegionGenes& theirs = other.regions[same - keys.begin()];
    if (own.source.empty() && theirs.source.empty())
      own.genes = Cross(own.genes, theirs.genes, cut.catalogues[region], random);
  }
  return shares_a_region ? std::optional(child) : std::nullopt;
}

const Candidate& Manager::Tournament(std::span<const Candidate* const> parents,
                                     Random& random) const {
  return *parents[TournamentWinner(parents.size(), options_.tournament, random)];
}

bool Manager::MutatesItsCut(const Draft& parent, const pb::Guidance& guidance, Random& random) {
  return !translator_.CutFor(parent.genes().partition).IsLarge() &&
         MayChange(guidance, PartitionTechniques()) && random.Chance(kPartitionMutationChance);
}

ProgramGenes Manager::Mutant(const Draft& parent, const pb::Guidance& guidance, Random& random) {
  ProgramGenes genes = parent.genes();
  const Cut& cut = translator_.CutFor(genes.partition);
  const std::vector<RegionAdvice> advice = prophet_.Diagnose(parent, RegionTimes(parent));
  const std::vector<double> stakes_ms = OpenStakes(advice, genes, cut, guidance);
  if (stakes_ms.empty() || MutatesItsCut(parent, guidance, random))
    return WithMutatedCut(std::move(genes), guidance, random);
  for (const size_t region : RegionsToChange(stakes_ms, cut, 1, random)) {
    // The guidance is the diagnosis of a program of one region, and may have a profile behind it.
    const BoundWeights own_weights =
        advice.size() > 1 ? advice[region].weights : WeightsOf(guidance);
    const std::vector<TechniqueSpec> allowed = Within(guidance, cut.catalogues[region]);
    Genes& own = genes.regions[region].genes;
    own = MutateSomewhat(std::move(own), allowed, own_weights, random);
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

#include "agents/starting_ideas.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

// Seeds for the cut that does the most inside contractions. Empty if that is the plain one.
std::vector<ProgramGenes> FoldedSeeds(const Task& task, const Cut& plain, Translator& translator) {
  const Target& target = task.hardware.target;
  const Cut& cut = translator.CutFor(GenesOf({.fold_norms = true,
                                              .fold_pools = true,
                                              .fold_reductions = true,
                                              .fold_channel_rows = true,
                                              .recompute_convolutions = !plain.IsLarge(),
                                              .fold_depthwise = !plain.IsLarge(),
                                              .reorder_sums = true,
                                              .channels_last_results = true,
                                              .join_projections = true,
                                              .join_siblings = true,
                                              .chain_products = true}));
  std::vector<ProgramGenes> seeds;
  if (cut.keys != plain.keys) seeds = SeedGenes(cut.program, target, task.precision);
  // Or else a fold that does not pay would hide that joining does.
  if (cut.program.cut.join_siblings && cut.program.cut.fold_norms) {
    const Cut& joined = translator.CutFor(
        GenesOf({.channels_last_results = true, .join_projections = true, .join_siblings = true}));
    seeds.resize(1);
    std::ranges::move(SeedGenes(joined.program, target, task.precision), std::back_inserter(seeds));
  }
  return seeds;
}

// Each gives every region a choice of the history's, or else that of `seed`.
std::vector<ProgramGenes> Recalled(const ProgramGenes& seed, size_t count, Translator& translator,
                                   RegionBreeder& regions) {
  const Cut& cut = translator.CutFor(seed.partition);
  std::vector<ProgramGenes> recalled;
  if (seed.regions.size() != cut.keys.size()) return recalled;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    const std::vector<RecalledGenes>& choices = regions.Recalled(cut, region);
    const size_t taken = std::min(count, choices.size());
    recalled.resize(std::max(recalled.size(), taken), seed);
    for (size_t i = 0; i < taken; ++i) recalled[i].regions[region] = choices[i].genes;
  }
  return recalled;
}

// `seed` with the history's genes for the very layers that it knows.
ProgramGenes WithKnownLayers(ProgramGenes seed, Translator& translator, RegionBreeder& regions) {
  const Cut& cut = translator.CutFor(seed.partition);
  if (seed.regions.size() != cut.keys.size()) return seed;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    const std::vector<RecalledGenes>& choices = regions.Recalled(cut, region);
    if (!choices.empty() && choices[0].of_same_layer) seed.regions[region] = choices[0].genes;
  }
  return seed;
}

// The techniques of `seed`'s cut, with those that the nearest program of several regions has won
// with. Null if they add nothing.
const Cut* CutOfNearest(const std::vector<RetrievedSeed>& wins, const ProgramGenes& seed,
                        Translator& translator) {
  const auto nearest = std::ranges::find_if(
      wins, [](const RetrievedSeed& each) { return each.record.problem().regions_size() > 1; });
  if (nearest == wins.end()) return nullptr;
  Genes partition = seed.partition;
  partition.merge(WithoutAnchors(FromProto(nearest->record.strategy()).partition));
  const Cut& cut = translator.CutFor(partition);
  return cut.keys != translator.CutFor(seed.partition).keys ? &cut : nullptr;
}

// A region that the history knows nothing of starts from `seed`, and not from nothing.
ProgramGenes Completed(ProgramGenes genes, const ProgramGenes& seed, const Cut& plain) {
  if (genes.regions.size() == seed.regions.size()) {
    for (size_t region = 0; region < genes.regions.size(); ++region) {
      if (genes.regions[region].genes.empty()) genes.regions[region] = seed.regions[region];
    }
  }
  genes.partition[kOverlapLaunches];
  if (plain.options.channels_last_results) genes.partition[kChannelsLastResults];
  return genes;
}

}  // namespace

std::vector<Idea> StartingIdeas(const Task& task, int seeds, Translator& translator,
                                const Retriever* retriever, RegionBreeder& regions) {
  const Target& target = task.hardware.target;
  const Cut& plain = translator.CutFor(GenesOf({.channels_last_results = true}));
  const std::vector<ProgramGenes> catalogue = SeedGenes(plain.program, target, task.precision);
  const std::vector<ProgramGenes> folded = FoldedSeeds(task, plain, translator);

  std::vector<RetrievedSeed> wins;
  if (retriever != nullptr) wins = retriever->Seeds(task.shape, target, std::max(1, seeds * 3 / 8));
  std::vector<ProgramGenes> recalled;
  std::optional<ProgramGenes> known;
  if (retriever != nullptr && plain.keys.size() > 1) {
    const bool folding_saves = !folded.empty() && folded[0].regions.size() < plain.keys.size();
    const ProgramGenes& likeliest = folding_saves ? folded[0] : catalogue[0];
    if (ProgramGenes genes = WithKnownLayers(likeliest, translator, regions); genes != likeliest)
      known = std::move(genes);
    recalled = Recalled(likeliest, std::max(1, seeds / 4), translator, regions);
    if (const Cut* cut = CutOfNearest(wins, likeliest, translator)) {
      for (ProgramGenes& genes : Recalled(SeedGenes(cut->program, target, task.precision).front(),
                                          1, translator, regions))
        recalled.insert(recalled.begin(), std::move(genes));
    }
  }
  std::vector<ProgramGenes> retrieved;
  for (const RetrievedSeed& each : wins) {
    // A whole strategy suits a program of several regions only if it is that very program.
    if (recalled.empty() || each.record.problem().key() == task.shape.key())
      retrieved.push_back(Completed(FromProto(each.strategy), catalogue[0], plain));
  }
  std::vector<Idea> ideas;
  for (size_t i = 0; i < std::max({catalogue.size(), retrieved.size(), recalled.size()}); ++i) {
    if (i < retrieved.size()) ideas.push_back({retrieved[i], "history"});
    if (i == 0 && known) ideas.push_back({*known, "history"});
    if (i < catalogue.size()) ideas.push_back({catalogue[i], "catalogue"});
    if (i < folded.size()) ideas.push_back({folded[i], "catalogue"});
    // Another size's genes beat a region's own seed about two times in five. That pays once the
    // faster can be taken for each region, but not in a search that ends with its first candidate.
    if (i < recalled.size()) ideas.push_back({recalled[i], "history"});
  }
  return ideas;
}

}  // namespace sce

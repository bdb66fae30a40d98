#include "agents/random_search.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"

namespace sce {
namespace {

// Most other choices undo a fusion, so drawing them evenly would make the control easy to beat.
constexpr double kOtherCutChance = 0.05;
constexpr int kMostFruitlessDraws = 200;

// The techniques of the whole program that an evolution starts with.
Genes UsualPartition(const Task& task, Translator& translator) {
  const std::vector<ProgramGenes> seeds =
      SeedGenes(translator.CutFor(GenesOf({.channels_last_results = true})).program,
                task.hardware.target, task.precision);
  return seeds.empty() ? Genes() : seeds.front().partition;
}

ProgramGenes DrawStrategy(const Genes& usual_partition, Translator& translator, Random& random) {
  ProgramGenes genes{.partition = usual_partition};
  if (random.Chance(kOtherCutChance)) genes.partition = DrawGenes(PartitionTechniques(), random);
  const Cut& cut = translator.CutFor(genes.partition);
  for (size_t region = 0; region < cut.catalogues.size(); ++region) {
    genes.regions.push_back({std::string(KindOf(cut.program.regions[region])),
                             DrawGenes(cut.catalogues[region], random)});
  }
  return genes;
}

// Batch i is generation i.
class RandomSearch : public Search {
 public:
  RandomSearch(const Task& task, const SearchOptions& options, const SearchResources& resources,
               std::span<const int> totals, const std::function<void(Round)>& on_round)
      : seed_(StableHash(task.problem.digest, ~options.seed)),
        totals_(totals),
        on_round_(on_round),
        translator_(task, resources.compile, resources.pool),
        revisor_(task, options, translator_, prior_),
        model_(resources.model),
        examiner_(task, translator_, resources.judge, resources.journal, model_, population_),
        partition_(UsualPartition(task, translator_)) {}

  bool GoesOnTo(Round /*round*/) override { return true; }

  bool Breed(Round round) override {
    round_ = round;
    on_round_(round);
    examiner_.Recall(round);
    Random random(HashCombine(seed_, round.generation));
    const IsNew is_new = [&](const std::string& id) {
      return population_.Find(id) == nullptr && std::ranges::count(drafts_, id, &Draft::id) == 0;
    };
    const int64_t wanted = totals_[round.generation] - std::ssize(population_.all());
    for (int fruitless = 0; std::ssize(drafts_) < wanted && fruitless < kMostFruitlessDraws;) {
      std::optional<Draft> draft =
          revisor_.Fit(DrawStrategy(partition_, translator_, random), is_new);
      fruitless = draft ? 0 : fruitless + 1;
      if (!draft) continue;
      draft->origin = "random";
      drafts_.push_back(std::move(*draft));
    }
    return true;
  }

  void Evaluate() override { examiner_.Screen(std::exchange(drafts_, {}), round_); }

  Population TakePopulation() { return std::move(population_); }

 private:
  const uint64_t seed_;
  const std::span<const int> totals_;
  const std::function<void(Round)>& on_round_;
  Population population_;
  Translator translator_;
  const CostModel prior_;
  Revisor revisor_;
  CostModel model_;
  Examiner examiner_;
  const Genes partition_;
  Round round_;
  std::vector<Draft> drafts_;
};

}  // namespace

Genes DrawGenes(std::span<const TechniqueSpec> catalogue, Random& random) {
  Genes genes;
  for (const TechniqueSpec& technique : catalogue) {
    if (!technique.applies || !(technique.required || random.Chance(0.5))) continue;
    Parameters& drawn = genes[technique.name];
    for (const auto& [name, values, snapping] : technique.parameters) {
      drawn[name] = values[random.Below(values.size())];
    }
  }
  return genes;
}

Population SearchAtRandom(const Task& task, const SearchOptions& options,
                          const SearchResources& resources, std::span<const int> totals,
                          const std::function<void(Round)>& on_round) {
  RandomSearch search(task, options, resources, totals, on_round);
  RunGeneration(search, Round{});
  RunEpochs(search, 1, static_cast<int>(totals.size()) - 1);
  return search.TakePopulation();
}

}  // namespace sce

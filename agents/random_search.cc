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
      SeedGenes(translator.CutFor({}).program, task.hardware.target, task.precision);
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
  Population population;
  Translator translator(task, resources.compile, resources.pool);
  const CostModel prior;
  Revisor revisor(task, options, translator, prior);
  CostModel model = resources.model;
  Examiner examiner(task, translator, resources.judge, resources.journal, model, population);
  const Genes partition = UsualPartition(task, translator);

  for (int batch = 0; batch < std::ssize(totals); ++batch) {
    const Round round{std::min(batch, 1), batch};
    on_round(round);
    examiner.Recall(round);
    Random random(HashCombine(StableHash(task.problem.digest, ~options.seed), batch));
    std::vector<Draft> drafts;
    const IsNew is_new = [&](const std::string& id) {
      return population.Find(id) == nullptr && std::ranges::count(drafts, id, &Draft::id) == 0;
    };
    const int64_t wanted = totals[batch] - std::ssize(population.all());
    for (int fruitless = 0; std::ssize(drafts) < wanted && fruitless < kMostFruitlessDraws;) {
      std::optional<Draft> draft = revisor.Fit(DrawStrategy(partition, translator, random), is_new);
      fruitless = draft ? 0 : fruitless + 1;
      if (!draft) continue;
      draft->origin = "random";
      drafts.push_back(std::move(*draft));
    }
    examiner.Screen(drafts, round);
  }
  return population;
}

}  // namespace sce

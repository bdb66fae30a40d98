#include "report/take_out.h"

#include <algorithm>
#include <optional>

#include "agents/evaluation.h"

namespace sce::report {
namespace {

// Or else it sets `why_not`.
std::optional<Draft> PlanWithout(const Draft& winner, Translator& translator, TakenOut& taken) {
  ProgramGenes genes = winner.genes();
  genes.regions[taken.region].genes.erase(taken.technique);
  auto planned = translator.Plan(genes);
  if (const auto* refusal = std::get_if<Refusal>(&planned)) {
    taken.why_not = "there is no kernel without it: " + refusal->detail;
    return std::nullopt;
  }
  Draft& draft = std::get<Draft>(planned);
  if (draft.genes().regions.at(taken.region).genes.contains(taken.technique)) {
    taken.why_not = "this kind of kernel always has it";
  } else if (draft.id == winner.id) {
    taken.why_not = "the kernel is the same without it";
  } else {
    taken.strategy = StrategyText(draft.genes());
    return std::move(draft);
  }
  return std::nullopt;
}

}  // namespace

Worth TakeOutEach(const Task& task, const Draft& winner, Translator& translator,
                  const SearchResources& resources) {
  Worth worth;
  std::vector<Draft> drafts = {winner};
  std::vector<std::string> ids;  // Of each technique's copy; empty if it has none.
  const std::vector<RegionGenes>& regions = winner.genes().regions;
  for (int region = 0; region < std::ssize(regions); ++region) {
    for (const auto& technique : regions[region].genes) {
      worth.techniques.push_back({region, technique.first});
      std::optional<Draft> copy = PlanWithout(winner, translator, worth.techniques.back());
      ids.push_back(copy ? copy->id : "");
      if (copy && std::ranges::count(drafts, copy->id, &Draft::id) == 0) {
        drafts.push_back(std::move(*copy));
      }
    }
  }
  Population population;
  CostModel model = resources.model;
  Examiner(task, translator, resources.judge, resources.journal, model, population)
      .Screen(drafts, {});

  if (population.all().front().sound()) worth.winner_ms = population.all().front().time_ms();
  for (size_t i = 0; i < ids.size(); ++i) {
    const Candidate* copy = population.Find(ids[i]);
    if (copy == nullptr) continue;
    if (copy->sound()) {
      worth.techniques[i].time_ms = copy->time_ms();
    } else {
      worth.techniques[i].why_not = copy->screening.outcome() + ": " + copy->screening.detail();
    }
  }
  return worth;
}

}  // namespace sce::report

#include "agents/team/direction.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "agents/team/merge.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/mutation.h"

namespace sce {
namespace {

// A program of many regions is slow to plan, so a technique gets only so many steps to show one
// that is new.
constexpr int kMostProbedSteps = 8;

struct Field {
  GeneGroup group{};
  std::vector<std::string> open;    // Techniques with a step that has not been tried.
  std::vector<std::string> closed;  // The rest, which a step in another may open.
  double promise = 0;
  size_t leads = 0;
  bool split = false;

  Direction AsDirection() const {
    Direction direction{std::string(NameOf(group)), open};
    if (split) direction.name += fmt::format(" ({})", fmt::join(open, ", "));
    direction.techniques.insert(direction.techniques.end(), closed.begin(), closed.end());
    return direction;
  }
};

double PromiseOf(const TechniqueSpec& technique, const pb::Guidance& guidance) {
  const auto choices = static_cast<double>(1 + technique.parameters.size());
  if (guidance.bound().empty()) return choices;
  const BoundWeights weights{guidance.memory_weight(), guidance.compute_weight(),
                             guidance.latency_weight()};
  return choices * weights.Of(technique.relieves);
}

std::vector<Field> SurveyFields(const ProgramGenes& baseline, const Population& population,
                                const pb::Guidance& guidance, Translator& translator) {
  struct Probe {
    const TechniqueSpec* technique = nullptr;
    int steps = 0;
    bool open = false;
  };
  std::map<std::string, Probe> probes;
  ProgramGenes genes = baseline;
  const auto probe_part = [&](Genes& part, std::span<const TechniqueSpec> catalogue) {
    for (Neighbour& step : NeighboursOf(part, catalogue)) {
      Probe& probe = probes[step.technique->name];
      probe.technique = step.technique;
      if (probe.open || ++probe.steps > kMostProbedSteps) continue;
      part.swap(step.genes);
      const auto planned = translator.Plan(genes);
      part.swap(step.genes);
      const auto* draft = std::get_if<Draft>(&planned);
      probe.open = draft != nullptr && population.Find(draft->id) == nullptr;
    }
  };
  const std::vector<TechniqueSpec> partition = PartitionTechniques();
  probe_part(genes.partition, partition);
  const Cut& cut = translator.CutFor(baseline.partition);
  for (size_t i = 0; i < std::min(genes.regions.size(), cut.catalogues.size()); ++i) {
    probe_part(genes.regions[i].genes, cut.catalogues[i]);
  }

  std::map<GeneGroup, Field> by_group;
  for (const auto& [name, probe] : probes) {
    Field& field = by_group[probe.technique->group];
    field.group = probe.technique->group;
    (probe.open ? field.open : field.closed).push_back(name);
    if (probe.open) field.promise += PromiseOf(*probe.technique, guidance);
  }
  std::vector<Field> fields;
  for (auto& [group, field] : by_group) {
    if (!field.open.empty()) fields.push_back(std::move(field));
  }
  return fields;
}

// False if no field has two open techniques.
bool SplitWidestField(std::vector<Field>& fields) {
  const auto widest =
      std::ranges::max_element(fields, {}, [](const Field& each) { return each.open.size(); });
  if (widest == fields.end() || widest->open.size() < 2) return false;
  const auto middle = widest->open.begin() + std::ssize(widest->open) / 2;
  widest->split = true;
  widest->promise /= 2;
  Field half{widest->group, {middle, widest->open.end()}, {}, widest->promise, 0, true};
  widest->open.erase(middle, widest->open.end());
  fields.push_back(std::move(half));
  return true;
}

bool InDirection(const pb::Guidance& guidance, const TechniqueSpec& technique) {
  const auto& names = guidance.direction();
  return names.empty() || std::find(names.begin(), names.end(), technique.name) != names.end();
}

}  // namespace

bool Direction::Has(std::string_view technique) const {
  return std::ranges::find(techniques, technique) != techniques.end();
}

bool Direction::Overlaps(const Direction& other) const {
  return std::ranges::any_of(techniques, [&](const std::string& each) { return other.Has(each); });
}

std::vector<Direction> OpenDirections(const Candidate& baseline, const Population& population,
                                      std::span<const ProgramGenes> past_wins,
                                      const pb::Guidance& guidance, int wanted,
                                      Translator& translator) {
  const ProgramGenes& genes = baseline.plan->realised;
  std::vector<Field> fields = SurveyFields(genes, population, guidance, translator);
  while (std::ssize(fields) < wanted && SplitWidestField(fields)) {
  }
  for (Field& field : fields) field.leads = LeadsIn(field.AsDirection(), genes, past_wins).size();
  std::ranges::stable_sort(fields, std::greater(),
                           [](const Field& each) { return std::pair(each.leads, each.promise); });
  std::vector<Direction> directions;
  for (const Field& field : fields) directions.push_back(field.AsDirection());
  return directions;
}

std::vector<ProgramGenes> LeadsIn(const Direction& direction, const ProgramGenes& baseline,
                                  std::span<const ProgramGenes> past_wins) {
  std::vector<ProgramGenes> leads;
  for (const ProgramGenes& win : past_wins) {
    if (!SameRegions(win, baseline)) continue;
    ProgramGenes lead = baseline;
    for (size_t i = 0; i < lead.regions.size(); ++i) {
      if (win.regions[i].genes.empty()) continue;  // The history knows nothing of this region.
      Genes& genes = lead.regions[i].genes;
      std::erase_if(genes, [&](const auto& gene) { return direction.Has(gene.first); });
      for (const auto& gene : win.regions[i].genes) {
        if (direction.Has(gene.first)) genes.insert(gene);
      }
    }
    if (lead != baseline) leads.push_back(std::move(lead));
  }
  return leads;
}

std::vector<TechniqueSpec> Within(const pb::Guidance& guidance,
                                  std::span<const TechniqueSpec> catalogue) {
  std::vector<TechniqueSpec> part;
  for (const TechniqueSpec& technique : catalogue) {
    if (InDirection(guidance, technique)) part.push_back(technique);
  }
  return part;
}

bool MayChange(const pb::Guidance& guidance, std::span<const TechniqueSpec> catalogue) {
  return std::ranges::any_of(
      catalogue, [&](const TechniqueSpec& each) { return InDirection(guidance, each); });
}

bool StaysWithin(const pb::Guidance& guidance, Genes before, Genes after) {
  for (const std::string& technique : guidance.direction()) {
    before.erase(technique);
    after.erase(technique);
  }
  return guidance.direction().empty() || before == after;
}

}  // namespace sce

#include "strategy/schedule/genes.h"

#include <string>
#include <utility>

namespace sce {

TechniqueSpec Offer(const Technique& technique, std::vector<ParameterSpec> parameters) {
  return OfferIf(true, technique, std::move(parameters));
}

TechniqueSpec OfferIf(bool applies, const Technique& technique,
                      std::vector<ParameterSpec> parameters) {
  return {.name = std::string(technique.name),
          .group = technique.group,
          .relieves = technique.relieves,
          .summary = std::string(technique.summary),
          .condition = std::string(technique.condition),
          .parameters = std::move(parameters),
          .applies = applies,
          .required = technique.required,
          .ptx_evidence = std::string(technique.ptx_evidence)};
}

std::vector<int64_t> Doublings(int64_t first, int64_t last) {
  std::vector<int64_t> values;
  for (int64_t value = first; value <= last; value *= 2) values.push_back(value);
  return values;
}

Genes MakeGenes(std::initializer_list<Gene> list) { return With(Genes(), list); }

bool IsOn(const Genes& genes, const Technique& technique) { return genes.contains(technique.name); }

void SwitchOn(Genes& genes, std::initializer_list<Gene> list) {
  for (const Gene& gene : list) {
    Parameters& parameters = genes[std::string(gene.technique)];
    if (!gene.parameter.empty()) parameters[std::string(gene.parameter)] = gene.value;
  }
}

void SwitchOff(Genes& genes, std::initializer_list<Technique> techniques) {
  for (const Technique& technique : techniques) genes.erase(std::string(technique.name));
}

Genes With(Genes genes, const Genes& more) {
  for (const auto& [name, parameters] : more) genes[name] = parameters;
  return genes;
}

Genes With(Genes genes, std::initializer_list<Gene> more) {
  SwitchOn(genes, more);
  return genes;
}

}  // namespace sce

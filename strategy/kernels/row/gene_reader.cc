#include "strategy/kernels/row/gene_reader.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sce::row {

const TechniqueSpec* GeneReader::Spec(std::string_view technique) const {
  const auto found = std::ranges::find(catalogue_, technique, &TechniqueSpec::name);
  return found == catalogue_.end() ? nullptr : &*found;
}

bool GeneReader::Wants(std::string_view technique) const {
  const TechniqueSpec* spec = Spec(technique);
  return spec != nullptr && spec->applies && asked_.contains(technique);
}

int GeneReader::Value(std::string_view technique, std::string_view parameter, int otherwise) const {
  if (!Wants(technique)) return otherwise;
  const std::vector<int64_t>& values =
      std::ranges::find(Spec(technique)->parameters, parameter, &ParameterSpec::name)->values;
  const int64_t value = ParameterOr(asked_, technique, parameter, values[values.size() / 2]);
  return static_cast<int>(std::clamp(value, values.front(), values.back()));
}

int GeneReader::PowerOfTwo(std::string_view technique, std::string_view parameter,
                           int otherwise) const {
  return static_cast<int>(FloorPowerOfTwo(Value(technique, parameter, otherwise)));
}

void GeneReader::Keep(std::string_view technique, Parameters parameters) {
  realised_[std::string(technique)] = std::move(parameters);
}

bool GeneReader::KeepIfWanted(std::string_view technique, bool possible) {
  if (!possible || !Wants(technique)) return false;
  Keep(technique);
  return true;
}

void GeneReader::Explain(std::string_view technique, std::string cause) {
  causes_[std::string(technique)] = std::move(cause);
}

std::string GeneReader::Cause(const std::string& technique) const {
  const TechniqueSpec* spec = Spec(technique);
  if (spec == nullptr) return "this kind of region has no such technique";
  if (!spec->applies) return "it needs " + spec->condition;
  const auto given = causes_.find(technique);
  return given == causes_.end() ? "it does not go with the rest of the strategy" : given->second;
}

void GeneReader::Report(RegionPlan& plan) const {
  plan.realised = realised_;
  for (const auto& [name, parameters] : asked_) {
    if (!realised_.contains(name)) {
      plan.repairs.push_back("dropped " + name + ": " + Cause(name));
      continue;
    }
    for (const auto& [parameter, asked] : parameters) {
      const int64_t value = ParameterOr(realised_, name, parameter, asked);
      if (value == asked) continue;
      plan.repairs.push_back("changed " + name + "." + parameter + " from " +
                             std::to_string(asked) + " to " + std::to_string(value) + ": " +
                             Cause(name));
    }
  }
  for (const auto& [name, parameters] : realised_) {
    if (!asked_.contains(name) && !Spec(name)->required) {
      plan.repairs.push_back("added " + name + ": " + Cause(name));
    }
  }
}

std::vector<int64_t> Doublings(int64_t first, int64_t last) {
  std::vector<int64_t> values;
  for (int64_t value = first; value <= last; value *= 2) values.push_back(value);
  return values;
}

int64_t FloorPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

int64_t CeilPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

Genes With(Genes genes, const Genes& more) {
  for (const auto& [name, parameters] : more) genes[name] = parameters;
  return genes;
}

std::vector<Genes> RealisedSeeds(const Scheduler& scheduler, const ScheduleContext& context,
                                 const std::vector<Genes>& candidates, size_t most) {
  std::vector<Genes> seeds;
  for (const Genes& genes : candidates) {
    if (seeds.size() == most) break;
    const Resolution resolution = scheduler.resolve(context, genes);
    const auto* plan = std::get_if<RegionPlan>(&resolution);
    if (plan != nullptr && std::ranges::find(seeds, plan->realised) == seeds.end()) {
      seeds.push_back(plan->realised);
    }
  }
  return seeds;
}

}  // namespace sce::row

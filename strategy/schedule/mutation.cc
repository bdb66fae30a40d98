#include "strategy/schedule/mutation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace sce {
namespace {

constexpr double kNeighbourChance = 0.8;
// A technique that has survived selection is more often worth tuning than dropping.
constexpr double kSwitchOffWeight = 0.5;

struct MutationSite {
  const TechniqueSpec* technique;
  const ParameterSpec* parameter;  // Null to switch the technique on or off.
};

// One of `values` other than `current`, which need not be among them.
int64_t MovedValue(const std::vector<int64_t>& values, std::optional<int64_t> current,
                   Random& random) {
  if (!current) return values[random.Below(values.size())];
  std::vector<int64_t> others = values;
  std::erase(others, *current);
  if (!random.Chance(kNeighbourChance)) return others[random.Below(others.size())];
  const auto above = std::ranges::upper_bound(others, *current);
  if (above == others.begin()) return others.front();
  if (above == others.end()) return others.back();
  return random.Chance(0.5) ? *above : *(above - 1);
}

}  // namespace

Genes Mutate(Genes genes, std::span<const TechniqueSpec> catalogue, const BoundWeights& weights,
             Random& random) {
  std::vector<MutationSite> sites;
  std::vector<double> chances;
  for (const TechniqueSpec& technique : catalogue) {
    if (!technique.applies) continue;
    const bool on = genes.contains(technique.name);
    const double weight = weights.Of(technique.relieves);
    if (!technique.required) {
      sites.push_back({&technique, nullptr});
      chances.push_back(on ? kSwitchOffWeight * std::min(weight, 1 / weight) : weight);
    }
    if (!on && !technique.required) continue;
    for (const ParameterSpec& parameter : technique.parameters) {
      if (parameter.values.size() < 2) continue;
      sites.push_back({&technique, &parameter});
      chances.push_back(weight);
    }
  }
  if (sites.empty()) return genes;

  const auto [technique, parameter] = sites[random.Weighted(chances)];
  if (parameter != nullptr) {
    Parameters& given = genes[technique->name];
    const auto current = given.find(parameter->name);
    const int64_t moved =
        MovedValue(parameter->values,
                   current == given.end() ? std::nullopt : std::optional(current->second), random);
    given[parameter->name] = moved;
  } else if (genes.erase(technique->name) == 0) {
    Parameters& given = genes[technique->name];
    for (const ParameterSpec& each : technique->parameters) {
      given[each.name] = MovedValue(each.values, std::nullopt, random);
    }
  }
  return genes;
}

Genes MutateSomewhat(Genes genes, std::span<const TechniqueSpec> catalogue,
                     const BoundWeights& weights, Random& random) {
  constexpr double kFurtherStepChance = 0.3;
  do {
    genes = Mutate(std::move(genes), catalogue, weights, random);
  } while (random.Chance(kFurtherStepChance));
  return genes;
}

std::vector<Neighbour> NeighboursOf(const Genes& genes, std::span<const TechniqueSpec> catalogue) {
  std::vector<Neighbour> neighbours;
  for (const TechniqueSpec& technique : catalogue) {
    if (!technique.applies) continue;
    const auto add = [&](Neighbour::Move move, const std::string& change) -> Genes& {
      neighbours.push_back({genes, &technique, move, technique.name + change});
      return neighbours.back().genes;
    };
    const auto on = genes.find(technique.name);
    if (on == genes.end()) {
      Parameters& given = add(Neighbour::Move::kSwitchOn, " on")[technique.name];
      for (const ParameterSpec& parameter : technique.parameters) {
        given[parameter.name] = parameter.values[parameter.values.size() / 2];
      }
      continue;
    }
    if (!technique.required) add(Neighbour::Move::kSwitchOff, " off").erase(technique.name);
    for (const ParameterSpec& parameter : technique.parameters) {
      const auto current = on->second.find(parameter.name);
      if (current == on->second.end()) continue;
      const auto set = [&](Neighbour::Move move, int64_t value) {
        const std::string change =
            fmt::format(".{} {} -> {}", parameter.name, current->second, value);
        add(move, change)[technique.name][parameter.name] = value;
      };
      const auto [below, above] =
          std::equal_range(parameter.values.begin(), parameter.values.end(), current->second);
      if (below != parameter.values.begin()) set(Neighbour::Move::kLower, *(below - 1));
      if (above != parameter.values.end()) set(Neighbour::Move::kRaise, *above);
    }
  }
  return neighbours;
}

}  // namespace sce

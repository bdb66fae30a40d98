#include "agents/team/merge.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace sce {
namespace {

// Nothing where the technique is off.
std::optional<Parameters> SettingOf(const Genes& genes, const std::string& technique) {
  const auto on = genes.find(technique);
  return on == genes.end() ? std::nullopt : std::optional(on->second);
}

std::set<std::string> ChangedTechniques(const Genes& base, const Genes& genes) {
  std::set<std::string> names;
  for (const Genes* either : {&base, &genes}) {
    for (const auto& [name, parameters] : *either) {
      if (SettingOf(base, name) != SettingOf(genes, name)) names.insert(name);
    }
  }
  return names;
}

void MergeInto(const Genes& base, const Genes& second, const Direction& its_direction,
               Genes& first) {
  for (const std::string& name : ChangedTechniques(base, second)) {
    if (SettingOf(first, name) != SettingOf(base, name) && !its_direction.Has(name)) continue;
    first.erase(name);
    if (const auto setting = SettingOf(second, name)) first[name] = *setting;
  }
}

}  // namespace

bool SameRegions(const ProgramGenes& a, const ProgramGenes& b) {
  return std::ranges::equal(a.regions, b.regions, {}, &RegionGenes::kind, &RegionGenes::kind);
}

std::vector<std::string> ChangesFrom(const ProgramGenes& base, const ProgramGenes& genes) {
  std::vector<std::string> changes;
  const auto add = [&](const Genes& before, const Genes& after, const std::string& place) {
    for (const std::string& name : ChangedTechniques(before, after)) {
      const auto setting = SettingOf(after, name);
      changes.push_back(place + (setting ? ToString(Genes{{name, *setting}}) : "no " + name));
    }
  };
  if (!genes.partition.empty()) add(base.partition, genes.partition, "");
  for (size_t i = 0; SameRegions(base, genes) && i < genes.regions.size(); ++i) {
    add(base.regions[i].genes, genes.regions[i].genes,
        genes.regions.size() > 1 ? fmt::format("{}:", i) : "");
  }
  for (const std::string& idea : genes.free_text) {
    if (std::ranges::count(base.free_text, idea) == 0) changes.push_back(idea);
  }
  return changes;
}

bool SameIdea(std::vector<std::string> a, std::vector<std::string> b) {
  if (a.size() < b.size()) a.swap(b);
  std::ranges::sort(a);
  std::ranges::sort(b);
  return !b.empty() && std::ranges::includes(a, b);
}

std::optional<ProgramGenes> MergeGenes(const ProgramGenes& base, const ProgramGenes& first,
                                       const ProgramGenes& second, const Direction& its_direction) {
  if (!SameRegions(base, first) || !SameRegions(base, second)) return std::nullopt;
  ProgramGenes merged = first;
  MergeInto(base.partition, second.partition, its_direction, merged.partition);
  for (size_t i = 0; i < merged.regions.size(); ++i) {
    MergeInto(base.regions[i].genes, second.regions[i].genes, its_direction,
              merged.regions[i].genes);
  }
  return merged;
}

}  // namespace sce

#include "strategy/schedule/program_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "strategy/ir/partition.h"

namespace sce {

bool ProgramGenes::HasWrittenRegion() const {
  return std::ranges::any_of(regions, [](const RegionGenes& each) { return !each.source.empty(); });
}

std::vector<std::string> ProgramPlan::PyTorchOps() const {
  Program left;
  for (size_t i = 0; i < regions.size(); ++i) {
    if (const FallbackRegion* step = PyTorchStep(i)) left.regions.emplace_back(*step);
  }
  return FallbackOps(left);
}

std::string ToString(const Genes& genes) {
  std::vector<std::string> techniques;
  for (const auto& [name, parameters] : genes) {
    std::vector<std::string> values;
    for (const auto& [parameter, value] : parameters)
      values.push_back(fmt::format("{}={}", parameter, value));
    techniques.push_back(values.empty() ? name
                                        : fmt::format("{}({})", name, fmt::join(values, ", ")));
  }
  return techniques.empty() ? "plain" : fmt::to_string(fmt::join(techniques, " "));
}

std::string ToString(const ProgramGenes& genes) {
  std::vector<std::string> parts;
  if (!genes.partition.empty()) parts.push_back("partition: " + ToString(genes.partition));
  for (const RegionGenes& region : genes.regions)
    parts.push_back(region.kind + ": " +
                    (region.source.empty() ? ToString(region.genes) : "model-written"));
  for (const std::string& text : genes.free_text) parts.push_back('"' + text + '"');
  return parts.empty() ? "plain" : fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace sce

#include "agents/cut_crossover.h"

#include <algorithm>
#include <map>
#include <set>

#include "strategy/ir/lowering/stage.h"
#include "strategy/schedule/catalogue.h"

namespace sce {
namespace cut_crossover {
namespace {

std::set<int> LayersOf(const Program& program) {
  std::set<int> anchors;
  for (size_t i = 0; i < program.regions.size(); ++i) {
    if (program.anchors[i] >= 0 && lowering::IsLayer(program.regions[i]))
      anchors.insert(program.anchors[i]);
  }
  return anchors;
}

// Each of `layers` has the time of the other regions up to the next, on the given side.
std::map<int, double> LayerMs(const TimedCut& timed, const std::set<int>& layers, Edge edge) {
  std::map<int, double> times_ms;
  const std::vector<int>& anchors = timed.cut.program.anchors;
  int layer = -1;
  for (size_t i = 0; i < anchors.size(); ++i) {
    const size_t region = edge == Edge::kResult ? i : anchors.size() - 1 - i;
    if (layers.contains(anchors[region])) layer = anchors[region];
    times_ms[layer] += timed.region_ms[region];
  }
  return times_ms;
}

std::set<std::string> DifferingTechniques(const Genes& first, const Genes& second) {
  std::vector<Genes::value_type> differing;
  std::ranges::set_symmetric_difference(first, second, std::back_inserter(differing));
  std::set<std::string> names;
  for (const auto& [name, parameters] : differing) names.insert(name);
  return names;
}

bool Applies(const Genes& partition, const std::string& technique, int layer) {
  return partition.contains(technique) && !LayersWithout(partition, technique).contains(layer);
}

}  // namespace
}  // namespace cut_crossover

std::optional<CrossedCut> CrossCuts(const TimedCut& first, const TimedCut& second) {
  using cut_crossover::LayerMs;
  const std::set<std::string> techniques =
      cut_crossover::DifferingTechniques(first.partition, second.partition);
  if (techniques.empty()) return std::nullopt;
  const Edge edge = EdgeOf(*techniques.begin());
  const auto is_elsewhere = [&](const std::string& name) { return EdgeOf(name) != edge; };
  if (edge == Edge::kNone || std::ranges::any_of(techniques, is_elsewhere)) return std::nullopt;

  std::set<int> layers;
  std::ranges::set_intersection(cut_crossover::LayersOf(first.cut.program),
                                cut_crossover::LayersOf(second.cut.program),
                                std::inserter(layers, layers.end()));
  const std::map<int, double> first_ms = LayerMs(first, layers, edge);
  const std::map<int, double> second_ms = LayerMs(second, layers, edge);
  CrossedCut crossed{first.partition, 0};
  std::map<std::string, std::set<int>> without;
  double loss_ms = 0;
  for (const int layer : layers) {
    const double gain_ms = first_ms.at(layer) - second_ms.at(layer);
    (gain_ms > 0 ? crossed.gain_ms : loss_ms) += std::abs(gain_ms);
    for (const std::string& technique : techniques) {
      if (!cut_crossover::Applies((gain_ms > 0 ? second : first).partition, technique, layer))
        without[technique].insert(layer);
    }
  }
  if (crossed.gain_ms == 0 || loss_ms == 0) return std::nullopt;
  for (const std::string& technique : techniques)
    crossed.partition[technique] = ExceptingLayers(without[technique]);
  return crossed;
}

}  // namespace sce

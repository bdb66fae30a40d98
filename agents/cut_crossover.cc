#include "agents/cut_crossover.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "agents/region_breeder.h"
#include "strategy/ir/lowering/stage.h"
#include "strategy/schedule/catalogue.h"

namespace sce {
namespace cut_crossover {
namespace {

struct TimedCut {
  const Genes& partition;
  const Cut& cut;
  std::vector<double> region_ms;
};

struct CrossedCut {
  Genes partition;
  double gain_ms;  // Over the first.
};

// With a ledger, each region has the best time that it knows of, and else the candidate's own.
TimedCut Timed(const Candidate& candidate, const RegionLedger* ledger, Translator& translator) {
  const Genes& partition = candidate.genes().partition;
  const auto& own_ms = candidate.screening.region_ms();
  TimedCut timed{partition, translator.CutFor(partition), {own_ms.begin(), own_ms.end()}};
  for (size_t i = 0; ledger != nullptr && i < timed.region_ms.size(); ++i) {
    if (const auto known = ledger->Of(timed.cut.keys[i]); !known.empty())
      timed.region_ms[i] = known[0].time_ms;
  }
  return timed;
}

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

// Gives each layer the choices of the cut in which it is faster. Empty if one is faster throughout,
// or if they differ in a technique that no single layer can go without.
std::optional<CrossedCut> CrossCuts(const TimedCut& first, const TimedCut& second) {
  const std::set<std::string> techniques = DifferingTechniques(first.partition, second.partition);
  if (techniques.empty()) return std::nullopt;
  const Edge edge = EdgeOf(*techniques.begin());
  const auto is_elsewhere = [&](const std::string& name) { return EdgeOf(name) != edge; };
  if (edge == Edge::kNone || std::ranges::any_of(techniques, is_elsewhere)) return std::nullopt;

  std::set<int> layers;
  std::ranges::set_intersection(LayersOf(first.cut.program), LayersOf(second.cut.program),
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
      if (!Applies((gain_ms > 0 ? second : first).partition, technique, layer))
        without[technique].insert(layer);
    }
  }
  if (crossed.gain_ms == 0 || loss_ms == 0) return std::nullopt;
  for (const std::string& technique : techniques)
    crossed.partition[technique] = ExceptingLayers(without[technique]);
  return crossed;
}

}  // namespace
}  // namespace cut_crossover

std::vector<Genes> CrossedCuts(const Candidate& leader, const Population& population,
                               const RegionLedger& ledger, Translator& translator) {
  using cut_crossover::Timed;
  constexpr double kLeastGain = 0.01;
  if (!RegionBreeder::CanBreed(leader)) return {};
  std::set<Genes> seen = {leader.genes().partition};
  std::multimap<double, Genes, std::greater<>> by_gain;
  for (const Candidate* other : population.Ranked()) {
    const Genes& theirs = other->genes().partition;
    if (!RegionBreeder::CanBreed(*other) || !seen.insert(theirs).second) continue;
    // The ledger has only times that were taken with the leader's types.
    const RegionLedger* best = HalvesAlike(leader.genes().partition, theirs) ? &ledger : nullptr;
    const auto crossed =
        cut_crossover::CrossCuts(Timed(leader, best, translator), Timed(*other, best, translator));
    if (crossed && crossed->gain_ms > kLeastGain * leader.time_ms())
      by_gain.emplace(crossed->gain_ms, crossed->partition);
  }
  std::vector<Genes> partitions;
  for (auto& [gain_ms, partition] : by_gain) partitions.push_back(std::move(partition));
  return partitions;
}

}  // namespace sce

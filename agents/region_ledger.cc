#include "agents/region_ledger.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {

RegionLedger::RegionLedger(const Task& task, Translator& translator, const Population& population,
                           const Candidate& leader)
    : task_(task), translator_(translator), leader_(leader) {
  const auto halves = [](const Candidate& each) {
    return each.genes().partition.contains(kHalfIntermediates);
  };
  for (const Candidate* candidate : population.Ranked()) {
    if (candidate->written) continue;
    const Cut& cut = translator_.CutFor(candidate->genes().partition);
    for (size_t region = 0; region < cut.keys.size(); ++region)
      tried_.emplace(cut.keys[region], candidate->genes().regions.at(region));
    // Leaving recombinations out makes a second one from the same candidates equal the first.
    if (candidate->origin != kRecombinationOrigin && halves(*candidate) == halves(leader)) {
      Enter(*candidate);
    }
  }
}

void RegionLedger::Enter(const Candidate& candidate) {
  const auto& region_ms = candidate.screening.region_ms();
  if (region_ms.empty()) return;
  const ProgramGenes& genes = candidate.genes();
  if (std::ranges::count(partitions_, genes.partition) == 0) partitions_.push_back(genes.partition);
  const Cut& cut = translator_.CutFor(genes.partition);
  std::map<std::pair<size_t, RegionGenes>, std::vector<double>> times_ms;
  for (int region = 0; region < region_ms.size(); ++region) {
    times_ms[{cut.FirstTwinOf(region), genes.regions[region]}].push_back(region_ms[region]);
  }
  for (const auto& [tried, times] : times_ms) {
    const Entry entry{tried.second,
                      std::reduce(times.begin(), times.end()) / static_cast<double>(times.size()),
                      candidate.id, &cut, tried.first};
    Entry& known = fastest_.try_emplace(cut.keys[tried.first], entry).first->second;
    if (entry.time_ms < known.time_ms) known = entry;
  }
}

Assembly RegionLedger::Under(const Genes& partition) const {
  const Cut& cut = translator_.CutFor(partition);
  Assembly assembly{.genes = {.partition = partition}, .donors = {leader_.id}};
  const std::vector<RegionGenes>& led = leader_.genes().regions;
  std::map<std::string, std::vector<RegionGenes>::const_iterator> next_led = {
      {"conv", led.begin()}, {"contract", led.begin()}};
  for (size_t i = 0; i < cut.keys.size(); ++i) {
    const Region& region = cut.program.regions[i];
    RegionGenes own{std::string(KindOf(region))};
    if (const auto next = next_led.find(own.kind); next != next_led.end()) {
      next->second = std::ranges::find(next->second, led.end(), own.kind, &RegionGenes::kind);
      if (next->second != led.end()) own.genes = next->second++->genes;
    }
    if (const auto known = fastest_.find(cut.keys[i]); known != fastest_.end()) {
      const Entry& entry = known->second;
      own = entry.genes;
      assembly.predicted_ms += entry.time_ms;
      if (std::ranges::count(assembly.donors, entry.donor) == 0)
        assembly.donors.push_back(entry.donor);
    } else {
      assembly.predicted_ms = std::numeric_limits<double>::infinity();
      if (own.genes.empty()) {
        own.genes =
            FirstSeedFor({region, cut.program.buffers, task_.hardware.target, task_.precision});
      }
    }
    assembly.genes.regions.push_back(std::move(own));
  }
  return assembly;
}

std::vector<pb::RegionResult> RegionLedger::Results() const {
  constexpr size_t kMost = 256;
  std::vector<pb::RegionResult> results;
  for (const auto& [key, entry] : fastest_) {
    if (entry.time_ms <= 0 || (entry.genes.genes.empty() && entry.genes.source.empty())) continue;
    pb::RegionResult& result = results.emplace_back();
    *result.mutable_shape() = entry.cut->ShapeOf(entry.region);
    *result.mutable_strategy() = ToProto(entry.genes);
    result.set_latency_ms(static_cast<float>(entry.time_ms));
  }
  std::ranges::stable_sort(results, std::greater(), &pb::RegionResult::latency_ms);
  results.resize(std::min(results.size(), kMost));
  return results;
}

std::optional<Assembly> RegionLedger::Improvement(double margin) const {
  const auto& region_ms = leader_.screening.region_ms();
  double least_ms = (1 - margin) * std::reduce(region_ms.begin(), region_ms.end());
  std::optional<Assembly> best;
  for (const Genes& partition : partitions_) {
    Assembly assembly = Under(partition);
    if (assembly.predicted_ms >= least_ms) continue;
    least_ms = assembly.predicted_ms;
    best = std::move(assembly);
  }
  return best;
}

}  // namespace sce

#include "agents/region_ledger.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

// Of kernels that stand by, and did not return at once.
double WideMs(const Candidate& candidate, size_t region) {
  constexpr double kLongestIdleMs = 0.005;
  const auto& reports = candidate.screening.kernels();
  auto report =
      std::ranges::lower_bound(reports, static_cast<int>(region), {}, &pb::KernelReport::region);
  double wide_ms = 0;
  for (const KernelPlan& kernel : candidate.plan->regions[region].kernels) {
    if (kernel.prepares) continue;
    const double time_ms = report++->latency_ms();
    if (kernel.StandsBy() && time_ms > kLongestIdleMs) wide_ms += time_ms;
  }
  return wide_ms;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

}  // namespace

RegionLedger::RegionLedger(const Task& task, Translator& translator, const Population& population,
                           const Candidate& leader)
    : task_(task), translator_(translator), leader_(leader) {
  const auto note = [&](const Candidate& candidate, auto& set) {
    const Cut& cut = translator_.CutFor(candidate.genes().partition);
    for (size_t region = 0; region < cut.keys.size(); ++region)
      set.emplace(cut.keys[region], candidate.genes().regions.at(region));
  };
  for (const Candidate& candidate : population.all()) {
    if (!candidate.written) note(candidate, tried_);
  }
  std::vector<const Candidate*> timed;
  for (const Candidate* candidate : population.Ranked()) {
    if (candidate->written) continue;
    note(*candidate, worked_);
    // Leaving recombinations out makes a second one from the same candidates equal the first.
    if (candidate->origin != kRecombinationOrigin &&
        HalvesAlike(candidate->genes().partition, leader.genes().partition) &&
        !candidate->screening.region_ms().empty()) {
      timed.push_back(candidate);
    }
  }
  Enter(timed);
}

// Whether operands leave float16's range can turn on the draw, but not on the tiles. So genes that
// compute alike share the mean time of their wide kernels, and none is chosen for its luck.
void RegionLedger::Enter(std::span<const Candidate* const> candidates) {
  struct Times {
    std::vector<double> whole_ms, narrow_ms;
  };
  std::map<std::pair<uint64_t, RegionGenes>, Times> times_of;
  std::map<std::pair<uint64_t, Genes>, std::vector<double>> wide_ms;
  for (const Candidate* candidate : candidates) {
    const ProgramGenes& genes = candidate->genes();
    if (std::ranges::count(partitions_, genes.partition) == 0)
      partitions_.push_back(genes.partition);
    const Cut& cut = translator_.CutFor(genes.partition);
    for (size_t region = 0; region < cut.keys.size(); ++region) {
      const RegionGenes& own = genes.regions[region];
      Times& times = times_of[{cut.keys[region], own}];
      if (times.whole_ms.empty()) {
        entries_[cut.keys[region]].push_back(
            {own, candidate->id, &candidate->profile.regions[region], &cut, region});
      }
      const double wide = WideMs(*candidate, region);
      wide_ms[{cut.keys[region], cut.ArithmeticOf(region, own.genes)}].push_back(wide);
      times.whole_ms.push_back(candidate->screening.region_ms(static_cast<int>(region)));
      times.narrow_ms.push_back(times.whole_ms.back() - wide);
    }
  }
  for (auto& [key, entries] : entries_) {
    for (Entry& entry : entries) {
      const std::vector<double>& wide =
          wide_ms.at({key, entry.cut->ArithmeticOf(entry.region, entry.genes.genes)});
      entry.wide_ms = std::reduce(wide.begin(), wide.end()) / static_cast<double>(wide.size());
      const Times& times = times_of.at({key, entry.genes});
      entry.measured_ms = Median(times.whole_ms);
      entry.time_ms = Median(times.narrow_ms) + entry.wide_ms;
    }
    std::ranges::stable_sort(entries, {}, &Entry::time_ms);
  }
}

std::span<const RegionLedger::Entry> RegionLedger::Of(uint64_t key) const {
  const auto known = entries_.find(key);
  return known != entries_.end() ? std::span(known->second) : std::span<const Entry>();
}

double RegionLedger::LuckMs(const Candidate& candidate) const {
  if (candidate.screening.region_ms().empty()) return 0;
  const Cut& cut = translator_.CutFor(candidate.genes().partition);
  double luck_ms = 0;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    const std::span<const Entry> entries = Of(cut.keys[region]);
    const auto own = std::ranges::find(entries, candidate.genes().regions[region], &Entry::genes);
    if (own != entries.end() && own->wide_ms > 0)
      luck_ms += own->wide_ms - WideMs(candidate, region);
  }
  return std::max(luck_ms, 0.0);
}

std::vector<CostSample> RegionLedger::Samples() const {
  std::vector<CostSample> samples;
  for (const auto& [key, entries] : entries_) {
    for (const Entry& entry : entries) {
      if (!entry.genes.source.empty() || entries.size() < 2) continue;
      samples.push_back({.hardware = task_.hardware,
                         .profile = {{*entry.profile}},
                         .latency_ms = entry.time_ms - entry.wide_ms,
                         .region = std::to_string(key)});
    }
  }
  return samples;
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
    if (const std::span<const Entry> known = Of(cut.keys[i]); !known.empty()) {
      const Entry& entry = known.front();
      own = entry.genes;
      assembly.predicted_ms += entry.time_ms;
      if (std::ranges::count(assembly.donors, entry.donor) == 0)
        assembly.donors.push_back(entry.donor);
    } else {
      assembly.predicted_ms = std::numeric_limits<double>::infinity();
      if (own.genes.empty()) own.genes = FirstSeedFor(translator_.ContextOf(cut, i));
    }
    assembly.genes.regions.push_back(std::move(own));
  }
  return assembly;
}

std::vector<pb::RegionResult> RegionLedger::Results() const {
  constexpr size_t kMost = 256;
  std::vector<pb::RegionResult> results;
  for (const auto& [key, entries] : entries_) {
    const Entry& entry = entries.front();
    if (entry.time_ms <= 0 || (entry.genes.genes.empty() && entry.genes.source.empty())) continue;
    pb::RegionResult& result = results.emplace_back();
    *result.mutable_shape() = entry.cut->ShapeOf(entry.region);
    *result.mutable_strategy() = ToProto(entry.genes);
    result.set_latency_ms(static_cast<float>(entry.measured_ms));
  }
  std::ranges::stable_sort(results, std::greater(), &pb::RegionResult::latency_ms);
  results.resize(std::min(results.size(), kMost));
  return results;
}

std::optional<Assembly> RegionLedger::Improvement(double margin) const {
  const auto& region_ms = leader_.screening.region_ms();
  double least_ms = (1 - margin) * std::reduce(region_ms.begin(), region_ms.end(), leader_.luck_ms);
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

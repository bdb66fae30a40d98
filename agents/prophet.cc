#include "agents/prophet.h"

#include <fmt/core.h>

#include <cmath>
#include <string>

#include "roofline/occupancy.h"
#include "strategy/schedule/mutation.h"

namespace sce {
namespace {

// A technique is filed under one bound but seldom touches only that, so no weight is near zero.
BoundWeights WeightsFor(Zone problem_zone) {
  if (problem_zone == Zone::kMemory) return {.memory = 2, .compute = 0.5, .latency = 1.2};
  if (problem_zone == Zone::kCompute) return {.memory = 0.8, .compute = 2, .latency = 1.2};
  return {.memory = 1.5, .compute = 1.5, .latency = 1};
}

std::string DescribeLaunches(const CostProfile& profile, const Target& target) {
  std::string text;
  for (const RegionProfile& region : profile.regions) {
    for (const LaunchProfile& launch : region.launches) {
      if (region.kind == "fallback") continue;
      const Occupancy occupancy = OccupancyOf(launch, target);
      text += fmt::format(
          " {}: {} registers, {} bytes spilled, {:.0f}% occupancy limited by {}, {:.1f} waves.",
          launch.skeleton, launch.registers, launch.spill_bytes, 100 * occupancy.fraction,
          occupancy.limited_by, occupancy.waves);
    }
  }
  return text;
}

}  // namespace

Observation Observe(const Task& task, double time_ms, const Candidate* candidate) {
  Observation seen{task.work, task.hardware.target, task.Place(time_ms), time_ms, !task.measured()};
  if (candidate == nullptr) return seen;
  for (const pb::KernelReport& kernel : candidate->screening.kernels()) {
    if (!kernel.has_registers()) continue;
    seen.launches.push_back({.skeleton = kernel.skeleton(),
                             .blocks = kernel.blocks(),
                             .threads = kernel.threads(),
                             .shared_bytes = kernel.shared_bytes(),
                             .registers = kernel.registers(),
                             .spill_bytes = kernel.spill_bytes()});
  }
  return seen;
}

void Steer(const Assessment& assessment, pb::Guidance& guidance) {
  for (const Action& action : assessment.actions) {
    if (action.priority > 1) break;
    const double more = action.priority == 0 ? 1 : 0.5;
    const auto added = [&](Bound bound) { return action.relieves == bound ? more : 0; };
    guidance.set_memory_weight(guidance.memory_weight() + added(Bound::kMemory));
    guidance.set_compute_weight(guidance.compute_weight() + added(Bound::kCompute));
    guidance.set_latency_weight(guidance.latency_weight() + added(Bound::kLatency));
    for (const std::string& technique : action.techniques) guidance.add_techniques(technique);
  }
  guidance.set_text(guidance.text() + "\n" + ToString(assessment));
}

pb::Guidance Prophet::Advise(const Candidate* leader) const {
  pb::Guidance guidance;
  if (!options_.roofline) return guidance;
  if (leader != nullptr && std::isinf(leader->time_ms())) leader = nullptr;
  const Placement placement = task_.Place(leader != nullptr ? leader->time_ms() : 0);
  BoundWeights weights = WeightsFor(placement.problem_zone);
  if (placement.zone == Zone::kLatency) weights.latency *= 2;

  guidance.set_bound(std::string(NameOf(placement.zone)));
  guidance.set_memory_weight(weights.memory);
  guidance.set_compute_weight(weights.compute);
  guidance.set_latency_weight(weights.latency);
  guidance.set_text((task_.measured() ? "" : "Estimated: ") + ToString(placement) +
                    (leader != nullptr && !leader->written
                         ? DescribeLaunches(leader->profile, task_.hardware.target)
                         : ""));
  return guidance;
}

const std::optional<Work>& Prophet::WorkOf(const Cut& cut, size_t region) {
  const auto [known, is_new] = work_.try_emplace(cut.keys[region]);
  if (is_new) known->second = CountWork(cut.program, region);
  return known->second;
}

bool Prophet::MayBeat(const Cut& cut, const Cut& leaders, const RegionLedger& ledger) {
  // With the same regions, it stores or launches them in another way.
  if (!options_.roofline || cut.keys == leaders.keys) return true;
  double leaders_ms = 0;
  for (const uint64_t key : leaders.keys) {
    if (ledger.Of(key).empty()) return true;
    leaders_ms += ledger.Of(key).front().time_ms;
  }
  double least_ms = 0;
  for (size_t region = 0; region < cut.keys.size(); ++region) {
    if (const auto known = ledger.Of(cut.keys[region]); !known.empty()) {
      least_ms += known.front().time_ms;
    } else if (const std::optional<Work>& work = WorkOf(cut, region)) {
      least_ms += task_.Place(*work, 0).floor_ms;
    }
  }
  return least_ms < (1 - options_.roofline_margin - options_.noise) * leaders_ms;
}

std::vector<RegionAdvice> Prophet::Diagnose(const Draft& draft, std::span<const double> region_ms) {
  // A floor is a rate that was measured, and a kernel at it can still gain a little.
  constexpr double kLeastStake = 0.03;
  constexpr double kFewWaves = 0.5;
  const Cut& cut = translator_.CutFor(draft.genes().partition);
  std::vector<RegionAdvice> advice;
  for (const double time_ms : region_ms) {
    const size_t region = advice.size();
    RegionAdvice& own = advice.emplace_back(RegionAdvice{time_ms});
    if (!options_.roofline || region >= cut.keys.size()) continue;
    const std::optional<Work>& work = WorkOf(cut, region);
    if (!work) continue;
    const Placement placement = task_.Place(*work, time_ms);
    own = {std::max(time_ms - placement.floor_ms, kLeastStake * time_ms),
           WeightsFor(placement.problem_zone), ToString(placement)};
    const auto leaves_chip_idle = [&](const LaunchProfile& launch) {
      return static_cast<double>(launch.blocks) < kFewWaves * task_.hardware.target.multiprocessors;
    };
    if (placement.zone == Zone::kLatency) own.weights.latency *= 2;
    if (std::ranges::all_of(draft.profile.regions.at(region).launches, leaves_chip_idle))
      own.weights.latency *= 2;
  }
  return advice;
}

bool Prophet::HasStalled(const Population& population) const {
  const Candidate* leader = population.Leader();
  if (!options_.roofline || !task_.measured() || leader == nullptr ||
      std::abs(leader->time_ms() / task_.Place(0).floor_ms - 1) > options_.stall_margin) {
    return false;
  }
  const Round latest = population.all().back().born();
  return std::ranges::any_of(population.Ranked(), [&](const Candidate* older) {
    return older->born() < latest && older->time_ms() * (1 - options_.noise) <= leader->time_ms();
  });
}

bool Prophet::AtRoofline(const Candidate* leader) const {
  if (!options_.roofline || leader == nullptr) return false;
  return std::abs(leader->time_ms() / task_.Place(0).floor_ms - 1) <= options_.roofline_margin;
}

}  // namespace sce

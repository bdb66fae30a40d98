#include "roofline/assessment.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "roofline/occupancy.h"
#include "strategy/kernels/map/techniques.h"
#include "strategy/kernels/matmul/techniques.h"
#include "strategy/kernels/row/techniques.h"
#include "strategy/kernels/scan/techniques.h"
#include "strategy/kernels/window/techniques.h"

namespace sce {
namespace {

// Kinds of kernel that have a technique of the same name are all meant.
std::vector<std::string> NamesOf(std::initializer_list<Technique> techniques) {
  std::vector<std::string> names;
  for (const Technique& technique : techniques) names.emplace_back(technique.name);
  return names;
}

constexpr double kNearFloor = 1.15;
constexpr double kBusyPercent = 60;
constexpr double kLowOccupancyPercent = 40;
constexpr const char* kTensorPercent =
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active";

std::optional<double> SectorPercent(const NcuKernel& kernel, const char* access) {
  const std::optional<double> used = kernel.Find(
      fmt::format("smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.pct", access));
  return used > 0 ? used : std::nullopt;  // Zero where it has no such instruction.
}

Bottleneck BottleneckOf(const NcuKernel& kernel) {
  const double dram = kernel.Find("DRAM Throughput").value_or(0);
  const double l1 = kernel.Find("L1/TEX Cache Throughput").value_or(0);
  const double l2 = kernel.Find("L2 Cache Throughput").value_or(0);
  const double compute = kernel.Find("Compute (SM) Throughput").value_or(0);
  if (std::max({dram, l1, compute}) < kBusyPercent) {
    if (kernel.Find("Achieved Occupancy").value_or(100) < kLowOccupancyPercent)
      return Bottleneck::kOccupancy;
    return l2 >= 80 ? Bottleneck::kMixed : Bottleneck::kLatency;
  }
  if (dram >= kBusyPercent && compute >= kBusyPercent) return Bottleneck::kMixed;
  if (dram >= std::max(l1, compute)) return Bottleneck::kDram;
  // The compute figure counts the load and store unit too, so it can tie with L1's.
  const bool multiplies = kernel.Find(kTensorPercent).value_or(0) >= kBusyPercent;
  return l1 >= 0.9 * compute && !multiplies ? Bottleneck::kL1 : Bottleneck::kCompute;
}

void AddCounterActions(const Observation& seen, const NcuKernel& kernel, Assessment& assessment) {
  std::vector<Action>& actions = assessment.actions;
  if (seen.work.has_contraction && seen.placement.problem_zone != Zone::kMemory &&
      seen.target.HasAsyncCopy() && kernel.Find(kTensorPercent).value_or(100) < 1) {
    actions.push_back({0, "Multiply on the tensor cores, which are idle.", Bound::kCompute,
                       NamesOf({tensor::kTensorCores, tensor::kWgmma})});
  }
  for (const auto& [access, noun] : {std::pair{"ld", "loads"}, {"st", "stores"}}) {
    const double used = SectorPercent(kernel, access).value_or(100);
    if (used >= 60) continue;
    actions.push_back({0,
                       fmt::format("Coalesce the {}: they use {:.0f}% of each sector.", noun, used),
                       Bound::kMemory,
                       NamesOf({map::kSharedTranspose, row::kColumnForm, window::kAlignedStores,
                                map::kVectorize, row::kVectorAccess})});
  }
  double bytes = 0;
  for (const NcuKernel& each : seen.kernels) bytes += each.Find("dram__bytes.sum").value_or(0);
  if (const double excess = bytes / static_cast<double>(seen.work.LeastBytes());
      seen.work.LeastBytes() > 0 && excess > 1.3 && seen.placement.problem_zone != Zone::kCompute) {
    actions.push_back(
        {excess > 2 ? 0 : 1,
         fmt::format("Keep data on the chip: DRAM moves {:.1f}x the bytes that it must.", excess),
         Bound::kMemory,
         NamesOf({row::kHoldInRegisters, row::kHoldInShared, row::kOnlineSoftmax,
                  row::kSinglePassMoments, tensor::kBlockSwizzle, window::kSharedHalo})});
  }
  if (assessment.bottleneck == Bottleneck::kL1) {
    actions.push_back({0, "Relieve L1: reuse values in registers, and load them as vectors.",
                       Bound::kMemory,
                       NamesOf({tensor::kBlockTile, window::kRegisterTile, map::kVectorize,
                                row::kVectorAccess})});
  }
  if (const double waves = kernel.Find("Waves Per SM").value_or(1); waves < 0.5) {
    actions.push_back(
        {0, fmt::format("Launch more blocks: the grid fills {:.0f}% of the GPU.", 100 * waves),
         Bound::kLatency,
         NamesOf({row::kSplitRows, tensor::kSplitK, scan::kLookBack, window::kSplitWindow})});
  } else if (assessment.bottleneck == Bottleneck::kOccupancy) {
    actions.push_back({1, "Keep more warps resident: take fewer registers or less shared memory.",
                       Bound::kLatency, NamesOf({row::kResidentBlocks, window::kOccupancy})});
  }
  const double conflicts =
      kernel.Find("l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum").value_or(0);
  const double passes = kernel.Find("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum").value_or(0);
  if (conflicts > 0.25 * passes &&
      kernel.Find("L1/TEX Cache Throughput").value_or(0) >= kBusyPercent) {
    actions.push_back(
        {1,
         fmt::format("Pad or swizzle shared memory: {:.0f}% of its passes are bank conflicts.",
                     100 * conflicts / passes),
         Bound::kCompute, NamesOf({tensor::kSwizzledPanels, tensor::kPaddedTiles})});
  }
  if (const double active = kernel.Find("Avg. Active Threads Per Warp").value_or(32); active < 24) {
    actions.push_back(
        {1, fmt::format("Avoid divergence: {:.0f} of a warp's 32 threads are active.", active),
         Bound::kCompute, NamesOf({row::kWarpShuffle})});
  }
  for (const auto& [reason, share] : kernel.Stalls()) {
    if (reason == "long_scoreboard" && share > 0.4 &&
        kernel.Find("DRAM Throughput").value_or(0) < 80) {
      actions.push_back(
          {assessment.bottleneck == Bottleneck::kLatency ? 0 : 1,
           fmt::format("Keep more loads in flight: warps wait for memory {:.0f}% of the time.",
                       100 * share),
           Bound::kLatency,
           NamesOf({row::kLoadsInFlight, map::kVectorize, row::kVectorAccess, row::kAsyncCopy,
                    tensor::kMultiStage, window::kPrefetch, scan::kPrefetchTile})});
    } else if (reason == "barrier" && share > 0.3) {
      actions.push_back(
          {1,
           fmt::format("Use fewer barriers: warps wait at them {:.0f}% of the time.", 100 * share),
           Bound::kLatency, NamesOf({row::kWarpShuffle, tensor::kMultiStage})});
    } else if (reason == "gmma" && share > 0.3) {
      actions.push_back({2,
                         fmt::format("Give the tensor cores a second warpgroup or a larger tile: "
                                     "warps wait for wgmma {:.0f}% of the time.",
                                     100 * share),
                         Bound::kCompute,
                         NamesOf({tensor::kWarpSpecialization, tensor::kBlockTile})});
    }
  }
}

void AssessWithoutCounters(const Observation& seen, Assessment& assessment) {
  const Placement& placement = seen.placement;
  constexpr std::array kOfZone = {Bottleneck::kDram, Bottleneck::kMixed, Bottleneck::kCompute,
                                  Bottleneck::kLatency};
  assessment.bottleneck = kOfZone.at(static_cast<size_t>(placement.zone));
  for (const LaunchProfile& launch : seen.launches) {
    std::string text =
        fmt::format("{} registers, {} bytes spilled", launch.registers, launch.spill_bytes);
    if (launch.threads > 0) {
      const Occupancy occupancy = OccupancyOf(launch, seen.target);
      text += fmt::format(", at most {:.0f}% occupancy, limited by {}; {:.1f} waves",
                          100 * occupancy.fraction, occupancy.limited_by, occupancy.waves);
      if (placement.zone == Zone::kLatency && occupancy.waves < 0.5) {
        assessment.bottleneck = Bottleneck::kOccupancy;
      }
    }
    assessment.figures.emplace_back(launch.skeleton, text);
  }
}

}  // namespace

std::string_view NameOf(Bottleneck bottleneck) {
  constexpr std::array kNames = {"DRAM-bound", "L1 pressure", "latency",
                                 "compute",    "occupancy",   "mixed"};
  return kNames.at(static_cast<size_t>(bottleneck));
}

std::vector<std::pair<std::string, std::string>> FiguresOf(const NcuKernel& kernel) {
  const auto shown = [](std::optional<double> value, const char* unit) {
    return value ? fmt::format("{:.3g}{}", *value, unit) : "no data";
  };
  const auto percent = [&](const char* metric) { return shown(kernel.Find(metric), "%"); };
  std::string stalls;
  for (const auto& [reason, share] : kernel.Stalls()) {
    if (share >= 0.1)
      stalls += fmt::format("{}{} {:.0f}%", stalls.empty() ? "" : ", ", reason, 100 * share);
  }
  return {
      {"Kernel", kernel.name},
      {"Grid and block", kernel.grid + " of " + kernel.block},
      {"Time under the profiler", fmt::format("{:.4g} ms", kernel.DurationMs())},
      {"DRAM throughput", percent("DRAM Throughput")},
      {"L2 throughput", percent("L2 Cache Throughput")},
      {"L1 throughput", percent("L1/TEX Cache Throughput")},
      {"Compute throughput", percent("Compute (SM) Throughput")},
      {"Tensor cores active", percent(kTensorPercent)},
      {"Occupancy",
       percent("Achieved Occupancy") + " of a possible " + percent("Theoretical Occupancy")},
      {"Registers", shown(kernel.Find("Registers Per Thread"), "")},
      {"Warp stalls", stalls.empty() ? "no data" : stalls},
      {"Divergence", shown(kernel.Find("Avg. Active Threads Per Warp"), " of 32 threads active")},
      {"Sector use, loads", shown(SectorPercent(kernel, "ld"), "%")},
      {"Sector use, stores", shown(SectorPercent(kernel, "st"), "%")}};
}

Assessment Assess(const Observation& observation) {
  Assessment assessment;
  std::vector<Action>& actions = assessment.actions;
  if (observation.kernels.empty()) {
    AssessWithoutCounters(observation, assessment);
  } else {
    const NcuKernel& longest =
        *std::ranges::max_element(observation.kernels, {}, &NcuKernel::DurationMs);
    assessment.bottleneck = BottleneckOf(longest);
    assessment.figures = FiguresOf(longest);
    AddCounterActions(observation, longest, assessment);
  }
  for (const LaunchProfile& launch : observation.launches) {
    if (launch.spill_bytes == 0) continue;
    actions.push_back(
        {1,
         fmt::format("Stop {} spilling {} bytes: use a smaller tile or fewer threads.",
                     launch.skeleton, launch.spill_bytes),
         Bound::kLatency});
  }

  const Placement& placement = observation.placement;
  if (placement.floor_ms > 0) {
    const bool computes = placement.problem_zone == Zone::kCompute;
    const double distance = observation.time_ms / placement.floor_ms;
    const std::string where =
        distance == 0 ? "its time is not known"
                      : fmt::format("it takes {}{:.2f}x the floor",
                                    observation.estimated ? "an estimated " : "", distance);
    actions.push_back(
        {distance > 2 && actions.empty() ? 0 : 1,
         fmt::format("Tune {}: {}.",
                     computes ? "the tiles and the pipeline" : "the blocks and the access width",
                     where),
         computes ? Bound::kCompute : Bound::kMemory});
    if (distance > 0 && distance <= kNearFloor) {
      for (Action& action : actions) action.priority = 2;
    }
  }
  std::ranges::stable_sort(actions, {}, &Action::priority);
  return assessment;
}

std::string ToString(const Assessment& assessment) {
  std::string text = fmt::format("Diagnosis: {}.", NameOf(assessment.bottleneck));
  for (const auto& [label, figure] : assessment.figures)
    text += fmt::format(" {}: {}.", label, figure);
  for (const Action& action : assessment.actions)
    text += fmt::format("\nP{} {}", action.priority, action.text);
  return text;
}

}  // namespace sce

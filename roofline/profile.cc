#include "roofline/profile.h"

#include <stdexcept>

#include "strategy/ir/frozen/constants.h"

namespace sce {
namespace {

constexpr std::string_view kFallbackSkeleton = "fallback";

// What PyTorch does is unknown, so this is a full grid that touches each buffer once.
LaunchProfile FallbackProfile(const FallbackRegion& region, const Program& program) {
  LaunchProfile launch{.skeleton = std::string(kFallbackSkeleton), .blocks = 4096, .threads = 256};
  for (const std::vector<int>* indices : {&region.reads, &region.writes}) {
    for (const int index : *indices) {
      const Buffer& buffer = program.buffers.at(index);
      launch.work.dram_bytes += static_cast<double>(buffer.elements * SizeOf(buffer.type));
    }
  }
  return launch;
}

}  // namespace

RegionProfile ProfileOf(const Program& program, size_t region, const RegionPlan& plan) {
  RegionProfile profile{std::string(KindOf(program.regions[region])), plan.realised};
  const auto* fallback = std::get_if<FallbackRegion>(&program.regions[region]);
  if (fallback != nullptr && plan.kernels.empty() &&
      !IsConstant(program.regions[region], program.buffers)) {
    profile.launches.push_back(FallbackProfile(*fallback, program));
  }
  for (const KernelPlan& kernel : plan.kernels) {
    if (kernel.prepares) continue;
    profile.launches.push_back({kernel.skeleton, kernel.work, kernel.blocks.hint(), kernel.threads,
                                kernel.min_blocks_per_sm, kernel.shared_bytes});
  }
  return profile;
}

CostProfile ProfileOf(const Program& program, std::span<const RegionPlan> plans) {
  if (plans.size() != program.regions.size()) throw std::logic_error("a region has no plan");
  CostProfile profile;
  for (size_t i = 0; i < plans.size(); ++i)
    profile.regions.push_back(ProfileOf(program, i, plans[i]));
  return profile;
}

}  // namespace sce

// Every technique that a strategy can name. Everything here is pure and thread-safe.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "strategy/ir/partition.h"
#include "strategy/schedule/scheduler.h"

namespace sce {

// Nothing for a FallbackRegion.
std::optional<Scheduler> SchedulerFor(const Region& region);

// As they apply to one region, in its scheduler's order. All are empty for a FallbackRegion.
std::vector<TechniqueSpec> TechniquesFor(const ScheduleContext& context);
std::vector<Genes> SeedsFor(const ScheduleContext& context);
Genes FirstSeedFor(const ScheduleContext& context);

// The techniques that decide where a program is cut. What genes leave out has its default.
std::vector<TechniqueSpec> PartitionTechniques();
PartitionOptions PartitionOptionsOf(const Genes& genes);
Genes GenesOf(const PartitionOptions& options);
// Those that are one step from `partition`, the likeliest gains first. The `long_shots` seldom
// win, and change nearly every kernel.
std::vector<Genes> NeighbouringPartitions(const Genes& partition, bool long_shots);
// Leaves out the one that is always on, if it has its usual values.
Genes WithoutUsualFusion(Genes partition);
// Two of them leave the cut as it is, and are applied by Resolve.
inline constexpr const char* kHalfIntermediates = "half_intermediates";
inline constexpr const char* kChannelsLastResults = "channels_last_results";
inline constexpr const char* kOverlapLaunches = "overlap_launches";
// Not in the catalogue, since no mutation makes it. It has a parameter such as anchor_13 for each
// anchor that PyTorch runs.
inline constexpr const char* kInPyTorch = "in_pytorch";

// Single layers can go without some of them, which then have a parameter such as not_at_13 for the
// anchor of each. Such a technique acts on what a layer reads, or on what it gives.
enum class Edge : uint8_t { kNone, kOperand, kResult };
Edge EdgeOf(std::string_view technique);
std::set<int> LayersWithout(const Genes& partition, std::string_view technique);
Parameters ExceptingLayers(const std::set<int>& anchors);
// Whether both store the same intermediates as float16, as far as their regions are the same.
bool HalvesAlike(const Genes& a, const Genes& b);
// Less all that names an anchor.
Genes WithoutAnchors(Genes partition);

struct CatalogueSection {
  std::string kind;  // "partition", or a kind of region.
  std::vector<TechniqueSpec> techniques;
};

// The whole catalogue, for listings and prompts. Parameter values and `applies` are those of a
// typical region of each kind.
std::vector<CatalogueSection> Catalogue(const Target& target);

// Such as "work distribution" and "memory".
std::string_view NameOf(GeneGroup group);
std::string_view NameOf(Bound bound);

}  // namespace sce

#include "strategy/schedule/catalogue.h"

#include <algorithm>
#include <array>

#include "strategy/ir/binding.h"
#include "strategy/schedule/communication.h"
#include "strategy/schedule/resolve.h"
#include "strategy/schedule/typical_regions.h"

namespace sce {

std::optional<Scheduler> SchedulerFor(const Region& region) {
  if (std::holds_alternative<MapRegion>(region)) return MapScheduler();
  if (const auto* row = std::get_if<RowRegion>(&region))
    return row->column_terms.empty() ? RowScheduler() : ColumnSumScheduler();
  if (std::holds_alternative<ScanRegion>(region)) return ScanScheduler();
  if (std::holds_alternative<WindowRegion>(region)) return WindowScheduler();
  if (std::holds_alternative<ContractRegion>(region)) return ContractScheduler();
  if (std::holds_alternative<ConvRegion>(region)) return ConvScheduler();
  if (std::holds_alternative<AttentionRegion>(region)) return AttentionScheduler();
  if (std::holds_alternative<SegmentRegion>(region)) return SegmentScheduler();
  if (std::holds_alternative<RecurrenceRegion>(region)) return RecurrenceScheduler();
  if (std::holds_alternative<AttentionGradientRegion>(region)) return AttentionGradientScheduler();
  return std::nullopt;
}

std::vector<TechniqueSpec> TechniquesFor(const ScheduleContext& context) {
  const std::optional<Scheduler> scheduler = SchedulerFor(context.region);
  return scheduler ? scheduler->techniques(context) : std::vector<TechniqueSpec>();
}

std::vector<Genes> SeedsFor(const ScheduleContext& context) {
  const std::optional<Scheduler> scheduler = SchedulerFor(context.region);
  if (!scheduler) return {};
  if (!Varies(context.region)) return scheduler->seeds(context);
  // Those for the hints, as far as they serve the other sizes too.
  const Region bound = Bind(context.region);
  const std::vector<Buffer> buffers = Bind(context.buffers);
  std::vector<Genes> seeds;
  for (const Genes& genes : scheduler->seeds({bound, buffers, context.target, context.precision})) {
    const Resolution resolution = ResolveRegion(context, genes);
    const auto* plan = std::get_if<RegionPlan>(&resolution);
    if (plan != nullptr && std::ranges::count(seeds, plan->realised) == 0)
      seeds.push_back(plan->realised);
  }
  if (seeds.empty()) seeds.emplace_back();
  return seeds;
}

Genes FirstSeedFor(const ScheduleContext& context) {
  const std::vector<Genes> seeds = SeedsFor(context);
  return seeds.empty() ? Genes() : seeds.front();
}

std::vector<CatalogueSection> Catalogue(const Target& target) {
  std::vector<CatalogueSection> sections = {{"partition", PartitionTechniques()}};
  const Program typical = TypicalRegions();
  for (const Region& region : typical.regions) {
    sections.push_back({std::string(KindOf(region)),
                        TechniquesFor({region, typical.buffers, target, Precision::kTf32})});
    if (std::holds_alternative<RowRegion>(region)) {
      std::ranges::move(
          ColumnSumScheduler().techniques({region, typical.buffers, target, Precision::kTf32}),
          std::back_inserter(sections.back().techniques));
    }
  }
  sections.push_back({"communication", CommunicationTechniques()});
  return sections;
}

std::string_view NameOf(GeneGroup group) {
  constexpr std::array<std::string_view, 7> kNames = {"tiling",    "shared layout",     "loading",
                                                      "math unit", "work distribution", "fusion",
                                                      "algorithm"};
  return kNames.at(static_cast<size_t>(group) - static_cast<size_t>(GeneGroup::kTiling));
}

std::string_view NameOf(Bound bound) {
  constexpr std::array<std::string_view, 3> kNames = {"memory", "compute", "latency"};
  return kNames.at(static_cast<size_t>(bound));
}

}  // namespace sce

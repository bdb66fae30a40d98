// A scheduler knows the techniques of one kind of region, and turns a choice of them into a plan.
// All three of its functions are pure.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "strategy/schedule/plan.h"
#include "strategy/schedule/target.h"

namespace sce {

// The arithmetic that a region's contraction may use. It belongs to the task, not the strategy.
enum class Precision : uint8_t { kStrict, kTf32 };

struct ScheduleContext {
  const Region& region;
  std::span<const Buffer> buffers;
  const Target& target;
  Precision precision;
};

using Resolution = std::variant<RegionPlan, Refusal>;

struct Scheduler {
  // Every technique of this kind, whether it applies here or not.
  std::vector<TechniqueSpec> (*techniques)(const ScheduleContext&);
  // A few different starting points, derived from the shapes, the most promising first.
  std::vector<Genes> (*seeds)(const ScheduleContext&);
  // Takes any genes, also none and those of another shape, and repairs what cannot be done. With
  // none it gives the plain kernel that the search is measured from. Tiles, stages and splits that
  // are legal are kept even where the region is smaller than they are, so that a small shape
  // checks the code that a large one runs.
  Resolution (*resolve)(const ScheduleContext&, const Genes&);
  // Genes that may keep the region off the wide kernel, where the given ones do not, the likeliest
  // first. Null if it has no such choice.
  std::vector<Genes> (*with_more_range)(const ScheduleContext&, const Genes&) = nullptr;
};

Scheduler MapScheduler();
Scheduler RowScheduler();
Scheduler ScanScheduler();
Scheduler WindowScheduler();
Scheduler ContractScheduler();
Scheduler ConvScheduler();
Scheduler AttentionScheduler();
Scheduler SegmentScheduler();
Scheduler RecurrenceScheduler();
Scheduler AttentionGradientScheduler();
Scheduler ColumnSumScheduler();  // For rows that also have sums down their columns.

}  // namespace sce

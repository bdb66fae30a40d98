// Resolves a row region's genes into one launch or, for split rows, one for each sweep.
#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "strategy/kernels/row/column_totals.h"
#include "strategy/kernels/row/kernel.h"
#include "strategy/kernels/row/techniques.h"
#include "strategy/kernels/row/wide_lines.h"

namespace sce::row {
namespace {

std::vector<KernelPlan> PlanSweeps(const Problem& problem, const Layout& layout, bool short_stores,
                                   const Target& target, std::vector<Buffer>& buffers) {
  const std::vector<Problem> sweeps = SplitIntoSweeps(problem, buffers);
  std::vector<KernelPlan> kernels;
  for (const Problem& sweep : sweeps) {
    Layout own = layout;
    // Stores need no partial results, so their parts can be as small as one batch.
    if (sweep.passes.empty()) {
      if (short_stores) own.batch = 1;
      own.parts =
          std::max(layout.parts, CeilDiv(layout.Items(sweep).hint(), layout.team * own.batch));
    }
    // A sweep may have other accesses than the whole region, and then nothing to align.
    const std::vector<Access> accesses = ElementAccesses(sweep, buffers);
    if (own.peel_alignment > 0 && AlignmentLeader(accesses, kPosition) == nullptr) {
      own.peel_alignment = 0;
      own.width = 1;
    }
    const SweepOrder order{.backwards = layout.reverse && kernels.size() % 2 == 1,
                           .is_last = &sweep == &sweeps.back()};
    kernels.push_back(PlanKernel(sweep, own, order, target, buffers));
  }
  return kernels;
}

Resolution ResolveRows(const ScheduleContext& context, const Genes& asked) {
  GeneReader genes(asked, Techniques(context));
  const Problem problem = MakeProblem(std::get<RowRegion>(context.region), ChooseOptions(genes));
  const Layout layout = ChooseLayout(context, problem, genes);
  const bool short_stores =
      genes.KeepIf(kShortStores, layout.spread == Spread::kSplit, "it needs split rows");
  const bool totals = genes.KeepIf(
      kColumnTotals, layout.spread == Spread::kSplit && layout.columns && HasOnlyTotals(problem),
      "it needs split rows in the column form, and one pass");
  if (totals) {
    for (const Technique& implied : {kInterleaveRows, kReverseSweep, kShortStores, kWarpShuffle})
      genes.Drop(implied, "column_totals has its own way");
  }

  RegionPlan plan;
  genes.Report(plan);
  if (problem.Rows() == 0) return plan;
  std::vector<Buffer> buffers(context.buffers.begin(), context.buffers.end());
  if (totals) {
    plan.kernels = PlanColumnTotals(problem, layout, genes.Get(kColumnTotals.blocks, 2),
                                    context.target, buffers);
  } else if (layout.spread == Spread::kSplit && problem.Sweeps() > 0) {
    plan.kernels = PlanSweeps(problem, layout, short_stores, context.target, buffers);
  } else {
    plan.kernels = {PlanKernel(problem, layout, {}, context.target, buffers)};
  }
  plan.new_buffers.assign(buffers.begin() + std::ssize(context.buffers), buffers.end());

  for (const KernelPlan& kernel : plan.kernels) {
    if (kernel.blocks.hint() > std::numeric_limits<int32_t>::max()) {
      return Refusal{RefusalReason::kLaunchLimit,
                     kernel.blocks.Spelled() + " blocks: use fewer threads for each row"};
    }
    if (kernel.shared_bytes > context.target.shared_bytes_per_block) {
      return Refusal{RefusalReason::kSharedMemory,
                     std::to_string(kernel.shared_bytes) + " bytes: use fewer threads or shuffles"};
    }
  }
  return plan;
}

// The other genes go to the reduction of the wide lines.
Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  const auto& region = std::get<RowRegion>(context.region);
  const std::vector<int64_t> line_counts = LineCountsOf(region);
  if (line_counts.empty() || !IsOn(asked, kFoldLines)) return ResolveRows(context, asked);
  Genes others = asked;
  Genes own;
  own.insert(others.extract(others.find(kFoldLines.name)));
  const GeneReader reader(own, {Offer(kFoldLines, {kFoldLines.lines.Among(line_counts)})},
                          MakeGenes({kFoldLines.lines(line_counts.back())}));
  const int64_t lines = reader.Get(kFoldLines.lines);
  std::vector<Buffer> buffers(context.buffers.begin(), context.buffers.end());
  const auto [wide, merge] = WidenLines(region, lines, buffers);
  const auto resolve = [&](const Region& part, const Genes& genes) {
    Resolution resolution = ResolveRows({part, buffers, context.target, context.precision}, genes);
    if (const auto* plan = std::get_if<RegionPlan>(&resolution)) {
      buffers.insert(buffers.end(), plan->new_buffers.begin(), plan->new_buffers.end());
    }
    return resolution;
  };
  Resolution first = resolve(wide, others);
  if (std::holds_alternative<Refusal>(first)) return first;
  Resolution second = resolve(merge, MakeGenes({kRowTile.threads(256), kRowTile.threads_per_row(1),
                                                kColumnForm, kLoadsInFlight.count(8)}));
  if (std::holds_alternative<Refusal>(second)) return second;

  auto& plan = std::get<RegionPlan>(first);
  plan.kernels.push_back(std::get<RegionPlan>(second).kernels.at(0));
  plan.new_buffers.assign(buffers.begin() + std::ssize(context.buffers), buffers.end());
  plan.realised = With(plan.realised, reader.genes());
  std::ranges::move(reader.Repairs(), std::back_inserter(plan.repairs));
  return first;
}

}  // namespace
}  // namespace sce::row

namespace sce {

Scheduler RowScheduler() { return {row::Techniques, row::Seeds, row::Resolve}; }

}  // namespace sce

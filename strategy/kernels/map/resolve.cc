// Resolves a pointwise region's genes into one launch.
#include "strategy/kernels/map/map_kernels.h"
#include "strategy/kernels/map/techniques.h"
#include "strategy/schedule/gene_reader.h"

namespace sce {
namespace map {
namespace {

// Beyond this a thread's operands no longer fit its registers.
constexpr int kMostElementsPerThread = 32;

Genes Defaults(const ScheduleContext& context) {
  return MakeGenes({kTile.threads(256), kTile.unroll(1), kVectorize.width(NaturalWidth(context)),
                    kPersistent.blocks_per_sm(8), kSharedTranspose.rows(64),
                    kSharedTranspose.columns(64)});
}

Choice ChoiceOf(const GeneReader& genes) {
  return {.threads = genes.Get(kTile.threads),
          .unroll = genes.Get(kTile.unroll),
          .width = genes.Get(kVectorize.width, 1),
          .streaming_loads = genes.Has(kStreamingLoads),
          .streaming_stores = genes.Has(kStreamingStores),
          .backwards = genes.Has(kReverseOrder),
          .blocks_per_sm = genes.Get(kPersistent.blocks_per_sm, 0),
          .occupancy_percent = genes.Get(kLimitOccupancy.percent, 100),
          .tile_rows = genes.Get(kSharedTranspose.rows),
          .tile_columns = genes.Get(kSharedTranspose.columns)};
}

KernelPlan ResolveFlat(const ScheduleContext& context, GeneReader& genes) {
  while (genes.Get(kTile.unroll) * genes.Get(kVectorize.width, 1) > kMostElementsPerThread) {
    genes.Set(kTile.unroll, genes.Get(kTile.unroll) / 2, "more would not fit the registers");
  }
  return FlatKernel(context, ChoiceOf(genes));
}

KernelPlan ResolveTransposing(const ScheduleContext& context, GeneReader& genes) {
  genes.Set(kTile.unroll, 1, "the transposing tile sets the steps");
  genes.Drop(kLimitOccupancy, "the transposing tile sets the occupancy");
  const Transposition transposition = *FindTransposition(context);
  while (true) {
    const Choice choice = ChoiceOf(genes);
    KernelPlan kernel = TransposingKernel(context, transposition, choice);
    if (kernel.shared_bytes <= context.target.shared_bytes_per_block &&
        choice.tile_rows * choice.tile_columns <= choice.threads * kMostElementsPerThread) {
      return kernel;
    }
    const TechniqueParameter& side =
        choice.tile_rows >= choice.tile_columns ? kSharedTranspose.rows : kSharedTranspose.columns;
    genes.Set(side, genes.Get(side) / 2, "a larger tile would not fit a block");
  }
}

Resolution ResolveMap(const ScheduleContext& context, const Genes& asked) {
  GeneReader genes(asked, Techniques(context), Defaults(context));
  RegionPlan plan;
  plan.kernels = {genes.Has(kSharedTranspose) ? ResolveTransposing(context, genes)
                                              : ResolveFlat(context, genes)};
  genes.Report(plan);
  return plan;
}

}  // namespace
}  // namespace map

Scheduler MapScheduler() { return {map::Techniques, map::Seeds, map::ResolveMap}; }

}  // namespace sce

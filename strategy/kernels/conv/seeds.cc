// Starting points for a convolution, ranked by the cycles that each tile would take.
#include <algorithm>
#include <set>

#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/conv/halo_conv.h"
#include "strategy/kernels/conv/regrouped_input.h"
#include "strategy/kernels/conv/stride_phases.h"
#include "strategy/kernels/conv/techniques.h"
#include "strategy/kernels/conv/two_steps.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/raised_input.h"
#include "strategy/kernels/matmul/seed_ranking.h"

namespace sce::tensor {
namespace {

// The heights and widths of fold_outputs that leave fewer matrix rows empty than 1 by 1 does.
std::vector<std::pair<int64_t, int64_t>> UsefulOutputGroups(const ConvRegion& conv) {
  std::vector<std::pair<int64_t, int64_t>> groups = {{1, 1}};
  if (conv.out_channels / conv.groups >= 128) return groups;
  for (const int64_t count : {2, 4, 8}) {
    if (conv.out_channels * count > 192) break;
    if (conv.axes[1].output >= count) groups.emplace_back(count, 1);
    if (count <= 4) groups.emplace_back(1, count);
    if (count == 4 && conv.axes[1].output > 1) groups.emplace_back(2, 2);
  }
  return groups;
}

bool WritesLongRows(const HaloConv& fit) {
  return std::min(fit.tile.extent[2], fit.choices.run_length) * fit.layout.axes[2].phases >= 96;
}

}  // namespace

std::vector<Genes> ImplicitSeeds(const ScheduleContext& context) {
  const auto& conv = std::get<ConvRegion>(context.region);
  if (TwoSteps::AreNeeded(conv)) return ImplicitSeeds(TwoSteps(context).First());
  const auto boxed = context.target.HasWgmma() ? AsPatchProduct(conv) : std::nullopt;
  return boxed ? ContractionSeeds(context, boxed->product, boxed->maps)
               : ContractionSeeds(context, AsContraction(conv));
}

std::vector<Genes> ConvSeeds(const ScheduleContext& context) {
  struct Shape {
    int64_t rows;
    int consumers;
    int64_t columns;
  };
  constexpr Shape kShapes[] = {{128, 2, 256}, {64, 2, 256}, {64, 1, 256},
                               {128, 2, 128}, {64, 2, 128}, {64, 1, 128}};
  const ConvRegion conv = WithMergedAxes(std::get<ConvRegion>(context.region));
  const std::vector<TechniqueSpec> catalogue = HaloTechniques(context);
  const ConvRegion laid_out = AsLaidOut(conv, {.bytes = AvoidsHalf(context)});
  SeedRanking ranking;
  const auto offer = [&](const Shape& shape, Genes asked) {
    GeneReader genes(std::move(asked), catalogue);
    const auto fit = FitHaloConv(context, laid_out, ResolveHaloChoices(conv, genes));
    if (!fit) return;
    if (!TwoSteps::AreNeeded(conv) && WritesLongRows(*fit))
      genes.Set(kStoreRows.align, conv.axes[2].output % 32 != 0);
    ranking.Offer({shape.rows, shape.consumers, shape.columns, genes.Has(kFoldOutputs)},
                  fit->cycles, genes.genes());
  };
  Genes common = MakeGenes({kHaloTile.min_width(32), kResidentWeights, kDynamicTiles,
                            kUnrollWidthTaps, kSkipEmptyPhases, kAlignPhases.width(1)});
  // For a bias alone, the arithmetic had better stay between the stores.
  if (Collect(conv.stores[0].value, Op::kLoad).size() > 1) SwitchOn(common, {kEarlyEpilogue});
  for (const Shape& shape : HaloApplies(context) ? std::span(kShapes) : std::span<const Shape>()) {
    Genes cores = TensorCoreSeed(context.target, shape.consumers, 2, 3);
    cores.insert(common.begin(), common.end());
    for (const auto& [height, width] : UsefulOutputGroups(conv)) {
      for (const int64_t channels : StageChannels(conv)) {
        for (const int64_t run : std::set{shape.columns, int64_t{128}, int64_t{64}}) {
          offer(shape, With(cores, {kHaloTile.rows(shape.rows), kHaloTile.columns(shape.columns),
                                    kHaloTile.run(run), kChannelStage.channels(channels),
                                    kFoldOutputs.height(height), kFoldOutputs.width(width)}));
        }
      }
    }
  }
  std::vector<Genes> seeds = ranking.Best(6);
  // With too few tiles to fill the chip, only the implicit product can split the depth.
  std::vector<Genes> implicit = ImplicitSeeds(context);
  if (seeds.empty()) {
    seeds = implicit;
  } else if (HasChannelsLast(conv) && IsOn(implicit.front(), kDirectCopy)) {
    // It copies an input that has its channels last as it lies.
    std::erase_if(implicit, [](const Genes& genes) { return !IsOn(genes, kDirectCopy); });
    implicit.resize(std::min<size_t>(implicit.size(), 6));
    seeds.insert(seeds.begin(), implicit.begin(), implicit.end());
  } else if (IsOn(implicit.front(), kSplitK)) {
    constexpr int64_t kManyWays = 8;
    const bool first =
        implicit.front().at(std::string(kSplitK.name)).at(std::string(kSplitK.ways.name)) >=
        kManyWays;
    seeds.insert(seeds.begin() + (first ? 0 : 1), implicit.front());
  }
  if (RegroupingApplies(context)) {
    const std::vector<Genes> regrouped = RegroupedSeeds(context);
    seeds.insert(seeds.begin(), regrouped.begin(), regrouped.end());
  }
  if (PhasesApply(context)) {
    const std::vector<Genes> phases = PhaseSeeds(context);
    seeds.insert(seeds.begin(), phases.begin(), phases.end());
  }
  return WithSomeRaised(context, seeds);
}

}  // namespace sce::tensor

// A convolution runs on halo tiles where it can, and else as an implicit matrix product.
#include <algorithm>

#include "strategy/kernels/conv/conv_epilogue.h"
#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/conv/halo_conv.h"
#include "strategy/kernels/conv/regrouped_input.h"
#include "strategy/kernels/conv/stride_phases.h"
#include "strategy/kernels/conv/techniques.h"
#include "strategy/kernels/conv/two_steps.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/raised_input.h"

namespace sce::tensor {

HaloChoices ResolveHaloChoices(const ConvRegion& conv, GeneReader& genes) {
  const int columns = genes.Get(kHaloTile.columns);
  const int run = std::min(genes.Get(kHaloTile.run), columns);
  genes.Set(kHaloTile.run, run, "the tile is narrower");
  if (genes.Get(kHaloTile.rows) == 128)
    genes.Set(kWarpSpecialization.consumers, 2, "each takes 64 rows");
  Triple fold = {1, genes.Get(kFoldOutputs.height, 1), genes.Get(kFoldOutputs.width, 1)};
  if (conv.depthwise || (conv.pool && !MakeConvLayout(conv, {.fold = fold, .stage_channels = 1})))
    fold = {1, 1, 1};
  genes.KeepIf(kFoldOutputs, fold != Triple{1, 1, 1});
  const int channels =
      genes.Get(kChannelStage.channels, static_cast<int>(StageChannels(conv).front()));
  genes.Set(kChannelStage.channels, channels);
  Roles roles = ResolveRoles(genes, columns / 2);
  if (4 % MakeGridAxis(conv.axes[2], conv.transposed, fold[2], false).phases != 0) {
    genes.Drop(kStoreRows, "the width's phases do not divide four rows");
  }
  const Store* folded = CombiningStore(conv.stores);
  if (TwoSteps::AreNeeded(conv) ||
      (folded != nullptr && (conv.stores.size() == 1 || !ReducesByChannel(*folded)))) {
    genes.Drop(kStoreRows, "the results are folded");
  }
  constexpr int64_t kPartialBytes = 256;  // See conv_rows.cuh.
  if (conv.rows) roles.staging_bytes += kPartialBytes;
  if (genes.Has(kStoreRows)) roles.staging_bytes = 16 * (run + 8);
  const int aligned_axes = genes.Has(kAlignPhases) ? 2 + genes.Get(kAlignPhases.width) : 0;
  return {.layout = {fold, genes.Has(kUnrollWidthTaps), channels, aligned_axes},
          .roles = roles,
          .row_blocks = genes.Get(kHaloTile.rows) / 64,
          .runs = columns / run,
          .run_length = run,
          .min_width = genes.Get(kHaloTile.min_width),
          .input_slots = genes.Get(kMultiStage.stages, 2),
          .resident_weights = genes.Has(kResidentWeights),
          .skip_empty_rows = genes.Has(kSkipEmptyPhases),
          .early_epilogue = genes.Has(kEarlyEpilogue),
          .streaming_stores = genes.Has(kStreamingStores),
          .store_rows = genes.Has(kStoreRows),
          .align_lines = genes.Get(kStoreRows.align, 0) != 0};
}

namespace {

// The packed weights have zeros where no tap is, and a zero times an infinity would spread NaN. So
// the kernel that stands by multiplies only real taps, in float32.
void AddStandby(const ScheduleContext& context, PlanBuilder& builder) {
  const auto& conv = std::get<ConvRegion>(context.region);
  const ContractRegion product = AsContraction(conv);
  ClearReductionForStandby(context, conv.stores, builder);
  const int64_t rows = product.m.hint();
  const int64_t tile_m = rows <= 16 ? 16 : rows <= 32 ? 32 : rows <= 64 ? 64 : 128;
  builder.plan.kernels.push_back(ScalarMatmulKernel({context, product, 1, product.stores, 0},
                                                    tile_m, 64, true, builder.Flags()));
}

OperandFormat ResolveHaloFormat(const ScheduleContext& context, GeneReader& genes) {
  if (AvoidsHalf(context)) genes.Add(kTf32Halo, "the input is an exponential");
  if (!genes.Has(kTf32Halo))
    return ResolveFormat(context, std::get<ConvRegion>(context.region).operand_type, genes);
  genes.Add(kWgmma, "tf32_halo needs it");
  for (const Technique& idle : {kHalfOperands, Technique(kRaisedInput)})
    genes.Drop(idle, "tf32_halo takes its place");
  return {.bytes = true};
}

Resolution ResolveHalo(const ScheduleContext& context, const Genes& asked) {
  const auto& given = std::get<ConvRegion>(context.region);
  const ConvRegion conv = WithMergedAxes(given);
  PlanBuilder builder(context);
  GeneReader genes(asked, HaloTechniques(context));
  genes.Add(kTensorCores);
  const OperandFormat format = ResolveHaloFormat(context, genes);
  const std::optional<HaloConv> fit =
      FitHaloConv(context, AsLaidOut(conv, format), ResolveHaloChoices(conv, genes));
  if (!fit)
    return Refusal{RefusalReason::kSharedMemory, "no tile with its halo fits in shared memory"};
  if (!fit->choices.resident_weights) genes.Drop(kResidentWeights, "they do not fit");
  genes.Set(kMultiStage.stages, fit->choices.input_slots, "shared memory runs out");

  ConvRegion raised = conv;
  Expr& input = raised.depthwise ? raised.depthwise->value : raised.input;
  const int bits = genes.Get(kRaisedInput.bits, 0);
  std::optional<TwoSteps> steps;
  if (TwoSteps::AreNeeded(conv)) {
    steps.emplace(context).AddStandbyBuffer(builder);
    Raise(bits, input, raised.pool ? raised.pool->value : raised.rows.value().value);
  } else {
    Raise(bits, input, raised.stores);
  }
  AddHaloKernels(context, raised, *fit, format, builder.AddJobCounter(genes), builder);
  AddStandby(steps ? steps->First() : context, builder);
  if (auto refusal = steps ? steps->AddSecondAsStandby(builder) : std::nullopt) return *refusal;
  genes.Report(builder.plan);
  return std::move(builder.plan);
}

Resolution ResolveConv(const ScheduleContext& context, const Genes& asked) {
  if (IsOn(asked, kRegroupInput) && RegroupingApplies(context))
    return ResolveRegrouped(context, asked);
  if (IsOn(asked, kSplitPhases) && PhasesApply(context)) return ResolvePhases(context, asked);
  if (HaloApplies(context) && IsOn(asked, kHaloTile) && !IsOn(asked, kSplitProducts))
    return ResolveHalo(context, asked);
  const auto& conv = std::get<ConvRegion>(context.region);
  if (TwoSteps::AreNeeded(conv)) return TwoSteps(context).Resolve(asked);
  if (AvoidsHalf(context) && IsOn(asked, kTensorCores))
    return ResolveContraction(context, AsContraction(conv), With(asked, {kSplitProducts.terms(3)}));
  if (auto plan = ResolveMapped(context, AsPatchProduct(conv), asked)) return *std::move(plan);
  return ResolveContraction(context, AsContraction(conv), asked);
}

std::vector<Genes> ConvWithMoreRange(const ScheduleContext& context, const Genes& genes) {
  const Genes split = With(ImplicitSeeds(context).front(), {kSplitProducts.terms(3)});
  const auto has_halo = [](const Genes& each) { return IsOn(each, kHaloTile); };
  const std::vector<Genes> bases = has_halo(genes) ? std::vector{genes} : ConvSeeds(context);
  const auto halo = std::ranges::find_if(bases, has_halo);
  if (halo == bases.end()) return {split};
  return {With(*halo, {kTf32Halo}), With(*halo, {kRaisedInput.bits(12)}), split,
          With(*halo, {kRaisedInput.bits(8)})};
}

}  // namespace
}  // namespace sce::tensor

namespace sce {

Scheduler ConvScheduler() {
  return {tensor::ConvTechniques, tensor::ConvSeeds, tensor::ResolveConv,
          tensor::ConvWithMoreRange};
}

}  // namespace sce

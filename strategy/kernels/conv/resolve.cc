// A convolution runs on halo tiles where it can, and else as an implicit matrix product.
#include <algorithm>
#include <set>

#include "strategy/kernels/conv/conv_epilogue.h"
#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/conv/halo_conv.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/folds.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/seed_ranking.h"
#include "strategy/schedule/snap.h"

namespace sce::tensor {
namespace {

const ConvRegion& ConvOf(const ScheduleContext& context) {
  return std::get<ConvRegion>(context.region);
}

bool HaloApplies(const ScheduleContext& context) {
  const DType type = ConvOf(context).operand_type;
  return TensorCoresTake(context.target, type) &&
         (type != DType::kF32 || context.precision == Precision::kTf32);
}

std::vector<int64_t> StageChannels(const ConvRegion& conv) {
  if (conv.in_channels < 8) return {conv.in_channels};
  std::vector<int64_t> channels = {8};
  while (channels.back() < std::min<int64_t>(64, conv.in_channels))
    channels.push_back(2 * channels.back());
  return channels;
}

std::vector<TechniqueSpec> HaloTechniques(const ScheduleContext& context) {
  const ConvRegion& conv = ConvOf(context);
  const bool halo = HaloApplies(context);
  const int64_t group_outputs = conv.out_channels / conv.groups;
  return {
      {.name = "halo_tile",
       .group = GeneGroup::kTiling,
       .relieves = Bound::kMemory,
       .summary = "Converts a tile of the input and its halo to channels-last 16-bit planes in "
                  "shared memory once, and reads every tap and stride phase from there. A tile has "
                  "`rows` outputs; a consumer takes `columns` positions in runs of `run`.",
       .condition = "tensor cores, outside the strict class",
       .parameters = {{"rows", {64, 128}},
                      {"columns", {64, 128, 256}},
                      {"run", {64, 128, 256}},
                      {"min_width", {8, 32, 64, 128, 256}}},
       .applies = halo},
      {.name = "channel_stage",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kLatency,
       .summary = "How many input channels one stage of the ring holds.",
       .condition = "halo_tile",
       .parameters = {{"channels", StageChannels(conv)}},
       .applies = halo},
      {.name = "resident_weights",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kMemory,
       .summary = "Keeps all weights in shared memory instead of streaming them for every tile.",
       .condition = "halo_tile, and weights that fit",
       .applies = halo},
      {.name = "store_rows",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Writes each output row of a tile without a break, and with align=1 in whole "
                  "cache lines, instead of 32 positions of every channel at a time.",
       .condition = "halo_tile, with 1, 2 or 4 outputs along the width for each position",
       .parameters = {{"align", {0, 1}}},
       .applies = halo},
      {.name = "unroll_width_taps",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kCompute,
       .summary = "Stores the taps along a row as if they were channels, to fill the depth.",
       .condition = "halo_tile, and few input channels",
       .applies = halo && conv.in_channels < 8},
      {.name = "fold_outputs",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kCompute,
       .summary = "Treats neighbouring outputs as more channels, to fill the rows.",
       .condition = "halo_tile, and few output channels",
       .parameters = {{"height", {1, 2, 4, 8}}, {"width", {1, 2, 4}}},
       .applies = halo && group_outputs < 128},
      {.name = "skip_empty_phases",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kCompute,
       .summary = "Does not multiply for stride phases that no tap reaches.",
       .condition = "halo_tile, and a transposed convolution",
       .applies = halo && conv.transposed},
  };
}

std::vector<TechniqueSpec> ConvTechniques(const ScheduleContext& context) {
  std::vector<TechniqueSpec> specs = HaloTechniques(context);
  for (TechniqueSpec& spec : ContractionTechniques(context, AsContraction(ConvOf(context)))) {
    spec.required = spec.required && !HaloApplies(context);
    specs.push_back(std::move(spec));
  }
  return specs;
}

// Reads the choices from snapped genes, repairing those that do not go together.
HaloChoices ResolveHaloChoices(const ConvRegion& conv, Genes& genes, PlanBuilder& builder) {
  const auto tile = [&](const char* parameter) {
    return ParameterOr(genes, "halo_tile", parameter, 0);
  };
  builder.Set(genes, "halo_tile", "run", std::min(tile("run"), tile("columns")),
              "the tile is narrower");
  if (tile("rows") == 128)
    builder.Set(genes, "warp_specialization", "consumers", 2, "each takes 64 rows");
  const Triple fold = {1, ParameterOr(genes, "fold_outputs", "height", 1),
                       ParameterOr(genes, "fold_outputs", "width", 1)};
  if (fold == Triple{1, 1, 1}) genes.erase("fold_outputs");
  const int64_t channels =
      ParameterOr(genes, "channel_stage", "channels", StageChannels(conv).front());
  genes["channel_stage"]["channels"] = channels;
  Roles roles = builder.ResolveRoles(genes, static_cast<int>(tile("columns") / 2));
  if (4 % MakeGridAxis(conv.axes[2], conv.transposed, fold[2], false).phases != 0) {
    builder.Drop(genes, "store_rows", "the width's phases do not divide four rows");
  }
  const Store* folded = CombiningStore(conv.stores);
  if (folded != nullptr && (conv.stores.size() == 1 || !FoldsByChannel(*folded))) {
    builder.Drop(genes, "store_rows", "the results are folded");
  }
  if (genes.contains("store_rows")) roles.staging_bytes = 16 * (tile("run") + 8);
  return {.layout = {fold, genes.contains("unroll_width_taps"), channels},
          .roles = roles,
          .row_blocks = tile("rows") / 64,
          .runs = tile("columns") / tile("run"),
          .run_length = tile("run"),
          .min_width = tile("min_width"),
          .input_slots = ParameterOr(genes, "multi_stage", "stages", 2),
          .resident_weights = genes.contains("resident_weights"),
          .skip_empty_rows = genes.contains("skip_empty_phases"),
          .streaming_stores = genes.contains("streaming_stores"),
          .store_rows = genes.contains("store_rows"),
          .align_lines = ParameterOr(genes, "store_rows", "align", 0) != 0};
}

Resolution ResolveConv(const ScheduleContext& context, const Genes& asked) {
  const ContractRegion product = AsContraction(ConvOf(context));
  if (!HaloApplies(context) || !asked.contains("halo_tile")) {
    return ResolveContraction(context, product, asked);
  }
  const ConvRegion conv = WithMergedAxes(ConvOf(context));
  PlanBuilder builder(context);
  std::vector<TechniqueSpec> specs = HaloTechniques(context);
  std::ranges::move(TensorCoreTechniques(context, conv.operand_type), std::back_inserter(specs));
  Genes genes = SnapGenes(asked, specs, {}, builder.plan.repairs);
  genes["tensor_cores"];
  const OperandFormat format = ResolveFormat(context, conv.operand_type, genes);
  const std::optional<HaloConv> fit =
      FitHaloConv(context, conv, ResolveHaloChoices(conv, genes, builder));
  if (!fit)
    return Refusal{RefusalReason::kSharedMemory, "no tile with its halo fits in shared memory"};
  if (!fit->choices.resident_weights) builder.Drop(genes, "resident_weights", "they do not fit");
  builder.Set(genes, "multi_stage", "stages", fit->choices.input_slots, "shared memory runs out");

  AddHaloKernels(context, conv, *fit, format, builder.AddJobCounter(genes), builder);
  ClearFoldForStandby(context, conv.stores, builder);
  // The packed weights have zeros where no tap is, and a zero times an infinity would spread NaN.
  // So the kernel that stands by multiplies only real taps, in float32.
  const int64_t tile_m = product.m <= 16 ? 16 : product.m <= 32 ? 32 : product.m <= 64 ? 64 : 128;
  builder.plan.kernels.push_back(ScalarMatmulKernel({context, product, 1, product.stores, 0},
                                                    tile_m, 64, true, builder.Flags()));
  builder.plan.realised = genes;
  return std::move(builder.plan);
}

// Folds that leave fewer matrix rows empty than no fold does.
std::vector<Parameters> UsefulFolds(const ConvRegion& conv) {
  std::vector<Parameters> folds = {{{"height", 1}, {"width", 1}}};
  if (conv.out_channels / conv.groups >= 128) return folds;
  for (const int64_t fold : {2, 4, 8}) {
    if (conv.out_channels * fold > 192) break;
    if (conv.axes[1].output >= fold) folds.push_back({{"height", fold}, {"width", 1}});
    if (fold <= 4) folds.push_back({{"height", 1}, {"width", fold}});
  }
  return folds;
}

bool WritesLongRows(const HaloConv& fit) {
  return std::min(fit.tile.extent[2], fit.choices.run_length) * fit.layout.axes[2].phases >= 96;
}

std::vector<Genes> ConvSeeds(const ScheduleContext& context) {
  struct Shape {
    int64_t rows;
    int consumers;
    int64_t columns;
  };
  constexpr Shape kShapes[] = {{128, 2, 256}, {64, 2, 256}, {64, 1, 256},
                               {128, 2, 128}, {64, 2, 128}, {64, 1, 128}};
  const ConvRegion conv = WithMergedAxes(ConvOf(context));
  SeedRanking ranking;
  for (const Shape& shape : HaloApplies(context) ? std::span(kShapes) : std::span<const Shape>()) {
    for (const Parameters& fold : UsefulFolds(conv)) {
      for (const int64_t channels : StageChannels(conv)) {
        for (const int64_t run : std::set{shape.columns, int64_t{128}, int64_t{64}}) {
          Genes genes = TensorCoreSeed(context.target, shape.consumers, 2, 3);
          genes["halo_tile"] = {
              {"rows", shape.rows}, {"columns", shape.columns}, {"run", run}, {"min_width", 32}};
          genes["channel_stage"]["channels"] = channels;
          genes["fold_outputs"] = fold;
          genes["resident_weights"];
          genes["dynamic_tiles"];
          if (conv.in_channels < 8) genes["unroll_width_taps"];
          if (conv.transposed) genes["skip_empty_phases"];
          PlanBuilder unused(context);
          const auto fit = FitHaloConv(context, conv, ResolveHaloChoices(conv, genes, unused));
          if (!fit) continue;
          if (WritesLongRows(*fit)) genes["store_rows"]["align"] = conv.axes[2].output % 32 != 0;
          ranking.Offer(
              {shape.rows, shape.consumers, shape.columns, genes.contains("fold_outputs")},
              fit->cycles, genes);
        }
      }
    }
  }
  std::vector<Genes> seeds = ranking.Best(6);
  // With too few tiles to fill the chip, only the implicit product can split the depth.
  std::vector<Genes> implicit = ContractionSeeds(context, AsContraction(ConvOf(context)));
  if (seeds.empty()) return implicit;
  if (implicit.front().contains("split_k")) seeds.push_back(implicit.front());
  return seeds;
}

}  // namespace
}  // namespace sce::tensor

namespace sce {

Scheduler ConvScheduler() {
  return {tensor::ConvTechniques, tensor::ConvSeeds, tensor::ResolveConv};
}

}  // namespace sce

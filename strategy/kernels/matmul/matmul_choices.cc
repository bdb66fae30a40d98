#include "strategy/kernels/matmul/matmul_choices.h"

#include <algorithm>
#include <bit>

namespace sce::tensor {
namespace {

// Fits the tile to the instructions and the registers, and the ring to shared memory.
TensorMatmulChoices ResolveTile(const Target& target, const OperandFormat& format, bool second_sums,
                                Genes& genes, PlanBuilder& builder) {
  const auto tile = [&](const char* side) { return ParameterOr(genes, "block_tile", side, 0); };
  const auto set_tile = [&](const char* side, int64_t extent, const char* why) {
    builder.Set(genes, "block_tile", side, extent, why);
  };
  set_tile("m", std::max<int64_t>(64, std::bit_floor<uint64_t>(tile("m"))), "tensor cores need it");
  set_tile("n", std::max<int64_t>(64, tile("n")), "tensor cores need it");
  const int64_t consumers =
      tile("m") == 64 ? 1 : ParameterOr(genes, "warp_specialization", "consumers", 2);
  builder.Set(genes, "warp_specialization", "consumers", consumers, "each takes 64 rows");
  const int64_t copies = second_sums || format.terms > 1 ? 2 : 1;
  const auto registers = [&] { return copies * tile("m") * tile("n") / (128 * consumers); };
  const auto shrink = [&](const char* why) {
    if (tile("m") > tile("n") && tile("m") > 64 * consumers) {
      set_tile("m", tile("m") / 2, why);
    } else {
      set_tile("n", tile("n") - 64, why);
    }
  };
  while (registers() > 128) shrink("registers run out");
  Roles roles = builder.ResolveRoles(genes, static_cast<int>(registers()));
  const auto stages_that_fit = [&] {
    return (roles.SharedBudget(target) - roles.FixedSharedBytes()) /
           ((tile("m") + tile("n")) / kPanelSide * kPanelBytes);
  };
  while (stages_that_fit() < 2) shrink("shared memory runs out");
  roles.sum_registers = static_cast<int>(registers());
  const int64_t stages =
      std::min(ParameterOr(genes, "multi_stage", "stages", 2), stages_that_fit());
  builder.Set(genes, "multi_stage", "stages", stages, "shared memory runs out");
  return {
      .format = format, .roles = roles, .tile_m = tile("m"), .tile_n = tile("n"), .stages = stages};
}

}  // namespace

TensorMatmulChoices ResolveMatmulChoices(const ScheduleContext& context, DType operand_type,
                                         bool second_sums, Genes& genes, PlanBuilder& builder) {
  builder.Drop(genes, "padded_tiles", "panels are swizzled instead");
  genes["swizzled_panels"];
  if (genes.contains("direct_copy")) {
    for (const char* name : {"pack_a", "pack_b", "prefetch_panels"}) {
      builder.Drop(genes, name, "direct_copy takes its place");
    }
  }
  const bool direct = genes.contains("direct_copy");
  const bool pack_b = genes.contains("pack_b");
  if ((genes.contains("pack_a") && pack_b) || (direct && genes.contains("bulk_copy"))) {
    builder.Set(genes, "warp_specialization", "producers", 1, "there is nothing to convert");
    builder.Drop(genes, "prefetch_panels", "there is nothing to convert");
  }
  TensorMatmulChoices choices = ResolveTile(
      context.target, ResolveFormat(context, operand_type, genes), second_sums, genes, builder);
  if (!choices.roles.bulk_copy) builder.Drop(genes, "cluster_pair", "it needs bulk_copy");
  if (!pack_b && !direct && choices.tile_n % 128 != 0) {
    builder.Drop(genes, "cluster_pair", "the panels do not halve");
  }
  choices.cluster_blocks = genes.contains("cluster_pair") ? 2 : 1;
  choices.persistent = genes.contains("persistent_tiles");
  if (!choices.persistent || choices.cluster_blocks > 1) {
    builder.Drop(genes, "dynamic_tiles", "it needs persistent_tiles, and no cluster");
  }
  choices.band_tiles = ParameterOr(genes, "block_swizzle", "band", 1);
  choices.streaming_stores = genes.contains("streaming_stores");
  choices.skip_masked_tiles = genes.contains("skip_masked_tiles");
  choices.direct_copy = direct;
  choices.prefetch_panels = ParameterOr(genes, "prefetch_panels", "ahead", 0);
  if (choices.format.check_range) choices.out_of_range = builder.Flags();
  return choices;
}

void AddPacking(const MatmulJob& job, bool pack_a, bool pack_b, TensorMatmulChoices& choices,
                PlanBuilder& builder) {
  if (!pack_a && !pack_b) return;
  const auto packed = [&](const char* name, bool first) {
    const MatmulOperand operand(job.context, job.product, first);
    return builder.AddBuffer(name, BufferRole::kScratch, DType::kI16,
                             PackedElements(operand, choices.format));
  };
  if (pack_a) choices.packed_a = packed("packed_a", true);
  if (pack_b) choices.packed_b = packed("packed_b", false);
  builder.plan.kernels.push_back(PackKernel(job, choices));
}

TensorMatmulChoices WideChoices(const Target& target, int out_of_range) {
  return {.format = {.bfloat16 = true, .terms = 3},
          .roles = {.wgmma = target.HasWgmma(), .producers = 2, .sum_registers = 64},
          .tile_m = 128,
          .tile_n = 128,
          .stages = 2,
          .band_tiles = 8,
          .out_of_range = out_of_range,
          .only_if_out_of_range = true};
}

}  // namespace sce::tensor

#include "strategy/kernels/matmul/matmul_choices.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace sce::tensor {
namespace {

bool CopiesDirectly(const GeneReader& genes) {
  return genes.Has(kDirectCopy) || genes.Has(kTf32Operands);
}

// Fits the tile to the instructions and the registers, and the ring to shared memory.
TensorMatmulChoices ResolveTile(const Target& target, const OperandFormat& format, bool second_sums,
                                bool gated, GeneReader& genes) {
  const auto m = [&] { return genes.Get(kBlockTile.m); };
  const auto n = [&] { return genes.Get(kBlockTile.n); };
  genes.Set(kBlockTile.m, std::max(64, m()), "tensor cores need it");
  const int least_n = gated ? 128 : 64;
  genes.Set(kBlockTile.n, std::max(least_n, n() - n() % least_n), "tensor cores need it");
  const bool ping_pong = genes.KeepIf(kPingPong, genes.Has(kWgmma), "it needs wgmma");
  const int64_t groups = ping_pong   ? 2
                         : m() == 64 ? 1
                                     : genes.Get(kWarpSpecialization.consumers, 2);
  genes.Set(kWarpSpecialization.consumers, groups,
            ping_pong ? "two take turns" : "each takes 64 rows");
  const int64_t consumers = ping_pong ? 1 : groups;  // Of one tile.
  // A loader that only starts bulk copies can give most of its registers away.
  const bool spare =
      CopiesDirectly(genes) && genes.Has(kBulkCopy) && genes.Has(kWgmma) && groups == 2;
  if (!spare) genes.Set(kBlockTile.m, std::bit_floor<unsigned>(m()), "tensor cores need it");
  const int64_t most_registers = spare ? 192 : 128;
  const int64_t copies = second_sums || format.terms > 1 ? 2 : 1;
  const auto sums = [&] { return CeilDiv(m(), kPanelSide * consumers) * n() / 2; };
  const auto shrink = [&](const char* why) {
    if ((m() > n() && m() > 64 * consumers) || n() == least_n) {
      genes.Set(kBlockTile.m, std::bit_floor<unsigned>(m() - 1), why);
    } else {
      genes.Set(kBlockTile.n, n() - least_n, why);
    }
  };
  while (copies * sums() > most_registers) shrink("registers run out");
  const bool holds = genes.KeepIf(kPrefetchEpilogue, copies * sums() + sums() / 2 <= most_registers,
                                  "registers run out");
  if (holds) genes.Add(kRolledEpilogue, "prefetch_epilogue needs it");
  const auto registers = [&] {
    const int64_t wanted = copies * sums() + (holds ? sums() / 2 : 0);
    return spare && genes.Has(kRolledEpilogue) ? most_registers : wanted;
  };
  Roles roles = ResolveRoles(genes, static_cast<int>(registers()));
  const auto stages_that_fit = [&] {
    return (roles.SharedBudget(target) - roles.FixedSharedBytes()) /
           ((m() + n()) / kPanelSide * kPanelBytes);
  };
  while (stages_that_fit() < 2) shrink("shared memory runs out");
  roles.sum_registers = static_cast<int>(registers());
  const int64_t stages = std::min<int64_t>(genes.Get(kMultiStage.stages, 2), stages_that_fit());
  genes.Set(kMultiStage.stages, stages, "shared memory runs out");
  return {.format = format,
          .roles = roles,
          .tile_m = m(),
          .tile_n = n(),
          .stages = stages,
          .gated = gated,
          .ping_pong = ping_pong};
}

}  // namespace

TensorMatmulChoices ResolveMatmulChoices(const ScheduleContext& context, DType operand_type,
                                         bool second_sums, GeneReader& genes, PlanBuilder& builder,
                                         bool gated) {
  genes.Drop(kPaddedTiles, "panels are swizzled instead");
  genes.Add(kSwizzledPanels);
  const bool direct = CopiesDirectly(genes);
  if (direct) genes.Drop(kPrefetchPanels, "direct_copy takes its place");
  const bool pack_b = genes.Has(kPackB);
  if ((genes.Has(kPackA) && pack_b) || (direct && genes.Has(kBulkCopy))) {
    genes.Set(kWarpSpecialization.producers, 1, "there is nothing to convert");
    genes.Drop(kPrefetchPanels, "there is nothing to convert");
  }
  TensorMatmulChoices choices = ResolveTile(
      context.target, ResolveFormat(context, operand_type, genes), second_sums, gated, genes);
  if (!choices.roles.bulk_copy) genes.Drop(kClusterPair, "it needs bulk_copy");
  if (!pack_b && !direct && choices.tile_n % 128 != 0) {
    genes.Drop(kClusterPair, "the panels do not halve");
  }
  choices.cluster_blocks = genes.Has(kClusterPair) ? 2 : 1;
  choices.persistent = genes.Has(kPersistentTiles);
  if (!choices.persistent || choices.cluster_blocks > 1) {
    genes.Drop(kDynamicTiles, "it needs persistent_tiles, and no cluster");
  }
  choices.band_tiles = genes.Get(kBlockSwizzle.band, 1);
  choices.streaming_stores = genes.Has(kStreamingStores);
  choices.skip_masked_tiles = genes.Has(kSkipMaskedTiles);
  choices.direct_copy = direct;
  choices.rolled_epilogue = genes.Has(kRolledEpilogue);
  choices.prefetch_epilogue = genes.Has(kPrefetchEpilogue);
  choices.prefetch_panels = genes.Get(kPrefetchPanels.ahead, 0);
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
  TensorMatmulChoices in_each_call = choices;
  for (const bool first : {true, false}) {
    std::optional<int>& own = first ? in_each_call.packed_a : in_each_call.packed_b;
    if (!own || choices.only_if_out_of_range ||
        !builder.CanPrepare(first ? job.product.a : job.product.b)) {
      continue;
    }
    own.reset();
    TensorMatmulChoices once = choices;
    (first ? once.packed_b : once.packed_a).reset();
    if (once.out_of_range) once.out_of_range = builder.PreparedFlags();
    KernelPlan& kernel = builder.plan.kernels.emplace_back(PackKernel(job, once));
    kernel.prepares = true;
    Expr& other = kernel.functors[first ? 1 : 0].results[0];  // It is not there yet.
    other = FloatConst(0, other->type);
  }
  if (in_each_call.packed_a || in_each_call.packed_b) {
    builder.plan.kernels.push_back(PackKernel(job, in_each_call));
  }
}

TensorMatmulChoices WideChoices(const Target& target, int out_of_range, bool is_small) {
  const int groups = is_small ? 1 : 2;
  return {.format = {.bfloat16 = true, .terms = 3},
          .roles = {.wgmma = target.HasWgmma(),
                    .consumers = groups,
                    .producers = groups,
                    .sum_registers = 64},
          .tile_m = groups * kPanelSide,
          .tile_n = groups * kPanelSide,
          .stages = 2,
          .band_tiles = 8,
          .out_of_range = out_of_range,
          .only_if_out_of_range = true};
}

}  // namespace sce::tensor

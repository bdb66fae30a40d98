#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/epilogue.h"
#include "strategy/kernels/matmul/few_rows.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/matmul_choices.h"
#include "strategy/kernels/matmul/raised_input.h"
#include "strategy/kernels/matmul/resident_rows.h"

namespace sce::tensor {
namespace {

class ContractionResolver {
 public:
  ContractionResolver(const ScheduleContext& context, const ContractRegion& product,
                      const Genes& asked, const OperandMaps& maps)
      : context_(context),
        product_(product),
        builder_(context),
        genes_(asked, ContractionTechniques(context, product),
               MakeGenes({kBlockTile.m(16), kBlockTile.n(16)})),
        job_{context,
             product,
             genes_.Get(kSplitK.ways, 1),
             product.stores,
             BytesStored(context, product.stores),
             maps} {}

  Resolution Resolve() && {
    const std::optional<MapRegion> finish =
        job_.splits > 1 ? std::optional(SplitK()) : std::nullopt;
    if (genes_.Has(kTensorCores)) genes_.Drop(kTf32Fragments, "tensor_cores takes its place");
    if (genes_.Has(kTensorCores) && genes_.Has(kResidentRows)) {
      kernels().push_back(ResidentRowsKernel(job_, genes_));
    } else if (genes_.Has(kTensorCores) && genes_.Has(kWeightsInRegisters)) {
      kernels().push_back(FewRowsKernel(job_, genes_));
    } else if (genes_.Has(kTensorCores)) {
      PlanTensorCores();
    } else {
      PlanScalar();
    }
    if (finish) {
      if (const std::optional<Refusal> refusal = builder_.AddRegion(*finish)) return *refusal;
    }
    genes_.Report(builder_.plan);
    return std::move(builder_.plan);
  }

 private:
  std::vector<KernelPlan>& kernels() { return builder_.plan.kernels; }

  // Sends the sums to a buffer of partial ones, and returns the map that finishes them.
  MapRegion SplitK() {
    const Extent sums = product_.batch * product_.m * product_.n;
    const DType type = product_.a->type;
    const int partial =
        builder_.AddBuffer("partial", BufferRole::kScratch, type, sums * job_.splits);
    const Expr place = (Var(0, product_.batch) * product_.m + Var(1, product_.m)) * product_.n +
                       Var(2, product_.n);
    job_.stores = {{partial, place + Var(3, job_.splits) * sums, Input(0, type), nullptr}};
    job_.stored_bytes = static_cast<double>(sums * job_.splits * SizeOf(type));

    Expr total = Load(partial, type, place);
    for (int64_t split = 1; split < job_.splits; ++split) {
      total = total + Load(partial, type, place + split * sums);
    }
    MapRegion finish{{product_.batch, product_.m, product_.n}, product_.stores};
    for (Store& store : finish.stores) {
      store.value = SubstituteInput(store.value, total);
      if (store.guard) store.guard = SubstituteInput(store.guard, total);
    }
    return finish;
  }

  void PlanScalar() {
    genes_.DropAllBut({kBlockTile, kPaddedTiles, kSplitK, kTf32Fragments}, "it needs tensor_cores");
    const int widest = SizeOf(product_.a->type) > 4 ? 64 : 128;
    for (const TechniqueParameter& side : {kBlockTile.m, kBlockTile.n}) {
      genes_.Set(side, std::min(genes_.Get(side), widest), "registers run out");
    }
    const bool tf32 = genes_.Has(kTf32Fragments);
    const int fewest_rows = !tf32 ? 0 : genes_.Get(kBlockTile.n) >= 32 ? 32 : 64;
    genes_.Set(kBlockTile.m, std::max(genes_.Get(kBlockTile.m), fewest_rows),
               "each warp takes eight rows");
    kernels().push_back(ScalarMatmulKernel(job_, genes_.Get(kBlockTile.m), genes_.Get(kBlockTile.n),
                                           genes_.Has(kPaddedTiles), std::nullopt, tf32));
  }

  // Whether the operands stay in 8 bits, or in 32.
  bool ResolveBytes() {
    if (genes_.Has(kTf32Operands)) {
      for (const Technique& needed : {kWgmma, kBulkCopy})
        genes_.Add(needed, "tf32_operands needs it");
      for (const Technique& idle : {kHalfOperands, Technique(kSplitProducts), kPackA, kPackB})
        genes_.Drop(idle, "tf32_operands takes its place");
      return true;
    }
    if (product_.operand_type == DType::kI8)
      genes_.Set(kByteOperands.promote, 0, "integer sums are exact");
    if (job_.maps.scales) genes_.Set(kByteOperands.promote, 1, "each block has its scale");
    if (genes_.Has(kByteOperands)) {
      genes_.Add(kDirectCopy, "byte_operands needs it");
    } else if (SizeOf(product_.operand_type) == 1) {
      genes_.Drop(kDirectCopy, "it needs byte_operands");
    }
    return genes_.Has(kByteOperands);
  }

  void ResolveDirectCopy(const MatmulOperand& operand, const Technique& packing, bool in_patches) {
    // Patches keep their tensor map beside weights that have none, such as turned ones.
    const bool lacks_map =
        job_.maps.patches && !in_patches && operand.copyable && !operand.MapStrides();
    if ((!operand.copyable || lacks_map) && !genes_.Has(kByteOperands)) {
      genes_.Add(packing, "direct_copy cannot take this operand");
      return;
    }
    genes_.Drop(packing, "direct_copy takes its place");
    if (!context_.target.HasWgmma() || !(in_patches || operand.MapStrides())) {
      genes_.Drop(kBulkCopy, "there is no tensor map for these operands");
    }
  }

  std::optional<SharedTiles> ResolveStreamK(const TensorMatmulChoices& choices) {
    const Extent tiles = TeamTiles(product_, choices);
    if (!genes_.KeepIf(kStreamK, !(tiles * product_.k).varies(), "it needs constant sizes"))
      return std::nullopt;
    const std::optional<StreamK> division = PlanStreamK(
        tiles, ResidentTeams(context_.target, choices),
        CeilDiv(product_.k,
                2 * kPanelSide / (choices.format.bytes ? SizeOf(product_.operand_type) : 2)));
    const bool alone = job_.splits == 1 && !choices.skip_masked_tiles;
    if (!genes_.KeepIf(kStreamK, choices.persistent && alone,
                       "it needs persistent_tiles, and neither split_k nor skip_masked_tiles") ||
        !genes_.KeepIf(kStreamK, division.has_value(), "there is nothing to share")) {
      return std::nullopt;
    }
    genes_.Drop(kDynamicTiles, "stream_k deals the tiles");
    const int64_t pieces = division->pieces * division->last_tiles * choices.cluster_blocks;
    constexpr int64_t kMostWarps = 8;
    return SharedTiles{
        *division,
        builder_.AddBuffer("partial_sums", BufferRole::kScratch, DType::kF32,
                           pieces * RoundUp(choices.tile_m, 2 * kPanelSide) * choices.tile_n),
        builder_.AddBuffer("partial_flags", BufferRole::kZeroed, DType::kI32, pieces * kMostWarps)};
  }

  void FitSiblings() {
    genes_.Drop(kPackB, "direct_copy takes its place");
    genes_.Drop(kPrefetchEpilogue, "siblings leave it no room");
    genes_.Add(kRolledEpilogue, "siblings need it");
  }

  void PlanTensorCores() {
    if (job_.splits > 1) genes_.Drop(kPrefetchEpilogue, "a second kernel has the epilogue");
    if (!job_.maps.parts.empty()) FitSiblings();
    const bool bytes = ResolveBytes();
    const int64_t promoted_rounds = genes_.Get(kByteOperands.promote, 0);
    if (genes_.Has(kDirectCopy)) {
      ResolveDirectCopy({context_, product_, true}, kPackA, job_.maps.patches.has_value());
      if (job_.maps.parts.empty()) ResolveDirectCopy({context_, product_, false}, kPackB, false);
    }
    TensorMatmulChoices choices = ResolveMatmulChoices(
        context_, product_.operand_type, promoted_rounds > 0, genes_, builder_, job_.maps.gated);
    choices.format.bytes = bytes;
    choices.promoted_rounds = promoted_rounds;
    const bool pack_a = genes_.Has(kPackA);
    const bool pack_b = genes_.Has(kPackB);
    if (!pack_a && !pack_b && choices.cluster_blocks == 1 && !choices.direct_copy) {
      genes_.Drop(kBulkCopy, "nothing is packed");
      genes_.Drop(kAsyncCopy, "nothing is packed");
      choices.roles.bulk_copy = false;
    }
    choices.shared_tiles = ResolveStreamK(choices);
    choices.job_counter = builder_.AddJobCounter(genes_);
    genes_.KeepIf(kRaisedInput,
                  std::holds_alternative<ContractRegion>(context_.region) && !choices.direct_copy,
                  "the input is not converted as the first operand");
    ContractRegion raised = product_;
    MatmulJob job{context_, raised, job_.splits, job_.stores, job_.stored_bytes, job_.maps};
    Raise(genes_.Get(kRaisedInput.bits, 0), raised.a, job.stores);
    AddPacking(job, pack_a, pack_b, choices, builder_);
    if (choices.direct_copy && choices.roles.bulk_copy) {
      constexpr int64_t kWordsOfAMap = 32;
      const int64_t maps = 1 + std::max<int64_t>(std::ssize(job_.maps.parts), 1);
      choices.tensor_maps =
          builder_.AddBuffer("tensor_maps", BufferRole::kScratch, DType::kI32,
                             kWordsOfAMap * maps * TensorMatmulKernel(job_, choices).blocks);
    }
    kernels().push_back(TensorMatmulKernel(job, choices));
    if (choices.out_of_range) {
      ClearReductionForStandby(context_, job_.stores, builder_);
      const bool is_small = std::max(product_.m.most(), product_.n.most()) <= kPanelSide;
      kernels().push_back(
          TensorMatmulKernel(job_, WideChoices(context_.target, *choices.out_of_range, is_small)));
    }
  }

  const ScheduleContext& context_;
  const ContractRegion& product_;
  PlanBuilder builder_;
  GeneReader genes_;
  MatmulJob job_;
};

}  // namespace

Resolution ResolveContraction(const ScheduleContext& context, const ContractRegion& product,
                              const Genes& asked) {
  if (!IsOn(asked, kTf32Operands) || ParameterOr(asked, kTf32Operands.name, "turned", 1) <= 0 ||
      !IsOn(asked, kTensorCores) || !TakesTf32(context, product))
    return ContractionResolver(context, product, asked, {}).Resolve();
  if (CombiningStore(product.stores) != nullptr)
    return ResolveContraction(context, product, With(asked, {kTf32Operands.turned(0)}));
  ContractRegion turned = product;
  lowering::TransposeProduct(turned);
  return ContractionResolver(context, turned, asked, {}).Resolve();
}

std::optional<RegionPlan> ResolveMapped(const ScheduleContext& context,
                                        const std::optional<MappedProduct>& mapped,
                                        const Genes& asked) {
  const auto heeds = [&](const Genes& genes) {
    if (mapped->maps.scales) return IsOn(genes, kTensorCores) && IsOn(genes, kByteOperands);
    if (IsOn(genes, kResidentRows)) return IsOn(genes, kTensorCores) && !mapped->maps.parts.empty();
    return IsOn(genes, kTensorCores) && IsOn(genes, kDirectCopy) && IsOn(genes, kBulkCopy);
  };
  if (!mapped || !heeds(asked) || (!mapped->maps.parts.empty() && IsOn(asked, kSplitK)))
    return std::nullopt;
  Resolution resolution =
      ContractionResolver(context, mapped->product, asked, mapped->maps).Resolve();
  auto* plan = std::get_if<RegionPlan>(&resolution);
  if (plan == nullptr || !heeds(plan->realised) ||
      (mapped->maps.picked && IsOn(plan->realised, kPackB)) ||
      (mapped->maps.rows && IsOn(plan->realised, kPackA)))
    return std::nullopt;
  return std::move(*plan);
}

}  // namespace sce::tensor

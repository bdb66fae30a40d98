// Attention runs as one kernel where a block can hold its queries, and else in two passes. Without
// tensor cores it is a product, a softmax and a product, and so is attention whose sizes vary, or
// that keeps its totals for a backward pass, unless a form that reads its source takes it.
#include <algorithm>

#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

std::optional<Refusal> AddPlainAttention(const AttentionRegion& attention, GeneReader& genes,
                                         PlanBuilder& builder) {
  if (!genes.Has(kTensorCores))
    genes.DropAllBut({kBlockTile, kPaddedTiles}, "it needs tensor_cores");
  for (const TechniqueParameter& side : {kBlockTile.m, kBlockTile.n}) {
    genes.Set(side, std::min(genes.Get(side), 128), "registers run out");
  }
  const Extent rows = attention.batch * attention.queries;
  const auto add_buffer = [&](const char* name) {
    return builder.AddBuffer(name, BufferRole::kScratch, DType::kF32, rows * attention.keys);
  };
  const int scores = add_buffer("scores");
  if (auto refusal = builder.AddRegion(ScoreProduct(attention, scores), genes.genes()))
    return refusal;
  if (!attention.has_softmax)
    return builder.AddRegion(ValueProduct(attention, scores), genes.genes());
  const int weights = add_buffer("weights");
  const Expr score =
      Load(scores, DType::kF32, Var(0, rows) * attention.keys + Var(1, attention.keys));
  RowRegion softmax =
      SoftmaxRows({rows}, attention.keys, score, weights, attention.zero_masked_rows);
  softmax.row_stores = SubstituteVarsInStores(
      attention.total_stores,
      std::array{Var(0, rows) / attention.queries, Var(0, rows) % attention.queries});
  for (Store& store : softmax.row_stores)
    store.value = LogTotal(Input(0, DType::kF32), Input(1, DType::kF32));
  if (auto refusal = builder.AddRegion(softmax)) return refusal;
  return builder.AddRegion(ValueProduct(attention, weights), genes.genes());
}

Resolution ResolveAttention(const ScheduleContext& context, const Genes& asked) {
  PlanBuilder builder(context);
  const auto& attention = std::get<AttentionRegion>(context.region);
  GeneReader genes(asked, AttentionTechniques(context),
                   MakeGenes({kBlockTile.m(16), kBlockTile.n(16)}));
  genes.KeepIf(kGroupedHeads, genes.Has(kSplitKeys), "it needs split_keys");
  genes.KeepIf(kPingPong, genes.Has(kOverlapSoftmax), "it needs overlap_softmax");
  genes.KeepIf(kScanMask, genes.Has(kOverlapSoftmax) && genes.Has(kSkipMaskedTiles),
               "it needs overlap_softmax and skip_masked_tiles");
  const bool is_direct = genes.Has(kSplitKeys) || genes.Has(kOverlapSoftmax);
  if (!genes.Has(kTensorCores) || !(attention.has_softmax || genes.Has(kOnlineSoftmax)) ||
      (!is_direct && (SizesVary(attention) || !attention.total_stores.empty()))) {
    if (auto refusal = AddPlainAttention(attention, genes, builder)) return *refusal;
  } else if (genes.Has(kSplitKeys)) {
    AddSplitAttention(context, genes, builder);
  } else if (genes.Has(kOverlapSoftmax)) {
    if (auto refusal = AddOverlappedAttention(context, genes, builder)) return *refusal;
  } else if (genes.Has(kOnlineSoftmax)) {
    genes.Drop(kTwoPassSoftmax, "online_softmax takes its place");
    AddOnlineAttention(context, genes, builder);
  } else {
    genes.Add(kTwoPassSoftmax);
    AddTwoPassAttention(context, genes, builder);
  }
  genes.Report(builder.plan);
  return std::move(builder.plan);
}

}  // namespace
}  // namespace sce::tensor

namespace sce {

Scheduler AttentionScheduler() {
  return {tensor::AttentionTechniques, tensor::AttentionSeeds, tensor::ResolveAttention};
}

}  // namespace sce

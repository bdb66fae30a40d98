// Attention runs as one kernel where a block can hold its queries, and else in two passes. Without
// tensor cores it is a product, a softmax and a product.
#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/schedule/snap.h"

namespace sce::tensor {
namespace {

const AttentionRegion& AttentionOf(const ScheduleContext& context) {
  return std::get<AttentionRegion>(context.region);
}

std::vector<TechniqueSpec> AttentionTechniques(const ScheduleContext& context) {
  const AttentionRegion& attention = AttentionOf(context);
  const bool tensor = TensorCoresTake(context.target, attention.operand_type);
  std::vector<TechniqueSpec> specs = ContractionTechniques(context, ScoreProduct(attention, 0));
  std::erase_if(specs, [](const TechniqueSpec& spec) {
    return spec.name == "split_k" || spec.name == "block_swizzle" || spec.name == "direct_copy";
  });
  constexpr int64_t kMostQueryTiles = 4096;  // Their ranges of keys live in constant memory.
  const auto spec = [&](std::string_view name) -> TechniqueSpec& {
    return *std::ranges::find(specs, name, &TechniqueSpec::name);
  };
  spec("skip_masked_tiles").applies = tensor && attention.queries <= kMostQueryTiles * kPanelSide &&
                                      !Collect(attention.score, Op::kSelect).empty();
  spec("pack_a").applies = spec("pack_b").applies = tensor;
  specs.push_back({.name = "online_softmax",
                   .group = GeneGroup::kAlgorithm,
                   .relieves = Bound::kMemory,
                   .summary =
                       "Keeps the weights on the chip: a block takes the keys chunk by chunk, and "
                       "rescales its `slice` of the output's columns as the largest score grows.",
                   .condition = "tensor cores, and a tile of queries that fits in shared memory",
                   .parameters = {{"slice", {64, 128, 192, 256}}},
                   .applies = tensor && OnlineAttentionFits(context),
                   .ptx_evidence = R"(ex2\.approx)"});
  specs.push_back(
      {.name = "two_pass_softmax",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kCompute,
       .summary = "The first product writes 16-bit weights, each tile on a scale of its own, and "
                  "the second merges the tiles as an online softmax does.",
       .condition = "tensor cores, without online_softmax",
       .applies = tensor,
       .ptx_evidence = R"(ex2\.approx)"});
  return specs;
}

std::optional<Refusal> AddPlainAttention(const AttentionRegion& attention, Genes& genes,
                                         PlanBuilder& builder) {
  for (const auto& [name, parameters] : Genes(genes)) {
    if (name != "block_tile" && name != "padded_tiles") {
      builder.Drop(genes, name, "it needs tensor_cores");
    }
  }
  for (const char* side : {"m", "n"}) {
    builder.Set(genes, "block_tile", side,
                std::min<int64_t>(ParameterOr(genes, "block_tile", side, 0), 128),
                "registers run out");
  }
  const int64_t rows = attention.batch * attention.queries;
  const auto add_buffer = [&](const char* name) {
    return builder.AddBuffer(name, BufferRole::kScratch, DType::kF32, rows * attention.keys);
  };
  const int scores = add_buffer("scores");
  const int weights = add_buffer("weights");
  const Expr score =
      Load(scores, DType::kF32, Var(0, rows) * attention.keys + Var(1, attention.keys));
  const RowRegion softmax =
      SoftmaxRows({rows}, attention.keys, score, weights, attention.zero_masked_rows);
  if (auto refusal = builder.AddRegion(ScoreProduct(attention, scores), genes)) return refusal;
  if (auto refusal = builder.AddRegion(softmax)) return refusal;
  return builder.AddRegion(ValueProduct(attention, weights), genes);
}

Resolution ResolveAttention(const ScheduleContext& context, const Genes& asked) {
  PlanBuilder builder(context);
  Genes genes = SnapGenes(asked, AttentionTechniques(context),
                          {{"block_tile", {{"m", 16}, {"n", 16}}}}, builder.plan.repairs);
  if (!genes.contains("tensor_cores")) {
    if (auto refusal = AddPlainAttention(AttentionOf(context), genes, builder)) return *refusal;
  } else if (genes.contains("online_softmax")) {
    builder.Drop(genes, "two_pass_softmax", "online_softmax takes its place");
    AddOnlineAttention(context, genes, builder);
  } else {
    genes["two_pass_softmax"];
    AddTwoPassAttention(context, genes, builder);
  }
  builder.plan.realised = genes;
  return std::move(builder.plan);
}

std::vector<Genes> AttentionSeeds(const ScheduleContext& context) {
  const AttentionRegion& attention = AttentionOf(context);
  const Genes plain = {{"block_tile", {{"m", 128}, {"n", 128}}}, {"padded_tiles", {}}};
  if (!TensorCoresTake(context.target, attention.operand_type)) return {plain};
  const auto seed = [&](int64_t m, int64_t n, int stages, const Genes& more) {
    Genes genes = TensorCoreSeed(context.target, 2, 2, stages);
    genes["block_tile"] = {{"m", m}, {"n", n}};
    for (const char* name : {"persistent_tiles", "skip_masked_tiles"}) genes[name];
    genes.insert(more.begin(), more.end());
    return std::get<RegionPlan>(ResolveAttention(context, genes)).realised;
  };
  const Parameters ahead = {{"ahead", 2}};
  const int64_t wide = attention.keys > 128 && attention.value_depth > 128 ? 256 : 128;
  std::vector<Genes> seeds = {
      seed(128, wide, 3, {{"cluster_pair", {}}, {"prefetch_panels", ahead}}),
      seed(128, wide, 3, {{"dynamic_tiles", {}}, {"prefetch_panels", ahead}}),
      seed(128, wide, 6, {{"dynamic_tiles", {}}, {"pack_a", {}}, {"pack_b", {}}})};
  // Each slice of the values computes all the scores again.
  const int64_t slices = CeilDiv(attention.value_depth, 256);
  if (OnlineAttentionFits(context)) {
    const Genes online = {
        {"online_softmax",
         {{"slice", RoundUp(CeilDiv(attention.value_depth, slices), kPanelSide)}}},
        {"dynamic_tiles", {}}};
    seeds.insert(slices > 1 ? seeds.end() : seeds.begin(),
                 {seed(128, 128, 6, online), seed(128, 64, 6, online), seed(64, 128, 6, online)});
  }
  // Split products can miss the strict limit on unlucky data; plain float32 cannot.
  if (seeds.front().contains("split_products")) seeds.push_back(plain);
  return seeds;
}

}  // namespace
}  // namespace sce::tensor

namespace sce {

Scheduler AttentionScheduler() {
  return {tensor::AttentionTechniques, tensor::AttentionSeeds, tensor::ResolveAttention};
}

}  // namespace sce

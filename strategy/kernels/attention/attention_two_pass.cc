#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/matmul/matmul_choices.h"

namespace sce::tensor {
namespace {

// Stands for the scores and weights in the products, whose functors for them are not kept.
constexpr int kAnyBuffer = 0;

void AddPasses(const ScheduleContext& context, const TensorMatmulChoices& choices,
               const GeneReader& genes, PlanBuilder& builder) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const int64_t weight_bytes = attention.batch * CeilDiv(attention.queries, kPanelSide) *
                               CeilDiv(attention.keys, kPanelSide) *
                               PackedPanelBytes(choices.format);
  const int weights =
      builder.AddBuffer("weights", BufferRole::kScratch, DType::kI16, weight_bytes / 2);
  const int summaries = builder.AddBuffer(
      "summaries", BufferRole::kScratch, DType::kF32,
      2 * attention.batch * attention.queries * CeilDiv(attention.keys, choices.tile_n));
  const auto add = [&](const char* skeleton, KernelPlan kernel,
                       std::initializer_list<const char*> unused) -> KernelPlan& {
    kernel.header = "attention/attention_two_pass.cuh";
    kernel.skeleton = skeleton;
    kernel.bindings.push_back({"summaries", summaries});
    AddSoftmax(attention, choices.tile_n, kernel);
    std::erase_if(kernel.functors,
                  [&](const Functor& functor) { return std::ranges::count(unused, functor.name); });
    return builder.plan.kernels.emplace_back(std::move(kernel));
  };

  const ContractRegion scores = ScoreProduct(attention, kAnyBuffer);
  const MatmulJob first{context, scores, 1, scores.stores, static_cast<double>(weight_bytes)};
  TensorMatmulChoices pass = choices;
  pass.job_counter = builder.AddJobCounter(genes);
  AddPacking(first, genes.Has(kPackA), genes.Has(kPackB), pass, builder);
  add("attention_weights", TensorMatmulKernel(first, pass), {"write"})
      .bindings.push_back({"weights", weights});

  const ContractRegion values = ValueProduct(attention, kAnyBuffer);
  const MatmulJob second{context, values, 1, values.stores, BytesStored(context, values.stores)};
  pass = choices;
  pass.job_counter = builder.AddJobCounter(genes);
  pass.skip_masked_tiles = false;
  AddPacking(second, false, genes.Has(kPackB), pass, builder);
  pass.packed_a = weights;
  add("attention_values", TensorMatmulKernel(second, pass), {"read_a", "score"});
}

}  // namespace

void AddTwoPassAttention(const ScheduleContext& context, GeneReader& genes, PlanBuilder& builder) {
  const DType type = std::get<AttentionRegion>(context.region).operand_type;
  const TensorMatmulChoices choices =
      ResolveMatmulChoices(context, type, type == DType::kBF16, genes, builder);
  AddPasses(context, choices, genes, builder);
  if (!choices.out_of_range) return;
  TensorMatmulChoices wide = WideChoices(context.target, *choices.out_of_range);
  wide.roles.sum_registers *= 2;
  if (!wide.roles.wgmma) wide.roles.producers = 1;
  AddPasses(context, wide, GeneReader({}, {}), builder);
}

}  // namespace sce::tensor

#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/attention/operands.h"
#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

Expr PlaceOfScore(const AttentionRegion& attention) {
  return (Var(0, attention.batch) * attention.queries + Var(1, attention.queries)) *
             attention.keys +
         Var(2, attention.keys);
}

}  // namespace

ContractRegion ScoreProduct(const AttentionRegion& attention, int scores) {
  return {.batch = attention.batch,
          .m = attention.queries,
          .n = attention.keys,
          .k = attention.depth,
          .operand_type = attention.operand_type,
          .a = attention.query,
          .b = attention.key,
          .stores = {{scores, PlaceOfScore(attention), attention.score, nullptr}}};
}

ContractRegion ValueProduct(const AttentionRegion& attention, int weights) {
  return {.batch = attention.batch,
          .m = attention.queries,
          .n = attention.value_depth,
          .k = attention.keys,
          .operand_type = attention.operand_type,
          .a = Load(weights, DType::kF32, PlaceOfScore(attention)),
          .b = attention.values,
          .stores = attention.stores};
}

void AddSoftmax(const AttentionRegion& attention, int64_t chunk_keys, KernelPlan& kernel) {
  AddParameters(kernel, SoftmaxParameters{.kQueries = attention.queries,
                                          .kKeys = attention.keys,
                                          .kChunkKeys = chunk_keys,
                                          .kZeroMaskedRows = attention.zero_masked_rows});
  kernel.functors.push_back({.name = "score",
                             .extents = {attention.batch, attention.queries, attention.keys},
                             .inputs = {DType::kF32},
                             .results = {attention.score}});
}

bool HeadFitsRegisters(const ScheduleContext& context) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  return attention.has_softmax && TensorCoresTake(context.target, attention.operand_type) &&
         SizeOf(attention.operand_type) == 2 && attention.depth <= kDeepestHeadInRegisters &&
         attention.value_depth <= kDeepestHeadInRegisters;
}

double OperandBytes(const AttentionRegion& attention) {
  const Extent groups = attention.batch / GroupSize(attention);
  return SizeOf(attention.operand_type) *
         static_cast<double>(attention.batch * attention.queries * attention.depth +
                             groups * attention.keys * (attention.depth + attention.value_depth));
}

}  // namespace sce::tensor

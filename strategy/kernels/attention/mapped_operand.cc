#include "strategy/kernels/attention/mapped_operand.h"

#include "base/arithmetic.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

constexpr int64_t kStartUnit = 8;  // Values in the 16 bytes between a tensor map's batches.

std::optional<MappedOperand> MapSource(const ScheduleContext& context,
                                       const AttentionOperand& operand) {
  const std::optional<RowSource> source = operand.Source(context);
  if (!source || source->start->uses_data || source->in_range->op != Op::kConst) {
    return std::nullopt;
  }
  const Extent stride =
      operand.rows == 1 ? Extent(operand.depth) : StrideAlong(source->start, 1).value_or(0);
  const Expr first_row[] = {Var(0, operand.batch), IndexConst(0)};
  const Expr start = SubstituteVars(source->start, first_row) / kStartUnit;
  if (stride.least() <= 0 || BoundsOf(start).max >= INT32_MAX) return std::nullopt;
  return MappedOperand{source->buffer, stride, start};
}

}  // namespace

std::variant<MappedOperand, Refusal> MapOperand(const ScheduleContext& context,
                                                const AttentionOperand& operand, int64_t group,
                                                PlanBuilder& builder) {
  if (const std::optional<MappedOperand> direct = MapSource(context, operand)) return *direct;
  const Extent batches = operand.batch / group;
  const int64_t stride = RoundUp(operand.depth, kStartUnit);
  const int buffer = builder.AddBuffer("staged", BufferRole::kScratch, operand.type,
                                       batches * operand.rows * stride);
  const Expr at[] = {Var(0, batches) * group, Var(1, operand.rows), Var(2, operand.depth)};
  Region copy = MapRegion{{batches, operand.rows, operand.depth},
                          {{buffer, (Var(0, batches) * operand.rows + at[1]) * stride + at[2],
                            SubstituteVars(operand.value, at), nullptr}}};
  lowering::Canonicalize(copy);
  if (std::optional<Refusal> refusal = builder.AddRegion(copy)) return *refusal;
  return MappedOperand{buffer, stride,
                       Var(0, operand.batch) / group * (operand.rows * stride / kStartUnit)};
}

Extent BandBatches(Extent batch, int64_t group, Extent bytes, const Target& target) {
  const Extent groups = batch / group;
  const Extent most = Greater(target.l2_bytes / 2 / bytes, 1);
  return CeilDiv(groups, Greater(CeilDiv(groups, most), 1)) * group;
}

}  // namespace sce::tensor

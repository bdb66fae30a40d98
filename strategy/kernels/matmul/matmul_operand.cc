#include "strategy/kernels/matmul/matmul_operand.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

Expr SourceOf(const Expr& value) {
  const auto reach = [](const Expr& load) {
    return BoundsOf(load->args[0]).max / 2 - BoundsOf(load->args[0]).min / 2;
  };
  Expr source;
  for (const Expr& load : Collect(value, Op::kLoad)) {
    if (!UsesVar(load->args[0], kRowVar) || !UsesVar(load->args[0], kDepthVar)) continue;
    if (!source || reach(load) > reach(source)) source = load;
  }
  return source;
}

// How far an operand's source moves along a coordinate; large if irregular or still.
int64_t Distance(const Expr& value, int var) {
  const Expr source = SourceOf(value);
  return source ? DistanceAlong(source->args[0], var, kUnbounded) : kUnbounded;
}

// The condition under which `value` is `source` and not zero, as inside a convolution's padding.
// Null if it is anything else.
Expr ConditionOf(const Expr& value, const Expr& source) {
  const bool widened = value->op == Op::kCast && value->args[0] == source && !IsFloat(value->type);
  if (value == source || widened) return IntConst(1, DType::kBool);
  const bool padded = value->op == Op::kSelect && !value->args[0]->uses_data &&
                      value->args[1] == source && value->args[2]->op == Op::kConst &&
                      value->args[2]->real == 0;
  return padded ? value->args[0] : nullptr;
}

// Whether each run along `var` is 16 aligned bytes of the source, or all padding.
bool IsCopyableAlong(const MatmulOperand& operand, int var) {
  const int64_t run = 16 / SizeOf(operand.source_type);
  constexpr int kLaneVar = 3;
  const Expr& offset = operand.source->args[0];
  if (!operand.inside || offset->uses_data || operand.extents[var] % run != 0) return false;
  std::vector<Expr> at = {Var(0, operand.extents[0]), Var(1, operand.extents[1]),
                          Var(2, operand.extents[2])};
  at[var] = Var(var, operand.extents[var] / run) * run;
  const Expr start = SubstituteVars(offset, at);
  at[var] = at[var] + Var(kLaneVar, run);
  return DivisorOf(start) % run == 0 && StrideAlong(SubstituteVars(offset, at), kLaneVar) == 1 &&
         !UsesVar(SubstituteVars(operand.inside, at), kLaneVar);
}

}  // namespace

MatmulOperand::MatmulOperand(const ScheduleContext& context, const ContractRegion& product,
                             bool first)
    : value(first ? product.a : product.b),
      extents{product.batch, first ? product.m : product.n, product.k},
      along_k(extents[kRowVar] == 1 || product.k == 1 ||
              Distance(value, kDepthVar) < Distance(value, kRowVar)),
      batches(UsesVar(value, 0) ? product.batch : Extent(1)),
      panels(batches * CeilDiv(extents[kRowVar], kPanelSide) * CeilDiv(product.k, kPanelSide)),
      bytes(
          BytesLoaded(context, value, static_cast<double>(batches * extents[kRowVar] * product.k))),
      ops_per_value(1.0 + 3.0 * static_cast<double>(Collect(value, Op::kFloorDiv).size() +
                                                    Collect(value, Op::kMod).size() +
                                                    Collect(value, Op::kCall).size())),
      source(extents[kRowVar] == 1 && value->op == Op::kLoad ? value : SourceOf(value)),
      inside(source ? ConditionOf(value, source) : nullptr) {
  const DType type = product.operand_type;
  if (!source) return;
  source_type = context.buffers[source->id].type;
  if (IsFloat8(type) ? IsFloat8(source_type) : type == DType::kI8 && source_type == type) {
    in_bytes = along_k && IsCopyableAlong(*this, kDepthVar) && inside->op == Op::kConst;
  }
  if (source_type != type || !IsFloat(type) || SizeOf(type) != 2) return;
  if (IsCopyableAlong(*this, kDepthVar)) {
    copyable = along_k = true;
  } else if (product.k != 1 && IsCopyableAlong(*this, kRowVar)) {
    copyable = true;
    along_k = false;
  }
}

std::optional<std::pair<Extent, Extent>> MatmulOperand::MapStrides() const {
  constexpr int64_t kLargestStride = int64_t{1} << 38;
  const int line_var = along_k ? kRowVar : kDepthVar;
  const Extent line = StrideAlong(source->args[0], line_var).value_or(0);
  const Extent batch =
      batches != 1 ? StrideAlong(source->args[0], 0).value_or(0) : line * extents[line_var];
  if (inside->op != Op::kConst || Distance(value, along_k ? kDepthVar : kRowVar) != 1 ||
      std::min(line.least(), batch.least()) <= 0 ||
      std::max(line.most(), batch.most()) > kLargestStride ||
      std::ranges::max(extents, {}, &Extent::most).most() > INT32_MAX) {
    return std::nullopt;
  }
  return std::pair(SizeOf(source_type) * line, SizeOf(source_type) * batch);
}

bool TakesTf32(const ScheduleContext& context, const ContractRegion& product) {
  const auto has_map = [&](bool first) {
    const MatmulOperand operand(context, product, first);
    return operand.source && operand.source_type == DType::kF32 && operand.along_k &&
           IsCopyableAlong(operand, kDepthVar) && operand.MapStrides();
  };
  return product.operand_type == DType::kF32 && context.precision == Precision::kTf32 &&
         context.target.HasWgmma() && std::holds_alternative<ContractRegion>(context.region) &&
         has_map(true) && has_map(false);
}

bool TakesBytes(const ScheduleContext& context, const ContractRegion& product) {
  return SizeOf(product.operand_type) == 1 &&
         context.target.sm >= (IsFloat8(product.operand_type) ? 89 : 80) &&
         MatmulOperand(context, product, true).in_bytes &&
         MatmulOperand(context, product, false).in_bytes;
}

}  // namespace sce::tensor

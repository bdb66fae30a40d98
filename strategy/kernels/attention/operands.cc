#include "strategy/kernels/attention/operands.h"

#include <algorithm>

#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {

AttentionOperand AttentionOperand::Queries(const AttentionRegion& attention) {
  return {attention.query, attention.batch, attention.queries, attention.depth,
          attention.operand_type};
}

AttentionOperand AttentionOperand::Keys(const AttentionRegion& attention) {
  return {attention.key, attention.batch, attention.keys, attention.depth, attention.operand_type};
}

AttentionOperand AttentionOperand::Values(const AttentionRegion& attention) {
  const Expr turned[] = {Var(0, attention.batch), Var(2, attention.value_depth),
                         Var(1, attention.keys)};
  return {SubstituteVars(attention.values, turned), attention.batch, attention.keys,
          attention.value_depth, attention.operand_type};
}

std::optional<RowSource> AttentionOperand::Source(const ScheduleContext& context) const {
  constexpr int64_t kRun = 8;
  Expr load = value;
  Expr in_range = IntConst(1, DType::kBool);
  for (; IsIndexCheck(*load); load = Expr(load->args[1])) {
    in_range = Binary(Op::kAnd, in_range, load->args[0]);
  }
  if (load->op != Op::kLoad || context.buffers[load->id].type != type || depth % kRun != 0 ||
      StrideAlong(load->args[0], 2) != 1 || UsesVar(in_range, 2)) {
    return std::nullopt;
  }
  const Expr first[] = {Var(0, batch), Var(1, rows), IndexConst(0)};
  const Expr start = SubstituteVars(load->args[0], first);
  if (DivisorOf(start) % kRun != 0) return std::nullopt;
  return RowSource{load->id, start, in_range};
}

int64_t GroupSize(const AttentionRegion& attention) {
  constexpr int64_t kLargestGroup = 256;
  for (int64_t size = std::min(attention.batch.divisor(), kLargestGroup); size > 1; --size) {
    if (attention.batch % size == 0 && IsConstantInRuns(attention.key, 0, size) &&
        IsConstantInRuns(attention.values, 0, size)) {
      return size;
    }
  }
  return 1;
}

// A query's heads are neighbours, so that a tile of rows has few positions and a mask hides much.
AttentionRegion WithGroupsAsRows(const AttentionRegion& attention) {
  const int64_t size = GroupSize(attention);
  AttentionRegion grouped = attention;
  grouped.batch /= size;
  grouped.queries *= size;
  const Expr first = Var(0, grouped.batch) * size;
  const Expr row = Var(1, grouped.queries);
  const auto by_row = [&](Extent columns) {
    return std::vector<Expr>{first + row % size, row / size, Var(2, columns)};
  };
  const auto shared = [&](Extent rows, Extent columns) {
    return std::vector<Expr>{first, Var(1, rows), Var(2, columns)};
  };
  grouped.query = SubstituteVars(attention.query, by_row(attention.depth));
  grouped.score = SubstituteVars(attention.score, by_row(attention.keys));
  grouped.stores = SubstituteVarsInStores(attention.stores, by_row(attention.value_depth));
  grouped.key = SubstituteVars(attention.key, shared(attention.keys, attention.depth));
  grouped.values = SubstituteVars(attention.values, shared(attention.value_depth, attention.keys));
  return grouped;
}

}  // namespace sce::tensor

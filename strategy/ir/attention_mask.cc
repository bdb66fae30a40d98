#include "strategy/ir/attention_mask.h"

#include <algorithm>
#include <limits>

#include "strategy/ir/lowering/scalar.h"
#include "strategy/ir/rounding.h"

namespace sce {
namespace attention_mask {
namespace {

using lowering::Scalar;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Expr Truth(bool value) { return IntConst(value ? 1 : 0, DType::kBool); }

// `second` is evaluated only where `first` holds.
Expr Then(const Expr& first, const Expr& second) {
  return second->op == Op::kConst ? Binary(Op::kAnd, first, second)
                                  : Select(first, second, Truth(false));
}

void Require(const Expr& condition, AttentionMask& mask) {
  if (condition->op == Op::kAnd) {
    for (const Expr& part : condition->args) Require(part, mask);
  } else if (condition->uses_data) {
    mask.by_data = Then(mask.by_data, condition);
  } else {
    mask.by_position = Binary(Op::kAnd, mask.by_position, condition);
  }
}

// Moves the conditions under which `score` is minus infinity to `mask`, and gives what is left.
Expr Peel(const Expr& score, AttentionMask& mask, int depth = 12) {
  if (depth == 0) return score;
  const std::vector<Expr>& args = score->args;
  const auto peel = [&](size_t arg) { return Peel(args[arg], mask, depth - 1); };
  if (score->op == Op::kSelect && !UsesInput(args[0])) {
    for (const bool outcome : {true, false}) {
      if (!Scalar(args[outcome ? 2 : 1]).Is(kHidden)) continue;
      Require(outcome ? args[0] : Not(args[0]), mask);
      return peel(outcome ? 1 : 2);
    }
  }
  if (score->op == Op::kAdd) {
    const Expr first = peel(0);
    return Binary(Op::kAdd, first, peel(1));
  }
  if (score->op == Op::kMul && args[1]->op == Op::kConst && args[1]->real > 0) {
    return Binary(Op::kMul, peel(0), args[1]);
  }
  if (const std::optional<DType> type = RoundingOf(score); type && *type != DType::kF32) {
    return RoundToType(peel(0), *type);
  }
  return score;
}

// Halves the boxes that the mask cuts through, and takes the smallest of those to be half visible.
double VisiblePairs(const Expr& by_position, int64_t batch, Span queries, Span keys,
                    int64_t smallest) {
  const int64_t rows = queries.end - queries.first;
  const int64_t columns = keys.end - keys.first;
  const double pairs = static_cast<double>(rows) * static_cast<double>(columns);
  const Coverage coverage = CoverageOf(by_position, batch, queries, keys);
  if (coverage != Coverage::kSome) return coverage == Coverage::kAll ? pairs : 0;
  if (std::max(rows, columns) <= smallest) return pairs / 2;
  Span& longer = rows > columns ? queries : keys;
  const Span whole = longer;
  longer.end = (whole.first + whole.end) / 2;
  const double first_half = VisiblePairs(by_position, batch, queries, keys, smallest);
  longer = {longer.end, whole.end};
  return first_half + VisiblePairs(by_position, batch, queries, keys, smallest);
}

}  // namespace
}  // namespace attention_mask

AttentionMask::AttentionMask(const AttentionRegion& attention)
    : by_position(attention_mask::Truth(true)), by_data(by_position) {
  value = attention_mask::Peel(attention.score, *this);
}

Expr AttentionMask::Visible() const { return attention_mask::Then(by_position, by_data); }

Expr AttentionMask::ScoreByData() const {
  return Select(by_data, value, FloatConst(attention_mask::kHidden));
}

Expr AttentionMask::Score() const {
  return Select(by_position, ScoreByData(), FloatConst(attention_mask::kHidden));
}

Coverage CoverageOf(const Expr& by_position, Extent batch, Span queries, Span keys) {
  const auto within = [](int id, Span span) {
    return Binary(Op::kAdd, Var(id, span.end - span.first), IndexConst(span.first));
  };
  const Expr box[] = {Var(0, batch), within(1, queries), within(2, keys)};
  const Expr folded = SubstituteVars(by_position, box);
  if (folded->op != Op::kConst) return Coverage::kSome;
  return folded->integer != 0 ? Coverage::kAll : Coverage::kNone;
}

double VisibleShare(const AttentionRegion& attention) {
  constexpr int64_t kBoxesAlongASide = 32;
  const AttentionMask mask(attention);
  if (mask.by_data->uses_data) return 0;
  const int64_t smallest = std::max(attention.queries, attention.keys) / kBoxesAlongASide + 1;
  return attention_mask::VisiblePairs(mask.by_position, attention.batch, {0, attention.queries},
                                      {0, attention.keys}, smallest) /
         (static_cast<double>(attention.queries) * static_cast<double>(attention.keys));
}

}  // namespace sce

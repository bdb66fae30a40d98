#include "strategy/ir/fusion/positions.h"

#include <algorithm>
#include <cmath>

#include "strategy/ir/lowering/scalar.h"

namespace sce::lowering {
namespace positions {
namespace {

// Small enough that no product of two overflows.
bool IsSmall(const Expr& value) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  return value->bounds.min > -kLimit && value->bounds.max < kLimit;
}

// The index that an int64 of the coordinates stands for, or null.
Expr AsIndex(const Expr& value) {
  if (value->type != DType::kI64 || value->uses_data || !IsSmall(value)) return nullptr;
  if (value->op == Op::kConst) return IndexConst(value->integer);
  return value->op == Op::kCast && value->args[0]->type == DType::kIndex ? value->args[0] : nullptr;
}

Expr OfIntegers(const Expr& node) {
  const Expr a = AsIndex(node->args[0]);
  if (!a) return node;
  if (node->name == "abs") return Cast(Max(a, -Scalar(a)).expr(), DType::kI64);
  const Op op = node->name == "floor_divide" ? Op::kFloorDiv : node->op;
  if (op < Op::kAdd || op > Op::kLe) return node;
  const Expr b = AsIndex(node->args[1]);
  const bool divides = op == Op::kFloorDiv || op == Op::kMod;
  if (!b || (divides && b->bounds.min <= 0)) return node;
  return Cast(Binary(op, a, b), node->type);
}

// The boolean that an integer of zero or one stands for, or null.
Expr AsCondition(const Expr& value) {
  if (value->op == Op::kCast && value->args[0]->type == DType::kBool) return value->args[0];
  if (value->op != Op::kAnd && value->op != Op::kOr) return nullptr;
  const Expr a = AsCondition(value->args[0]);
  const Expr b = a ? AsCondition(value->args[1]) : nullptr;
  return b ? Binary(value->op, a, b) : nullptr;
}

bool IsStepWithConstant(const Expr& node) {
  const bool known = node->op == Op::kAdd || node->op == Op::kSub || node->op == Op::kMax ||
                     node->name == "exact_multiply";
  return known && node->type == DType::kF32 && node->args[1]->op == Op::kConst;
}

// Of steps with constants that start from a cast, as a kernel works it out.
float ValueAt(const Expr& chain, int64_t start) {
  if (chain->op == Op::kCast) return static_cast<float>(start);
  const float a = ValueAt(chain->args[0], start);
  const auto b = static_cast<float>(chain->args[1]->real);
  if (chain->op == Op::kMax) return std::max(a, b);
  return chain->op == Op::kAdd ? a + b : chain->op == Op::kSub ? a - b : a * b;
}

// An upsampling by a whole factor truncates a float to max(position + shift, 0) / factor. Whether
// rounding ever spoils that is tried for each position.
Expr OfTruncation(const Expr& node) {
  constexpr int64_t kMostPositions = 1 << 15;
  constexpr double kLargestFactor = 64;
  const Expr& chain = node->args[0];
  double slope = 1;
  Expr start = chain;
  for (; IsStepWithConstant(start); start = start->args[0]) {
    if (start->op == Op::kCall) slope *= start->args[1]->real;
  }
  if (start->op != Op::kCast || start->args[0]->type != DType::kIndex || start->uses_data ||
      !(slope >= 1 / kLargestFactor && slope <= 1)) {
    return node;
  }
  const Expr& position = start->args[0];
  const auto [first, last] = position->bounds;
  if (first < 0 || last > kMostPositions) return node;
  const int64_t factor = std::llround(1 / slope);
  for (int64_t shift = 0; shift > -factor; --shift) {
    int64_t at = first;
    while (at <= last && std::trunc(ValueAt(chain, at)) ==
                             static_cast<float>(std::max<int64_t>(at + shift, 0) / factor)) {
      ++at;
    }
    if (at > last) return Cast((Max(Scalar(position) + shift, 0) / factor).expr(), DType::kI64);
  }
  return node;
}

Expr Simplified(const Expr& node) {
  if (node->args.empty()) return node;
  const Expr& first = node->args[0];
  if (node->op == Op::kCast && node->type == DType::kI64 && first->type == DType::kF32) {
    return OfTruncation(node);
  }
  const auto is = [&](size_t arg, double value) { return Scalar(node->args[arg]).Is(value); };
  if (node->op == Op::kSelect && node->type == DType::kBool && is(1, 1) && is(2, 0)) return first;
  if (node->op == Op::kNe && is(1, 0)) {
    if (Expr condition = AsCondition(first)) return condition;
  }
  return OfIntegers(node);
}

}  // namespace
}  // namespace positions

Expr WithIndexArithmetic(const Expr& expr) { return RewriteUpwards(expr, positions::Simplified); }

}  // namespace sce::lowering

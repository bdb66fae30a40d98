// The builders, with constant folding. Rules for floats change no result, not even for NaN.
#include "strategy/ir/expr.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "strategy/ir/expr_internal.h"

namespace sce {
namespace {

using expr_internal::Seal;

constexpr std::string_view kCheckIndex = "check_index";

void RequireWellTyped(bool holds, const char* builder, const Expr& a, const Expr& b) {
  if (holds) return;
  throw std::logic_error(std::string(builder) + " cannot take " + ToString(a) + " of type " +
                         std::string(NameOf(a->type)) + " with " + ToString(b) + " of type " +
                         std::string(NameOf(b->type)));
}

bool IsComparison(Op op) {
  return op == Op::kEq || op == Op::kNe || op == Op::kLt || op == Op::kLe;
}

bool IsConstantEqualTo(const Expr& expr, int value) {
  return expr->op == Op::kConst &&
         (IsFloat(expr->type) ? expr->real == value : expr->integer == value);
}

template <class T>
Expr FoldComparison(Op op, T a, T b) {
  const bool holds = op == Op::kEq   ? a == b
                     : op == Op::kNe ? a != b
                     : op == Op::kLt ? a < b
                                     : a <= b;
  return IntConst(holds ? 1 : 0, DType::kBool);
}

Expr FoldFloats(Op op, double a, double b, DType type) {
  // A float32 constant keeps all its digits until it is emitted, but compares as it will be.
  if (IsComparison(op) && type == DType::kF32) {
    return FoldComparison(op, static_cast<float>(a), static_cast<float>(b));
  }
  if (IsComparison(op)) return FoldComparison(op, a, b);
  if (op == Op::kAdd) return FloatConst(a + b, type);
  if (op == Op::kSub) return FloatConst(a - b, type);
  if (op == Op::kMul) return FloatConst(a * b, type);
  if (op == Op::kDiv) return FloatConst(a / b, type);
  if (op == Op::kMin) return FloatConst(a < b || std::isnan(a) ? a : b, type);
  if (op == Op::kMax) return FloatConst(a > b || std::isnan(a) ? a : b, type);
  return nullptr;
}

Expr FoldIntegers(Op op, int64_t a, int64_t b, DType type) {
  const auto wrapping = static_cast<uint64_t>(a);
  if (IsComparison(op)) return FoldComparison(op, a, b);
  if (op == Op::kAdd) return IntConst(static_cast<int64_t>(wrapping + b), type);
  if (op == Op::kSub) return IntConst(static_cast<int64_t>(wrapping - b), type);
  if (op == Op::kMul) return IntConst(static_cast<int64_t>(wrapping * b), type);
  if (op == Op::kMin) return IntConst(std::min(a, b), type);
  if (op == Op::kMax) return IntConst(std::max(a, b), type);
  if (op == Op::kAnd) return IntConst(a & b, type);
  if (op == Op::kOr) return IntConst(a | b, type);
  if (op == Op::kFloorDiv && b > 0) return IntConst(expr_internal::FloorQuotient(a, b), type);
  if (op == Op::kMod && b > 0) return IntConst(expr_internal::FloorRemainder(a, b), type);
  return nullptr;
}

// The operand that `op` returns unchanged, if there is one.
Expr SurvivingOperand(Op op, const Expr& a, const Expr& b) {
  if (a->type == DType::kBool && (op == Op::kAnd || op == Op::kOr)) {
    const int neutral = op == Op::kAnd ? 1 : 0;
    if (a->op == Op::kConst) return a->integer == neutral ? b : a;
    if (b->op == Op::kConst) return b->integer == neutral ? a : b;
    if (Equal(a, b)) return a;
  }
  if ((op == Op::kMul || op == Op::kDiv) && IsConstantEqualTo(b, 1)) return a;
  if (op == Op::kMul && IsConstantEqualTo(a, 1)) return b;
  // Adding zero changes only the sign of a negative zero.
  if ((op == Op::kAdd || op == Op::kSub) && IsConstantEqualTo(b, 0)) return a;
  if (op == Op::kAdd && IsConstantEqualTo(a, 0)) return b;
  return nullptr;
}

}  // namespace

Expr IndexConst(Extent value) {
  if (!value.varies()) return IntConst(value.hint(), DType::kIndex);
  return Seal({.op = Op::kSize, .type = DType::kIndex, .extent = value});
}

Expr IntConst(int64_t value, DType type) {
  if (IsFloat(type)) return FloatConst(static_cast<double>(value), type);
  if (type == DType::kBool) value = value != 0 ? 1 : 0;
  if (type == DType::kU8) value &= 0xff;
  if (type == DType::kI8) value = ((value & 0xff) ^ 0x80) - 0x80;
  if (type == DType::kI16) value = static_cast<int16_t>(value);
  if (type == DType::kI32) value = static_cast<int32_t>(value);
  return Seal({.op = Op::kConst, .type = type, .integer = value});
}

Expr FloatConst(double value, DType type) {
  if (IsFloat(type)) return Seal({.op = Op::kConst, .type = ComputeType(type), .real = value});
  if (type == DType::kBool) return IntConst(value != 0 ? 1 : 0, type);
  constexpr double kLargest = 0x1p63 - 1024;
  return IntConst(
      std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -0x1p63, kLargest)), type);
}

Expr Var(int id, Extent extent) {
  if (extent == 1) return IndexConst(0);
  return Seal({.op = Op::kVar, .type = DType::kIndex, .id = id, .extent = extent});
}

Expr Input(int id, DType type) {
  return Seal({.op = Op::kInput, .type = ComputeType(type), .id = id});
}

Expr Load(int buffer, DType stored, Expr offset) {
  return Seal({.op = Op::kLoad,
               .type = ComputeType(stored),
               .args = {Cast(std::move(offset), DType::kIndex)},
               .id = buffer});
}

Expr Cast(Expr value, DType type) {
  if (type != ComputeType(type)) {
    return Call("round_to_" + std::string(NameOf(type)), DType::kF32,
                {Cast(std::move(value), DType::kF32)});
  }
  if (value->type == type) return value;
  if (value->op == Op::kConst) {
    return IsFloat(value->type) ? FloatConst(value->real, type) : IntConst(value->integer, type);
  }
  if (value->op == Op::kCast && value->type == DType::kI64 &&
      value->args[0]->type == DType::kIndex) {
    return Cast(value->args[0], type);
  }
  // A float that a short integer cannot hold wraps round in PyTorch, and would saturate on a GPU.
  if (IsFloat(value->type) && SizeOf(type) < 4 && type != DType::kBool) {
    value = Cast(std::move(value), type == DType::kU8 ? DType::kI64 : DType::kI32);
  }
  return Seal({.op = Op::kCast, .type = type, .args = {std::move(value)}});
}

Expr Select(Expr condition, Expr if_true, Expr if_false) {
  RequireWellTyped(condition->type == DType::kBool, "Select", condition, if_true);
  RequireWellTyped(if_true->type == if_false->type, "Select", if_true, if_false);
  if (condition->op == Op::kConst) return condition->integer != 0 ? if_true : if_false;
  if (Equal(if_true, if_false)) return if_true;
  const DType type = if_true->type;
  return Seal({.op = Op::kSelect,
               .type = type,
               .args = {std::move(condition), std::move(if_true), std::move(if_false)}});
}

Expr Call(std::string name, DType type, std::vector<Expr> args) {
  if (name == kCheckIndex && IsConstantEqualTo(args[0], 1)) return args[1];
  return Seal({.op = Op::kCall,
               .type = ComputeType(type),
               .args = std::move(args),
               .name = std::move(name)});
}

Expr Binary(Op op, Expr a, Expr b) {
  RequireWellTyped(a->type == b->type, "Binary", a, b);
  Expr simple;
  if (a->op == Op::kConst && b->op == Op::kConst) {
    simple = IsFloat(a->type) ? FoldFloats(op, a->real, b->real, a->type)
                              : FoldIntegers(op, a->integer, b->integer, a->type);
  }
  if (!simple) simple = SurvivingOperand(op, a, b);
  if (!simple && a->type == DType::kIndex) simple = expr_internal::SimplifyIndex(op, a, b);
  if (simple) return simple;
  const DType type = IsComparison(op) ? DType::kBool : a->type;
  Expr result = Seal({.op = op, .type = type, .args = {std::move(a), std::move(b)}});
  const bool fixed = type == DType::kIndex && result->bounds.min == result->bounds.max;
  return fixed ? IndexConst(result->bounds.min) : result;
}

Expr Not(Expr value) {
  const DType type = value->type;
  RequireWellTyped(!IsFloat(type), "Not", value, value);
  if (value->op == Op::kConst) {
    return IntConst(type == DType::kBool ? 1 - value->integer : ~value->integer, type);
  }
  if (value->op == Op::kNot) return value->args[0];
  const bool orders = value->op == Op::kLt || value->op == Op::kLe;
  if (orders && value->args[0]->type == DType::kIndex) {
    return Binary(value->op == Op::kLt ? Op::kLe : Op::kLt, value->args[1], value->args[0]);
  }
  return Seal({.op = Op::kNot, .type = type, .args = {std::move(value)}});
}

Expr CheckIndex(Expr in_range, Expr value) {
  const DType type = value->type;
  return Call(std::string(kCheckIndex), type, {std::move(in_range), std::move(value)});
}

bool IsIndexCheck(const Node& node) { return node.op == Op::kCall && node.name == kCheckIndex; }

}  // namespace sce

#include "strategy/ir/rounding.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "strategy/ir/lowering/stage.h"

namespace sce {
namespace rounding {
namespace {

constexpr std::string_view kPrefix = "round_to_";

struct Format {
  int fraction_bits;
  int least_exponent;
  double largest;
};

Format FormatOf(DType type) {
  if (type == DType::kE4M3) return {3, -6, kLargestE4M3};
  if (type == DType::kE5M2) return {2, -14, 57344};
  return type == DType::kF16 ? Format{10, -14, 65504} : Format{7, -126, 0x1.fep127};
}

// Through float32, as PyTorch converts.
double Nearest(double value, DType type) {
  value = static_cast<float>(value);
  if (type == DType::kE4M3) value = std::clamp(value, -kLargestE4M3, kLargestE4M3);
  if (type == DType::kF32 || value == 0 || !std::isfinite(value)) return value;
  const Format format = FormatOf(type);
  const int exponent = std::max(std::ilogb(value), format.least_exponent);
  const double step = std::ldexp(1.0, exponent - format.fraction_bits);
  value = std::nearbyint(value / step) * step;
  return std::abs(value) <= format.largest ? value : std::copysign(HUGE_VAL, value);
}

// Whether `type` holds every value of `expr`. Looks a few nodes deep.
bool Fits(const Expr& expr, DType type, const std::function<DType(int)>& type_of, int depth = 8) {
  if (depth == 0) return false;
  const auto fits = [&](size_t i) { return Fits(expr->args[i], type, type_of, depth - 1); };
  switch (expr->op) {
    case Op::kConst:
      return Nearest(expr->real, type) == expr->real;
    case Op::kLoad:
      return type_of(expr->id) == type || (IsFloat8(type_of(expr->id)) && !IsFloat8(type));
    case Op::kCast:
      return SizeOf(expr->args[0]->type) == 1 && !IsFloat8(type);
    case Op::kSelect:
      return fits(1) && fits(2);
    case Op::kMin:
    case Op::kMax:
      return fits(0) && fits(1);
    default:
      return RoundingOf(expr) == type;
  }
}

}  // namespace
}  // namespace rounding

Expr RoundToType(const Expr& value, DType type) {
  if (!IsFloat(type) || type == DType::kF64) return lowering::Scalar(value).As(type).expr();
  if (value->op == Op::kConst) {
    return FloatConst(rounding::Nearest(Cast(value, DType::kF64)->real, type));
  }
  const Expr single = value->type == DType::kF64 ? Call("round_to_float32", DType::kF32, {value})
                                                 : Cast(value, DType::kF32);
  return Cast(single, type);
}

std::optional<DType> RoundingOf(const Expr& node) {
  if (node->op != Op::kCall || !node->name.starts_with(rounding::kPrefix)) return std::nullopt;
  return ParseDType(std::string_view(node->name).substr(rounding::kPrefix.size()));
}

Expr WithoutRounding(const Expr& value, DType type) {
  const bool rounds = type != DType::kF32 && RoundingOf(value) == type;
  return rounds ? WithoutRounding(value->args[0], type) : value;
}

void DropIdleRoundings(Region& region, const std::function<DType(int buffer)>& type_of) {
  const auto simplify = [&](const Expr& node) -> Expr {
    const std::optional<DType> type = RoundingOf(node);
    if (!type) return node;
    const Expr& operand = node->args[0];
    if (operand->op == Op::kConst) return RoundToType(operand, *type);
    if (*type != DType::kF32) return rounding::Fits(operand, *type, type_of) ? operand : node;
    const bool widened = operand->op == Op::kCast && operand->args[0]->type == DType::kF32;
    return widened ? operand->args[0] : node;
  };
  lowering::TransformExpressions(region,
                                 [&](const Expr& expr) { return RewriteUpwards(expr, simplify); });
  for (std::vector<Store>* stores : lowering::StoreListsOf(region)) {
    for (Store& store : *stores) store.value = WithoutRounding(store.value, type_of(store.buffer));
  }
}

}  // namespace sce

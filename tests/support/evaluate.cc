// Functions are written from their definitions here, and share nothing with math.cuh.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <stdexcept>
#include <string>

#include "tests/support/interpreter.h"

namespace sce::test {
namespace {

double RandomBits(uint64_t position, uint32_t seed_low, uint32_t seed_high) {
  uint32_t x = static_cast<uint32_t>(position) * 0x9e3779b1U + seed_low;
  x = (x ^ x >> 16) * 0x21f0aaadU;
  x = ((x ^ x >> 15) + seed_high + static_cast<uint32_t>(position >> 32)) * 0x735a2d97U;
  return (x ^ x >> 15) * 0x2c1b3c6dU >> 8;
}

using Arguments = const double*;

double Softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double Remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
int64_t Whole(double x) { return std::abs(x) < 0x1p63 ? static_cast<int64_t>(x) : 0; }

double FromOrderedBits(double stored) {
  const auto key = static_cast<uint32_t>(Whole(stored));
  return key == 0 ? -INFINITY : std::bit_cast<float>(key >> 31 != 0 ? key ^ 1U << 31 : ~key);
}

double SortKey(float x) {
  return std::isnan(x) ? INT32_MAX : std::copysign(std::bit_cast<int32_t>(std::abs(x)), x);
}

double CheckedValue(double in_range, double value) {
  if (in_range == 0) throw std::out_of_range("an index that the program looks up is out of range");
  return value;
}

double CallFunction(const std::string& name, Arguments arguments) {
#define FUNCTION(name, value)                         \
  {                                                   \
    name, [](Arguments a) -> double { return value; } \
  }
#define LIBM(name) FUNCTION(#name, std::name(a[0]))
#define LIBM2(name) FUNCTION(#name, std::name(a[0], a[1]))
  static const std::map<std::string, double (*)(Arguments)> kFunctions = {
      // clang-format off
      LIBM(abs), LIBM(sqrt), LIBM(exp), LIBM(exp2), LIBM(expm1), LIBM(log), LIBM(log2), LIBM(log10),
      LIBM(log1p), LIBM(sin), LIBM(cos), LIBM(tan), LIBM(asin), LIBM(acos), LIBM(atan), LIBM(sinh),
      LIBM(cosh), LIBM(tanh), LIBM(asinh), LIBM(acosh), LIBM(atanh), LIBM(erf), LIBM(erfc),
      LIBM(lgamma), LIBM(floor), LIBM(ceil), LIBM(trunc), LIBM(isnan), LIBM(isinf), LIBM(isfinite),
      LIBM2(pow), LIBM2(atan2), LIBM2(hypot), LIBM2(copysign), LIBM2(fmod), LIBM2(fmax), LIBM2(fmin),
      // clang-format on
      FUNCTION("neg", -a[0]),
      FUNCTION("sign", (a[0] > 0) - (a[0] < 0)),
      FUNCTION("frac", a[0] - std::trunc(a[0])),
      FUNCTION("round", std::nearbyint(a[0])),
      FUNCTION("reciprocal", 1 / a[0]),
      FUNCTION("rsqrt", 1 / std::sqrt(a[0])),
      FUNCTION("fast_exp", std::exp(a[0])),
      FUNCTION("sigmoid", 1 / (1 + std::exp(-a[0]))),
      FUNCTION("silu", a[0] / (1 + std::exp(-a[0]))),
      FUNCTION("softplus", Softplus(a[0])),
      FUNCTION("log_sigmoid", -Softplus(-a[0])),
      FUNCTION("mish", a[0] * std::tanh(Softplus(a[0]))),
      FUNCTION("gelu", a[0] / 2 * std::erfc(-a[0] / std::sqrt(2.0))),
      FUNCTION(
          "gelu_tanh",
          a[0] / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (a[0] + 0.044715 * std::pow(a[0], 3))))),
      FUNCTION("remainder", Remainder(a[0], a[1])),
      FUNCTION("floor_divide", std::floor(a[0] / a[1])),
      FUNCTION("trunc_divide", std::trunc(a[0] / a[1])),
      FUNCTION("logaddexp", a[0] == a[1]
                                ? a[0] + M_LN2
                                : std::fmax(a[0], a[1]) + Softplus(-std::abs(a[0] - a[1]))),
      FUNCTION("xlogy", a[0] == 0 && !std::isnan(a[1]) ? 0 : a[0] * std::log(a[1])),
      FUNCTION("bitwise_xor", Whole(a[0]) ^ Whole(a[1])),
      FUNCTION("shift_left", std::ldexp(a[0], Whole(a[1]))),
      FUNCTION("shift_right", std::floor(std::ldexp(a[0], -Whole(a[1])))),
      FUNCTION("is_escape", std::isnan(a[0])),
      FUNCTION("from_ordered_bits", FromOrderedBits(a[0])),
      FUNCTION("fma", a[0] * a[1] + a[2]),
      FUNCTION("round_to_float32", RoundTo(DType::kF32, a[0])),
      FUNCTION("round_to_float16", RoundTo(DType::kF16, RoundTo(DType::kF32, a[0]))),
      FUNCTION("round_to_bfloat16", RoundTo(DType::kBF16, RoundTo(DType::kF32, a[0]))),
      FUNCTION("round_to_float8_e4m3fn", RoundTo(DType::kE4M3, RoundTo(DType::kF32, a[0]))),
      FUNCTION("round_to_float8_e5m2", RoundTo(DType::kE5M2, RoundTo(DType::kF32, a[0]))),
      FUNCTION("sort_key", SortKey(static_cast<float>(a[0]))),
      FUNCTION("random_bits", RandomBits(static_cast<uint64_t>(a[0]), static_cast<uint32_t>(a[1]),
                                         static_cast<uint32_t>(a[2]))),
      FUNCTION("exact_multiply", a[0] * a[1]),
      FUNCTION("exact_divide", a[0] / a[1]),
      FUNCTION("exact_sqrt", std::sqrt(a[0])),
      FUNCTION("check_index", CheckedValue(a[0], a[1])),
  };
#undef LIBM2
#undef LIBM
#undef FUNCTION
  const auto found = kFunctions.find(name);
  if (found == kFunctions.end()) throw std::logic_error("the interpreter has no function " + name);
  return found->second(arguments);
}

double ApplyBinary(Op op, double a, double b) {
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    case Op::kFloorDiv:
      return b == 0 ? 0 : std::floor(a / b);
    case Op::kMod:
      return b == 0 ? 0 : Remainder(a, b);
    case Op::kMin:
      return a < b || std::isnan(a) ? a : b;
    case Op::kMax:
      return a > b || std::isnan(a) ? a : b;
    case Op::kEq:
      return a == b;
    case Op::kNe:
      return a != b;
    case Op::kLt:
      return a < b;
    case Op::kLe:
      return a <= b;
    case Op::kAnd:
      return static_cast<double>(Whole(a) & Whole(b));
    case Op::kOr:
      return static_cast<double>(Whole(a) | Whole(b));
    default:
      throw std::logic_error("not a binary operation");
  }
}

// Remembers the shared nodes that depend on data, which would otherwise take exponential time.
struct Evaluator {
  std::span<const int64_t> coordinates;
  std::span<const double> inputs;
  const Memory& memory;
  std::vector<std::pair<const Node*, double>>& known;

  double Value(const Expr& expr) {
    const bool shared = expr->uses_data && expr.use_count() > 1;
    for (size_t i = 0; shared && i < known.size(); ++i) {
      if (known[i].first == expr.get()) return known[i].second;
    }
    double value = Compute(*expr);
    if (expr->type < DType::kI64 || (expr->op == Op::kCast && !IsFloat(expr->type)))
      value = RoundTo(expr->type, value);
    if (shared) known.emplace_back(expr.get(), value);
    return value;
  }

  double Compute(const Node& node) {
    switch (node.op) {
      case Op::kConst:
        return IsFloat(node.type) ? node.real : static_cast<double>(node.integer);
      case Op::kVar:
        if (node.id >= std::ssize(coordinates)) throw std::out_of_range("no such coordinate");
        return static_cast<double>(coordinates[node.id]);
      case Op::kInput:
        if (node.id >= std::ssize(inputs)) throw std::out_of_range("no such input");
        return inputs[node.id];
      case Op::kLoad:
        return memory.at(node.id).at(Whole(Value(node.args[0])));
      case Op::kCast: {
        const double value = Value(node.args[0]);
        return IsFloat(node.args[0]->type) ? value : RoundTo(node.type, value);
      }
      case Op::kSelect:
        return Value(node.args[Value(node.args[0]) != 0 ? 1 : 2]);
      case Op::kNot:
        return (node.type == DType::kBool ? 1 : -1) - Value(node.args[0]);
      case Op::kCall: {
        double arguments[3] = {};
        for (size_t i = 0; i < node.args.size() && i < 3; ++i) arguments[i] = Value(node.args[i]);
        const double result = CallFunction(node.name, arguments);
        return IsFloat(node.type) ? result : std::trunc(result);
      }
      default:
        return ApplyBinary(node.op, Value(node.args[0]), Value(node.args[1]));
    }
  }
};

double RoundToFormat(double value, int significant_bits, int least_exponent, double largest) {
  if (!std::isfinite(value) || value == 0) return value;
  const double unit =
      std::ldexp(1.0, std::max(std::ilogb(value), least_exponent) + 1 - significant_bits);
  const double rounded = std::nearbyint(value / unit) * unit;
  return std::abs(rounded) > largest ? rounded * INFINITY : rounded;
}

}  // namespace

double RoundTo(DType type, double value) {
  switch (type) {
    case DType::kBool:
      return value != 0;
    case DType::kU8:
      return static_cast<uint8_t>(Whole(value));
    case DType::kI8:
      return static_cast<int8_t>(Whole(value));
    case DType::kI16:
      return static_cast<int16_t>(Whole(value));
    case DType::kI32:
      return static_cast<int32_t>(Whole(value));
    case DType::kE4M3:
      return RoundToFormat(std::clamp(value, -448.0, 448.0), 4, -6, 448);
    case DType::kE5M2:
      return RoundToFormat(value, 3, -14, 57344);
    case DType::kF16:
      return RoundToFormat(value, 11, -14, 65504);
    case DType::kBF16:
      return RoundToFormat(value, 8, -126, 0x1.fep127);
    case DType::kF32:
      return static_cast<float>(value);
    case DType::kF64:
      return value;
    default:
      return std::trunc(value);
  }
}

double Evaluate(const Expr& expr, std::span<const int64_t> coordinates,
                std::span<const double> inputs, const Memory& memory) {
  thread_local std::vector<std::pair<const Node*, double>> known;
  known.clear();
  return Evaluator{coordinates, inputs, memory, known}.Value(expr);
}

}  // namespace sce::test

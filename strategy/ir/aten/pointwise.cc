#include <limits>
#include <map>
#include <string>

#include "base/text.h"
#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace pointwise {
namespace {

// The operands in the order that the row names them. One that is None is empty.
using X = const std::vector<Scalar>&;
using Formula = std::function<Scalar(X)>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

enum class OperandType : uint8_t {
  kOfResult,  // Operands of other types may stay wider, as the scalars of PyTorch's arithmetic do.
  kCast,      // They are cast to the result's type.
  kCommon,    // They are cast to the type that they promote to.
  kBool,
};

DType Promote(DType a, DType b) {
  if (a == b) return a;
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  if (a == DType::kBool || b == DType::kBool) return a == DType::kBool ? b : a;
  if (SizeOf(a) != SizeOf(b)) return SizeOf(a) > SizeOf(b) ? a : b;
  return IsFloat(a) ? DType::kF32 : DType::kI16;
}

// Tensors outrank those with no dimension, which outrank numbers. A lower rank counts only if it
// is of a higher kind: an integer beside booleans, or a float beside integers.
DType CommonType(const Site& site, const std::vector<std::string_view>& names) {
  std::map<int, DType> by_rank;
  for (const std::string_view name : names) {
    const Argument::Kind kind = site.Get(name).kind;
    const bool tensor = kind == Argument::Kind::kTensor;
    const DType type = tensor                           ? site.LayoutOf(name).type
                       : kind == Argument::Kind::kFloat ? DType::kF32
                       : kind == Argument::Kind::kInt   ? DType::kI64
                                                        : DType::kBool;
    const int rank = !tensor ? 2 : site.LayoutOf(name).shape.empty() ? 1 : 0;
    DType& joint = by_rank.emplace(rank, type).first->second;
    joint = Promote(joint, type);
  }
  DType common = DType::kBool;
  for (const auto& [rank, type] : by_rank) {
    if (common == DType::kBool || (IsFloat(type) && !IsFloat(common))) common = type;
  }
  return common;
}

Results Apply(Site& site, std::string_view list, const Formula& formula, OperandType rule) {
  std::vector<std::string_view> names = Split(list, ' ');
  for (std::string_view& name : names) {
    if (name.ends_with('?')) {
      name.remove_suffix(1);
    } else if (!site.Has(name)) {
      throw Unsupported();
    }
  }
  const DType type = rule == OperandType::kCommon ? CommonType(site, names) : site.type();
  // Arithmetic on booleans is that of 0 and 1.
  const DType compute = type == DType::kBool && rule != OperandType::kBool ? DType::kI32 : type;
  return {site.MapResult([&](const Coords& at) {
    std::vector<Scalar> operands;
    for (const std::string_view name : names) {
      const Scalar operand =
          rule == OperandType::kOfResult ? site.ValueAt(name, at) : site.ValueAs(name, at, type);
      operands.push_back(operand.empty() ? operand : operand.As(compute));
    }
    return formula(operands);
  })};
}

// `names` are the operands' names in the schema; "?" marks one that may be missing or None.
Rule Of(std::string_view names, const Formula& formula, OperandType rule = OperandType::kOfResult) {
  return [=](Site& site) { return Apply(site, names, formula, rule); };
}
Rule Test(std::string_view names, const Formula& formula) {
  return Of(names, formula, OperandType::kCommon);
}
// For an operator that may give one of its operands back.
Rule Picking(std::string_view names, const Formula& formula) {
  return Of(names, formula, OperandType::kCast);
}
Rule Logic(std::string_view names, const Formula& formula) {
  return Of(names, formula, OperandType::kBool);
}
Rule Unary(const char* name) {
  return Of("self", [=](X x) { return Math(name, x[0]); });
}
Rule OfTwo(const char* name) {
  return Of("self other", [=](X x) { return Math(name, x[0], x[1]); });
}
Rule Rounding(const char* name) {
  return Of("self", [=](X x) { return IsFloat(x[0].type()) ? Math(name, x[0]) : x[0]; });
}

Scalar Scaled(const Scalar& x, const Scalar& factor) { return factor.empty() ? x : x * factor; }
Scalar HardSigmoid(const Scalar& x) { return Clamp(x + 3, 0, 6) / 6; }

Scalar ClampOptional(X x) {
  const Scalar raised = x[1].empty() ? x[0] : Max(x[0], x[1]);
  return x[2].empty() ? raised : Min(raised, x[2]);
}

Results Divide(Site& site) {
  if (!site.Has("rounding_mode")) return Of("self other", [](X x) { return x[0] / x[1]; })(site);
  const bool floor = site.Get("rounding_mode").text == "floor";
  return OfTwo(floor ? "floor_divide" : "trunc_divide")(site);
}

Results Gelu(Site& site) {
  return Unary(site.Get("approximate").text == "tanh" ? "gelu_tanh" : "gelu")(site);
}

Results BitwiseNot(Site& site) {
  const int top = site.type() == DType::kBool ? 1 : -1;
  return Of("self", [=](X x) { return top - x[0]; })(site);
}

Results Choose(Site& site, std::string_view condition, std::string_view chosen,
               std::string_view otherwise) {
  return {site.MapResult([&](const Coords& at) {
    return Where(site.ValueAt(condition, at), site.ValueAs(chosen, at, site.type()),
                 site.ValueAs(otherwise, at, site.type()));
  })};
}

TableRows Arithmetic() {
  TableRows rows = {
      {"add", Of("self other alpha", [](X x) { return x[0] + Scaled(x[1], x[2]); })},
      {"sub", Of("self other alpha", [](X x) { return x[0] - Scaled(x[1], x[2]); })},
      {"rsub", Of("self other alpha", [](X x) { return x[1] - Scaled(x[0], x[2]); })},
      {"mul", Of("self other", [](X x) { return x[0] * x[1]; })},
      {"div", Divide},
      {"pow", Of("self exponent", [](X x) { return Power(x[0], x[1]); })},
      {"neg", Of("self", [](X x) { return -x[0]; })},
      {"reciprocal", Of("self", [](X x) { return 1 / x[0]; })},
      {"sgn", Unary("sign")},
      {"minimum", Picking("self other", [](X x) { return Min(x[0], x[1]); })},
      {"maximum", Picking("self other", [](X x) { return Max(x[0], x[1]); })},
      {"bitwise_left_shift", OfTwo("shift_left")},
      {"bitwise_right_shift", OfTwo("shift_right")},
      {"__lshift__", OfTwo("shift_left")},
      {"__rshift__", OfTwo("shift_right")},
      {"clamp", Picking("self min? max?", ClampOptional)},
      {"clamp_min", Picking("self min max?", ClampOptional)},
      {"clamp_max", Picking("self min? max", ClampOptional)},
      {"floor", Rounding("floor")},
      {"ceil", Rounding("ceil")},
      {"trunc", Rounding("trunc")},
      {"round.default", Rounding("round")},
  };
  for (const char* name :
       {"abs",   "exp",   "exp2", "expm1", "log",     "log2", "log10", "log1p", "sqrt", "rsqrt",
        "sin",   "cos",   "tan",  "asin",  "acos",    "atan", "sinh",  "cosh",  "tanh", "asinh",
        "acosh", "atanh", "erf",  "erfc",  "sigmoid", "silu", "mish",  "sign",  "frac", "lgamma"}) {
    rows.push_back({name, Unary(name)});
  }
  for (const char* name :
       {"atan2", "hypot", "copysign", "floor_divide", "logaddexp", "xlogy", "bitwise_xor"}) {
    rows.push_back({name, OfTwo(name)});
  }
  for (const char* name : {"fmod", "remainder", "fmax", "fmin"}) {
    rows.push_back({name, Picking("self other", [=](X x) { return Math(name, x[0], x[1]); })});
  }
  return rows;
}

TableRows Activations() {
  return {
      {"relu", Of("self", [](X x) { return Max(x[0], 0); })},
      {"leaky_relu",
       Of("self negative_slope", [](X x) { return Where(0 < x[0], x[0], x[0] * x[1]); })},
      {"elu", Of("self alpha scale input_scale",
                 [](X x) {
                   return Where(0 < x[0], x[0] * x[2], Math("expm1", x[0] * x[3]) * (x[1] * x[2]));
                 })},
      {"celu", Of("self alpha",
                  [](X x) { return Where(0 < x[0], x[0], Math("expm1", x[0] / x[1]) * x[1]); })},
      {"gelu", Gelu},
      {"log_sigmoid_forward", Unary("log_sigmoid")},
      {"softplus", Of("self beta threshold",
                      [](X x) {
                        return Where(x[2] < x[0] * x[1], x[0],
                                     Math("softplus", x[0] * x[1]) / x[1]);
                      })},
      {"hardtanh", Picking("self min_val max_val", ClampOptional)},
      {"hardsigmoid", Of("self", [](X x) { return HardSigmoid(x[0]); })},
      {"hardswish", Of("self", [](X x) { return x[0] * HardSigmoid(x[0]); })},
      {"threshold",
       Picking("self threshold value", [](X x) { return Where(x[0] <= x[1], x[2], x[0]); })},
  };
}

TableRows Conditions() {
  return {
      {"eq", Test("self other", [](X x) { return Eq(x[0], x[1]); })},
      {"ne", Test("self other", [](X x) { return Ne(x[0], x[1]); })},
      {"lt", Test("self other", [](X x) { return x[0] < x[1]; })},
      {"le", Test("self other", [](X x) { return x[0] <= x[1]; })},
      {"gt", Test("self other", [](X x) { return x[1] < x[0]; })},
      {"ge", Test("self other", [](X x) { return x[1] <= x[0]; })},
      {"isnan", Test("self", [](X x) { return Ne(x[0], x[0]); })},
      {"isinf", Test("self",
                     [](X x) {
                       return IsFloat(x[0].type()) ? Eq(Math("abs", x[0]), kInfinity) : Scalar(0);
                     })},
      {"logical_not", Logic("self", [](X x) { return Scalar(Not(x[0].expr())); })},
      {"logical_and", Logic("self other", [](X x) { return x[0] & x[1]; })},
      {"logical_or", Logic("self other", [](X x) { return x[0] | x[1]; })},
      {"logical_xor", Logic("self other", [](X x) { return Ne(x[0], x[1]); })},
      {"bitwise_not", BitwiseNot},
      {"bitwise_and", Of("self other", [](X x) { return x[0] & x[1]; })},
      {"bitwise_or", Of("self other", [](X x) { return x[0] | x[1]; })},
      {"where", [](Site& site) { return Choose(site, "condition", "self", "other"); }},
      {"masked_fill", [](Site& site) { return Choose(site, "mask", "value", "self"); }},
  };
}

}  // namespace
}  // namespace pointwise

TableRows PointwiseRows() {
  TableRows rows = pointwise::Arithmetic();
  for (const TableRows& more : {pointwise::Activations(), pointwise::Conditions()}) {
    rows.insert(rows.end(), more.begin(), more.end());
  }
  return rows;
}

}  // namespace sce::lowering

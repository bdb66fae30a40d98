#include "strategy/codegen/function_body.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <stdexcept>

#include "strategy/codegen/spelling.h"
#include "strategy/ir/expr_internal.h"

namespace sce::codegen {
namespace {

bool IsSum(const Expr& node) {
  return node->type == DType::kIndex &&
         (node->op == Op::kAdd || (node->op == Op::kMul && ExtentIn(node->args[1])));
}

// A partial sum can overflow where the whole does not.
bool AnyPartWide(const Expr& sum) {
  return IsWide(sum) || (IsSum(sum) && (AnyPartWide(sum->args[0]) || AnyPartWide(sum->args[1])));
}

std::string_view InfixOf(Op op, bool logical) {
  switch (op) {
    case Op::kAdd:
      return "+";
    case Op::kSub:
      return "-";
    case Op::kMul:
      return "*";
    case Op::kEq:
      return "==";
    case Op::kNe:
      return "!=";
    case Op::kLt:
      return "<";
    case Op::kLe:
      return "<=";
    case Op::kAnd:
      return logical ? "&&" : "&";
    case Op::kOr:
      return logical ? "||" : "|";
    default:
      throw std::logic_error("not an infix operation");
  }
}

std::string SpellBinary(const Expr& node, const std::string& a, const std::string& b) {
  const Expr& left = node->args[0];
  const Expr& right = node->args[1];
  const bool wide = left->type == DType::kIndex && (IsWide(left) || IsWide(right) || IsWide(node));
  const std::string_view type = wide ? "int64_t" : TypeOf(left);
  switch (node->op) {
    case Op::kDiv:
      if (right->op == Op::kConst && node->type == DType::kF32 &&
          std::isnormal(static_cast<float>(1 / right->real))) {
        return fmt::format("{} * {}", a, Literal(FloatConst(1 / right->real)));
      }
      return fmt::format("math::divide({}, {})", a, b);
    case Op::kFloorDiv:
    case Op::kMod:
      if (left->bounds.min >= 0 && right->bounds.min > 0) {
        return fmt::format("static_cast<uint{}_t>({}) {} {}", type == "int64_t" ? 64 : 32, a,
                           node->op == Op::kMod ? '%' : '/', b);
      }
      return fmt::format("math::{}<{}>({}, {})",
                         node->op == Op::kMod ? "remainder" : "floor_divide", type, a, b);
    case Op::kMin:
    case Op::kMax:
      return fmt::format("math::{}<{}>({}, {})", node->op == Op::kMin ? "minimum" : "maximum", type,
                         a, b);
    default:
      return fmt::format("{} {} {}", wide && !IsWide(left) ? "int64_t{" + a + "}" : a,
                         InfixOf(node->op, left->type == DType::kBool), b);
  }
}

bool WidensAByte(const Expr& node) {
  return node->op == Op::kCast && node->type == DType::kF32 &&
         (node->args[0]->type == DType::kI8 || node->args[0]->type == DType::kU8);
}

// As of a quantized weight. It costs nothing beside the conversion.
bool SubtractsAZeroPoint(const Expr& node) {
  if (node->op != Op::kSub || !WidensAByte(node->args[0])) return false;
  const Node& zero = *node->args[1];
  return zero.op == Op::kConst && std::abs(zero.real) <= 256 && zero.real == std::trunc(zero.real);
}

std::string SpellOperation(const Expr& node, std::vector<std::string> args) {
  switch (node->op) {
    case Op::kCast:
      if (WidensAByte(node)) return fmt::format("math::byte_to_float({})", args[0]);
      return fmt::format("static_cast<{}>({})", TypeOf(node), args[0]);
    case Op::kSelect:
      return fmt::format("{} ? {} : {}", args[0], args[1], args[2]);
    case Op::kNot:
      return (node->type == DType::kBool ? "!" : "~") + args[0];
    case Op::kCall:
      for (size_t i = 0; i < args.size(); ++i) {
        if (node->args[i]->type == DType::kIndex) args[i] = "int64_t{" + args[i] + "}";
      }
      return fmt::format("math::{}({})", node->name, fmt::join(args, ", "));
    default:
      return SpellBinary(node, args.at(0), args.at(1));
  }
}

}  // namespace

std::string FunctionBody::NewName(std::string_view stem) {
  return fmt::format("{}{}{}", stem, stem == "t" || stem.ends_with('_') ? "" : "_", names_++);
}

Value FunctionBody::Element(const std::string& array) const {
  return width_ == 1 ? Value{array + "[0]"} : Value{array + "[lane]", true};
}

Value FunctionBody::Define(std::string_view type, const std::string& text, bool per_lane,
                           std::string_view stem) {
  std::string& name = defined_[fmt::format("{} {}", type, text)];
  if (name.empty()) {
    name = NewName(stem);
    (per_lane ? loop_ : before_).push_back(fmt::format("const {} {} = {};", type, name, text));
  }
  return {name, per_lane};
}

Value FunctionBody::DefineLanes(std::string_view type, const std::vector<std::string>& elements,
                                std::string_view stem) {
  const std::string list = fmt::format("{{{}}}", fmt::join(elements, ", "));
  std::string& name = defined_[fmt::format("{} {}", type, list)];
  if (name.empty()) {
    name = NewName(stem);
    Before(fmt::format("const {} {}[] = {};", type, name, list));
  }
  return Element(name);
}

Value FunctionBody::PrintSum(const Expr& sum, const OperandPrinter& operand) {
  // The constant is added last, so that neighbouring offsets share all the rest.
  const bool has_constant = sum->op == Op::kAdd && sum->args[1]->op == Op::kConst;
  const expr_internal::Affine form =
      has_constant ? expr_internal::Affine{{{sum->args[0], 1}}} : expr_internal::AffineOf(sum);
  const bool wide = has_constant ? IsWide(sum) : AnyPartWide(sum);
  std::string text;
  bool per_lane = false;
  for (auto [atom, factor] : form.terms) {
    if (atom->op == Op::kVar && atom->id == group_var_ && factor % width_ == 0) {
      atom = Var(vector_var_, atom->extent * width_);
      factor /= width_;
    }
    Value value = operand(atom);
    if (form.terms.size() == 1 && factor == 1 && !has_constant && form.constant == 0 &&
        IsWide(atom) == IsWide(sum))
      return value;
    per_lane |= value.per_lane;
    if (wide && !IsWide(atom)) value.text = "int64_t{" + value.text + "}";
    const bool falls = factor.hint() < 0;
    const Extent step = falls ? -factor : factor;
    text += falls ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    text += value.text;
    if (step != 1)
      text += " * " + (step.varies() ? operand(IndexConst(step)).text : step.Spelled());
  }
  if (form.constant != 0) text += " + " + operand(IndexConst(form.constant)).text;
  if (has_constant) {
    const int64_t constant = sum->args[1]->integer;
    text += fmt::format(" {} {}", constant < 0 ? '-' : '+', std::abs(constant));
  }
  return Define(TypeOf(sum), text, per_lane);
}

Value FunctionBody::Print(const Expr& node, const OperandPrinter& operand) {
  if (node->op == Op::kConst) return {Literal(node)};
  if (node->op == Op::kSize) return Define(TypeOf(node), SizeText(node), false);
  if (node->op == Op::kVar && node->id == group_var_) {
    const Expr whole = Var(vector_var_, node->extent * width_);
    return Define(TypeOf(node),
                  fmt::format("static_cast<uint{}_t>({}) / {}", IsWide(whole) ? 64 : 32,
                              operand(whole).text, width_),
                  false);
  }
  if (IsSum(node)) return PrintSum(node, operand);
  if (SubtractsAZeroPoint(node)) {
    const Value byte = operand(node->args[0]->args[0]);
    return Define(TypeOf(node),
                  fmt::format("math::byte_to_float({}, {})", byte.text, Literal(node->args[1])),
                  byte.per_lane);
  }
  // A softmax's maximum is of rounded scores. Were a score's last product fused with this
  // subtraction, the largest would not give zero, but up to its last place: enough to overflow.
  if (node->op == Op::kCall && node->name == "exp" && node->args[0]->op == Op::kSub) {
    const Value a = operand(node->args[0]->args[0]), b = operand(node->args[0]->args[1]);
    return Define(TypeOf(node),
                  fmt::format("math::exp(math::exact_subtract({}, {}))", a.text, b.text),
                  a.per_lane || b.per_lane);
  }

  std::vector<std::string> args;
  bool per_lane = false;
  for (const Expr& arg : node->args) {
    const Value value = operand(arg);
    args.push_back(value.text);
    per_lane |= value.per_lane;
  }
  return Define(TypeOf(node), SpellOperation(node, args), per_lane);
}

std::string FunctionBody::Text(std::string_view indent) const {
  std::string text;
  for (const std::string& line : before_) text += fmt::format("{}{}\n", indent, line);
  if (!loop_.empty()) {
    text += fmt::format("{0}SCE_UNROLL\n{0}for (int lane = 0; lane < {1}; ++lane) {{\n", indent,
                        width_);
    for (const std::string& line : loop_) text += fmt::format("{}  {}\n", indent, line);
    text += fmt::format("{}}}\n", indent);
  }
  for (const std::string& line : after_) text += fmt::format("{}{}\n", indent, line);
  return text;
}

}  // namespace sce::codegen

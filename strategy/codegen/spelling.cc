#include "strategy/codegen/spelling.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>

namespace sce::codegen {
namespace {

std::string FloatLiteral(double value, DType type) {
  const bool single = type == DType::kF32;
  if (single) value = static_cast<float>(value);
  const std::string_view argument = single ? "" : "<double>";
  if (std::isnan(value)) return fmt::format("math::quiet_nan{}()", argument);
  if (std::isinf(value)) return fmt::format("{}math::infinity{}()", value < 0 ? "-" : "", argument);
  std::string text =
      single ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return single ? text + "f" : text;
}

}  // namespace

std::string_view TypeName(DType type) {
  constexpr std::array<std::string_view, 13> kNames = {
      "bool",     "uint8_t", "int8_t", "int16_t", "int",        "int64_t",   "Half",
      "BFloat16", "float",   "double", "Index",   "Float8E4M3", "Float8E5M2"};
  return kNames.at(static_cast<size_t>(type));
}

bool IsWide(const Expr& index) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  return index->bounds.min < -kLargest || index->bounds.max > kLargest;
}

std::string_view TypeOf(const Expr& expr) {
  if (expr->type != DType::kIndex) return TypeName(expr->type);
  return IsWide(expr) ? "int64_t" : "int";
}

std::string Literal(const Expr& constant) {
  if (IsFloat(constant->type)) return FloatLiteral(constant->real, constant->type);
  const int64_t value = constant->integer;
  if (constant->type == DType::kBool) return value != 0 ? "true" : "false";
  if (value == std::numeric_limits<int64_t>::min()) return fmt::format("({}LL - 1)", value + 1);
  const std::string_view type = TypeOf(constant);
  if (type == "int64_t") return fmt::format("{}LL", value);
  if (type == "int" && !IsWide(constant)) return std::to_string(value);
  return fmt::format("{}{{{}}}", type, value);
}

std::string SizeText(const Expr& size, std::string_view prefix) {
  return fmt::format("static_cast<{}>({})", TypeOf(size), size->extent.Spelled(prefix));
}

std::string Identifier(std::string name) {
  constexpr std::string_view kReserved =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
      "consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
      "enum explicit export extern false float for friend goto if inline int long mutable "
      "namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
      "register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid typename "
      "typeof union unsigned using virtual void volatile wchar_t while xor xor_eq "
      "thread thread_index Args BFloat16 Config Half Index int8_t int16_t int64_t uint8_t "
      "Float8E4M3 Float8E5M2 value "
      "EOF INFINITY NAN NULL errno linux stderr stdin stdout unix ";
  if (kReserved.find(" " + name + " ") != std::string_view::npos) name += '_';
  return name;
}

}  // namespace sce::codegen

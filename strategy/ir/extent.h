// Sizes, strides and counts that may depend on sizes which a program learns only when it is called.
// docs/problems.md describes those. All of it is thread-safe.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"

namespace sce {

inline constexpr int64_t kUnbounded = int64_t{1} << 62;
inline constexpr size_t kMostSymbols = 16;

// A size that each call gives: a multiple of `divisor`, from `least` to `most`.
struct Symbol {
  std::string name;
  int64_t least = 1;
  int64_t most = 1;
  int64_t divisor = 1;
  int64_t hint = 1;      // What kernels are tuned for.
  bool is_real = false;  // It is no size, but the bits of a float64 argument.
};

// The value of each symbol. With none, they have their hints.
using SymbolValues = std::span<const int64_t>;

// Code that takes only constant sizes has met one that varies.
class NotConstant : public InputError {
 public:
  using InputError::InputError;
};

namespace extent_internal {
struct Polynomial;
}

// An integer, or a polynomial over symbols and over quotients, minima and maxima of such.
//
// It converts to an integer, and throws NotConstant if it varies. So does a comparison whose answer
// may differ from call to call. Code that knows nothing of symbols thus refuses, and never errs.
// Equal means equal in every call: what merely may be equal is unequal.
// NOLINTBEGIN(google-explicit-constructor)
class Extent {
 public:
  constexpr Extent() = default;
  template <std::integral Integer>
  constexpr Extent(Integer value) : hint_(static_cast<int64_t>(value)) {}
  // In no call does the product of the symbols that are sizes exceed `most_product`.
  static Extent OfSymbol(int number, const Symbol& symbol, int64_t most_product);

  operator int64_t() const { return varies() ? Refuse() : hint_; }
  // The hint, for estimates.
  explicit operator double() const { return static_cast<double>(hint_); }

  bool varies() const { return polynomial_ != nullptr; }
  int64_t hint() const { return hint_; }
  // Bounds, which need not be tight, and which stop at kUnbounded.
  int64_t least() const;
  int64_t most() const;
  int64_t divisor() const;        // It divides every value. Zero only for zero.
  int64_t constant_term() const;  // All of it, unless it varies.
  uint32_t symbols() const;       // A bit for each that it depends on.
  uint64_t hash() const;          // The same in every process. A constant's is its value.
  int64_t At(SymbolValues values) const;

  // In C++ and Python alike, with `prefix` and its number for a symbol, and with the functions
  // floor_div, min_of and max_of.
  std::string Spelled(std::string_view prefix = "size") const;

 private:
  friend struct extent_internal::Polynomial;
  [[noreturn]] int64_t Refuse() const;

  int64_t hint_ = 0;
  const extent_internal::Polynomial* polynomial_ = nullptr;  // Interned, and never freed.
};
// NOLINTEND(google-explicit-constructor)

using Shape = std::vector<Extent>;

// Whether it holds in every call, as far as that can be shown.
bool IsAtMost(Extent a, Extent b);
inline bool IsLess(Extent a, Extent b);

Extent Lesser(Extent a, Extent b);
Extent Greater(Extent a, Extent b);
// For b > 0.
Extent FloorDiv(Extent a, Extent b);
// FloorDiv where that is a polynomial, and else the part of it that is one.
Extent WholeQuotient(Extent a, Extent b);
// Empty unless b divides a in every call.
std::optional<Extent> ExactQuotient(Extent a, Extent b);
// A divisor of both, though perhaps not the greatest.
Extent CommonFactor(Extent a, Extent b);

namespace extent_internal {

Extent AddScaled(Extent a, Extent b, int64_t factor);
Extent Multiply(Extent a, Extent b);
bool Precedes(Extent a, Extent b);

template <class T>
concept Operand = std::integral<T> || std::same_as<T, Extent>;
template <class A, class B>
concept Operands = Operand<A> && Operand<B> && !(std::integral<A> && std::integral<B>);

}  // namespace extent_internal

// They are templates so that they win over the operators of int64_t.
#define SCE_EXTENT_OPERATOR(Result, name, of_constants, otherwise)          \
  template <class A, class B>                                               \
  requires extent_internal::Operands<A, B> Result name(A first, B second) { \
    const Extent a = first, b = second;                                     \
    if (a.varies() || b.varies()) return otherwise;                         \
    const int64_t x = a.hint(), y = b.hint();                               \
    return of_constants;                                                    \
  }
SCE_EXTENT_OPERATOR(Extent, operator+, x + y, extent_internal::AddScaled(a, b, 1))
SCE_EXTENT_OPERATOR(Extent, operator-, x - y, extent_internal::AddScaled(a, b, -1))
SCE_EXTENT_OPERATOR(Extent, operator*, (x * y), extent_internal::Multiply(a, b))
SCE_EXTENT_OPERATOR(Extent, operator/, x / y, FloorDiv(a, b))
SCE_EXTENT_OPERATOR(Extent, operator%, x % y, a - b * FloorDiv(a, b))
SCE_EXTENT_OPERATOR(bool, operator==, x == y, a.varies() == b.varies() && a.hash() == b.hash())
SCE_EXTENT_OPERATOR(bool, operator!=, x != y, !(a == b))
SCE_EXTENT_OPERATOR(bool, operator<, x < y, extent_internal::Precedes(a, b))
SCE_EXTENT_OPERATOR(bool, operator>, x > y, extent_internal::Precedes(b, a))
SCE_EXTENT_OPERATOR(bool, operator<=, x <= y, !extent_internal::Precedes(b, a))
SCE_EXTENT_OPERATOR(bool, operator>=, x >= y, !extent_internal::Precedes(a, b))
SCE_EXTENT_OPERATOR(Extent, CeilDiv, CeilDiv(x, y), FloorDiv(a + b - 1, b))
SCE_EXTENT_OPERATOR(Extent, RoundUp, RoundUp(x, y), CeilDiv(a, b) * b)
#undef SCE_EXTENT_OPERATOR

inline Extent operator-(Extent a) { return 0 - a; }
inline Extent& operator+=(Extent& a, Extent b) { return a = a + b; }
inline Extent& operator-=(Extent& a, Extent b) { return a = a - b; }
inline Extent& operator*=(Extent& a, Extent b) { return a = a * b; }
inline Extent& operator/=(Extent& a, Extent b) { return a = a / b; }
inline bool IsLess(Extent a, Extent b) { return IsAtMost(a + 1, b); }

Extent Volume(std::span<const Extent> shape);
inline Extent Volume(const Shape& shape) { return Volume(std::span(shape)); }

}  // namespace sce

template <>
struct fmt::formatter<sce::Extent> {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static auto format(sce::Extent extent, fmt::format_context& context) {
    return fmt::format_to(context.out(), "{}", extent.Spelled());
  }
};

// Arithmetic notation for expressions, and coordinates of row-major tensors.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "strategy/ir/expr.h"

namespace sce::lowering {

// An expression, or a literal that takes the type of whatever it is combined with.
// The constructors are implicit so that formulas read as formulas.
// NOLINTBEGIN(google-explicit-constructor)
class Scalar {
 public:
  Scalar() = default;
  Scalar(Expr expr) : expr_(std::move(expr)) {}
  Scalar(int value) : Scalar(int64_t{value}) {}
  Scalar(int64_t value) : Scalar(Extent(value)) {}
  Scalar(Extent value) : expr_(IndexConst(value)), literal_(true) {}
  Scalar(double value) : expr_(FloatConst(value, DType::kF64)), literal_(true) {}

  // An expression of symbols alone, which takes another's type as a number does.
  static Scalar Literal(Expr expr) {
    Scalar scalar(std::move(expr));
    scalar.literal_ = true;
    return scalar;
  }

  const Expr& expr() const { return expr_; }
  DType type() const { return expr_->type; }
  bool literal() const { return literal_; }
  bool empty() const { return expr_ == nullptr; }
  // Whether it is a constant of this value.
  bool Is(double value) const;
  // Converted to ComputeType(type).
  Scalar As(DType type) const;

 private:
  Expr expr_;
  bool literal_ = false;
};
// NOLINTEND(google-explicit-constructor)

Scalar operator+(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a);
Scalar operator*(const Scalar& a, const Scalar& b);
Scalar operator/(const Scalar& a, const Scalar& b);  // Rounds integers down.
Scalar operator%(const Scalar& a, const Scalar& b);
Scalar operator<(const Scalar& a, const Scalar& b);
Scalar operator<=(const Scalar& a, const Scalar& b);
Scalar operator&(const Scalar& a, const Scalar& b);
Scalar operator|(const Scalar& a, const Scalar& b);
Scalar Eq(const Scalar& a, const Scalar& b);
Scalar Ne(const Scalar& a, const Scalar& b);
Scalar Min(const Scalar& a, const Scalar& b);
Scalar Max(const Scalar& a, const Scalar& b);
Scalar Clamp(const Scalar& x, const Scalar& low, const Scalar& high);
Scalar Where(const Scalar& condition, const Scalar& if_true, const Scalar& if_false);
// A function of math.cuh whose result has its arguments' type.
Scalar Math(std::string name, const Scalar& x);
Scalar Math(std::string name, const Scalar& a, const Scalar& b);
// Multiplies where the exponent is a small constant.
Scalar Power(const Scalar& base, const Scalar& exponent);

using Integers = std::vector<int64_t>;  // Such as dimensions, by their numbers.
using Coords = std::vector<Scalar>;

Shape DenseStrides(const Shape& shape);
Shape Concat(Shape a, const Shape& b);
// Var(first), Var(first + 1), ... with zero where the extent is one.
Coords CoordsOf(const Shape& shape, int first = 0);
Scalar Dot(const Coords& coords, const Shape& strides);
Scalar Flatten(const Coords& coords, const Shape& shape);
Coords Unflatten(const Scalar& index, const Shape& shape);
std::vector<Expr> ExprsOf(const Coords& coords);

}  // namespace sce::lowering

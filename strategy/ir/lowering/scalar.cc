#include "strategy/ir/lowering/scalar.h"

namespace sce::lowering {
namespace {

DType SharedType(const Scalar& a, const Scalar& b) { return a.literal() ? b.type() : a.type(); }

Scalar Apply(Op op, const Scalar& a, const Scalar& b) {
  const DType type = SharedType(a, b);
  return Binary(op, a.As(type).expr(), b.As(type).expr());
}

}  // namespace

bool Scalar::Is(double value) const {
  if (expr_->op != Op::kConst) return false;
  return (IsFloat(type()) ? expr_->real : static_cast<double>(expr_->integer)) == value;
}

Scalar Scalar::As(DType type) const {
  const DType target = ComputeType(type);
  if (target == this->type()) return expr_;
  return target == DType::kBool ? Ne(expr_, 0) : Cast(expr_, target);
}

Scalar operator+(const Scalar& a, const Scalar& b) { return Apply(Op::kAdd, a, b); }
Scalar operator-(const Scalar& a, const Scalar& b) { return Apply(Op::kSub, a, b); }
Scalar operator-(const Scalar& a) { return a * -1; }
Scalar operator*(const Scalar& a, const Scalar& b) { return Apply(Op::kMul, a, b); }
Scalar operator%(const Scalar& a, const Scalar& b) { return Apply(Op::kMod, a, b); }
Scalar operator<(const Scalar& a, const Scalar& b) { return Apply(Op::kLt, a, b); }
Scalar operator<=(const Scalar& a, const Scalar& b) { return Apply(Op::kLe, a, b); }
Scalar operator&(const Scalar& a, const Scalar& b) { return Apply(Op::kAnd, a, b); }
Scalar operator|(const Scalar& a, const Scalar& b) { return Apply(Op::kOr, a, b); }
Scalar Eq(const Scalar& a, const Scalar& b) { return Apply(Op::kEq, a, b); }
Scalar Ne(const Scalar& a, const Scalar& b) { return Apply(Op::kNe, a, b); }
Scalar Min(const Scalar& a, const Scalar& b) { return Apply(Op::kMin, a, b); }
Scalar Max(const Scalar& a, const Scalar& b) { return Apply(Op::kMax, a, b); }

Scalar operator/(const Scalar& a, const Scalar& b) {
  return Apply(IsFloat(SharedType(a, b)) ? Op::kDiv : Op::kFloorDiv, a, b);
}

Scalar Clamp(const Scalar& x, const Scalar& low, const Scalar& high) {
  return Min(Max(x, low), high);
}

Scalar Where(const Scalar& condition, const Scalar& if_true, const Scalar& if_false) {
  const DType type = SharedType(if_true, if_false);
  return Select(condition.As(DType::kBool).expr(), if_true.As(type).expr(),
                if_false.As(type).expr());
}

Scalar Math(std::string name, const Scalar& x) {
  return Call(std::move(name), x.type(), {x.expr()});
}

Scalar Math(std::string name, const Scalar& a, const Scalar& b) {
  const DType type = SharedType(a, b);
  return Call(std::move(name), type, {a.As(type).expr(), b.As(type).expr()});
}

Scalar Power(const Scalar& base, const Scalar& exponent) {
  if (exponent.Is(0)) return Scalar(1).As(base.type());
  if (exponent.Is(1)) return base;
  if (exponent.Is(2)) return base * base;
  if (exponent.Is(3)) return base * base * base;
  if (exponent.Is(4)) return Power(base * base, 2);
  if (!IsFloat(base.type())) return Math("pow", base, exponent);
  if (exponent.Is(0.5)) return Math("sqrt", base);
  if (exponent.Is(-0.5)) return Math("rsqrt", base);
  if (exponent.Is(-1)) return 1 / base;
  if (exponent.Is(-2)) return 1 / (base * base);
  return Math("pow", base, exponent);
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Shape Concat(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Coords CoordsOf(const Shape& shape, int first) {
  Coords coords;
  for (const Extent extent : shape) {
    coords.emplace_back(extent.most() <= 1 ? IndexConst(0) : Var(first, extent));
    ++first;
  }
  return coords;
}

Scalar Dot(const Coords& coords, const Shape& strides) {
  Scalar sum = IndexConst(0);
  for (size_t i = 0; i < strides.size(); ++i) sum = sum + coords[i] * strides[i];
  return sum;
}

Scalar Flatten(const Coords& coords, const Shape& shape) {
  return Dot(coords, DenseStrides(shape));
}

Coords Unflatten(const Scalar& index, const Shape& shape) {
  const Shape strides = DenseStrides(shape);
  const Extent volume = Volume(shape);
  Coords coords;
  for (size_t i = 0; i < shape.size(); ++i) {
    const Scalar quotient = index / strides[i];
    const bool outermost = strides[i] * shape[i] == volume;
    if (shape[i] == 1) {
      coords.emplace_back(IndexConst(0));
    } else {
      coords.push_back(outermost ? quotient : quotient % shape[i]);
    }
  }
  return coords;
}

std::vector<Expr> ExprsOf(const Coords& coords) {
  std::vector<Expr> exprs;
  exprs.reserve(coords.size());
  for (const Scalar& coord : coords) exprs.push_back(coord.expr());
  return exprs;
}

}  // namespace sce::lowering

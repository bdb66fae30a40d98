// The index simplifier. Reshapes make quotients and remainders, and these rules take them away
// again wherever the coordinates' extents allow, so that strides and alignment can be read off.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

#include "strategy/ir/expr_internal.h"

namespace sce::expr_internal {
namespace {

using Term = Affine::Term;

Expr Plain(Op op, Expr a, Expr b, DType type = DType::kIndex) {
  return Seal({.op = op, .type = type, .args = {std::move(a), std::move(b)}});
}

// The divisor of a quotient or remainder by a positive size, else 0.
Extent DivisorIn(const Expr& atom, Op op) {
  const Extent divisor = atom->op == op ? ExtentIn(atom->args[1]).value_or(0) : Extent();
  return divisor.least() > 0 ? divisor : Extent();
}

Expr Quotient(const Expr& index, Extent divisor);
Expr Remainder(const Expr& index, Extent divisor);

// Undoes one split of an index x: c (x / c) + x % c is x, and c (x / c % d) + x % c is x % (c d).
bool Recombine(Affine& sum) {
  for (const Term& low : sum.terms) {
    const Extent divisor = DivisorIn(low.atom, Op::kMod);
    if (divisor == 0) continue;
    for (const Term& high : sum.terms) {
      if (high.factor != low.factor * divisor) continue;
      const Extent period = DivisorIn(high.atom, Op::kMod);
      if (period == 0 && high.atom->op != Op::kFloorDiv) continue;
      const Expr whole = low.atom->args[0];
      const Expr upper = Quotient(whole, divisor);
      if (!Equal(high.atom, period == 0 ? upper : Remainder(upper, period))) continue;
      const Term removed[] = {low, high};
      for (const Term& term : removed) sum.Add(term.atom, -term.factor);
      sum.Add(period == 0 ? whole : Remainder(whole, divisor * period), removed[0].factor);
      return true;
    }
  }
  return false;
}

Expr Build(Affine sum) {
  while (Recombine(sum)) {
  }
  std::sort(sum.terms.begin(), sum.terms.end(), [](const Term& a, const Term& b) {
    return std::tuple(-std::abs(a.factor.hint()), a.atom->id, a.atom->hash) <
           std::tuple(-std::abs(b.factor.hint()), b.atom->id, b.atom->hash);
  });
  Expr result;
  for (const auto& [atom, factor] : sum.terms) {
    Expr term = factor == 1 ? atom : Plain(Op::kMul, atom, IndexConst(factor));
    result = result ? Plain(Op::kAdd, result, term) : term;
  }
  if (!result) return IndexConst(sum.constant);
  return sum.constant == 0 ? result : Plain(Op::kAdd, result, IndexConst(sum.constant));
}

Expr Combine(const Expr& a, Extent a_factor, const Expr& b, Extent b_factor) {
  Affine sum;
  sum.Add(a, a_factor);
  sum.Add(b, b_factor);
  return Build(std::move(sum));
}

// index = unit * high + low, where `high` takes every term that it can, and enough of the constant
// that the least value of `low` is in [0, unit).
struct Digits {
  Expr high;
  Expr low;
};

Digits Split(const Expr& index, Extent unit) {
  const Affine sum = AffineOf(index);
  Affine high;
  Affine low{.constant = sum.constant};
  for (const auto& [atom, factor] : sum.terms) {
    if (const std::optional<Extent> times = ExactQuotient(factor, unit)) {
      high.terms.push_back({atom, *times});
    } else {
      low.terms.push_back({atom, factor});
    }
  }
  const Extent least = Build(low)->least;
  high.constant = WholeQuotient(least.least() <= -kUnbounded / 2 ? low.constant : least, unit);
  low.constant -= high.constant * unit;
  return {Build(std::move(high)), Build(std::move(low))};
}

// A proper factor of `divisor` at which `index` splits with no carry, else 0.
Extent CarryFreeUnit(const Expr& index, Extent divisor) {
  for (const Term& term : AffineOf(index).terms) {
    const Extent unit = CommonFactor(term.factor, divisor);
    if (unit != 1 && unit != divisor && unit.least() > 0 && LiesBelow(Split(index, unit).low, unit))
      return unit;
  }
  return 0;
}

// Of an index with no term that the divisor divides.
Expr ReducedQuotient(const Expr& index, Extent divisor) {
  if (LiesBelow(index, divisor)) return IndexConst(0);
  if (const std::optional<Extent> size = ExtentIn(index))
    return IndexConst(FloorDiv(*size, divisor));
  if (const Extent unit = CarryFreeUnit(index, divisor); unit != 0) {
    return Quotient(Split(index, unit).high, divisor / unit);
  }
  if (const Extent inner = DivisorIn(index, Op::kFloorDiv); inner != 0) {
    return Quotient(index->args[0], inner * divisor);
  }
  if (const Extent period = DivisorIn(index, Op::kMod);
      period != 0 && ExactQuotient(period, divisor)) {
    return Remainder(Quotient(index->args[0], divisor), period / divisor);
  }
  return Plain(Op::kFloorDiv, index, IndexConst(divisor));
}

Expr Quotient(const Expr& index, Extent divisor) {
  const auto [high, low] = Split(index, divisor);
  return Combine(high, 1, ReducedQuotient(low, divisor), 1);
}

Expr Remainder(const Expr& index, Extent divisor) {
  const Expr low = Split(index, divisor).low;
  if (LiesBelow(low, divisor)) return low;
  if (const Extent unit = CarryFreeUnit(low, divisor); unit != 0) {
    const Digits digits = Split(low, unit);
    return Combine(Remainder(digits.high, divisor / unit), unit, digits.low, 1);
  }
  if (const Extent period = DivisorIn(low, Op::kMod);
      period != 0 && ExactQuotient(period, divisor)) {
    return Remainder(low->args[0], divisor);
  }
  return Plain(Op::kMod, low, IndexConst(divisor));
}

// difference < 0, with the factors' common divisor taken out, so that neighbouring lanes of a
// vector get one and the same condition where they can.
Expr Negative(const Expr& difference) {
  if (difference->bounds.max < 0) return IntConst(1, DType::kBool);
  if (difference->bounds.min >= 0) return IntConst(0, DType::kBool);
  const Affine sum = AffineOf(difference);
  int64_t unit = (sum.constant - sum.constant.constant_term()).divisor();
  for (const Term& term : sum.terms) unit = std::gcd(unit, term.factor.divisor());
  Affine left;
  Affine right;
  for (const auto& [atom, factor] : sum.terms) {
    const bool rises = factor.hint() > 0;
    (rises ? left : right).terms.push_back({atom, (rises ? factor : -factor) / unit});
  }
  const Extent constant = FloorDiv(sum.constant, unit);
  if (left.terms.empty()) {
    return Plain(Op::kLe, IndexConst(constant + 1), Build(right), DType::kBool);
  }
  right.constant = -constant;
  return Plain(Op::kLt, Build(left), Build(right), DType::kBool);
}

Expr Equality(const Expr& a, const Expr& b, bool equal) {
  const Interval difference = Combine(a, 1, b, -1)->bounds;
  if (difference.min > 0 || difference.max < 0) return IntConst(equal ? 0 : 1, DType::kBool);
  if (difference.min == difference.max) return IntConst(equal ? 1 : 0, DType::kBool);
  return nullptr;
}

}  // namespace

void Affine::Add(const Expr& index, Extent factor) {
  if (factor == 0) return;
  if (const std::optional<Extent> size = ExtentIn(index)) {
    constant += *size * factor;
  } else if (index->op == Op::kAdd) {
    Add(index->args[0], factor);
    Add(index->args[1], factor);
  } else if (index->op == Op::kMul && ExtentIn(index->args[1])) {
    Add(index->args[0], factor * ExtentIn(index->args[1]).value());
  } else {
    const auto same = std::find_if(terms.begin(), terms.end(),
                                   [&](const Term& term) { return Equal(term.atom, index); });
    if (same == terms.end()) {
      terms.push_back({index, factor});
    } else if ((same->factor += factor) == 0) {
      terms.erase(same);
    }
  }
}

Affine AffineOf(const Expr& index) {
  Affine sum;
  sum.Add(index, 1);
  return sum;
}

Expr SimplifyIndex(Op op, const Expr& a, const Expr& b) {
  const std::optional<Extent> size = ExtentIn(b);
  const bool by_positive = size && size->least() > 0;
  switch (op) {
    case Op::kAdd:
      return Combine(a, 1, b, 1);
    case Op::kSub:
      return Combine(a, 1, b, -1);
    case Op::kMul:
      if (const std::optional<Extent> factor = ExtentIn(a)) return Combine(a, 0, b, *factor);
      return size ? Combine(a, *size, b, 0) : nullptr;
    case Op::kFloorDiv:
      return by_positive ? Quotient(a, *size) : nullptr;
    case Op::kMod:
      return by_positive ? Remainder(a, *size) : nullptr;
    case Op::kMin:
    case Op::kMax: {
      const Interval difference = Combine(a, 1, b, -1)->bounds;
      if (difference.max <= 0) return op == Op::kMin ? a : b;
      if (difference.min >= 0) return op == Op::kMin ? b : a;
      return nullptr;
    }
    case Op::kLt:
      return Negative(Combine(a, 1, b, -1));
    case Op::kLe:
      return Negative(Combine(Combine(a, 1, b, -1), 1, IndexConst(1), -1));
    case Op::kEq:
    case Op::kNe:
      return Equality(a, b, op == Op::kEq);
    default:
      return nullptr;
  }
}

}  // namespace sce::expr_internal

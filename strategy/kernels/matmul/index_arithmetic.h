// Operators for writing index expressions as formulas.
#pragma once

#include "strategy/ir/region.h"

namespace sce::tensor {

inline Expr operator+(const Expr& a, const Expr& b) { return Binary(Op::kAdd, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return Binary(Op::kSub, a, b); }
inline Expr operator+(const Expr& a, Extent b) { return a + IndexConst(b); }
inline Expr operator*(const Expr& a, Extent b) { return Binary(Op::kMul, a, IndexConst(b)); }
inline Expr operator/(const Expr& a, Extent b) { return Binary(Op::kFloorDiv, a, IndexConst(b)); }
inline Expr operator%(const Expr& a, Extent b) { return Binary(Op::kMod, a, IndexConst(b)); }

}  // namespace sce::tensor

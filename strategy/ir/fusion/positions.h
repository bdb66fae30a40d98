// Programs work positions out in int64 and float tensors, as for a mask or an upsampling. As index
// arithmetic, their strides can be read off and their conditions fold over a tile.
#pragma once

#include "strategy/ir/expr.h"

namespace sce::lowering {

// The same value everywhere. `expr` must have its stages inlined.
Expr WithIndexArithmetic(const Expr& expr);

}  // namespace sce::lowering

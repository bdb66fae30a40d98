// An algebraic rewrite. Products and convolutions are linear, so a sum of their results is a far
// smaller contraction of sums of their operands.
#pragma once

#include <optional>
#include <vector>

#include "strategy/ir/lowering/builder.h"

namespace sce::lowering {

// The sum of `term` over the `reduced` coordinates, which follow the `outer` ones. Empty unless the
// term is a multiple of a contraction's result plus something else, and the sum runs over
// neighbouring rows or columns of a product, or positions of a convolution. `pipeline` is the
// builder's.
std::optional<Tensor> ReorderSum(Builder& builder, Pipeline& pipeline, const Shape& outer,
                                 const Shape& reduced, const Expr& term);

}  // namespace sce::lowering

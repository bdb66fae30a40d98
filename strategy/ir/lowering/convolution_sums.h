// Sums of a convolution's neighbouring results, taken of its operands first.
#pragma once

#include <optional>

#include "strategy/ir/lowering/builder.h"

namespace sce::lowering {

// The sums over boxes of `spans`, one for each of the result's five dimensions. Empty if they span
// images or channels, if the window is long, or if they cut through a transposed one's stride.
std::optional<Tensor> SumsOfConvolution(Builder& builder, const ConvRegion& conv,
                                        const Shape& spans);

// `expr` at these coordinates.
inline Scalar At(const Expr& expr, const Coords& coords) {
  return SubstituteVars(expr, ExprsOf(coords));
}

inline Coords Joined(Coords first, const Coords& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace sce::lowering

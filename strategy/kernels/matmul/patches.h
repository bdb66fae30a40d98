// A convolution's input as the first operand of a product, in a form that a tensor map describes.
#pragma once

#include <array>
#include <cstdint>

#include "strategy/ir/expr.h"

namespace sce::tensor {

// Each 64 rows of the operand are a box of positions, and each 64 steps of k are neighbouring
// channels at one tap. The arrays are over width, height and images.
struct Patches {
  int64_t channels;
  int64_t offset;  // Of the first value, in elements.
  std::array<int64_t, 3> extents;
  std::array<int64_t, 3> strides;  // In elements.
  std::array<int64_t, 3> box;      // Their product is 64.
  std::array<int64_t, 2> steps;    // The convolution's strides.
  // Over (batch, panel of m, panel of k): the first channel, and the first position, which may lie
  // in the padding.
  std::array<Expr, 4> place;
};

}  // namespace sce::tensor

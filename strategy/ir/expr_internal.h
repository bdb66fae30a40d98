// What the files that implement expr.h share.
#pragma once

#include <cstdint>
#include <vector>

#include "strategy/ir/expr.h"

namespace sce::expr_internal {

// Fills in the hash, bounds and uses_data, and simplifies nothing.
Expr Seal(Node node);

uint64_t MixHash(uint64_t hash, uint64_t value);

// For b != 0.
constexpr int64_t FloorQuotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr int64_t FloorRemainder(int64_t a, int64_t b) { return a - FloorQuotient(a, b) * b; }

// The normal form of an index: a constant plus multiples of distinct atoms, where an atom is
// anything but a sum, a constant or a multiple.
struct Affine {
  struct Term {
    Expr atom;
    Extent factor;
  };
  std::vector<Term> terms;
  Extent constant;

  void Add(const Expr& index, Extent factor);
};
Affine AffineOf(const Expr& index);

// The simplified operation on two indices, or null where no rule applies.
Expr SimplifyIndex(Op op, const Expr& a, const Expr& b);

}  // namespace sce::expr_internal

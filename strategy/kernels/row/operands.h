// Takes a problem's expressions apart into the stages that the skeleton runs separately, so that
// loads go out in batches before their first use and row constants are computed once.
#pragma once

#include <vector>

#include "strategy/kernels/row/problem.h"

namespace sce::row {

// Each stage's inputs are numbered on their own.
struct Operands {
  // What is loaded for an element. These are the values that can stay on chip between sweeps.
  std::vector<Expr> fetched;
  std::vector<Expr> terms;      // From the fetched values, then the results.
  std::vector<Expr> constants;  // From the results.
  std::vector<Expr> outputs;    // From the fetched values, then the constants.
  std::vector<Store> stores;    // From the outputs.
};

Operands SeparateOperands(const Problem& problem);

// The 32-bit registers that the values take.
int WordsOf(std::span<const Expr> values);

}  // namespace sce::row

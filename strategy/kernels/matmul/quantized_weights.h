// Recognizes weights of the form (integer - zero) * scale + shift, which quantized_weights.cuh
// expands two at a time in 16-bit arithmetic.
#pragma once

#include <optional>
#include <vector>

#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {

struct QuantizedRun {
  int bits = 0;                    // Up to 6 without a sign, or 8 with one.
  std::vector<int32_t> first_bit;  // Of each weight, within the run's bytes.
  int64_t whole_zero = 0;          // A zero point that is a small whole number.
  // Over (batch, n, the run's number), and exact in the operand's type. Null where there is none.
  Expr zero;
  Expr scale;
  Expr shift;
};

// For runs of `weights` neighbours along k that lie in `stored` elements of the operand's source.
std::optional<QuantizedRun> MatchQuantized(const ScheduleContext& context, DType operand_type,
                                           const MatmulOperand& operand, int64_t weights,
                                           int64_t stored);

}  // namespace sce::tensor

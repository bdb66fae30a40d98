// Attention's operands as tensor maps describe them.
#pragma once

#include <variant>

#include "strategy/kernels/attention/operands.h"
#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

struct MappedOperand {
  int buffer;
  Extent row_stride;
  Expr start;  // Of each batch, in units of 16 bytes.

  int64_t Starts() const { return BoundsOf(start).max + 1; }
};

// An operand that no tensor map describes, such as a rotated one, is first written to a buffer of
// its own: once for each `group` of batches.
std::variant<MappedOperand, Refusal> MapOperand(const ScheduleContext& context,
                                                const AttentionOperand& operand, int64_t group,
                                                PlanBuilder& builder);

// Even bands of whole groups of batches, which take at most half of L2 with so many bytes a group.
Extent BandBatches(Extent batch, int64_t group, Extent bytes, const Target& target);

}  // namespace sce::tensor

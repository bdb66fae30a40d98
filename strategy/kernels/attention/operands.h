// Attention's queries, keys and values as the kernels that read their source see them.
#pragma once

#include <optional>
#include <vector>

#include "strategy/schedule/scheduler.h"

namespace sce::tensor {

// Rows that lie in memory as the tensor cores take them, each aligned to 16 bytes.
struct RowSource {
  int buffer;
  Expr start;     // Over (batch, row). It may use data, as a paged cache's does.
  Expr in_range;  // Over the same: whether the indices that lead to the row are legal.
};

struct AttentionOperand {
  static AttentionOperand Queries(const AttentionRegion& attention);
  static AttentionOperand Keys(const AttentionRegion& attention);
  static AttentionOperand Values(const AttentionRegion& attention);

  Shape extents() const { return {batch, rows, depth}; }
  std::optional<RowSource> Source(const ScheduleContext& context) const;

  Expr value;  // Over (batch, row, depth).
  Extent batch;
  Extent rows;
  int64_t depth;
  DType type;
};

// How many neighbouring batches have the same keys and values, as grouped heads do.
int64_t GroupSize(const AttentionRegion& attention);
// The same result, with the queries of each group as the rows of one batch.
AttentionRegion WithGroupsAsRows(const AttentionRegion& attention);

}  // namespace sce::tensor

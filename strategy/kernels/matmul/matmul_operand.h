// How an operand of a product lies in memory, and so which loaders can take it.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "strategy/schedule/scheduler.h"

namespace sce::tensor {

// An operand's coordinates after the batch.
constexpr int kRowVar = 1;
constexpr int kDepthVar = 2;

constexpr int64_t kPanelSide = 64;
constexpr int64_t kPanelBytes = 2 * kPanelSide * kPanelSide;

// One operand of a product, as a loader sees it.
struct MatmulOperand {
  MatmulOperand(const ScheduleContext& context, const ContractRegion& product, bool first);

  Expr value;
  Shape extents;   // Batch, rows, k.
  bool along_k;    // Whether neighbours in memory are neighbours in k.
  Extent batches;  // 1 if all batches share it.
  Extent panels;
  double bytes;
  double ops_per_value;   // To compute its address and value.
  Expr source;            // Its largest load that moves along k and any rows, or null.
  Expr inside;            // Where it is its source, if elsewhere it is zero. Else null.
  bool copyable = false;  // Whether it is 16-bit values in memory, in aligned runs of eight.
  DType source_type = DType::kF32;
  bool in_bytes = false;  // Whether it is 8-bit values in memory, in aligned runs of 16 along k.

  // The bytes from one line of a copyable operand to the next, and from one batch to the next.
  // Empty if they vary, so that no tensor map can describe it.
  std::optional<std::pair<Extent, Extent>> MapStrides() const;
};

// Whether the target's tensor cores can multiply the operands as 8-bit values.
bool TakesBytes(const ScheduleContext& context, const ContractRegion& product);
// Whether tensor maps can bring both operands of a float32 product as they lie.
bool TakesTf32(const ScheduleContext& context, const ContractRegion& product);

}  // namespace sce::tensor

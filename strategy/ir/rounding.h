// Casts that a program asks for. They round and overflow, whereas Cast() may keep a value wider
// than its type.
#pragma once

#include <functional>
#include <optional>

#include "strategy/ir/region.h"

namespace sce {

// float8_e4m3fn has no infinity, and a cast to it saturates at this.
inline constexpr double kLargestE4M3 = 448;

// The value that a tensor of `type` would hold, in ComputeType(type).
Expr RoundToType(const Expr& value, DType type);

// The float type that `node` rounds its operand to, if it is such a node.
std::optional<DType> RoundingOf(const Expr& node);

// `value` without a last rounding to `type`.
Expr WithoutRounding(const Expr& value, DType type);

// Drops the roundings of what has just been loaded from their type, or is about to be stored to it.
// Schedulers then see plain loads and stores.
void DropIdleRoundings(Region& region, const std::function<DType(int buffer)>& type_of);

}  // namespace sce

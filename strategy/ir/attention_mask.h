// The masks in attention's scores: which keys a query does not see, whatever their product.
#pragma once

#include <cstdint>

#include "strategy/ir/region.h"

namespace sce {

// Each is over (batch, query, key).
struct AttentionMask {
  explicit AttentionMask(const AttentionRegion& attention);

  // Whether both conditions hold, and the score that is minus infinity where they do not.
  Expr Visible() const;
  Expr Score() const;
  // The score where `by_position` is known to hold.
  Expr ScoreByData() const;

  Expr by_position;  // What the coordinates alone decide.
  Expr by_data;      // It may be evaluated only where `by_position` holds.
  Expr value;        // The score where both hold, with the product as Input(0).
};

// From `first` up to but not including `end`.
struct Span {
  int64_t first;
  int64_t end;
};

enum class Coverage : uint8_t { kNone, kSome, kAll };

// Where in a box, in all batches, a condition on position holds. kSome if that is not known.
Coverage CoverageOf(const Expr& by_position, Extent batch, Span queries, Span keys);

// The share of all pairs of a query and a key that the mask leaves: to a percent or two
// for a causal or banded one, and zero if data decides.
double VisibleShare(const AttentionRegion& attention);

}  // namespace sce

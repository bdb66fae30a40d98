// What is derived for a node as it is made: its hash and the bounds of its value.
#include <algorithm>
#include <bit>
#include <limits>

#include "strategy/ir/expr_internal.h"

namespace sce::expr_internal {
namespace {

uint64_t Mix(uint64_t hash, uint64_t value) {
  hash = (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15;
  hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;
  return hash ^ (hash >> 29);
}

uint64_t HashOf(const Node& node) {
  uint64_t hash = Mix(static_cast<uint64_t>(node.op) + 1, static_cast<uint64_t>(node.type));
  hash = Mix(Mix(Mix(hash, node.id), node.integer), std::bit_cast<uint64_t>(node.real));
  for (const char letter : node.name) hash = Mix(hash, letter);
  for (const Expr& arg : node.args) hash = Mix(hash, arg->hash);
  return hash;
}

constexpr Interval kAnything = {-kUnbounded, kUnbounded};

bool Bounded(int64_t value) { return value > -kUnbounded && value < kUnbounded; }
bool Bounded(Interval range) { return Bounded(range.min) && Bounded(range.max); }

template <class T>
constexpr Interval kRangeOf = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

Interval RangeOfType(DType type) {
  switch (type) {
    case DType::kBool:
      return {0, 1};
    case DType::kU8:
      return kRangeOf<uint8_t>;
    case DType::kI8:
      return {-128, 127};
    case DType::kI16:
      return kRangeOf<int16_t>;
    case DType::kI32:
      return kRangeOf<int32_t>;
    default:
      return kAnything;
  }
}

Interval ProductBounds(Interval a, Interval b) {
  Interval range = {kUnbounded, -kUnbounded};
  for (const int64_t x : {a.min, a.max}) {
    for (const int64_t y : {b.min, b.max}) {
      int64_t product = 0;
      if (__builtin_mul_overflow(x, y, &product) || !Bounded(product)) return kAnything;
      range = {std::min(range.min, product), std::max(range.max, product)};
    }
  }
  return range;
}

Interval BinaryBounds(Op op, Interval a, Interval b) {
  if (op == Op::kMin) return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (op == Op::kMax) return {std::max(a.min, b.min), std::max(a.max, b.max)};
  if (op == Op::kMod && b.min > 0 && Bounded(b)) return {0, b.max - 1};
  if (!Bounded(a) || !Bounded(b)) return kAnything;
  if (op == Op::kAdd) return {a.min + b.min, a.max + b.max};
  if (op == Op::kSub) return {a.min - b.max, a.max - b.min};
  if (op == Op::kMul) return ProductBounds(a, b);
  if (op == Op::kFloorDiv && b.min > 0) {
    return {std::min(FloorQuotient(a.min, b.min), FloorQuotient(a.min, b.max)),
            std::max(FloorQuotient(a.max, b.min), FloorQuotient(a.max, b.max))};
  }
  return kAnything;
}

// Before the value wraps round to its type.
Interval ExactBounds(const Node& node) {
  switch (node.op) {
    case Op::kConst:
      return {node.integer, node.integer};
    case Op::kVar:
      return {0, std::max<int64_t>(node.integer - 1, 0)};
    case Op::kCast:
      return node.args[0]->bounds;
    case Op::kSelect:
      return {std::min(node.args[1]->bounds.min, node.args[2]->bounds.min),
              std::max(node.args[1]->bounds.max, node.args[2]->bounds.max)};
    default:
      if (node.args.size() != 2) return kAnything;
      return BinaryBounds(node.op, node.args[0]->bounds, node.args[1]->bounds);
  }
}

Interval ValueBounds(const Node& node) {
  if (IsFloat(node.type)) return kAnything;
  const Interval limit = RangeOfType(node.type);
  const Interval range = ExactBounds(node);
  return range.min < limit.min || range.max > limit.max ? limit : range;
}

}  // namespace

Expr Seal(Node node) {
  node.hash = HashOf(node);
  node.bounds = ValueBounds(node);
  node.uses_data = node.op == Op::kLoad || node.op == Op::kInput || IsIndexCheck(node);
  for (const Expr& arg : node.args) node.uses_data |= arg->uses_data;
  return std::make_shared<const Node>(std::move(node));
}

}  // namespace sce::expr_internal

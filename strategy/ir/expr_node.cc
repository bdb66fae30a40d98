// What is derived for a node as it is made: its hash and the bounds of its value.
#include <algorithm>
#include <bit>
#include <limits>

#include "strategy/ir/expr_internal.h"

namespace sce::expr_internal {
namespace {

uint64_t HashOf(const Node& node) {
  uint64_t hash = MixHash(static_cast<uint64_t>(node.op) + 1, static_cast<uint64_t>(node.type));
  hash = MixHash(MixHash(MixHash(hash, node.id), node.integer + node.extent.hash()),
                 std::bit_cast<uint64_t>(node.real));
  for (const char letter : node.name) hash = MixHash(hash, letter);
  for (const Expr& arg : node.args) hash = MixHash(hash, arg->hash);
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
      return {0, node.extent.most() < kUnbounded ? std::max<int64_t>(node.extent.most() - 1, 0)
                                                 : kUnbounded};
    case Op::kSize:
      return {node.extent.least(), node.extent.most()};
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

struct Limits {
  Extent least, most;
};

bool IsLimit(Extent limit) { return limit.varies() || Bounded(limit.hint()); }

// For an index that depends on symbols. Where nothing better is known, they are `bounds`.
Limits LimitsOf(const Node& node) {
  const Limits known = {node.bounds.min, node.bounds.max};
  if (node.op == Op::kSize) return {node.extent, node.extent};
  if (node.op == Op::kVar) return {0, node.extent - 1};
  if (node.args.size() < 2 || node.op == Op::kCall) return known;
  const Node& a = *node.args.end()[-2];
  const Node& b = *node.args.back();
  const std::optional<Extent> size = ExtentIn(node.args.back());
  const auto either = [](Extent x, Extent y, bool lower, Extent otherwise) {
    return IsAtMost(x, y) ? (lower ? x : y) : IsAtMost(y, x) ? (lower ? y : x) : otherwise;
  };
  const auto limiting = [](Extent x, Extent y) { return y.varies() || !x.varies() ? y : x; };
  if (node.op == Op::kMin) {
    return {either(a.least, b.least, true, known.least),
            either(a.most, b.most, true, limiting(a.most, b.most))};
  }
  if (node.op == Op::kMax || node.op == Op::kSelect) {
    return {either(a.least, b.least, node.op == Op::kSelect, known.least),
            either(a.most, b.most, false, known.most)};
  }
  if (node.op == Op::kMod && size && size->least() > 0) return {0, *size - 1};
  if (!IsLimit(a.least) || !IsLimit(a.most) || !IsLimit(b.least) || !IsLimit(b.most)) return known;
  if (node.op == Op::kAdd) return {a.least + b.least, a.most + b.most};
  if (node.op == Op::kMul && size && size->least() >= 0) return {a.least * *size, a.most * *size};
  if (node.op == Op::kMul && size && size->most() <= 0) return {a.most * *size, a.least * *size};
  if (node.op == Op::kFloorDiv && size && size->least() > 0) {
    return {FloorDiv(a.least, *size), FloorDiv(a.most, *size)};
  }
  return known;
}

}  // namespace

uint64_t MixHash(uint64_t hash, uint64_t value) {
  hash = (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15;
  hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;
  return hash ^ (hash >> 29);
}

Expr Seal(Node node) {
  node.hash = HashOf(node);
  node.bounds = ValueBounds(node);
  node.least = node.bounds.min;
  node.most = node.bounds.max;
  node.symbols = node.extent.symbols();
  for (const Expr& arg : node.args) node.symbols |= arg->symbols;
  if (node.symbols != 0 && node.type == DType::kIndex) {
    const auto [least, most] = LimitsOf(node);
    node.least = least;
    node.most = most;
    node.bounds = {std::max(node.bounds.min, least.least()),
                   std::min(node.bounds.max, most.most())};
  }
  node.uses_data = node.op == Op::kLoad || node.op == Op::kInput || IsIndexCheck(node);
  for (const Expr& arg : node.args) node.uses_data |= arg->uses_data;
  return std::make_shared<const Node>(std::move(node));
}

}  // namespace sce::expr_internal

#include "strategy/codegen/lanes.h"

#include <algorithm>
#include <map>

#include "strategy/ir/expr_internal.h"

namespace sce::codegen {
namespace {

constexpr int kWidestAccessBytes = 16;

// Lanes with one guard, whose offsets differ from `base` by constants.
struct Neighbours {
  Expr base;
  Expr guard;
  std::map<int64_t, std::vector<int>> lanes_at;
};

std::vector<Neighbours> FindNeighbours(const std::vector<Expr>& offsets,
                                       const std::vector<Expr>& guards) {
  std::vector<Neighbours> sets;
  for (size_t lane = 0; lane < offsets.size(); ++lane) {
    if (guards[lane]->op == Op::kConst && guards[lane]->integer == 0) continue;
    const int64_t constant = expr_internal::AffineOf(offsets[lane]).constant.constant_term();
    const Expr base = Binary(Op::kSub, offsets[lane], IndexConst(constant));
    auto set = std::find_if(sets.begin(), sets.end(), [&](const Neighbours& other) {
      return Equal(other.base, base) && Equal(other.guard, guards[lane]);
    });
    if (set == sets.end()) set = sets.insert(set, {base, guards[lane]});
    set->lanes_at[constant].push_back(static_cast<int>(lane));
  }
  return sets;
}

}  // namespace

Lanes::Lanes(const Functor& functor)
    : width_(functor.width),
      vector_var_(functor.vector_var),
      group_var_(static_cast<int>(functor.extents.size())) {
  std::vector<Expr> first;
  for (int id = 0; id < group_var_; ++id) first.push_back(Var(id, functor.extents[id]));
  if (width_ == 1 || first.empty()) {
    coordinates_.assign(width_, first);
    return;
  }
  const Extent extent = functor.extents.at(vector_var_);
  first[vector_var_] =
      functor.aligned_offset
          ? Var(vector_var_, Greater(extent - width_ + 1, 1))
          : Binary(Op::kMul, Var(group_var_, Greater(extent / width_, 1)), IndexConst(width_));
  for (int lane = 0; lane < width_; ++lane) {
    coordinates_.push_back(first);
    coordinates_.back()[vector_var_] = Binary(Op::kAdd, first[vector_var_], IndexConst(lane));
  }
  if (functor.aligned_offset) aligned_offset_ = SubstituteVars(functor.aligned_offset, first);
}

std::vector<Expr> Lanes::Expand(const Expr& expr) const {
  std::vector<Expr> values(width_, SubstituteVars(expr, coordinates_[0]));
  if (width_ > 1 && UsesVar(expr, vector_var_)) {
    for (int lane = 1; lane < width_; ++lane)
      values[lane] = SubstituteVars(expr, coordinates_[lane]);
  }
  return values;
}

bool Lanes::Aligned(const Expr& offset, int elements) const {
  if (DivisorOf(offset) % elements == 0) return true;
  return aligned_offset_ && width_ % elements == 0 &&
         (DivisorOf(Binary(Op::kSub, offset, aligned_offset_)) % elements == 0 ||
          DivisorOf(Binary(Op::kAdd, offset, aligned_offset_)) % elements == 0);
}

std::vector<Run> Lanes::Group(const std::vector<Expr>& offsets, const std::vector<Expr>& guards,
                              int element_bytes) const {
  std::vector<Run> runs;
  for (const Neighbours& set : FindNeighbours(offsets, guards)) {
    for (auto next = set.lanes_at.begin(); next != set.lanes_at.end();) {
      Run run{Binary(Op::kAdd, set.base, IndexConst(next->first)), set.guard};
      int contiguous = 1;
      while (set.lanes_at.contains(next->first + contiguous)) ++contiguous;
      int elements = kWidestAccessBytes / element_bytes;
      while (elements > 1 && (elements > contiguous || !Aligned(run.offset, elements)))
        elements /= 2;
      for (int i = 0; i < elements; ++i) run.lanes.push_back((next++)->second);
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

std::vector<Run> Lanes::GroupAlternate(const std::vector<Expr>& offsets,
                                       const std::vector<Expr>& guards,
                                       const Buffer& buffer) const {
  const int elements = std::min(2 * width_, kWidestAccessBytes / SizeOf(buffer.type));
  if (buffer.elements % elements != 0) return {};
  std::vector<Run> runs;
  for (const Neighbours& set : FindNeighbours(offsets, guards)) {
    if (DivisorOf(set.base) % elements != 0) return {};
    for (auto next = set.lanes_at.begin(); next != set.lanes_at.end();) {
      const int64_t first = next->first - expr_internal::FloorRemainder(next->first, elements);
      Run run{Binary(Op::kAdd, set.base, IndexConst(first)), set.guard};
      run.lanes.resize(elements);
      int wanted = 0;
      for (; next != set.lanes_at.end() && next->first < first + elements; ++next, ++wanted) {
        run.lanes[next->first - first] = next->second;
      }
      if (2 * wanted < elements) return {};
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

}  // namespace sce::codegen

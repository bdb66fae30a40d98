#include "strategy/kernels/row/wide_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "strategy/ir/lowering/scalar.h"

namespace sce::row {
namespace {

using lowering::Scalar;

bool FindsPosition(ReduceOp op) { return op == ReduceOp::kArgMax || op == ReduceOp::kArgMin; }

class LineWidener {
 public:
  LineWidener(const RowRegion& region, int64_t lines, std::vector<Buffer>& buffers)
      : region_(region),
        lines_(lines),
        buffers_(buffers),
        regions_{.wide = {region.outer, {region.reduced[0] / lines}},
                 .merge = {region.outer, {lines}}} {
    const int64_t columns = region.outer.back();
    regions_.wide.outer.back() *= lines;
    lowering::Coords at = lowering::CoordsOf(lowering::Concat(wide().outer, wide().reduced));
    wide_place_ = lowering::Flatten({at.begin(), at.end() - 1}, wide().outer).expr();
    Scalar& column = at[at.size() - 2];
    at.back() = at.back() * lines + column / columns;
    column = column % columns;
    original_coordinates_ = ExprsOf(at);

    at = lowering::CoordsOf(lowering::Concat(region.outer, {lines}));
    line_ = at.back();
    at.pop_back();
    at.back() = at.back() + line_ * columns;
    merge_place_ = Flatten(at, wide().outer).expr();
  }

  WideLines Run() && {
    std::vector<Expr> results;
    for (const auto& [op, original] : region_.reductions) {
      const Expr value = SubstituteVars(original, original_coordinates_);
      results.push_back(FindsPosition(op) ? MergePositions(op, value)
                                          : Merge(op, Partial(op, value).expr()));
    }
    regions_.merge.row_stores = region_.row_stores;
    for (Store& store : regions_.merge.row_stores) {
      for (Expr* part : {&store.offset, &store.value, &store.guard}) {
        if (!*part) continue;
        *part = Rewrite(*part, [&](const Expr& node) {
          return node->op == Op::kInput ? results.at(node->id) : nullptr;
        });
      }
    }
    return std::move(regions_);
  }

 private:
  RowRegion& wide() { return regions_.wide; }

  // Adds a reduction over the wide lines, and gives its result as the merge reads it.
  Scalar Partial(ReduceOp op, const Expr& value) {
    const DType type = FindsPosition(op) ? DType::kI64 : value->type;
    const int buffer = static_cast<int>(buffers_.size());
    buffers_.push_back(
        {fmt::format("folded_{}", buffer), BufferRole::kScratch, type, Volume(wide().outer)});
    wide().row_stores.push_back(
        {buffer, wide_place_, Input(static_cast<int>(wide().reductions.size()), type), nullptr});
    wide().reductions.push_back({op, value});
    return Load(buffer, type, merge_place_);
  }

  Expr Merge(ReduceOp op, const Expr& value) {
    regions_.merge.reductions.push_back({op, value});
    return Input(static_cast<int>(regions_.merge.reductions.size()) - 1, value->type);
  }

  // The first position among those of the lines that hold the extreme, or a NaN.
  Expr MergePositions(ReduceOp op, const Expr& value) {
    const ReduceOp extreme = op == ReduceOp::kArgMax ? ReduceOp::kMax : ReduceOp::kMin;
    const Scalar own = Partial(extreme, value);
    const Scalar position = Partial(op, value) * lines_ + line_.As(DType::kI64);
    const Scalar wins = Eq(own, Merge(extreme, own.expr())) | Ne(own, own);
    const Scalar never = IntConst(std::numeric_limits<int32_t>::max(), DType::kI64);
    return Merge(ReduceOp::kMin, Where(wins, position, never).expr());
  }

  const RowRegion& region_;
  const int64_t lines_;
  std::vector<Buffer>& buffers_;
  WideLines regions_;
  std::vector<Expr> original_coordinates_;
  Expr wide_place_;
  Expr merge_place_;
  Scalar line_;
};

}  // namespace

std::vector<int64_t> LineCountsOf(const RowRegion& region) {
  constexpr int64_t kAligned = 8;  // Values in a sector of memory.
  if (Volume(region.outer).varies() || Volume(region.reduced).varies()) return {};
  const int64_t columns = region.outer.back();
  if (region.reduced.size() != 1 || region.reductions.empty() || !region.element_stores.empty() ||
      columns == 1 || columns % kAligned == 0 ||
      region.reduced[0] > std::numeric_limits<int32_t>::max()) {
    return {};
  }
  const int position = static_cast<int>(region.outer.size());
  const auto is_dense = [&](const Expr& load) {
    return StrideAlong(load->args[0], position - 1) == 1 &&
           StrideAlong(load->args[0], position) == columns;
  };
  for (const Reduction& reduction : region.reductions) {
    const std::vector<Expr> loads = Collect(reduction.value, Op::kLoad);
    if (UsesInput(reduction.value) || loads.empty() || !std::ranges::all_of(loads, is_dense)) {
      return {};
    }
  }
  std::vector<int64_t> line_counts;
  for (const int64_t lines : {2, 4, 8, 16, 32}) {
    if (region.reduced[0] % lines == 0 && region.reduced[0] > lines) line_counts.push_back(lines);
  }
  return line_counts;
}

WideLines WidenLines(const RowRegion& region, int64_t lines, std::vector<Buffer>& buffers) {
  return LineWidener(region, lines, buffers).Run();
}

}  // namespace sce::row

#include "strategy/kernels/row/column_totals.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/lowering/scalar.h"
#include "strategy/kernels/row/expressions.h"
#include "strategy/kernels/row/kernel.h"

namespace sce::row {
namespace {

bool IsMoments(const Reducer& reducer) { return reducer.device_type == "row::Moments<float>"; }

// The stores alone, with the results worked out from the totals in `buffer`.
Problem StoresFromTotals(const Problem& problem, int buffer) {
  using lowering::Scalar;
  const Scalar row = Scalar(Var(kSlab, problem.extents[kSlab])) * problem.extents[kColumn] +
                     Var(kColumn, problem.extents[kColumn]);
  const auto total = [&](int line) {
    return Scalar(Load(buffer, DType::kF64, (row + line * problem.Rows()).expr()));
  };
  std::vector<Scalar> results;
  for (const Reducer& reducer : problem.passes[0]) {
    const Scalar sum = results.emplace_back(total(reducer.first_result));
    if (!IsMoments(reducer)) continue;
    const Scalar mean = sum * (1 / static_cast<double>(problem.Length()));
    results.insert(results.end(), {Max(total(reducer.first_result + 1) - sum * mean, 0), mean});
  }
  const auto from_totals = [&](const Expr& expr) {
    return Rewrite(expr, [&](const Expr& node) {
      return node->op == Op::kInput ? results.at(node->id).As(node->type).expr() : nullptr;
    });
  };
  Problem stores{.extents = problem.extents};
  for (const Store& store : problem.row_stores)
    stores.row_stores.push_back(Transform(store, from_totals));
  for (const Store& store : problem.element_stores)
    stores.element_stores.push_back(Transform(store, from_totals));
  return stores;
}

}  // namespace

bool HasOnlyTotals(const Problem& problem) {
  const auto is_total = [](const Reducer& reducer) {
    return IsMoments(reducer) || reducer.device_type == "row::Sum<float>";
  };
  const Extent elements = problem.Rows() * problem.Length();
  return !elements.varies() && elements != 0 && problem.passes.size() == 1 &&
         std::ranges::all_of(problem.passes[0], is_total);
}

std::vector<KernelPlan> PlanColumnTotals(const Problem& problem, Layout layout, int blocks_per_sm,
                                         const Target& target, std::vector<Buffer>& buffers) {
  constexpr int64_t kMostBatches = 128;  // Of one running float32 sum.
  const int totals = static_cast<int>(buffers.size());
  buffers.push_back({fmt::format("row_totals{}", totals), BufferRole::kZeroed, DType::kF64,
                     problem.Rows() * std::ssize(problem.results)});
  layout.interleave = true;
  layout.resident_blocks = std::max(layout.resident_blocks, 512 / layout.threads);

  Layout summing = layout;
  const int64_t batches = CeilDiv(problem.Length(), layout.team * layout.batch);
  const int64_t rounds = CeilDiv(batches * layout.Tiles(problem).hint(),
                                 int64_t{target.multiprocessors} * blocks_per_sm);
  summing.parts = CeilDiv(batches, std::min(rounds, kMostBatches));
  summing.spread = Spread::kOneBlock;
  summing.resident_blocks = std::min(blocks_per_sm, std::max(1, 768 / layout.threads));
  const Problem sums{problem.extents, problem.passes, problem.results};
  KernelPlan first =
      PlanKernel(sums, summing, {.is_last = problem.element_stores.empty()}, target, buffers);
  first.header = "row/column_totals.cuh";
  first.skeleton = "column_totals";
  first.shared_bytes = int64_t{8} * layout.threads * layout.width *
                       (std::ranges::any_of(problem.passes[0], IsMoments) ? 2 : 1);
  first.bindings.push_back({"totals", totals});

  if (problem.element_stores.empty()) {
    layout.team = 1;
    layout.parts = 1;
    layout.width = 1;
  }
  return {first, PlanKernel(StoresFromTotals(problem, totals), layout, {}, target, buffers)};
}

}  // namespace sce::row

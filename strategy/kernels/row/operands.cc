#include "strategy/kernels/row/operands.h"

#include <algorithm>
#include <unordered_set>

#include "strategy/kernels/row/expressions.h"

namespace sce::row {
namespace {

constexpr size_t kMaxFetched = 4;

bool IsPerElement(const Expr& expr) { return UsesVars(expr, kRun, kPosition); }

// Visits each node that is evaluated whatever the data are, users first, and goes on into the
// operands of those for which `visit` returns true.
void VisitCertain(const Expr& expr, const std::function<bool(const Expr&)>& visit,
                  std::unordered_set<const Node*>& seen) {
  if (!seen.insert(expr.get()).second || !visit(expr)) return;
  for (const Expr& arg : expr->args) {
    VisitCertain(arg, visit, seen);
    if (expr->op == Op::kSelect) break;
  }
}

void VisitCertain(std::span<const Expr> values, const std::function<bool(const Expr&)>& visit) {
  std::unordered_set<const Node*> seen;
  for (const Expr& value : values) VisitCertain(value, visit, seen);
}

// The smallest parts of `values` that can be loaded ahead: loads, lookups, and choices that guard a
// load.
std::vector<Expr> Fetchable(std::span<const Expr> values) {
  std::vector<Expr> certain;
  VisitCertain(values, [&](const Expr& node) {
    if (node->op == Op::kLoad) certain.push_back(node);
    return true;
  });
  const auto guards_load = [&](const Expr& node) {
    if (IsIndexCheck(*node)) return true;
    return node->op == Op::kSelect &&
           std::ranges::any_of(Collect(node, Op::kLoad),
                               [&](const Expr& load) { return Find(certain, load) < 0; });
  };
  std::vector<Expr> parts;
  VisitCertain(values, [&](const Expr& node) {
    if ((node->op != Op::kLoad && !guards_load(node)) || UsesInput(node)) return true;
    if (IsPerElement(node)) AppendNew(parts, node);
    return false;
  });
  return parts;
}

// Loads that all rows share are left to the cache, and so are those that only one of several
// sweeps needs.
std::vector<Expr> ChooseFetched(const Problem& problem) {
  std::vector<std::vector<Expr>> sweeps;
  for (const Pass& pass : problem.passes) {
    std::vector<Expr>& terms = sweeps.emplace_back();
    for (const Reducer& reducer : pass) terms.push_back(reducer.term);
  }
  if (!problem.element_stores.empty()) sweeps.emplace_back();
  for (const Store& store : problem.element_stores) sweeps.back().push_back(GuardedValue(store));

  std::vector<Expr> seen;
  std::vector<Expr> fetched;
  for (const std::vector<Expr>& values : sweeps) {
    for (const Expr& part : Fetchable(values)) {
      if (problem.Rows().most() > 1 && !UsesVars(part, kSlab, kColumn)) continue;
      AppendNew(sweeps.size() == 1 || Find(seen, part) >= 0 ? fetched : seen, part);
    }
  }
  if (fetched.size() > kMaxFetched) fetched.resize(kMaxFetched);
  return fetched;
}

// Replaces values[i] by Input(i).
Expr WithInputs(const Expr& expr, std::span<const Expr> values) {
  return Rewrite(expr, [&](const Expr& node) {
    const int index = Find(values, node);
    return index < 0 ? nullptr : Input(index, node->type);
  });
}

std::vector<Expr> Joined(std::vector<Expr> first, std::span<const Expr> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Operands SeparateOperands(const Problem& problem) {
  Operands operands;
  operands.fetched = ChooseFetched(problem);
  const std::vector<Expr> term_inputs = Joined(operands.fetched, problem.results);
  for (const Expr& term : problem.Terms()) operands.terms.push_back(WithInputs(term, term_inputs));

  std::vector<Expr> outputs;
  const auto output = [&](const Expr& value) {
    outputs.push_back(value);
    return Input(static_cast<int>(outputs.size()) - 1, value->type);
  };
  for (const Store& store : problem.element_stores) {
    Store last{store.buffer, store.offset, output(GuardedValue(store)), store.guard};
    if (UsesInput(store.offset)) {
      last.offset = output(GuardedValue({store.buffer, nullptr, store.offset, store.guard}));
    }
    if (store.guard && UsesInput(store.guard)) last.guard = output(store.guard);
    operands.stores.push_back(last);
  }

  VisitCertain(outputs, [&](const Expr& node) {
    if (IsPerElement(node) || node->type == DType::kIndex) return true;
    if (node->op != Op::kConst) AppendNew(operands.constants, node);
    return false;
  });
  for (const Expr& result : problem.results) {
    const auto uses = [&](const Expr& value) {
      return Find(Collect(value, Op::kInput), result) >= 0;
    };
    if (std::ranges::any_of(outputs, uses)) AppendNew(operands.constants, result);
  }
  const std::vector<Expr> output_inputs = Joined(operands.fetched, operands.constants);
  for (const Expr& value : outputs) operands.outputs.push_back(WithInputs(value, output_inputs));
  return operands;
}

int WordsOf(std::span<const Expr> values) {
  int words = 0;
  for (const Expr& value : values) words += SizeOf(value->type) > 4 ? 2 : 1;
  return words;
}

}  // namespace sce::row

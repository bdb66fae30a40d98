#include "strategy/ir/lowering/stage.h"

#include <set>
#include <string>

namespace sce::lowering {

Expr Reference(int stage, DType type, std::vector<Expr> coords) {
  return Call('@' + std::to_string(stage), ComputeType(type), std::move(coords));
}

std::optional<int> ReferencedStage(const Expr& node) {
  if (node->op != Op::kCall || !node->name.starts_with('@')) return std::nullopt;
  return std::stoi(node->name.substr(1));
}

std::vector<int> ProducersOf(const Stage& stage) {
  std::vector<Expr> exprs;
  if (stage.anchor) exprs = ExpressionsOf(*stage.anchor);
  if (stage.value) exprs.push_back(stage.value);
  for (const Piece& piece : stage.pieces) exprs.push_back(piece.value);
  std::set<int> producers;
  for (const Expr& expr : exprs) {
    for (const Expr& call : Collect(expr, Op::kCall)) {
      if (const std::optional<int> producer = ReferencedStage(call)) producers.insert(*producer);
    }
  }
  for (const auto& [tensor, operand] : stage.operands) producers.insert(operand);
  return {producers.begin(), producers.end()};
}

void TransformExpressions(Region& region, const std::function<Expr(const Expr&)>& change) {
  const auto apply = [&](Expr& expr) {
    if (expr) expr = change(expr);
  };
  std::visit(
      [&](auto& kind) {
        if constexpr (requires { kind.reductions; }) {
          for (Reduction& reduction : kind.reductions) apply(reduction.value);
          for (Expr& term : kind.column_terms) apply(term);
        } else if constexpr (requires { kind.place; }) {
          for (Expr* part : {&kind.place, &kind.in_range, &kind.value}) apply(*part);
        } else if constexpr (requires { kind.gates; }) {
          for (Expr* part : {&kind.gates, &kind.weights, &kind.bias, &kind.initial}) apply(*part);
        } else if constexpr (requires { kind.value; }) {
          apply(kind.value);
        } else if constexpr (requires { kind.weight; }) {
          apply(kind.input);
          apply(kind.weight);
          if constexpr (requires { kind.pool; }) {
            if (auto& own = kind.depthwise) {
              for (Expr* part : {&own->input, &own->weight, &own->value}) apply(*part);
            }
            if (kind.pool) apply(kind.pool->value);
            if (!kind.rows) return;
            apply(kind.rows->value);
            for (Reduction& reduction : kind.rows->reductions) apply(reduction.value);
          }
        } else if constexpr (requires { kind.a; }) {
          apply(kind.a);
          apply(kind.b);
          for (Sibling& sibling : kind.siblings) apply(sibling.b);
        } else if constexpr (requires { kind.score; }) {
          for (Expr* part : {&kind.query, &kind.key, &kind.score, &kind.values}) apply(*part);
          if constexpr (requires { kind.incoming; }) {
            for (Expr* part : {&kind.incoming, &kind.log_total, &kind.expected}) apply(*part);
          }
        }
      },
      region);
  for (std::vector<Store>* stores : StoreListsOf(region)) {
    for (Store& store : *stores) {
      apply(store.offset);
      apply(store.value);
      apply(store.guard);
    }
  }
}

void TransformExpressions(Stage& stage, const std::function<Expr(const Expr&)>& change) {
  if (stage.value) stage.value = change(stage.value);
  if (stage.anchor) TransformExpressions(*stage.anchor, change);
  for (Piece& piece : stage.pieces) piece.value = change(piece.value);
}

void RenumberBuffers(Region& region, const std::function<int(int)>& number) {
  const std::function<Expr(const Expr&)> rule = [&](const Expr& node) -> Expr {
    if (node->op != Op::kLoad) return nullptr;
    return Load(number(node->id), node->type, Rewrite(node->args[0], rule));
  };
  TransformExpressions(region, [&](const Expr& expr) { return Rewrite(expr, rule); });
  for (std::vector<Store>* stores : StoreListsOf(region)) {
    for (Store& store : *stores) store.buffer = number(store.buffer);
  }
}

bool IsContraction(const Region& region) {
  return std::holds_alternative<ContractRegion>(region) ||
         std::holds_alternative<ConvRegion>(region);
}

bool IsLayer(const Region& region) {
  return IsContraction(region) || std::holds_alternative<WindowRegion>(region);
}

std::vector<std::vector<Store>*> StoreListsOf(Region& region) {
  return std::visit(
      [](auto& kind) -> std::vector<std::vector<Store>*> {
        if constexpr (requires { kind.row_stores; }) {
          if (kind.column_terms.empty()) return {&kind.row_stores, &kind.element_stores};
          return {&kind.row_stores, &kind.element_stores, &kind.column_stores};
        } else if constexpr (requires { kind.total_stores; }) {
          return {&kind.stores, &kind.total_stores};
        } else if constexpr (requires { kind.gradients; }) {
          std::vector<std::vector<Store>*> lists;
          for (auto& gradient : kind.gradients) lists.push_back(&gradient.stores);
          return lists;
        } else if constexpr (requires { kind.siblings; }) {
          std::vector<std::vector<Store>*> lists = {&kind.stores};
          for (Sibling& sibling : kind.siblings) lists.push_back(&sibling.stores);
          return lists;
        } else if constexpr (requires { kind.stores; }) {
          return {&kind.stores};
        } else {
          return {};
        }
      },
      region);
}

}  // namespace sce::lowering

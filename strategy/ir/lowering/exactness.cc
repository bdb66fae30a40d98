#include "strategy/ir/lowering/exactness.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace exactness {
namespace {

// Whether a result jumps as an operand moves.
bool Jumps(const Graph& graph, const Operation& operation) {
  static const std::set<std::string_view> kSteps = {
      "floor",     "ceil", "trunc",     "round",        "frac", "sign", "sgn",
      "threshold", "fmod", "remainder", "floor_divide", "sort", "topk", "histc"};
  const bool rounds = std::ranges::any_of(operation.arguments, [](const auto& argument) {
    return argument.first == "rounding_mode" && argument.second.kind != Argument::Kind::kNone;
  });
  const int first = operation.results.empty() ? -1 : operation.results[0];
  const DType type = first < 0 ? DType::kF32 : graph.tensors[first].type;
  // An operator that PyTorch runs may be a median or a histogram.
  return rounds || kSteps.contains(BaseNameOf(operation)) || FindRule(operation) == nullptr ||
         !IsFloat(type) || IsFloat8(type);
}

void ChangeFloats(Stage& stage, Expr (*rule)(const Expr&)) {
  TransformExpressions(stage, [&](const Expr& expr) {
    return RewriteUpwards(
        expr, [&](const Expr& node) { return IsFloat(node->type) ? rule(node) : node; });
  });
}

Expr Exact(const Expr& node) {
  if (node->op == Op::kDiv) return Call("exact_divide", node->type, node->args);
  if (node->op == Op::kMul) return Call("exact_multiply", node->type, node->args);
  return node->name == "sqrt" ? Call("exact_sqrt", node->type, node->args) : node;
}

Expr Fast(const Expr& node) {
  if (node->op != Op::kDiv || node->args[1]->op != Op::kConst) return node;
  const double reciprocal = 1 / node->args[1]->real;
  const bool moderate = std::abs(reciprocal) > 1e-30 && std::abs(reciprocal) < 1e30;
  return moderate ? Binary(Op::kMul, node->args[0], FloatConst(reciprocal, node->type)) : node;
}

}  // namespace
}  // namespace exactness

std::vector<bool> DecidingTensors(const Graph& graph) {
  std::vector<bool> deciding(graph.tensors.size());
  const auto decides = [&](int tensor) { return tensor >= 0 && deciding[tensor]; };
  for (auto step = graph.operations.rbegin(); step != graph.operations.rend(); ++step) {
    const bool passes_on = CanBeExact(*step) && std::ranges::any_of(step->results, decides);
    if (!passes_on && !exactness::Jumps(graph, *step)) continue;
    for (const int operand : OperandsOf(*step)) {
      deciding[operand] = IsFloat(graph.tensors[operand].type);
    }
  }
  return deciding;
}

bool CanBeExact(const Operation& operation) {
  // clang-format off
  static const std::set<std::string_view> kInexact = {
      "mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "_scaled_mm", "_grouped_mm", "convolution",
      "_scaled_dot_product_flash_attention_for_cpu", "_softmax", "_safe_softmax", "_log_softmax",
      "logsumexp", "native_layer_norm", "native_group_norm", "var", "var_mean", "std", "std_mean",
      "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "sigmoid", "silu",
      "gelu", "mish", "softplus", "elu", "celu", "sce.attention", "sce.attention_backward"};
  // clang-format on
  return !kInexact.contains(BaseNameOf(operation));
}

void MakeExact(Stage& stage) { exactness::ChangeFloats(stage, exactness::Exact); }
void MakeFast(Stage& stage) { exactness::ChangeFloats(stage, exactness::Fast); }

}  // namespace sce::lowering

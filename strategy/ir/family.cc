// FamilyOf, which graph.h declares.
#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "strategy/ir/graph.h"
#include "strategy/ir/partition.h"

namespace sce {
namespace {

// Each family with the operators that stand for it alone.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kFamilyOperators = {{
    {"matmul", "mm bmm mv dot vdot addmm addmv baddbmm"},
    {"conv", "convolution"},
    {"attention", "_scaled_dot_product_flash_attention_for_cpu _safe_softmax"},
    {"activation", "_softmax _log_softmax"},
    {"norm", "native_layer_norm native_group_norm"},
    {"pool",
     "max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d _adaptive_avg_pool2d "
     "_adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d"},
    {"scan", "cumsum cumprod cummax cummin"},
    {"loss", "mse_loss smooth_l1_loss huber_loss nll_loss_forward nll_loss2d_forward"},
}};

// Operators that only move or mask elements, and so do not make a product a fused problem.
constexpr std::string_view kMovingOperators =
    "view _unsafe_view squeeze unsqueeze clone alias detach expand t transpose permute slice "
    "select "
    "flip triu tril constant_pad_nd _to_copy";

bool IsListed(std::string_view name, std::string_view list) {
  return std::ranges::count(Split(list, ' '), name) > 0;
}

// For a graph of plain reductions and pointwise operators.
std::string_view FamilyOfReductions(const Graph& graph) {
  const Program program = Partition(graph);
  if (std::ranges::none_of(program.regions, [](const Region& r) { return KindOf(r) == "row"; })) {
    return FallbackOps(program).empty() ? "activation" : "fused";
  }
  int64_t largest_input = 0;
  int user_inputs = 0;
  for (const GraphInput& input : graph.inputs) {
    largest_input = std::max(largest_input, graph.tensors[input.tensor].Elements().hint());
    if (input.kind == InputKind::kUser) ++user_inputs;
  }
  const int64_t output = graph.tensors[graph.outputs.at(0).tensor].Elements().hint();
  if (output == largest_input) return "norm";
  return output == 1 && user_inputs > 1 ? "loss" : "reduce";
}

}  // namespace

std::string_view FamilyOf(const Graph& graph) {
  std::map<std::string_view, int> counts;
  bool computes_more = false;
  for (const Operation& operation : graph.operations) {
    const std::string_view name = BaseNameOf(operation);
    const auto found = std::ranges::find_if(
        kFamilyOperators, [&](const auto& family) { return IsListed(name, family.second); });
    if (found != kFamilyOperators.end()) {
      ++counts[found->first];
    } else if (!IsListed(name, kMovingOperators)) {
      computes_more = true;
    }
  }
  if (counts.empty()) return FamilyOfReductions(graph);
  // Written out, attention is two products around a softmax.
  const int softmaxes = static_cast<int>(counts.count("attention") + counts.count("activation"));
  if (counts.size() == 2 && softmaxes == 1 && counts.contains("matmul") && counts["matmul"] == 2) {
    return "attention";
  }
  if (counts.contains("loss")) counts.erase("activation");
  const std::string_view family = counts.begin()->first;
  const bool product = family == "matmul" || family == "conv";
  return counts.size() > 1 || (product && computes_more) ? "fused" : family;
}

}  // namespace sce

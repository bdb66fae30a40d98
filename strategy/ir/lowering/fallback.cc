#include "strategy/ir/lowering/fallback.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "strategy/ir/lowering/builder.h"

namespace sce::lowering {
namespace fallback {
namespace {

bool IsView(const Operation& operation) {
  static const std::set<std::string_view> kViews = {
      "t",      "transpose", "permute",   "view",  "_unsafe_view",     "expand", "slice",
      "select", "squeeze",   "unsqueeze", "split", "split_with_sizes", "unbind"};
  return kViews.contains(BaseNameOf(operation));
}

// Whether its elements fill their memory, in some order of the dimensions.
bool IsDense(const TensorType& tensor) {
  std::vector<std::pair<Extent, Extent>> dims;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] != 1) dims.emplace_back(tensor.strides[i], tensor.shape[i]);
  }
  std::ranges::sort(dims, {},
                    [](const auto& dim) { return std::pair(dim.first.most(), dim.second.most()); });
  Extent next = 1;
  for (const auto& [stride, extent] : dims) {
    if (stride != next) return false;
    next *= extent;
  }
  return tensor.offset == 0 && next != 0;
}

}  // namespace
}  // namespace fallback

FallbackBuilder::FallbackBuilder(const Graph& graph, const std::vector<bool>& used,
                                 Pipeline& pipeline)
    : graph_(graph), used_(used), pipeline_(pipeline), base_(graph.tensors.size()) {
  std::iota(base_.begin(), base_.end(), 0);
  for (const Operation& operation : graph.operations) {
    if (!fallback::IsView(operation)) continue;
    const int viewed = OperandsOf(operation).at(0);
    for (const int result : operation.results) {
      if (graph.tensors[result].type == graph.tensors[viewed].type) base_[result] = base_[viewed];
    }
  }
}

int FallbackBuilder::StorageOf(int tensor, int operation) {
  const TensorType& traced = graph_.tensors[base_[tensor]];
  const int stage = pipeline_.stage_of_tensor[base_[tensor]];
  if (graph_.tensors[tensor].Elements() == 0) return -1;
  if (pipeline_.stages[stage].layout == traced) return stage;
  if (!fallback::IsDense(traced)) return -1;
  Builder builder(pipeline_, operation);
  const int copy = builder.View(traced.shape, traced.type, builder.TensorOf(stage)).stage;
  pipeline_.stages[copy].layout = traced;
  return copy;
}

void FallbackBuilder::Add(int operation, bool delegated) {
  Builder builder(pipeline_, operation);
  Stage call{.kind = StageKind::kFallback, .delegated = delegated};
  for (const int operand : OperandsOf(graph_.operations[operation])) {
    const int storage = StorageOf(operand, operation);
    if (storage >= 0) call.traced_operands.insert(operand);
    call.operands[operand] = storage >= 0 ? storage : pipeline_.stage_of_tensor[operand];
  }
  const int fallback = builder.Add(call).stage;
  for (const int result : graph_.operations[operation].results) {
    if (result < 0 || !used_[result]) continue;
    const TensorType& traced = graph_.tensors[result];
    const Stage stage{
        .kind = StageKind::kFallbackResult,
        .layout = fallback::IsDense(traced) ? traced : TensorType{traced.type, traced.shape},
        .operands = {{-1, fallback}}};
    pipeline_.stage_of_tensor[result] = builder.Add(stage).stage;
  }
}

}  // namespace sce::lowering

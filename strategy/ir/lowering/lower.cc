#include "strategy/ir/lowering/lower.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <stdexcept>

#include "strategy/ir/aten/table.h"
#include "strategy/ir/lowering/exactness.h"
#include "strategy/ir/lowering/fallback.h"

namespace sce::lowering {
namespace {

std::vector<bool> UsedTensors(const Graph& graph) {
  std::vector<bool> used(graph.tensors.size());
  for (const Operation& operation : graph.operations) {
    for (int operand : OperandsOf(operation)) used[operand] = true;
  }
  for (const GraphOutput& output : graph.outputs) used[output.tensor] = true;
  return used;
}

// Stages that a refused attempt leaves behind have no readers, and are dropped later.
bool TryRule(const Graph& graph, int index, const std::vector<bool>& used,
             const std::vector<bool>& deciding, Pipeline& pipeline) {
  const Operation& operation = graph.operations[index];
  const Rule* rule = FindRule(operation);
  if (rule == nullptr) return false;
  Site site(graph, index, pipeline);
  const size_t first_stage = pipeline.stages.size();
  Results results;
  try {
    results = (*rule)(site);
  } catch (const Unsupported&) {
    return false;
  } catch (const NotConstant&) {
    return false;
  }
  const auto decides = [&](int tensor) { return tensor >= 0 && deciding[tensor]; };
  const bool exact = CanBeExact(operation) && std::ranges::any_of(operation.results, decides);
  bool computes = false;
  for (Stage& stage : std::span(pipeline.stages).subspan(first_stage)) {
    (exact ? MakeExact : MakeFast)(stage);
    computes |= stage.kind != StageKind::kView;
  }
  for (size_t i = 0; i < operation.results.size(); ++i) {
    const int tensor = operation.results[i];
    if (tensor < 0 || !used[tensor]) continue;
    if (i >= results.size()) return false;
    const TensorType& expected = graph.tensors[tensor];
    if (Volume(results[i].shape) != expected.Elements()) {
      if (expected.Elements().varies()) return false;  // They may differ only in their spelling.
      throw std::logic_error(fmt::format("{} was lowered to the wrong size", operation.op));
    }
    const bool rounds = computes && decides(tensor) && SizeOf(expected.type) == 2;
    const Tensor converted =
        rounds ? site.Round(results[i], expected.type) : site.Convert(results[i], expected.type);
    pipeline.stage_of_tensor[tensor] = site.Reshape(converted, expected.shape).stage;
  }
  return true;
}

bool AllResultsAreEmpty(const Graph& graph, const Operation& operation) {
  return std::ranges::all_of(operation.results, [&](int result) {
    return result < 0 || graph.tensors[result].Elements() == 0;
  });
}

}  // namespace

Pipeline Lower(const Graph& graph, const PartitionOptions& options) {
  Pipeline pipeline{.may_reorder_sums = options.reorder_sums};
  pipeline.stage_of_tensor.assign(graph.tensors.size(), -1);
  for (const Operation& operation : graph.operations)
    pipeline.first_results.push_back(operation.results.empty() ? -1 : operation.results[0]);
  Builder outside(pipeline, -1);
  for (const GraphInput& input : graph.inputs) {
    pipeline.stage_of_tensor[input.tensor] =
        outside.Add({.kind = StageKind::kInput, .layout = graph.tensors[input.tensor]}).stage;
  }
  const std::vector<bool> used = UsedTensors(graph);
  const std::vector<bool> deciding = DecidingTensors(graph);
  FallbackBuilder fallbacks(graph, used, pipeline);
  for (int index = 0; index < std::ssize(graph.operations); ++index) {
    const Operation& operation = graph.operations[index];
    const size_t first_stage = pipeline.stages.size();
    if (AllResultsAreEmpty(graph, operation)) {
      for (int result : operation.results) {
        if (result < 0) continue;
        const TensorType& tensor = graph.tensors[result];
        pipeline.stage_of_tensor[result] = outside.Fill(tensor.shape, tensor.type, 0).stage;
      }
    } else if (!TryRule(graph, index, used, deciding, pipeline)) {
      fallbacks.Add(index, /*delegated=*/false);
    } else if (options.in_pytorch.contains(operation.results[0]) &&
               operation.op.starts_with("aten.") &&
               std::ranges::count(std::span(pipeline.stages).subspan(first_stage),
                                  StageKind::kAnchor, &Stage::kind) > 0) {
      fallbacks.Add(index, /*delegated=*/true);
    }
  }
  for (const GraphOutput& output : graph.outputs) {
    Tensor tensor = outside.TensorOf(pipeline.stage_of_tensor[output.tensor]);
    const Stage& stage = pipeline.stages[tensor.stage];
    if (options.channels_last_results && IsChannelsLastResult(graph, output)) {
      tensor = outside.View(tensor.shape, tensor.type, tensor);
      pipeline.stages[tensor.stage].layout.strides = graph.tensors[output.tensor].strides;
    } else if (stage.kind == StageKind::kInput || !IsRowMajor(stage.layout) ||
               std::ranges::count(pipeline.outputs, tensor.stage) > 0) {
      tensor = outside.View(tensor.shape, tensor.type, tensor);
    }
    pipeline.outputs.push_back(tensor.stage);
  }
  return pipeline;
}

}  // namespace sce::lowering

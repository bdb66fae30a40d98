#include "strategy/ir/fusion/layout.h"

#include <algorithm>
#include <set>

namespace sce::lowering {
namespace {

bool MoveChannels(Pipeline& pipeline, const std::vector<Placement>& placements,
                  const std::vector<bool>& chosen) {
  bool changed = false;
  std::set<int> as_traced;  // PyTorch's steps view them.
  for (const Stage& stage : pipeline.stages) {
    for (const int tensor : stage.traced_operands) as_traced.insert(stage.operands.at(tensor));
  }
  for (int id = 0; id < std::ssize(pipeline.stages); ++id) {
    if (!chosen[id]) continue;
    Stage& stage = pipeline.stages[id];
    const bool free = stage.kind == StageKind::kPointwise || stage.AnchorAs<ConvRegion>() ||
                      stage.AnchorAs<WindowRegion>();
    Shape shape = stage.layout.shape;
    if (!free || as_traced.contains(id) || placements[id] != Placement::kStored ||
        !stage.pieces.empty() || shape.size() < 2 || std::ranges::count(pipeline.outputs, id) > 0) {
      continue;
    }
    const int dim = shape.size() == 2 ? 0 : 1;
    if (shape[dim] == 1 || Volume({shape.begin() + dim + 1, shape.end()}) == 1) continue;
    std::rotate(shape.begin() + dim, shape.begin() + dim + 1, shape.end());
    Shape& strides = stage.layout.strides = DenseStrides(shape);
    std::rotate(strides.begin() + dim, strides.end() - 1, strides.end());
    changed = true;
  }
  return changed;
}

}  // namespace

bool PutChannelsLast(Pipeline& pipeline, const std::vector<Placement>& placements) {
  return MoveChannels(pipeline, placements, std::vector<bool>(pipeline.stages.size(), true));
}

void KeepChannelsLast(const Graph& graph, Pipeline& pipeline,
                      const std::vector<Placement>& placements) {
  std::vector<bool> chosen(pipeline.stages.size());
  for (size_t id = 0; id < graph.tensors.size(); ++id) {
    const TensorType& tensor = graph.tensors[id];
    const int stage = pipeline.stage_of_tensor[id];
    if (stage >= 0 && IsFloat(tensor.type) && SizeOf(tensor.type) == 2 &&
        tensor.shape.size() >= 4 && tensor.strides[1] == 1) {
      chosen[stage] = true;
    }
  }
  MoveChannels(pipeline, placements, chosen);
}

}  // namespace sce::lowering

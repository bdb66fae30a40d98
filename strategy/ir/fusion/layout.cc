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
    if (shape[dim] == 1 || Volume(std::span(shape).subspan(dim + 1)) == 1) continue;
    std::rotate(shape.begin() + dim, shape.begin() + dim + 1, shape.end());
    Shape& strides = stage.layout.strides = DenseStrides(shape);
    std::rotate(strides.begin() + dim, strides.end() - 1, strides.end());
    changed = true;
  }
  return changed;
}

bool IsNarrow(DType type) { return IsFloat(type) && SizeOf(type) == 2; }

bool IsNarrowConvolution(const Stage& stage) {
  const auto* convolution = stage.AnchorAs<ConvRegion>();
  return convolution != nullptr && IsNarrow(convolution->operand_type);
}

// For each stage, those before and after it that have the same images and should lie alike.
std::vector<std::vector<int>> ImageNeighbours(const std::vector<Stage>& stages) {
  std::vector<std::vector<int>> neighbours(stages.size());
  for (int id = 0; id < std::ssize(stages); ++id) {
    const Stage& stage = stages[id];
    const Shape& shape = stage.layout.shape;
    const bool convolves = IsNarrowConvolution(stage);
    if (shape.size() < 3 || !(convolves || stage.CanInline() || stage.AnchorAs<WindowRegion>()))
      continue;
    for (const int producer : ProducersOf(stage)) {
      const Shape& other = stages[producer].layout.shape;
      if (stages[producer].kind == StageKind::kInput || other.size() < 3 || other[0] != shape[0] ||
          (other[1] != shape[1] && !convolves)) {
        continue;
      }
      neighbours[id].push_back(producer);
      neighbours[producer].push_back(id);
    }
  }
  return neighbours;
}

bool FollowsConvolution(int id, const std::vector<Stage>& stages,
                        const std::vector<std::vector<int>>& neighbours) {
  while (!IsNarrowConvolution(stages[id])) {
    if (neighbours[id].empty() || std::ranges::min(neighbours[id]) > id) return false;
    id = std::ranges::min(neighbours[id]);
  }
  return true;
}

}  // namespace

bool PutChannelsLast(Pipeline& pipeline, const std::vector<Placement>& placements,
                     const PartitionOptions& options) {
  std::vector<bool> chosen;
  int layer = -1;
  for (int id = 0; id < std::ssize(pipeline.stages); ++id) {
    const std::optional<Region>& anchor = pipeline.stages[id].anchor;
    if (anchor && IsLayer(*anchor)) layer = pipeline.AnchorOf(id);
    chosen.push_back(options.At(&PartitionOptions::channels_last, layer));
  }
  return MoveChannels(pipeline, placements, chosen);
}

void KeepChannelsLast(const Graph& graph, Pipeline& pipeline,
                      const std::vector<Placement>& placements) {
  const std::vector<Stage>& stages = pipeline.stages;
  std::vector<bool> chosen(stages.size());
  for (size_t id = 0; id < graph.tensors.size(); ++id) {
    const TensorType& tensor = graph.tensors[id];
    const int stage = pipeline.stage_of_tensor[id];
    if (stage >= 0 && IsNarrow(tensor.type) && tensor.shape.size() >= 4 && tensor.strides[1] == 1 &&
        tensor.shape[1].most() > 1) {
      chosen[stage] = true;
    }
  }
  const std::vector<std::vector<int>> neighbours = ImageNeighbours(stages);
  for (const Stage& stage : stages) {
    const std::optional<int> source =
        stage.kind == StageKind::kView ? ReferencedStage(stage.value) : std::nullopt;
    if (!source || stage.value->args.size() < 3 || !IsNarrow(stage.layout.type)) continue;
    const Expr& channel = stage.value->args[1];
    const bool turns = channel->op == Op::kVar && channel->id == std::ssize(stage.layout.shape) - 1;
    if (turns && FollowsConvolution(*source, stages, neighbours)) chosen[*source] = true;
  }
  // Between two convolutions too, whatever order PyTorch has there.
  for (int id = 0; id < std::ssize(stages); ++id) {
    if (!IsNarrowConvolution(stages[id])) continue;
    for (const int other : neighbours[id]) {
      if (other < id && FollowsConvolution(other, stages, neighbours)) chosen[other] = true;
    }
  }
  std::vector<int> pending;
  for (int id = 0; id < std::ssize(stages); ++id) {
    if (chosen[id]) pending.push_back(id);
  }
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    for (const int other : neighbours[id]) {
      if (!chosen[other]) pending.push_back(other);
      chosen[other] = true;
    }
  }
  MoveChannels(pipeline, placements, chosen);
}

}  // namespace sce::lowering

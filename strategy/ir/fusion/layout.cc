#include "strategy/ir/fusion/layout.h"

#include <algorithm>
#include <set>

namespace sce::lowering {

bool PutChannelsLast(Pipeline& pipeline, const std::vector<Placement>& placements) {
  bool changed = false;
  std::set<int> as_traced;  // PyTorch's steps view them.
  for (const Stage& stage : pipeline.stages) {
    for (const int tensor : stage.traced_operands) as_traced.insert(stage.operands.at(tensor));
  }
  for (int id = 0; id < std::ssize(pipeline.stages); ++id) {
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

}  // namespace sce::lowering

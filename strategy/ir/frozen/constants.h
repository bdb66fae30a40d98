// With frozen weights, what depends on them alone is constant, and is computed once.
// Nothing is constant in a graph that has no frozen input. Pure and thread-safe.
#pragma once

#include <span>
#include <vector>

#include "strategy/ir/fusion/materialize.h"
#include "strategy/ir/program.h"

namespace sce {

// By index in Graph::tensors.
std::vector<bool> ConstantTensors(const Graph& graph);

// Whether `expr` loads something, and only from constant buffers.
bool IsConstant(const Expr& expr, std::span<const Buffer> buffers);
// Whether it runs once, as part of the preparation.
bool IsConstant(const Region& region, std::span<const Buffer> buffers);

namespace lowering {

// Sets Stage::constant, and stores the constant results that would be computed in every call,
// unless they are larger than what they are made from.
void KeepConstantStages(const Graph& graph, Pipeline& pipeline, std::vector<Placement>& placements);

// Sets Buffer::constant.
void MarkConstantBuffers(const Graph& graph, Program& program);

}  // namespace lowering
}  // namespace sce

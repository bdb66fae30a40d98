// Most arithmetic may be off in its last place. Where a result decides something, as under a floor,
// a comparison or a cast to an integer, that error would become a whole unit, so there each step
// is rounded as PyTorch rounds it.
#pragma once

#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/lowering/stage.h"

namespace sce::lowering {

// For each tensor of the graph, whether it decides something, directly or through arithmetic.
std::vector<bool> DecidingTensors(const Graph& graph);

// False for an operator whose last place differs from one implementation to the next.
bool CanBeExact(const Operation& operation);

// Rounds quotients and roots correctly, and keeps products from being fused with sums.
void MakeExact(Stage& stage);
// Multiplies by the reciprocal of a constant divisor, as PyTorch's GPU kernels do.
void MakeFast(Stage& stage);

}  // namespace sce::lowering

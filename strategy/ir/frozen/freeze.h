// Rewrites that pay only where work on weights is done once. They keep the number of every tensor,
// and leave operations that nothing needs any more. Pure and thread-safe.
#pragma once

#include <optional>

#include "strategy/ir/graph.h"

namespace sce {

// Freezes the module's tensors that the graph does not change. Constant factors and terms after a
// product or a convolution, such as a batch norm's, become one factor and one term.
Graph WithFrozenWeights(Graph graph);

// Products of one operand with several constant matrices become slices of one product. Empty if
// there are none.
std::optional<Graph> WithProjectionsJoined(const Graph& graph);

}  // namespace sce

// Runs each operation of a graph through the ATen table.
#pragma once

#include "strategy/ir/graph.h"
#include "strategy/ir/lowering/stage.h"

namespace sce::lowering {

// An operation that the table lacks or refuses becomes a kFallback stage.
Pipeline Lower(const Graph& graph, bool reorder_sums = false);

}  // namespace sce::lowering

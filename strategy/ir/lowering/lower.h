// Runs each operation of a graph through the ATen table.
#pragma once

#include "strategy/ir/graph.h"
#include "strategy/ir/lowering/stage.h"
#include "strategy/ir/partition_options.h"

namespace sce::lowering {

// An operation that the table lacks or refuses becomes a kFallback stage, as does one that
// `options` leave to PyTorch.
Pipeline Lower(const Graph& graph, const PartitionOptions& options = {});

}  // namespace sce::lowering

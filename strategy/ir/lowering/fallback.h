// The stages of an operation that PyTorch runs. It gets its operands as they were traced, so a view
// costs no copy, and a channels-last tensor stays one.
#pragma once

#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/lowering/stage.h"

namespace sce::lowering {

// Not thread-safe. The graph and the pipeline must outlive it.
class FallbackBuilder {
 public:
  // `used` says of each tensor whether anything reads it.
  FallbackBuilder(const Graph& graph, const std::vector<bool>& used, Pipeline& pipeline);

  void Add(int operation, bool delegated);

 private:
  // A stage whose buffer the tensor's traced layout addresses, or -1.
  int StorageOf(int tensor, int operation);

  const Graph& graph_;
  const std::vector<bool>& used_;
  Pipeline& pipeline_;
  std::vector<int> base_;  // Of each tensor: the one whose memory it views, or itself.
};

}  // namespace sce::lowering

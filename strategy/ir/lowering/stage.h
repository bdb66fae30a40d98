// A graph as stages: tensors that are each defined by one expression or one anchor over earlier
// stages. Nothing is decided yet about which of them exist in memory.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/lowering/scalar.h"
#include "strategy/ir/region.h"

namespace sce::lowering {

enum class StageKind : uint8_t {
  kInput,
  kView,       // `value` only moves elements, or makes them from coordinates.
  kPointwise,  // `value` computes.
  kAnchor,     // `anchor` gives each element. It has no stores yet, unless it is a map.
  kFallback,   // PyTorch runs the operation. The stage itself has no elements.
  kFallbackResult,
  kOverwrite,  // Input `overwrites`, with the part that the map in `anchor` stores written anew.
  kFolded,     // A zeroed buffer that a store folds into: that of the map in `anchor`, if any.
};

// A box of a concatenation, with `value` over the box's own coordinates.
struct Piece {
  TensorType layout;  // Where it lies in the whole.
  Expr value;
};

struct Stage {
  StageKind kind;
  // For an anchor, its stores' coordinates. The strides and offset hold if it is given a buffer.
  TensorType layout;
  int operation = -1;  // The graph operation that it comes from.
  Expr value;
  std::vector<Piece> pieces;  // If any, together they equal `value`.
  std::optional<Region> anchor;
  // A fallback's operands, by their index in the graph. A result has its fallback under -1.
  std::map<int, int> operands;
  // Those of them that view their stage's buffer as the graph says. The others are all of it.
  std::set<int> traced_operands;
  bool delegated = false;  // A fallback by choice. Its operator has an anchor, and is no view.
  int overwrites = -1;
  int reshapes = -1;      // The stage whose elements this view has, in their order.
  bool constant = false;  // It is made from frozen weights alone.

  Extent Elements() const { return layout.Elements(); }
  bool CanInline() const { return kind == StageKind::kView || kind == StageKind::kPointwise; }
  template <typename Kind>
  const Kind* AnchorAs() const {
    return anchor ? std::get_if<Kind>(&*anchor) : nullptr;
  }
};

// Stages follow those they read. The graph's inputs come first.
struct Pipeline {
  std::vector<Stage> stages;
  std::vector<int> stage_of_tensor;  // By index in Graph::tensors; -1 where there is none.
  std::vector<int> outputs;          // Distinct stages, each dense.
  // Those of many parts, by their dimension and then their parts.
  std::map<std::vector<int>, int> concatenations;
  bool may_reorder_sums = false;
  std::vector<int> bypassed;       // The contractions whose sums have been reordered.
  std::vector<int> first_results;  // Of each operation, in Graph::tensors.

  // As in Program::anchors, whether the stage is constant or not.
  int AnchorOf(int stage) const {
    const StageKind kind = stages[stage].kind;
    const bool anchors = kind == StageKind::kAnchor || kind == StageKind::kFallback;
    return anchors ? first_results.at(stages[stage].operation) : -1;
  }
};

// Stages read each other through calls that no kernel ever sees.
Expr Reference(int stage, DType type, std::vector<Expr> coords);
std::optional<int> ReferencedStage(const Expr& node);
// The stages that `stage` reads directly, ascending.
std::vector<int> ProducersOf(const Stage& stage);

// Replaces each expression of the region, its stores' included, by what `change` returns.
void TransformExpressions(Region& region, const std::function<Expr(const Expr&)>& change);
void TransformExpressions(Stage& stage, const std::function<Expr(const Expr&)>& change);
// Replaces the number of each buffer that the region's expressions and stores name.
void RenumberBuffers(Region& region, const std::function<int(int)>& number);
// Whether it is a product or a convolution.
bool IsContraction(const Region& region);
// Whether it is one of those, or a window: what a technique of the whole program can leave out.
bool IsLayer(const Region& region);
// The region's lists of stores. A RowRegion's row stores come first.
std::vector<std::vector<Store>*> StoreListsOf(Region& region);

}  // namespace sce::lowering

#include "strategy/ir/fusion/index_checks.h"

#include <algorithm>

#include "strategy/ir/fusion/coordinates.h"
#include "strategy/ir/fusion/cover.h"

namespace sce::lowering {
namespace index_checks {
namespace {

bool NamesEveryElement(const Expr& reference, const Stage& stage) {
  const Expr offset =
      Flatten({reference->args.begin(), reference->args.end()}, stage.layout.shape).expr();
  if (offset->uses_data) return false;
  Shape extents;
  for (const Expr& var : Collect(offset, Op::kVar)) {
    extents.resize(std::max<size_t>(extents.size(), var->id + 1), 1);
    extents[var->id] = var->extent;
  }
  // A position that another stage gives is not known yet.
  if (!Collect(offset, Op::kCall).empty()) return false;
  if (CoverOf(offset, extents, stage.Elements())) return true;
  // Quotients, as of heads that share their keys, go away when their coordinate is split.
  Region split = MapRegion{extents, {{0, offset, offset, nullptr}}};
  SimplifyCoordinates(split);
  const MapRegion& map = std::get<MapRegion>(split);
  return CoverOf(map.stores[0].offset, map.extents, stage.Elements()).has_value();
}

// Marks the stages of which `expr` evaluates every element, whatever the data.
void MarkRead(const Expr& expr, const std::vector<Stage>& stages, std::vector<bool>& whole) {
  Rewrite(expr, [&](const Expr& node) -> Expr {
    if (const std::optional<int> id = ReferencedStage(node)) {
      if (!whole[*id]) whole[*id] = NamesEveryElement(node, stages[*id]);
    }
    if (node->op != Op::kSelect) return nullptr;
    MarkRead(node->args[0], stages, whole);
    return node;
  });
}

std::vector<Expr> EvaluatedBy(const Stage& stage, bool stored) {
  if (stage.anchor) return ExpressionsOf(*stage.anchor);
  if (!stored || stage.pieces.empty()) return {stage.value};
  std::vector<Expr> values;
  values.reserve(stage.pieces.size());
  for (const Piece& piece : stage.pieces) values.push_back(piece.value);
  return values;
}

}  // namespace
}  // namespace index_checks

void KeepPartlyReadLookups(const Pipeline& pipeline, std::vector<Placement>& placements) {
  const std::vector<Stage>& stages = pipeline.stages;
  // Indices that the program makes from numbers alone, as an unfold does, are not worth a buffer.
  std::vector<bool> from_data(stages.size());
  std::vector<bool> looks_up(stages.size());
  const auto reads_data = [&](const Expr& expr) {
    return std::ranges::any_of(Collect(expr, Op::kCall), [&](const Expr& call) {
      const std::optional<int> id = ReferencedStage(call);
      return id && from_data[*id];
    });
  };
  for (size_t id = 0; id < stages.size(); ++id) {
    from_data[id] = !stages[id].CanInline() || reads_data(stages[id].value);
    looks_up[id] = std::ranges::any_of(IndexChecksOf(stages[id].value), [&](const Expr& check) {
      return reads_data(check->args[0]);
    });
  }
  if (std::ranges::count(looks_up, true) == 0) return;

  std::vector<bool> whole(stages.size());
  for (const int output : pipeline.outputs) whole[output] = true;
  for (size_t id = stages.size(); id-- > 0;) {
    if (placements[id] == Placement::kUnused) continue;
    if (looks_up[id] && !whole[id]) placements[id] = Placement::kStoredApart;
    // A reader that is fused to a stored stage takes the value in hand, and may mask it.
    if (!whole[id] && placements[id] != Placement::kStoredApart && stages[id].CanInline()) continue;
    const bool stored = placements[id] != Placement::kInlined;
    for (const Expr& expr : index_checks::EvaluatedBy(stages[id], stored)) {
      index_checks::MarkRead(expr, stages, whole);
    }
  }
}

bool ChecksAResult(const Expr& expr) {
  return std::ranges::any_of(IndexChecksOf(expr),
                             [](const Expr& check) { return UsesInput(check->args[0]); });
}

}  // namespace sce::lowering

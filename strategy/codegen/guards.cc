#include "strategy/codegen/guards.h"

#include <set>

#include "strategy/ir/half_intermediates.h"

namespace sce::codegen {
namespace {

// Finds the loads whose bounds do not prove them in range. One at a place that the coordinates
// decide is safe below a selection that they decide too, which is how padding is written.
class RiskyLoads {
 public:
  RiskyLoads(const Expr& expr, const BufferUses& uses) : uses_(uses) { Visit(expr, false); }
  const std::set<uint64_t>& hashes() const { return found_; }

 private:
  void Visit(const Expr& node, bool padded) {
    if (!node->uses_data || !seen_.insert({node->hash, padded}).second) return;
    if (node->op == Op::kLoad && (!padded || node->args[0]->uses_data) &&
        !InRange(node->args[0], *uses_.at(node->id).buffer)) {
      found_.insert(node->hash);
    }
    if (node->op == Op::kSelect && !node->args[0]->uses_data) padded = true;
    for (const Expr& arg : node->args) Visit(arg, padded);
  }

  const BufferUses& uses_;
  std::set<std::pair<uint64_t, bool>> seen_;
  std::set<uint64_t> found_;
};

}  // namespace

Expr CoordinatePart(const Expr& condition, bool outcome) {
  if (!condition->uses_data) return outcome ? condition : Not(condition);
  if (condition->op == Op::kNot) return CoordinatePart(condition->args[0], !outcome);
  if (condition->op == (outcome ? Op::kAnd : Op::kOr)) {
    return Binary(Op::kAnd, CoordinatePart(condition->args[0], outcome),
                  CoordinatePart(condition->args[1], outcome));
  }
  return IntConst(1, DType::kBool);
}

bool NeedsDataGuard(const Expr& branch, const Expr& condition, const BufferUses& uses) {
  if (!condition->uses_data) return false;
  // Loading the wide value regardless would be safe, but would undo the saving.
  if (condition->name == kIsEscape) return !Equal(branch, condition->args[0]);
  if (!IndexChecksOf(branch).empty()) return true;
  const RiskyLoads risky(branch, uses);
  if (risky.hashes().empty()) return false;
  // What the condition itself loads, whatever its outcome, has been loaded already.
  std::set<uint64_t> waiting = risky.hashes();
  Rewrite(condition, [&](const Expr& node) -> Expr {
    waiting.erase(node->hash);
    return node->op == Op::kSelect ? node : nullptr;
  });
  return !waiting.empty();
}

bool InRange(const Expr& offset, const Buffer& buffer) {
  return LiesBelow(offset, buffer.elements);
}

}  // namespace sce::codegen

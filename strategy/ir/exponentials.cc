#include "strategy/ir/exponentials.h"

#include <algorithm>
#include <map>
#include <set>

#include "strategy/ir/lowering/stage.h"

namespace sce {
namespace exponentials {
namespace {

// For the expressions of one region.
class Tracer {
 public:
  Tracer(const std::set<int>& buffers, Expr pooled)
      : buffers_(buffers), pooled_(std::move(pooled)) {}

  bool IsExponential(const Expr& value) {
    if (const auto known = known_.find(value.get()); known != known_.end()) return known->second;
    const bool is = Trace(*value);
    return known_[value.get()] = is;
  }

 private:
  bool Trace(const Node& node) {
    switch (node.op) {
      case Op::kCall:
        return node.name == "exp" || node.name == "exp2";
      case Op::kLoad:
        return buffers_.contains(node.id);
      case Op::kInput:
        return pooled_ != nullptr && IsExponential(pooled_);
      case Op::kCast:
      case Op::kDiv:
        return IsExponential(node.args[0]);
      case Op::kMul:
      case Op::kSelect:
        return std::ranges::any_of(node.args, [&](const Expr& arg) { return IsExponential(arg); });
      default:
        return false;
    }
  }

  const std::set<int>& buffers_;
  Expr pooled_;
  std::map<const Node*, bool> known_;
};

}  // namespace
}  // namespace exponentials

void MarkExponentialInputs(Program& program) {
  std::set<int> buffers;
  for (Region& region : program.regions) {
    const auto* window = std::get_if<WindowRegion>(&region);
    exponentials::Tracer tracer(buffers,
                                window != nullptr && !window->weight ? window->input : nullptr);
    if (auto* conv = std::get_if<ConvRegion>(&region))
      conv->input_is_exponential = tracer.IsExponential(conv->input);
    for (const std::vector<Store>* stores : lowering::StoreListsOf(region)) {
      for (const Store& store : *stores) {
        if (tracer.IsExponential(store.value)) buffers.insert(store.buffer);
      }
    }
  }
}

}  // namespace sce

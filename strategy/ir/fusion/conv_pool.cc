#include "strategy/ir/fusion/conv_pool.h"

#include <algorithm>
#include <bit>
#include <set>

#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace conv_pool {
namespace {

constexpr uint64_t kMostPhases = 16;
// Of a window, in steps of the convolution's stride: its rows, and its width.
constexpr int64_t kMostPositions = 4;

bool FitsAWarp(const ConvRegion& conv, const WindowRegion& window) {
  std::array<int64_t, 3> positions{};
  uint64_t all_phases = 1;
  for (size_t i = 0; i < positions.size(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t phases = conv.transposed ? conv.axes[i].stride : 1;
    if (axis.input != conv.axes[i].output || axis.stride != axis.kernel || axis.dilation != 1 ||
        axis.padding != 0 || axis.output * axis.kernel > axis.input || axis.kernel % phases != 0) {
      return false;
    }
    positions[i] = axis.kernel / phases;
    all_phases *= phases;
  }
  return std::has_single_bit(all_phases) && all_phases <= kMostPhases &&
         std::max(positions[0] * positions[1], positions[2]) <= kMostPositions;
}

// The one operand of `node` that the sum goes into, if `node` never falls as that rises.
Expr RisingOperand(const Expr& node) {
  static const std::set<std::string_view> kRising = {"tanh", "sigmoid", "exp", "softplus"};
  if (std::ranges::count_if(node->args, UsesInput) != 1) return nullptr;
  const bool first = UsesInput(node->args[0]);
  const Expr& operand = first ? node->args[0] : node->args.back();
  const Expr& other = first ? node->args.back() : node->args[0];
  const bool rises = node->op == Op::kAdd || node->op == Op::kMin || node->op == Op::kMax ||
                     (node->op == Op::kSub && first) ||
                     (node->op == Op::kMul && other->op == Op::kConst && other->real > 0) ||
                     (node->op == Op::kCall && (kRising.contains(node->name) || RoundingOf(node)));
  return rises ? operand : nullptr;
}

// The maximum of a rising function is that function of the maximum, which is taken once a window.
void ApplyRisingPartLast(ConvPool& pool, std::vector<Store>& stores) {
  const Expr whole = pool.value;
  while (const Expr operand = RisingOperand(pool.value)) pool.value = operand;
  const Expr rising = Rewrite(whole, [&](const Expr& node) {
    return Equal(node, pool.value) ? Input(0, DType::kF32) : nullptr;
  });
  for (Store& store : stores) {
    store.value = SubstituteInput(store.value, rising);
  }
}

}  // namespace
}  // namespace conv_pool

std::optional<ConvRegion> WithPool(ConvRegion conv, const WindowRegion& window) {
  if (window.weight || conv.pool || conv.stores.size() != 1 || HasChannelsLast(conv) ||
      window.batch != conv.batch || window.channels != conv.out_channels ||
      !conv_pool::FitsAWarp(conv, window)) {
    return std::nullopt;
  }
  const Store source = conv.stores[0];
  if (source.guard || source.combiner != Combiner::kNone) return std::nullopt;
  const Expr value = Rewrite(window.input, [&](const Expr& node) {
    const bool reads_source =
        node->op == Op::kLoad && node->id == source.buffer && Equal(node->args[0], source.offset);
    return reads_source ? source.value : nullptr;
  });
  const auto is_source = [&](const Expr& load) { return load->id == source.buffer; };
  if (!IsOfChannel(value) || std::ranges::any_of(Collect(value, Op::kLoad), is_source))
    return std::nullopt;

  ConvPool pool{.op = window.op, .value = value};
  for (size_t i = 0; i < conv.axes.size(); ++i) {
    pool.window[i] = window.axes[i].kernel;
    conv.axes[i].output = window.axes[i].output * pool.window[i];
  }
  conv.stores = window.stores;
  if (pool.op == ReduceOp::kMax) conv_pool::ApplyRisingPartLast(pool, conv.stores);
  conv.pool = pool;
  return conv;
}

}  // namespace sce::lowering

#include "strategy/kernels/matmul/raised_input.h"

#include <algorithm>
#include <cmath>

#include "strategy/kernels/matmul/techniques.h"
#include "strategy/schedule/resolve.h"

namespace sce::tensor {

bool HasComputedInput(const ScheduleContext& context) {
  const auto* conv = std::get_if<ConvRegion>(&context.region);
  const auto* product = std::get_if<ContractRegion>(&context.region);
  if (conv == nullptr && product == nullptr) return false;
  const auto is_computed = [&](const Expr& load) {
    return context.buffers[load->id].role != BufferRole::kInput;
  };
  return std::ranges::any_of(Collect(conv != nullptr ? conv->input : product->a, Op::kLoad),
                             is_computed);
}

void Raise(int bits, Expr& input, Expr& value) {
  std::vector<Store> stores = {{.value = value}};
  Raise(bits, input, stores);
  value = stores[0].value;
}

void Raise(int bits, Expr& input, std::vector<Store>& stores) {
  if (bits == 0) return;
  input = Binary(Op::kMul, input, FloatConst(std::ldexp(1.0, bits)));
  const auto lowered = [&](const Expr& node) {
    return node->op == Op::kInput ? Binary(Op::kMul, node, FloatConst(std::ldexp(1.0, -bits)))
                                  : nullptr;
  };
  for (Store& store : stores) {
    store.value = Rewrite(store.value, lowered);
    if (store.guard) store.guard = Rewrite(store.guard, lowered);
  }
}

std::vector<Genes> WithSomeRaised(const ScheduleContext& context, std::vector<Genes> seeds) {
  if (context.precision != Precision::kTf32 || !HasComputedInput(context)) return seeds;
  for (size_t i = 1; i < seeds.size(); i += 2) {
    const Resolution raised =
        ResolveRegion(context, With(seeds[i], {kRaisedInput.bits(i == 3 ? 8 : 12)}));
    const auto* plan = std::get_if<RegionPlan>(&raised);
    if (plan != nullptr && IsOn(plan->realised, kRaisedInput)) seeds[i] = plan->realised;
  }
  return seeds;
}

std::vector<Genes> WithMoreRange(const ScheduleContext& /*context*/, const Genes& genes) {
  return {With(genes, {kRaisedInput.bits(12)}), With(genes, {kTf32Operands.turned(0)}),
          With(genes, {kSplitProducts.terms(3)}), With(genes, {kRaisedInput.bits(8)})};
}

}  // namespace sce::tensor

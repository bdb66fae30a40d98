#include "strategy/kernels/conv/stride_phases.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {
namespace {

int64_t PhaseCount(const ConvRegion& conv) {
  return conv.axes[0].stride * conv.axes[1].stride * conv.axes[2].stride;
}

ConvRegion PhaseOf(ConvRegion conv, int64_t number) {
  std::vector<Expr> tap = {Var(0, conv.out_channels), Var(1, conv.in_channels / conv.groups)};
  std::vector<Expr> output = {Var(0, conv.batch), Var(1, conv.out_channels)};
  for (int var = 2; WindowAxis & axis : conv.axes) {
    const int64_t first_tap = number % axis.stride;
    const int64_t first_output =
        (first_tap + axis.stride - axis.padding % axis.stride) % axis.stride;
    const int64_t taps = CeilDiv(axis.kernel - first_tap, axis.stride);
    const int64_t outputs = CeilDiv(axis.output - first_output, axis.stride);
    tap.push_back(Var(var, taps) * -axis.stride + (first_tap + (taps - 1) * axis.stride));
    output.push_back(Var(var++, outputs) * axis.stride + first_output);
    number /= axis.stride;
    axis = {.input = axis.input,
            .output = outputs,
            .kernel = taps,
            .padding = taps - 1 - (first_output + axis.padding - first_tap) / axis.stride};
  }
  conv.transposed = false;
  conv.weight = SubstituteVars(conv.weight, tap);
  conv.stores = SubstituteVarsInStores(conv.stores, output);
  return conv;
}

}  // namespace

bool PhasesApply(const ScheduleContext& context) {
  constexpr int64_t kMostPhases = 4;
  const auto& conv = std::get<ConvRegion>(context.region);
  const auto has_every_phase = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride <= std::min(axis.kernel, axis.output);
  };
  return conv.transposed && HasChannelsLast(conv) && conv.in_channels / conv.groups % 8 == 0 &&
         TensorCoresTake(context.target, conv.operand_type) && PhaseCount(conv) <= kMostPhases &&
         std::ranges::all_of(conv.axes, has_every_phase) && CombiningStore(conv.stores) == nullptr;
}

std::vector<Genes> PhaseSeeds(const ScheduleContext& context) {
  const Region fullest = PhaseOf(std::get<ConvRegion>(context.region), 0);
  std::vector<Genes> seeds =
      ImplicitSeeds({fullest, context.buffers, context.target, context.precision});
  seeds.resize(std::min<size_t>(seeds.size(), 2));
  for (Genes& genes : seeds) SwitchOn(genes, {kSplitPhases});
  return seeds;
}

Resolution ResolvePhases(const ScheduleContext& context, Genes asked) {
  const auto& conv = std::get<ConvRegion>(context.region);
  SwitchOff(asked, {kSplitPhases, kHaloTile});
  PlanBuilder builder(context);
  for (int64_t number = 0; number < PhaseCount(conv); ++number) {
    if (auto refusal = builder.AddRegion(PhaseOf(conv, number), asked)) return *refusal;
    if (number > 0) continue;
    asked = builder.last_added().realised;
    builder.plan.realised = With(asked, {kSplitPhases});
    builder.plan.repairs = builder.last_added().repairs;
  }
  return std::move(builder.plan);
}

}  // namespace sce::tensor

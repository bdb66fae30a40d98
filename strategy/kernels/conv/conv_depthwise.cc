#include "strategy/kernels/conv/conv_depthwise.h"

#include <algorithm>

#include "strategy/kernels/conv/conv_epilogue.h"
#include "strategy/kernels/conv/parameters.cuh"

namespace sce::tensor {
namespace {

// Leaves Input(1 + i) in `value` for part i of those that are loaded for the channel alone.
std::vector<Expr> TakeChannelTerms(const ScheduleContext& context, Expr& value) {
  std::vector<Expr> terms;
  value = Rewrite(value, [&](const Expr& node) -> Expr {
    if (std::ssize(terms) == kMostChannelTerms || UsesInput(node) || !node->uses_data ||
        !CanBeEarly(context, node)) {
      return nullptr;
    }
    terms.push_back(node);
    return Input(static_cast<int>(terms.size()), DType::kF32);
  });
  return terms;
}

}  // namespace

void AddDepthwise(const ScheduleContext& context, const ConvRegion& conv, const HaloConv& fit,
                  KernelPlan& kernel) {
  ConvDepthwise own = conv.depthwise.value();
  const auto& [depth, height, width] = own.axes;
  std::vector<Expr> terms = TakeChannelTerms(context, own.value);
  AddParameters(kernel, ConvDepthwiseParameters{.kTapsH = height.kernel,
                                                .kTapsW = width.kernel,
                                                .kPaddingH = height.padding,
                                                .kPaddingW = width.padding,
                                                .kSourceH = height.input,
                                                .kSourceW = width.input,
                                                .kStripRows = fit.StripRows(),
                                                .kChannelTerms = std::ssize(terms)});
  terms.resize(kMostChannelTerms, FloatConst(0));
  *std::ranges::find(kernel.functors, "read_input", &Functor::name) = {
      .name = "read_input",
      .extents = {conv.batch, conv.in_channels, 1, height.input, width.input},
      .results = {own.input}};
  kernel.functors.insert(
      kernel.functors.end(),
      {{.name = "read_tap",
        .extents = {conv.in_channels, 1, height.kernel, width.kernel},
        .results = {own.weight}},
       {.name = "read_channel_terms", .extents = {conv.batch, conv.in_channels}, .results = terms},
       {.name = "finish_input",
        .extents = {conv.batch, conv.in_channels, 1, height.output, width.output},
        .inputs = std::vector(1 + kMostChannelTerms, DType::kF32),
        .results = {own.value}}});
}

}  // namespace sce::tensor

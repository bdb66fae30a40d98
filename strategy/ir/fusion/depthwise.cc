#include "strategy/ir/fusion/depthwise.h"

#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace depthwise {
namespace {

bool CanBeLoaded(const WindowRegion& window) {
  const auto is_small = [](const WindowAxis& axis) {
    return axis.kernel <= ConvDepthwise::kMostTaps && axis.stride == 1 && axis.dilation == 1;
  };
  const WindowAxis& depth = window.axes[0];
  return window.weight && window.input->type == DType::kF32 && window.channels >= 8 &&
         depth.input == 1 && depth.IsPointwise() && std::ranges::all_of(window.axes, is_small) &&
         window.stores.size() == 1 && !window.stores[0].guard &&
         IndexChecksOf(window.stores[0].value).empty();
}

bool ReadsAsInputAlone(ConvRegion conv, const WindowRegion& window) {
  const Store& source = window.stores[0];
  const bool fits =
      !conv.transposed && conv.groups == 1 && conv.batch == window.batch &&
      conv.in_channels == window.channels && !HasChannelsLast(conv) &&
      std::ranges::all_of(conv.axes, &WindowAxis::IsPointwise) &&
      std::ranges::equal(conv.axes, window.axes, {}, &WindowAxis::input, &WindowAxis::output) &&
      Equal(conv.input, Load(source.buffer, conv.operand_type, source.offset));
  conv.input = nullptr;
  return fits && std::ranges::count(BuffersRead(conv), source.buffer) == 0;
}

Expr SumOfTaps(const WindowRegion& window) {
  const auto& [depth, height, width] = window.axes;
  const Coords at = CoordsOf({window.batch, window.channels, 1, height.output, width.output});
  Scalar sum;
  for (int64_t down = 0; down < height.kernel; ++down) {
    for (int64_t across = 0; across < width.kernel; ++across) {
      const Scalar h = at[3] + (down - height.padding), w = at[4] + (across - width.padding);
      const Scalar input = SubstituteVars(window.input, ExprsOf({at[0], at[1], at[2], h, w}));
      const Scalar weight = SubstituteVars(window.weight, ExprsOf({at[1], 0, down, across}));
      const Scalar term =
          Where((0 <= h) & (h < height.input) & (0 <= w) & (w < width.input), input, 0) * weight;
      sum = sum.empty() ? term : sum + term;
    }
  }
  return sum.expr();
}

}  // namespace
}  // namespace depthwise

bool FuseDepthwise(std::vector<Group>& groups, const std::set<int>& kept,
                   const std::function<bool(int stage)>& allows) {
  const size_t before = groups.size();
  for (size_t i = groups.size(); i-- > 0;) {
    const auto* window = std::get_if<WindowRegion>(&groups[i].region);
    if (window == nullptr || !depthwise::CanBeLoaded(*window)) continue;
    Group* reader = SoleReader<ConvRegion>(groups, window->stores[0].buffer, kept);
    if (reader == nullptr || !allows(reader->stage)) continue;
    auto& conv = std::get<ConvRegion>(reader->region);
    if (!depthwise::ReadsAsInputAlone(conv, *window)) continue;
    const Expr& stored = window->stores[0].value;
    const Expr value =
        conv.operand_type == DType::kF32 ? stored : RoundToType(stored, conv.operand_type);
    if (value->type != DType::kF32) continue;
    conv.depthwise = {window->axes, window->input, window->weight, value};
    conv.input = SubstituteInput(value, depthwise::SumOfTaps(*window));
    groups.erase(groups.begin() + static_cast<ptrdiff_t>(i));
  }
  return groups.size() < before;
}

}  // namespace sce::lowering

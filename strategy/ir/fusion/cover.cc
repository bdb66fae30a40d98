#include "strategy/ir/fusion/cover.h"

#include <algorithm>
#include <cstdlib>

namespace sce::lowering {

std::optional<Cover> CoverOf(const Expr& offset, const Shape& extents, Extent elements) {
  if (offset->uses_data || BoundsOf(offset).min != 0) return std::nullopt;
  Cover cover;
  for (int i = 0; i < std::ssize(extents); ++i) {
    const std::optional<Extent> stride = StrideAlong(offset, i);
    if (!stride) return std::nullopt;
    if (*stride != 0) cover.digits.push_back({i, *stride});
    if (*stride == 0 && extents[i].most() > 1) cover.unused.push_back(i);
  }
  std::ranges::sort(cover.digits, std::greater(), [](auto& digit) {
    return std::pair(std::abs(digit.stride.hint()), digit.stride.varies());
  });
  Extent rest = elements;
  for (const Cover::Digit& digit : cover.digits) {
    const Extent step = digit.stride.hint() < 0 ? -digit.stride : digit.stride;
    if (step * extents[digit.coordinate] != rest) return std::nullopt;
    rest = step;
  }
  return rest == 1 ? std::optional(cover) : std::nullopt;
}

Coords Invert(const Cover& cover, const Shape& extents, const Expr& offset) {
  Shape radices;
  for (const Cover::Digit& digit : cover.digits) radices.push_back(extents[digit.coordinate]);
  const Coords values = Unflatten(offset, radices);
  Coords coords(extents.size(), 0);
  for (size_t i = 0; i < values.size(); ++i) {
    coords[cover.digits[i].coordinate] =
        cover.digits[i].stride.hint() > 0 ? values[i] : radices[i] - 1 - values[i];
  }
  return coords;
}

Extent PointsOf(const Region& host, size_t list) {
  if (const auto* map = std::get_if<MapRegion>(&host)) return Volume(map->extents);
  if (const auto* row = std::get_if<RowRegion>(&host)) {
    return Volume(row->outer) * (list == 0 ? Extent(1) : Volume(row->reduced));
  }
  if (const auto* scan = std::get_if<ScanRegion>(&host)) return Volume(scan->outer) * scan->length;
  if (const auto* product = std::get_if<ContractRegion>(&host)) {
    return product->batch * product->m * product->n;
  }
  if (const auto* sums = std::get_if<SegmentRegion>(&host)) {
    return sums->outer * sums->places * sums->inner;
  }
  if (const auto* layer = std::get_if<RecurrenceRegion>(&host)) return Volume(layer->Written());
  if (const auto* own = std::get_if<AttentionGradientRegion>(&host))
    return Volume(own->ShapeOf(own->gradients.at(list).of));
  if (const auto* conv = std::get_if<ConvRegion>(&host)) return Volume(conv->Written());
  const auto& window = std::get<WindowRegion>(host);
  Extent points = window.batch * window.channels;
  for (const WindowAxis& axis : window.axes) points *= axis.output;
  return points;
}

}  // namespace sce::lowering

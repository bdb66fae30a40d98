#include "strategy/ir/region.h"

#include <algorithm>
#include <limits>
#include <set>

#include "strategy/ir/lowering/scalar.h"

namespace sce {
namespace {

struct RegionParts {
  std::vector<Expr> values;  // Some may be null.
  std::vector<Store> stores;
};

RegionParts PartsOf(const MapRegion& map) { return {{}, map.stores}; }
RegionParts PartsOf(const ScanRegion& scan) { return {{scan.value}, scan.stores}; }
RegionParts PartsOf(const WindowRegion& window) {
  return {{window.input, window.weight}, window.stores};
}
RegionParts PartsOf(const ContractRegion& product) {
  RegionParts parts{{product.a, product.b}, product.stores};
  for (const Sibling& sibling : product.siblings) {
    parts.values.push_back(sibling.b);
    parts.stores.insert(parts.stores.end(), sibling.stores.begin(), sibling.stores.end());
  }
  return parts;
}
RegionParts PartsOf(const ConvRegion& conv) {
  RegionParts parts{{conv.input, conv.weight}, conv.stores};
  if (const auto& own = conv.depthwise)
    parts.values.insert(parts.values.end(), {own->input, own->weight, own->value});
  if (conv.pool) parts.values.push_back(conv.pool->value);
  if (conv.rows) {
    parts.values.push_back(conv.rows->value);
    for (const Reduction& reduction : conv.rows->reductions)
      parts.values.push_back(reduction.value);
  }
  return parts;
}
RegionParts PartsOf(const AttentionRegion& attention) {
  RegionParts parts{{attention.query, attention.key, attention.score, attention.values},
                    attention.stores};
  std::ranges::copy(attention.total_stores, std::back_inserter(parts.stores));
  return parts;
}
RegionParts PartsOf(const AttentionGradientRegion& own) {
  RegionParts parts{
      {own.query, own.key, own.values, own.incoming, own.score, own.log_total, own.expected}};
  for (const auto& gradient : own.gradients)
    std::ranges::copy(gradient.stores, std::back_inserter(parts.stores));
  return parts;
}
RegionParts PartsOf(const SegmentRegion& sums) {
  return {{sums.place, sums.in_range, sums.value}, sums.stores};
}
RegionParts PartsOf(const RecurrenceRegion& layer) {
  return {{layer.gates, layer.weights, layer.bias, layer.initial}, layer.stores};
}
RegionParts PartsOf(const FallbackRegion&) { return {}; }
RegionParts PartsOf(const RowRegion& row) {
  RegionParts parts{{}, row.row_stores};
  for (const Reduction& reduction : row.reductions) parts.values.push_back(reduction.value);
  std::ranges::copy(row.column_terms, std::back_inserter(parts.values));
  std::ranges::copy(row.element_stores, std::back_inserter(parts.stores));
  std::ranges::copy(row.column_stores, std::back_inserter(parts.stores));
  return parts;
}

RegionParts Decompose(const Region& region) {
  return std::visit([](const auto& kind) { return PartsOf(kind); }, region);
}

}  // namespace

std::string_view KindOf(const Region& region) {
  constexpr std::array<std::string_view, std::variant_size_v<Region>> kKinds = {
      "map",     "row",       "scan",    "window",     "contract",
      "conv",    "attention", "segment", "recurrence", "attention_gradient",
      "fallback"};
  return kKinds.at(region.index());
}

std::vector<Expr> ExpressionsOf(const Region& region) {
  RegionParts parts = Decompose(region);
  for (const Store& store : parts.stores) {
    parts.values.insert(parts.values.end(), {store.offset, store.value, store.guard});
  }
  std::erase(parts.values, nullptr);
  return parts.values;
}

std::vector<int> BuffersRead(const Region& region) {
  std::set<int> buffers;
  if (const auto* fallback = std::get_if<FallbackRegion>(&region)) {
    buffers.insert(fallback->reads.begin(), fallback->reads.end());
  }
  for (const Expr& expr : ExpressionsOf(region)) {
    for (const Expr& load : Collect(expr, Op::kLoad)) buffers.insert(load->id);
  }
  return {buffers.begin(), buffers.end()};
}

std::vector<int> BuffersWritten(const Region& region) {
  std::set<int> buffers;
  if (const auto* fallback = std::get_if<FallbackRegion>(&region)) {
    buffers.insert(fallback->writes.begin(), fallback->writes.end());
  }
  for (const Store& store : Decompose(region).stores) buffers.insert(store.buffer);
  return {buffers.begin(), buffers.end()};
}

std::vector<Store> SubstituteVarsInStores(std::vector<Store> stores, std::span<const Expr> values) {
  for (Store& store : stores) {
    store.offset = SubstituteVars(store.offset, values);
    store.value = SubstituteVars(store.value, values);
    if (store.guard) store.guard = SubstituteVars(store.guard, values);
  }
  return stores;
}

const Store* CombiningStore(const std::vector<Store>& stores) {
  const auto found = std::ranges::find_if(
      stores, [](const Store& store) { return store.combiner != Combiner::kNone; });
  return found == stores.end() ? nullptr : &*found;
}

Expr LogTotal(const Expr& top, const Expr& sum) {
  using lowering::Scalar;
  return Where(Eq(Scalar(top), -std::numeric_limits<double>::infinity()), top,
               Scalar(top) + Math("log", Scalar(sum)))
      .expr();
}

RowRegion SoftmaxRows(const Shape& outer, Extent length, const Expr& score, int buffer,
                      bool zero_masked_rows) {
  using lowering::Scalar;
  const Scalar top = Input(0, score->type);
  const Scalar power = Math("exp", Scalar(score) - top);
  Scalar weight = power * (1 / Scalar(Input(1, score->type)));
  if (zero_masked_rows) {
    weight = Where(Eq(top, -std::numeric_limits<double>::infinity()), 0, weight);
  }
  const Shape shape = lowering::Concat(outer, {length});
  return {outer,
          {length},
          {{ReduceOp::kMax, score}, {ReduceOp::kSum, power.expr()}},
          {},
          {{buffer, Flatten(lowering::CoordsOf(shape), shape).expr(), weight.expr(), nullptr}}};
}

Shape ConvRegion::Written() const {
  Shape extents = {batch, out_channels};
  for (size_t i = 0; i < axes.size(); ++i)
    extents.emplace_back(axes[i].output / (pool ? pool->window[i] : 1));
  return extents;
}

bool IsOfChannel(const Expr& value) {
  const auto is_position = [](const Expr& var) { return var->id >= 2; };
  return value->type == DType::kF32 && IndexChecksOf(value).empty() &&
         std::ranges::none_of(Collect(value, Op::kVar), is_position);
}

bool HasChannelsLast(const ConvRegion& conv) {
  return SizeOf(conv.operand_type) == 2 && conv.input->op == Op::kLoad &&
         StrideAlong(conv.input->args[0], 1) == 1;
}

}  // namespace sce

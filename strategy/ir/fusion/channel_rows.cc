#include "strategy/ir/fusion/channel_rows.h"

#include "strategy/ir/fusion/cover.h"

namespace sce::lowering {
namespace channel_rows {
namespace {

constexpr int kChannelVar = 1;
constexpr int64_t kTileRows = 128;

bool CanTakeRows(const ConvRegion& conv) {
  const int64_t phases = conv.transposed ? conv.axes[2].stride : 1;
  return !conv.pool && conv.groups == 1 && conv.out_channels * phases <= kTileRows &&
         !HasChannelsLast(conv) && conv.stores.size() == 1 && !conv.stores[0].guard &&
         conv.stores[0].combiner == Combiner::kNone && IsOfChannel(conv.stores[0].value);
}

// The one load of `buffer` in the row, or null.
Expr OnlyLoadOf(const RowRegion& row, int buffer) {
  Expr only;
  for (const Expr& expr : ExpressionsOf(row)) {
    for (const Expr& load : Collect(expr, Op::kLoad)) {
      if (load->id != buffer) continue;
      if (only && !Equal(only, load)) return nullptr;
      only = load;
    }
  }
  return only;
}

std::optional<ConvRegion> WithRows(ConvRegion conv, const RowRegion& row) {
  const Store source = conv.stores[0];
  const Expr load = OnlyLoadOf(row, source.buffer);
  if (!load || row.reduced != Shape{conv.out_channels} || !row.column_terms.empty() ||
      row.reductions.empty() || row.reductions.size() > ChannelRows::kMostReductions) {
    return std::nullopt;
  }
  const Shape extents = Concat(row.outer, row.reduced);
  const std::optional<Cover> cover = CoverOf(load->args[0], extents, Volume(conv.Written()));
  if (!cover || !cover->unused.empty()) return std::nullopt;
  const std::vector<Expr> coords = ExprsOf(Invert(*cover, extents, source.offset));
  const Expr channel = Var(kChannelVar, conv.out_channels);
  const auto moves = [](const Expr& coordinate) { return UsesVar(coordinate, kChannelVar); };
  if (!Equal(coords.back(), channel) || std::ranges::count_if(coords, moves) != 1)
    return std::nullopt;
  const auto in_conv = [&](const Expr& expr) {
    return Rewrite(expr, [&](const Expr& node) -> Expr {
      if (node->op == Op::kVar) return coords.at(node->id);
      if (node->op == Op::kInput) return Input(1 + node->id, node->type);
      return Equal(node, load) ? Input(0, DType::kF32) : nullptr;
    });
  };

  ChannelRows rows{.value = source.value};
  for (const auto& [op, term] : row.reductions) {
    rows.reductions.push_back({op, in_conv(term)});
    if ((op != ReduceOp::kSum && op != ReduceOp::kMax) ||
        !IsOfChannel(rows.reductions.back().value))
      return std::nullopt;
  }
  conv.stores.clear();
  for (const std::vector<Store>* stores : {&row.element_stores, &row.row_stores}) {
    const Expr once = stores == &row.row_stores ? Eq(Scalar(channel), 0).expr() : nullptr;
    for (const Store& store : *stores) {
      if (store.guard || store.offset->uses_data) return std::nullopt;
      conv.stores.push_back({store.buffer, in_conv(store.offset), in_conv(store.value), once});
    }
  }
  conv.rows = std::move(rows);
  return conv;
}

// The whole takes the row's place, where all its inputs are ready.
bool FuseAt(std::vector<Group>& groups, int index, const std::set<int>& kept) {
  const auto* conv = std::get_if<ConvRegion>(&groups[index].region);
  if (conv == nullptr || conv->rows || !CanTakeRows(*conv)) return false;
  Group* reader = SoleReader<RowRegion>(groups, conv->stores[0].buffer, kept);
  if (reader == nullptr) return false;
  std::optional<ConvRegion> whole = WithRows(*conv, std::get<RowRegion>(reader->region));
  if (!whole) return false;
  *reader = {*std::move(whole), groups[index].stage};
  groups.erase(groups.begin() + index);
  return true;
}

}  // namespace
}  // namespace channel_rows

bool FuseChannelRows(std::vector<Group>& groups, const std::set<int>& kept) {
  const size_t before = groups.size();
  for (int i = 0; i < std::ssize(groups);) {
    if (!channel_rows::FuseAt(groups, i, kept)) ++i;
  }
  return groups.size() < before;
}

}  // namespace sce::lowering

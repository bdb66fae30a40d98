#include "strategy/ir/fusion/gradients.h"

#include <algorithm>
#include <optional>

#include "strategy/ir/fusion/coordinates.h"

namespace sce::lowering {
namespace gradients {
namespace {

// How many regions may lie between two that join.
constexpr std::ptrdiff_t kReach = 16;
// Each thread keeps the sums of its columns in registers.
constexpr int64_t kMostColumnSums = 32768;

bool Feeds(const Region& writer, const Region& reader) {
  const std::vector<int> reads = BuffersRead(reader);
  return std::ranges::any_of(BuffersWritten(writer),
                             [&](int id) { return std::ranges::binary_search(reads, id); });
}

std::optional<Region> JoinedAttention(const Region& first, const Region& second) {
  const auto* host = std::get_if<AttentionGradientRegion>(&first);
  const auto* guest = std::get_if<AttentionGradientRegion>(&second);
  if (host == nullptr || guest == nullptr || Feeds(first, second)) return std::nullopt;
  AttentionGradientRegion joined = *host, other = *guest;
  joined.gradients = other.gradients = {};
  if (!std::ranges::equal(ExpressionsOf(joined), ExpressionsOf(other), Equal)) return std::nullopt;
  joined.gradients = host->gradients;
  std::ranges::copy(guest->gradients, std::back_inserter(joined.gradients));
  return joined;
}

// Null unless it has only sums that use no other, over one coordinate of each sort.
const RowRegion* AsPlainSums(const Region& region) {
  const auto* row = std::get_if<RowRegion>(&region);
  const auto is_plain = [](const Reduction& each) {
    return each.op == ReduceOp::kSum && each.value->type == DType::kF32 && !UsesInput(each.value);
  };
  const bool fits = row != nullptr && row->outer.size() == 1 && row->reduced.size() == 1 &&
                    !(row->outer[0] * row->reduced[0]).varies() &&
                    std::ranges::all_of(row->reductions, is_plain);
  return fits ? row : nullptr;
}

// Whether `term` reads, along the rows, an element that `host` reads too.
bool ReadsAlongside(const Expr& term, const RowRegion& host) {
  for (const Expr& own : Collect(term, Op::kLoad)) {
    if (!UsesVar(own, 0) || StrideAlong(own->args[0], 1) != 1) continue;
    for (const Expr& other : ExpressionsOf(host)) {
      if (std::ranges::any_of(Collect(other, Op::kLoad),
                              [&](const Expr& load) { return Equal(own, load); }))
        return true;
    }
  }
  return false;
}

std::optional<Region> JoinedColumns(const Region& rows, const Region& columns) {
  const RowRegion* host = AsPlainSums(rows);
  const RowRegion* guest = AsPlainSums(columns);
  if (host == nullptr || guest == nullptr || host->element_stores.empty() ||
      !guest->element_stores.empty() || !guest->column_terms.empty() ||
      host->outer != guest->reduced || host->reduced != guest->outer || Feeds(columns, rows)) {
    return std::nullopt;
  }
  Region turned = columns;
  Recoordinate(turned, {Var(1, host->reduced[0]), Var(0, host->outer[0])});
  RowRegion joined = *host;
  const auto first = static_cast<int>(joined.column_terms.size());
  const auto forward = [&](const Expr& node) -> Expr {
    for (const Store& store : host->element_stores) {
      if (node->op == Op::kLoad && node->id == store.buffer && !store.guard &&
          Equal(node->args[0], store.offset))
        return store.value;
    }
    return nullptr;
  };
  for (const Reduction& sum : std::get<RowRegion>(turned).reductions) {
    if (!ReadsAlongside(joined.column_terms.emplace_back(Rewrite(sum.value, forward)), *host))
      return std::nullopt;
  }
  for (Store store : std::get<RowRegion>(turned).row_stores) {
    store.value = Rewrite(store.value, [&](const Expr& node) {
      return node->op == Op::kInput ? Input(first + node->id, node->type) : nullptr;
    });
    joined.column_stores.push_back(store);
  }
  if (Feeds(joined, joined) || host->reduced[0] * std::ssize(joined.column_terms) > kMostColumnSums)
    return std::nullopt;
  return joined;
}

// The joined region takes the place of whichever the regions between them allow.
bool JoinPair(std::vector<Group>& groups, std::ptrdiff_t first, std::ptrdiff_t second) {
  const Region &early = groups[first].region, &late = groups[second].region;
  std::optional<Region> joined = JoinedAttention(early, late);
  if (!joined) joined = JoinedColumns(early, late);
  const bool late_hosts = !joined;
  if (!joined) joined = JoinedColumns(late, early);
  if (!joined) return false;
  const auto between = std::span(groups).subspan(first + 1, second - first - 1);
  const bool moves_down =
      std::ranges::none_of(between, [&](const Group& each) { return Feeds(early, each.region); });
  if (!moves_down &&
      std::ranges::any_of(between, [&](const Group& each) { return Feeds(each.region, late); }))
    return false;
  groups[moves_down ? second : first] = {*std::move(joined),
                                         groups[late_hosts ? second : first].stage};
  groups.erase(groups.begin() + (moves_down ? first : second));
  return true;
}

bool JoinWithALaterOne(std::vector<Group>& groups, std::ptrdiff_t first) {
  for (std::ptrdiff_t second = first + 1; second < std::min(std::ssize(groups), first + kReach);
       ++second) {
    if (JoinPair(groups, first, second)) return true;
  }
  return false;
}

}  // namespace
}  // namespace gradients

void JoinGradients(std::vector<Group>& groups) {
  for (std::ptrdiff_t first = 0; first < std::ssize(groups);) {
    if (!gradients::JoinWithALaterOne(groups, first)) ++first;
  }
}

}  // namespace sce::lowering

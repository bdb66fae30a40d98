#include "strategy/ir/fusion/siblings.h"

#include <algorithm>

#include "strategy/ir/fusion/coordinates.h"
#include "strategy/ir/fusion/index_checks.h"

namespace sce::lowering {
namespace siblings {
namespace {

// How many regions may lie between two products that join.
constexpr size_t kReach = 16;

bool Has(const std::vector<int>& buffers, int buffer) {
  return std::ranges::binary_search(buffers, buffer);
}

// Null unless it multiplies by weights as they lie in memory, and stores plainly.
ContractRegion* AsProjection(Group& group, const std::vector<Stage>& stages) {
  auto* product = std::get_if<ContractRegion>(&group.region);
  const bool fits = product != nullptr && IsFloat(product->operand_type) &&
                    SizeOf(product->operand_type) == 2 && product->b->op == Op::kLoad &&
                    product->b->symbols == 0 && !stages[group.stage].constant &&
                    CombiningStore(product->stores) == nullptr &&
                    std::ranges::none_of(product->stores,
                                         [](const Store& store) { return store.guard != nullptr; });
  return fits ? product : nullptr;
}

bool ShareRows(const ContractRegion& first, const ContractRegion& second) {
  return first.batch == second.batch && first.m == second.m && first.k == second.k &&
         first.operand_type == second.operand_type && Equal(first.a, second.a);
}

// Puts what `source` stores, with its sum as Input(`input`), in place of the loads of it.
void ForwardSum(const Store& source, int input, std::vector<Store>& stores) {
  const Expr value = Rewrite(source.value, [&](const Expr& node) {
    return node->op == Op::kInput ? Input(input, node->type) : nullptr;
  });
  for (Store& store : stores) {
    store.value = Rewrite(store.value, [&](const Expr& node) {
      const bool in_place =
          node->op == Op::kLoad && node->id == source.buffer && Equal(node->args[0], source.offset);
      return in_place ? value : nullptr;
    });
  }
}

// The second product with the first's sum as Input(1), in place of its loads of the first's result.
std::optional<ContractRegion> AsGated(const ContractRegion& first, ContractRegion second) {
  if (!first.siblings.empty() || first.n != second.n || first.stores.size() != 1)
    return std::nullopt;
  const Store& gate = first.stores[0];
  ForwardSum(gate, 1, second.stores);
  if (Has(BuffersRead(second), gate.buffer)) return std::nullopt;
  second.siblings = {{first.n, first.b}};
  return second;
}

// One product that holds a gate and its partner, as a gated one with the map that combines them for
// its epilogue. They are its two halves, or with a `step` of 2 its even and its odd columns.
std::optional<ContractRegion> AsGated(const ContractRegion& whole, const MapRegion& map,
                                      int64_t step) {
  const Shape shape = {whole.batch, whole.m, whole.n / 2};
  if (whole.stores.size() != 1 || !whole.siblings.empty() || whole.n % 2 != 0 ||
      Volume(map.extents) != Volume(shape)) {
    return std::nullopt;
  }
  const Coords at = CoordsOf(shape);
  Region combining = map;
  Recoordinate(combining, Unflatten(Flatten(at, shape), map.extents));
  ContractRegion gated = whole;
  gated.n = shape[2];
  gated.stores = std::get<MapRegion>(combining).stores;
  gated.siblings = {{gated.n}};
  for (const int part : {0, 1}) {
    const Scalar first = step == 1 ? part * gated.n : Extent(part);
    const Coords weight = CoordsOf({whole.batch, gated.n, whole.k});
    (part == 0 ? gated.b : gated.siblings[0].b) =
        SubstituteVars(whole.b, ExprsOf({weight[0], first + weight[1] * step, weight[2]}));
    const std::vector<Expr> place = ExprsOf({at[0], at[1], first + at[2] * step});
    ForwardSum(SubstituteVarsInStores(whole.stores, place)[0], part, gated.stores);
  }
  const auto is_plain = [](const Store& store) {
    return !store.guard && !store.offset->uses_data && store.combiner == Combiner::kNone &&
           !ChecksAResult(store.value);
  };
  if (Has(BuffersRead(gated), whole.stores[0].buffer) ||
      !std::ranges::all_of(gated.stores, is_plain))
    return std::nullopt;
  return gated;
}

// Whether `joined` can run in the place of groups[first], although `second` came later.
bool CanMoveUp(const std::vector<Group>& groups, size_t first, size_t second,
               const Region& joined) {
  const std::vector<int> reads = BuffersRead(joined);
  return std::ranges::none_of(std::span(groups).subspan(first, second - first + 1),
                              [&](const Group& group) {
                                return std::ranges::any_of(BuffersWritten(group.region),
                                                           [&](int id) { return Has(reads, id); });
                              });
}

}  // namespace
}  // namespace siblings

bool JoinSiblings(std::vector<Group>& groups, const std::set<int>& kept,
                  const std::vector<Stage>& stages) {
  const size_t before = groups.size();
  for (size_t first = 0; first < groups.size(); ++first) {
    ContractRegion* host = siblings::AsProjection(groups[first], stages);
    for (size_t second = first + 1; host != nullptr && !host->IsGated() &&
                                    second < std::min(groups.size(), first + siblings::kReach);
         ++second) {
      const ContractRegion* guest = siblings::AsProjection(groups[second], stages);
      const auto* map = std::get_if<MapRegion>(&groups[second].region);
      if (map == nullptr && (guest == nullptr || !siblings::ShareRows(*host, *guest))) continue;
      const int result = host->stores[0].buffer;
      const auto reads_result = [&](const Group& group) {
        return siblings::Has(BuffersRead(group.region), result);
      };
      std::optional<ContractRegion> joined;
      if (reads_result(groups[second])) {
        if (kept.contains(result) || std::ranges::count_if(groups, reads_result) > 1) continue;
        joined = map ? siblings::AsGated(*host, *map, 1) : siblings::AsGated(*host, *guest);
        if (map && !joined) joined = siblings::AsGated(*host, *map, 2);
      } else if (guest && host->siblings.size() < kMostSiblings) {
        joined = *host;
        joined->siblings.push_back({guest->n, guest->b, guest->stores});
      }
      if (!joined || !siblings::CanMoveUp(groups, first, second, *joined)) continue;
      *host = std::move(*joined);
      groups.erase(groups.begin() + static_cast<std::ptrdiff_t>(second--));
    }
  }
  return groups.size() < before;
}

}  // namespace sce::lowering

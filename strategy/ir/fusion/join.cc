#include "strategy/ir/fusion/join.h"

#include <algorithm>

#include "strategy/ir/fusion/coordinates.h"
#include "strategy/ir/fusion/cover.h"
#include "strategy/ir/fusion/index_checks.h"

namespace sce::lowering {
namespace {

// A load of the guest and the host's store that it was matched with by construction. The
// simplifier need not be able to see again that they are equal.
struct Pivot {
  Expr load_offset;
  Expr store_offset;
};

// The guest's `expr` in the host's coordinates, with the values that the host stores in place of
// the loads of them. Null if one such load is not at the place of the store.
Expr Forward(const Expr& expr, const Coords& coords, const std::vector<Store>& in_hand,
             const std::vector<int>& written, const Pivot& pivot = {}) {
  bool complete = true;
  const std::function<Expr(const Expr&)> rule = [&](const Expr& node) -> Expr {
    if (node->op == Op::kVar) return coords.at(node->id).expr();
    if (node->op != Op::kLoad || !std::ranges::binary_search(written, node->id)) return nullptr;
    const Expr offset = Rewrite(node->args[0], rule);
    for (const Store& store : in_hand) {
      if (store.buffer != node->id || store.combiner != Combiner::kNone || store.guard) continue;
      const bool pivotal =
          Equal(node->args[0], pivot.load_offset) && Equal(store.offset, pivot.store_offset);
      if (pivotal || Equal(offset, store.offset)) return store.value;
    }
    complete = false;
    return node;
  };
  const Expr result = Rewrite(expr, rule);
  return complete && !ChecksAResult(result) ? result : nullptr;
}

// Adds the guest's store to the host's list number `list`, which sees the lists before it too.
std::optional<Region> AddStore(Region host, size_t list, const Store& store, const Coords& coords,
                               const Pivot& pivot) {
  const std::vector<std::vector<Store>*> lists = StoreListsOf(host);
  std::vector<Store> in_hand;
  for (size_t i = 0; i <= list; ++i)
    in_hand.insert(in_hand.end(), lists[i]->begin(), lists[i]->end());
  const Expr value = Forward(store.value, coords, in_hand, BuffersWritten(host), pivot);
  if (!value) return std::nullopt;
  lists[list]->push_back({store.buffer, SubstituteVars(store.offset, ExprsOf(coords)), value,
                          SubstituteVars(store.guard, ExprsOf(coords))});
  return host;
}

// Splits the host's coordinates so that they also refine `outer` and `reduced`.
bool RefineRows(Region& host, const Shape& outer, const Shape& reduced) {
  RowRegion& row = std::get<RowRegion>(host);
  const std::optional<Shape> fine_outer = CommonRefinement(row.outer, outer);
  const std::optional<Shape> fine_reduced = CommonRefinement(row.reduced, reduced);
  if (!fine_outer || !fine_reduced) return false;
  const Shape old_extents = Concat(row.outer, row.reduced);
  row.outer = *fine_outer;
  row.reduced = *fine_reduced;
  const Shape fine = Concat(row.outer, row.reduced);
  Recoordinate(host, Coarsen(CoordsOf(fine), fine, old_extents));
  return true;
}

// The guest reads a value for each row all along the row, so it becomes an element store.
std::optional<Region> JoinAlongRows(Region host, const MapRegion& guest, const Expr& load,
                                    const Cover& cover, size_t store_index) {
  Shape along;
  for (int coordinate : cover.unused) along.push_back(guest.extents[coordinate]);
  if (!RefineRows(host, Shape(std::get<RowRegion>(host).outer), along)) return std::nullopt;
  const RowRegion& row = std::get<RowRegion>(host);
  const Expr& store_offset = row.row_stores[store_index].offset;
  Coords coords = Invert(cover, guest.extents, store_offset);
  const Coords within =
      Coarsen(CoordsOf(row.reduced, static_cast<int>(row.outer.size())), row.reduced, along);
  for (size_t i = 0; i < within.size(); ++i) coords[cover.unused[i]] = within[i];
  return AddStore(host, 1, guest.stores[0], coords, {load->args[0], store_offset});
}

std::optional<Region> JoinMap(Region host, const MapRegion& guest, std::span<const Stage> stages) {
  const std::vector<std::vector<Store>*> lists = StoreListsOf(host);
  for (size_t list = lists.size(); list-- > 0;) {
    for (const Expr& load : Collect(guest.stores[0].value, Op::kLoad)) {
      const auto store = std::ranges::find(*lists[list], load->id, &Store::buffer);
      const Extent elements = stages[load->id].Elements();
      if (store == lists[list]->end() || elements != PointsOf(host, list)) continue;
      const std::optional<Cover> cover = CoverOf(load->args[0], guest.extents, elements);
      if (!cover) continue;
      std::optional<Region> joined;
      if (cover->unused.empty()) {
        joined = AddStore(host, list, guest.stores[0], Invert(*cover, guest.extents, store->offset),
                          {load->args[0], store->offset});
      } else if (std::holds_alternative<RowRegion>(host) && list == 0) {
        joined = JoinAlongRows(host, guest, load, *cover, store - lists[list]->begin());
      }
      if (joined) return joined;
    }
  }
  return std::nullopt;
}

bool ShareALoad(const Expr& expr, const Region& region) {
  const std::vector<Expr> loads = Collect(expr, Op::kLoad);
  for (const Expr& other : ExpressionsOf(region)) {
    for (const Expr& load : Collect(other, Op::kLoad)) {
      if (std::ranges::any_of(loads, [&](const Expr& own) { return Equal(own, load); }))
        return true;
    }
  }
  return false;
}

// Two maps over the same data read it once. Two of one element each share a launch.
std::optional<Region> JoinSiblingMap(Region host, const MapRegion& guest) {
  MapRegion& map = std::get<MapRegion>(host);
  const std::optional<Shape> fine = CommonRefinement(map.extents, guest.extents);
  if (!fine) return std::nullopt;
  Recoordinate(host, Coarsen(CoordsOf(*fine), *fine, map.extents));
  map.extents = *fine;
  const Coords coords = Coarsen(CoordsOf(*fine), *fine, guest.extents);
  if (Volume(*fine).most() > 1 &&
      !ShareALoad(SubstituteVars(guest.stores[0].value, ExprsOf(coords)), host)) {
    return std::nullopt;
  }
  return AddStore(host, 0, guest.stores[0], coords, {});
}

std::optional<Region> JoinRows(Region host, const RowRegion& guest) {
  if (!RefineRows(host, guest.outer, guest.reduced)) return std::nullopt;
  RowRegion& row = std::get<RowRegion>(host);
  const Shape fine = Concat(row.outer, row.reduced);
  const Coords coords = Coarsen(CoordsOf(fine), fine, Concat(guest.outer, guest.reduced));
  std::vector<Store> in_hand = row.row_stores;
  in_hand.insert(in_hand.end(), row.element_stores.begin(), row.element_stores.end());
  const Expr value = Forward(guest.reductions[0].value, coords, in_hand, BuffersWritten(host));
  // Otherwise the two may run through memory in different orders, and one would be slow.
  if (!value || !(ShareALoad(value, host) || Volume(row.outer) == 1)) return std::nullopt;
  const Store& store = guest.row_stores[0];
  const auto same = std::ranges::find_if(row.reductions, [&](const Reduction& reduction) {
    return reduction.op == guest.reductions[0].op && Equal(reduction.value, value);
  });
  const auto index = static_cast<int>(same - row.reductions.begin());
  if (same == row.reductions.end()) row.reductions.push_back({guest.reductions[0].op, value});
  row.row_stores.push_back({store.buffer, SubstituteVars(store.offset, ExprsOf(coords)),
                            Input(index, store.value->type)});
  return host;
}

// A map whose result is reduced along its contiguous rows, as a residual sum is by a norm, is made
// in the same pass.
std::optional<Region> JoinRowsToMap(Region host, const RowRegion& guest) {
  const Shape extents = std::get<MapRegion>(host).extents;
  const Shape shape = Concat(guest.outer, guest.reduced);
  if (Volume(shape) != Volume(extents) || Volume(guest.outer) == 1) return std::nullopt;
  const Scalar place = Flatten(CoordsOf(shape), shape);
  Recoordinate(host, Unflatten(place, extents));
  const std::vector<Store>& stores = std::get<MapRegion>(host).stores;
  const auto in_place = [&](const Store& store) { return Equal(store.offset, place.expr()); };
  const auto is_stored = [&](const Expr& load) {
    return std::ranges::count(stores, load->id, &Store::buffer) != 0;
  };
  if (!std::ranges::all_of(stores, in_place) ||
      std::ranges::none_of(Collect(guest.reductions[0].value, Op::kLoad), is_stored)) {
    return std::nullopt;
  }
  return JoinRows(RowRegion{guest.outer, guest.reduced, {}, {}, stores}, guest);
}

// Data places the rows of a grouped product, which its epilogue can do, and those of a cache.
bool CanPlaceFor(const Region& host, const Store& store) {
  if (!store.guard && !store.offset->uses_data) return true;
  const std::vector<int> written = BuffersWritten(host);
  const auto is_written = [&](const Expr& load) {
    return std::ranges::binary_search(written, load->id);
  };
  const bool can = std::holds_alternative<ContractRegion>(host) ||
                   (!store.guard && (std::holds_alternative<MapRegion>(host) ||
                                     std::holds_alternative<RowRegion>(host)));
  return can && std::ranges::none_of(Collect(store.offset, Op::kLoad), is_written) &&
         std::ranges::none_of(Collect(store.guard, Op::kLoad), is_written);
}

}  // namespace

std::optional<Region> Join(const Region& host, const Region& guest, std::span<const Stage> stages) {
  if (const auto* row = std::get_if<RowRegion>(&guest)) {
    if (std::holds_alternative<MapRegion>(host)) return JoinRowsToMap(host, *row);
    return std::holds_alternative<RowRegion>(host) ? JoinRows(host, *row) : std::nullopt;
  }
  const auto* map = std::get_if<MapRegion>(&guest);
  if (map == nullptr || !CanPlaceFor(host, map->stores[0]) ||
      CombiningStore(map->stores) != nullptr)
    return std::nullopt;
  std::optional<Region> joined = JoinMap(host, *map, stages);
  if (!joined && std::holds_alternative<MapRegion>(host)) joined = JoinSiblingMap(host, *map);
  return joined;
}

}  // namespace sce::lowering

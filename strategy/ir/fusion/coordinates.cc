#include "strategy/ir/fusion/coordinates.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <set>

namespace sce::lowering {
namespace {

// The lists of extents that may be split and merged. Their coordinates follow one another.
std::vector<Shape*> FreeExtents(Region& region) {
  if (auto* map = std::get_if<MapRegion>(&region)) return {&map->extents};
  if (auto* row = std::get_if<RowRegion>(&region)) return {&row->outer, &row->reduced};
  if (auto* scan = std::get_if<ScanRegion>(&region)) return {&scan->outer};
  return {};
}

Shape AllExtents(Region& region) {
  Shape all;
  for (const Shape* extents : FreeExtents(region)) all = Concat(all, *extents);
  if (const auto* scan = std::get_if<ScanRegion>(&region)) all.push_back(scan->length);
  return all;
}

int FirstCoordinate(Region& region, size_t list) {
  return list == 0 ? 0 : static_cast<int>(FreeExtents(region)[0]->size());
}

// The quotients and remainders by sizes.
std::vector<Expr> DivisionsIn(const Region& region) {
  std::vector<Expr> divisions;
  std::set<uint64_t> seen;
  for (const Expr& expr : ExpressionsOf(region)) {
    for (Op op : {Op::kFloorDiv, Op::kMod}) {
      for (const Expr& node : Collect(expr, op)) {
        if (node->type == DType::kIndex && ExtentIn(node->args[1]) &&
            seen.insert(node->hash).second)
          divisions.push_back(node);
      }
    }
  }
  return divisions;
}

// Replaces `count` extents from `position` on by `with`. `old_coords` gives the coordinates of the
// old extents from those of the new.
Region Reextend(Region region, size_t list, int position, int count, const Shape& with,
                const std::function<Coords(const Coords&)>& old_coords) {
  Shape& extents = *FreeExtents(region)[list];
  extents.erase(extents.begin() + position, extents.begin() + position + count);
  extents.insert(extents.begin() + position, with.begin(), with.end());
  Coords coords = CoordsOf(AllExtents(region));
  auto first = coords.begin() + FirstCoordinate(region, list) + position;
  const Coords replacement = old_coords({first, first + std::ssize(with)});
  first = coords.erase(first, first + std::ssize(with));
  coords.insert(first, replacement.begin(), replacement.end());
  Recoordinate(region, coords);
  return region;
}

Region SplitAt(const Region& region, size_t list, int position, const Shape& into) {
  return Reextend(region, list, position, 1, into,
                  [&](const Coords& parts) { return Coords{Flatten(parts, into)}; });
}

bool SplitOnce(Region& region, size_t list) {
  const std::vector<Expr> divisions = DivisionsIn(region);
  const Shape extents = *FreeExtents(region)[list];
  for (const Expr& division : divisions) {
    for (int i = 0; i < std::ssize(extents); ++i) {
      const Extent stride =
          StrideAlong(division->args[0], FirstCoordinate(region, list) + i).value_or(0);
      const Extent divisor = ExtentIn(division->args[1]).value();
      const Extent ratio = ExactQuotient(divisor, stride).value_or(1);
      const Extent low = ratio.hint() < 0 ? -ratio : ratio;
      if (low == 1 || low == extents[i] || extents[i] == 0 || !ExactQuotient(extents[i], low))
        continue;
      Region split = SplitAt(region, list, i, {extents[i] / low, low});
      if (DivisionsIn(split).size() >= divisions.size()) continue;
      region = std::move(split);
      return true;
    }
  }
  return false;
}

// Two coordinates merge if nothing is lost by letting the inner one run on through the outer.
void MergeNeighbours(Region& region, size_t list) {
  for (auto i = static_cast<int>(FreeExtents(region)[list]->size()) - 2; i >= 0; --i) {
    const Shape& extents = *FreeExtents(region)[list];
    const Shape pair = {extents[i], extents[i + 1]};
    Region merged = Reextend(region, list, i, 2, {Volume(pair)}, [&](const Coords& whole) {
      return pair[1] == 1 ? Coords{whole[0], 0} : Coords{0, whole[0]};
    });
    if (pair[0] == 1 || pair[1] == 1 ||
        std::ranges::equal(ExpressionsOf(SplitAt(merged, list, i, pair)), ExpressionsOf(region),
                           Equal)) {
      region = std::move(merged);
    }
  }
}

// The offset of the load that visits the most elements.
Expr MainAccess(const Region& region) {
  Expr main = IndexConst(0);
  double most = 0;
  for (const Expr& expr : ExpressionsOf(region)) {
    for (const Expr& load : Collect(expr, Op::kLoad)) {
      double visited = 1;
      for (const Expr& var : Collect(load, Op::kVar)) visited *= static_cast<double>(var->extent);
      if (visited > most) main = load->args[0];
      most = std::max(most, visited);
    }
  }
  return main;
}

void SortByFallingStride(Region& region, size_t list, const Expr& offset) {
  const Shape extents = *FreeExtents(region)[list];
  Integers strides;
  for (int i = 0; i < std::ssize(extents); ++i) {
    const int id = FirstCoordinate(region, list) + i;
    if (!StrideAlong(offset, id)) return;
    const int64_t distance = DistanceAlong(offset, id, 0);
    strides.push_back(distance == 0 ? std::numeric_limits<int64_t>::max() : distance);
  }
  std::vector<size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return strides[i]; });
  if (std::ranges::is_sorted(order)) return;
  Shape sorted;
  for (size_t i : order) sorted.push_back(extents[i]);
  region =
      Reextend(region, list, 0, static_cast<int>(extents.size()), sorted, [&](const Coords& to) {
        Coords from(to.size());
        for (size_t i = 0; i < to.size(); ++i) from[order[i]] = to[i];
        return from;
      });
}

void CanonicalizeProduct(ContractRegion& product) {
  const auto step = [&](int id) { return DistanceAlong(product.stores[0].offset, id, 1); };
  // A fold has been allowed for these rows and columns.
  if (CombiningStore(product.stores) != nullptr) return;
  if (step(1) < step(2) && step(2) > 1) TransposeProduct(product);
}

}  // namespace

void TransposeProduct(ContractRegion& product) {
  std::swap(product.m, product.n);
  std::swap(product.a, product.b);
  const Coords at = CoordsOf({product.batch, product.m, product.n});
  product.stores = SubstituteVarsInStores(product.stores, ExprsOf({at[0], at[2], at[1]}));
}

void MergeBatchesIntoRows(Region& region) {
  auto* found = std::get_if<ContractRegion>(&region);
  if (found == nullptr || found->batch == 1 || UsesVar(found->b, 0) ||
      CombiningStore(found->stores) != nullptr) {
    return;
  }
  ContractRegion& product = *found;
  ContractRegion folded = product;
  folded.batch = 1;
  folded.m *= product.batch;
  const Coords row = Unflatten(Var(1, folded.m), {product.batch, product.m});
  folded.a = SubstituteVars(product.a, ExprsOf({row[0], row[1], Var(2, product.k)}));
  folded.stores =
      SubstituteVarsInStores(product.stores, ExprsOf({row[0], row[1], Var(2, product.n)}));
  constexpr int64_t kFewRows = 16;
  if (DivisionsIn(folded).size() <= DivisionsIn(product).size()) {
    product = folded;
  } else if (!(product.batch * product.m).varies() && product.m <= kFewRows &&
             product.m < product.batch) {
    std::swap(product.batch, product.m);  // The batches then fill the tiles.
    const auto swapped = [&](Extent last) {
      return ExprsOf({Var(1, product.m), Var(0, product.batch), Var(2, last)});
    };
    product.a = SubstituteVars(product.a, swapped(product.k));
    product.stores = SubstituteVarsInStores(product.stores, swapped(product.n));
  }
}

void Recoordinate(Region& region, const Coords& coords) {
  const std::vector<Expr> values = ExprsOf(coords);
  TransformExpressions(region, [&](const Expr& expr) { return SubstituteVars(expr, values); });
}

std::optional<Shape> CommonRefinement(const Shape& a, const Shape& b) {
  if (Volume(a) != Volume(b)) return std::nullopt;
  Shape cuts = Concat(Concat({1}, DenseStrides(a)), DenseStrides(b));
  std::ranges::sort(cuts, std::greater(),
                    [](Extent cut) { return std::pair(cut.hint(), cut.most()); });
  Shape fine;
  Extent previous = Volume(a);
  for (const Extent cut : cuts) {
    const std::optional<Extent> times = ExactQuotient(previous, cut);
    if (!times) return std::nullopt;
    if (previous != cut) fine.push_back(*times);
    previous = cut;
  }
  return fine.empty() ? Shape{1} : fine;
}

Coords Coarsen(const Coords& fine_coords, const Shape& fine, const Shape& coarse) {
  return Unflatten(Flatten(fine_coords, fine), coarse);
}

void SimplifyCoordinates(Region& region) {
  for (size_t list = 0; list < FreeExtents(region).size(); ++list) {
    if (FreeExtents(region)[list]->empty()) {
      region = Reextend(region, list, 0, 0, {1}, [](const Coords&) { return Coords(); });
    }
    while (SplitOnce(region, list)) {
    }
    MergeNeighbours(region, list);
  }
}

void Canonicalize(Region& region) {
  SimplifyCoordinates(region);
  if (auto* product = std::get_if<ContractRegion>(&region)) {
    CanonicalizeProduct(*product);
  } else if (const auto* map = std::get_if<MapRegion>(&region)) {
    SortByFallingStride(region, 0, Expr(map->stores[0].offset));
  } else if (const auto* row = std::get_if<RowRegion>(&region)) {
    const bool order_counts = std::ranges::any_of(row->reductions, [](const Reduction& reduction) {
      return reduction.op == ReduceOp::kArgMax || reduction.op == ReduceOp::kArgMin;
    });
    SortByFallingStride(region, 0, MainAccess(region));
    if (!order_counts) SortByFallingStride(region, 1, MainAccess(region));
  } else if (std::holds_alternative<ScanRegion>(region)) {
    SortByFallingStride(region, 0, MainAccess(region));
  }
  SimplifyCoordinates(region);
}

}  // namespace sce::lowering

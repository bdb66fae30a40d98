#include "strategy/ir/fusion/attention.h"

#include <algorithm>
#include <optional>

#include "strategy/ir/lowering/scalar.h"
#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace {

bool IsRowMajor(const Expr& offset, const Shape& shape) {
  return Equal(offset, Flatten(CoordsOf(shape), shape).expr());
}

bool StoresDensely(const std::vector<Store>& stores, const Shape& shape) {
  return stores.size() == 1 && !stores[0].guard && CombiningStore(stores) == nullptr &&
         IsRowMajor(stores[0].offset, shape);
}

bool LoadsDensely(const Expr& value, int buffer, const Shape& shape) {
  return value->op == Op::kLoad && value->id == buffer && IsRowMajor(value->args[0], shape);
}

// Empty unless `row` is a softmax of the product's result; else whether it zeroes masked rows.
std::optional<bool> MatchSoftmax(const RowRegion& row, const ContractRegion& product) {
  const Shape shape = Concat(row.outer, row.reduced);
  if (row.reduced != Shape{product.n} || Volume(row.outer) != product.batch * product.m ||
      row.reductions.empty() || !StoresDensely(row.element_stores, shape)) {
    return std::nullopt;
  }
  const Expr& score = row.reductions[0].value;
  if (!LoadsDensely(score, product.stores[0].buffer, shape)) return std::nullopt;
  const auto same = [](const Reduction& a, const Reduction& b) {
    return a.op == b.op && Equal(a.value, b.value);
  };
  // Attention rounds its weights to the operands' type anyway.
  const Expr weight = WithoutRounding(row.element_stores[0].value, product.operand_type);
  for (const bool zero_masked_rows : {false, true}) {
    const RowRegion softmax = SoftmaxRows(row.outer, product.n, score, 0, zero_masked_rows);
    if (std::ranges::equal(row.reductions, softmax.reductions, same) &&
        Equal(weight, softmax.element_stores[0].value)) {
      return zero_masked_rows;
    }
  }
  return std::nullopt;
}

// The stores of a softmax's rows, as AttentionRegion::total_stores. Empty if one needs more.
std::optional<std::vector<Store>> TotalStoresOf(const RowRegion& row,
                                                const ContractRegion& product) {
  const Expr total = LogTotal(Input(0, DType::kF32), Input(1, DType::kF32));
  const Shape rows = {product.batch, product.m};
  std::vector<Store> stores = row.row_stores;
  for (Store& store : stores) {
    if (!Equal(store.value, total) || store.guard) return std::nullopt;
    store.value = Input(0, DType::kF32);
  }
  return SubstituteVarsInStores(stores,
                                ExprsOf(Unflatten(Flatten(CoordsOf(rows), rows), row.outer)));
}

bool ReadsBuffer(const Expr& expr, int buffer) {
  return std::ranges::count(Collect(expr, Op::kLoad), buffer, &Node::id) != 0;
}

// Empty unless the sizes fit, and the product `last` reads `weights` just once.
std::optional<AttentionRegion> Joined(const ContractRegion& first, const Region& last,
                                      int weights) {
  const auto& second = std::get<ContractRegion>(last);
  const auto reads_weights = [&](const Expr& expr) { return ReadsBuffer(expr, weights); };
  if (SizeOf(first.operand_type) == 1 || first.k.varies() || second.n.varies() ||
      CombiningStore(second.stores) != nullptr ||
      Shape{second.batch, second.m, second.k} != Shape{first.batch, first.m, first.n} ||
      second.operand_type != first.operand_type ||
      std::ranges::count_if(ExpressionsOf(last), reads_weights) != 1) {
    return std::nullopt;
  }
  return AttentionRegion{.batch = first.batch,
                         .queries = first.m,
                         .keys = first.n,
                         .depth = first.k,
                         .value_depth = second.n,
                         .operand_type = first.operand_type,
                         .query = first.a,
                         .key = first.b,
                         .score = first.stores[0].value,
                         .values = second.b,
                         .stores = second.stores};
}

bool ChainAt(std::vector<Group>& groups, int index, const std::set<int>& kept) {
  const auto* first = std::get_if<ContractRegion>(&groups[index].region);
  if (first == nullptr || first->stores.size() != 1 ||
      (first->batch * first->m * first->n).varies())
    return false;
  const Store& store = first->stores[0];
  Group* last = SoleReader<ContractRegion>(groups, store.buffer, kept);
  if (last == nullptr || store.guard || store.combiner != Combiner::kNone ||
      store.value->type != DType::kF32)
    return false;
  const Expr& weights = std::get<ContractRegion>(last->region).a;
  std::optional<AttentionRegion> chain = Joined(*first, last->region, store.buffer);
  if (!chain || weights->op != Op::kLoad || weights->id != store.buffer ||
      !Equal(weights->args[0], store.offset) ||
      std::max(chain->depth, chain->value_depth) > kDeepestHeadInRegisters)
    return false;
  chain->has_softmax = false;
  last->region = *std::move(chain);
  groups.erase(groups.begin() + index);
  return true;
}

// The attention takes the second product's place, where all its inputs are ready.
bool FuseAt(std::vector<Group>& groups, int index, const std::set<int>& kept) {
  const auto* first = std::get_if<ContractRegion>(&groups[index].region);
  if (first == nullptr || SizeOf(first->operand_type) == 1) return false;
  const Shape shape = {first->batch, first->m, first->n};
  if (!StoresDensely(first->stores, shape) || first->stores[0].value->type != DType::kF32) {
    return false;
  }
  const Group* softmax = SoleReader<RowRegion>(groups, first->stores[0].buffer, kept);
  if (softmax == nullptr) return false;
  const auto& row = std::get<RowRegion>(softmax->region);
  const std::optional<bool> zero_masked_rows = MatchSoftmax(row, *first);
  const std::optional<std::vector<Store>> totals =
      zero_masked_rows ? TotalStoresOf(row, *first) : std::nullopt;
  if (!totals) return false;

  const int weights = row.element_stores[0].buffer;
  Group* last = SoleReader<ContractRegion>(groups, weights, kept);
  if (last == nullptr) return false;
  for (const Store& store : *totals) {
    const auto reads = [&](const Group& group) {
      return std::ranges::count(BuffersRead(group.region), store.buffer) != 0;
    };
    if (std::any_of(softmax, static_cast<const Group*>(last + 1), reads)) return false;
  }
  std::optional<AttentionRegion> attention = Joined(*first, last->region, weights);
  if (!attention || !LoadsDensely(std::get<ContractRegion>(last->region).a, weights, shape))
    return false;
  attention->zero_masked_rows = *zero_masked_rows;
  attention->total_stores = *totals;
  last->region = *std::move(attention);
  groups.erase(groups.begin() + (softmax - groups.data()));
  groups.erase(groups.begin() + index);
  return true;
}

}  // namespace

void FuseAttention(std::vector<Group>& groups, const std::set<int>& kept) {
  for (int i = 0; i < std::ssize(groups);) {
    if (!FuseAt(groups, i, kept)) ++i;
  }
}

bool ChainProducts(std::vector<Group>& groups, const std::set<int>& kept) {
  const size_t before = groups.size();
  for (int i = 0; i < std::ssize(groups);) {
    if (!ChainAt(groups, i, kept)) ++i;
  }
  return groups.size() < before;
}

}  // namespace sce::lowering

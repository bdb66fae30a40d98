#include "strategy/ir/fusion/epilogue_reduction.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/arithmetic.h"
#include "strategy/ir/fusion/conv_pool.h"
#include "strategy/ir/fusion/cover.h"
#include "strategy/ir/fusion/index_checks.h"
#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace epilogue {
namespace {

// Atomic operations on one address take turns, so a buffer of few slots is repeated.
constexpr int64_t kFewSlots = 4096;
constexpr int kWays = 8;
constexpr int64_t kMostSlots = int64_t{1} << 29;
constexpr int64_t kLongestFloat32Sum = 256;
// A product merges this many neighbouring columns before it goes to memory.
constexpr int64_t kProductSpan = 16;
// Tensor cores add up so many terms in less time than a result takes to be written and read.
constexpr int64_t kMostRecomputedTerms = 256;

// A reduction over the points of `extents`, each of which goes to one slot or to none.
struct Gathering {
  Shape extents;
  Shape slots;
  Coords slot;
  Expr guard;
  ReduceOp op;
  Expr value;
};

std::optional<Gathering> GatheringOf(const Stage& stage) {
  if (const auto* row = stage.AnchorAs<RowRegion>()) {
    const auto& [op, value] = row->reductions[0];
    if (op != ReduceOp::kSum && op != ReduceOp::kMax && op != ReduceOp::kMin) return std::nullopt;
    return Gathering{
        Concat(row->outer, row->reduced), row->outer, CoordsOf(row->outer), nullptr, op, value};
  }
  const auto* window = stage.AnchorAs<WindowRegion>();
  if (window == nullptr || window->weight) return std::nullopt;
  Gathering pool{.extents = {window->batch, window->channels},
                 .slots = stage.layout.shape,
                 .op = window->op,
                 .value = window->input};
  for (const WindowAxis& axis : window->axes) pool.extents.push_back(axis.input);
  pool.slot = CoordsOf(pool.extents);
  Scalar inside = Scalar(1).As(DType::kBool);
  for (size_t i = 0; i < window->axes.size(); ++i) {
    const WindowAxis& axis = window->axes[i];
    if (axis.stride != axis.kernel || axis.dilation != 1 || axis.padding != 0) return std::nullopt;
    inside = inside & (pool.slot[2 + i] < axis.output * axis.kernel);
    pool.slot[2 + i] = pool.slot[2 + i] / axis.kernel;
  }
  if (inside.expr()->op != Op::kConst) pool.guard = inside.expr();
  return pool;
}

// The centre, if `stage` sums the squared distances of `sum`'s terms from one for each row.
Expr CentreOf(const Stage& stage, const RowRegion& sum) {
  const auto* row = stage.AnchorAs<RowRegion>();
  if (row == nullptr || row->outer != sum.outer || row->reduced != sum.reduced) return nullptr;
  const auto& [op, square] = row->reductions[0];
  if (op != ReduceOp::kSum || square->op != Op::kMul || !Equal(square->args[0], square->args[1])) {
    return nullptr;
  }
  const Expr& distance = square->args[0];
  if (distance->op != Op::kSub || !Equal(distance->args[0], sum.reductions[0].value)) {
    return nullptr;
  }
  const std::vector<Expr> vars = Collect(distance->args[1], Op::kVar);
  const auto along = [&](const Expr& var) { return var->id >= std::ssize(sum.outer); };
  return std::ranges::any_of(vars, along) ? nullptr : distance->args[1];
}

// The gathering as a store in the host's coordinates, with the host's `source` for its loads.
std::optional<Store> InHost(const Gathering& gathering, const Store& source, int64_t points,
                            const std::vector<int>& written) {
  std::vector<Expr> loads = Collect(gathering.value, Op::kLoad);
  std::erase_if(loads,
                [&](const Expr& load) { return std::ranges::count(written, load->id) == 0; });
  if (loads.size() != 1 || loads[0]->id != source.buffer) return std::nullopt;
  const std::optional<Cover> cover = CoverOf(loads[0]->args[0], gathering.extents, points);
  if (!cover || !cover->unused.empty()) return std::nullopt;
  const std::vector<Expr> coords = ExprsOf(Invert(*cover, gathering.extents, source.offset));
  const Expr value = Rewrite(gathering.value, [&](const Expr& node) -> Expr {
    if (node->op == Op::kVar) return coords.at(node->id);
    return Equal(node, loads[0]) ? source.value : nullptr;
  });
  if (ChecksAResult(value)) return std::nullopt;
  return Store{.offset = SubstituteVars(Flatten(gathering.slot, gathering.slots).expr(), coords),
               .value = gathering.op == ReduceOp::kMin ? (-Scalar(value)).expr() : value,
               .guard = gathering.guard ? SubstituteVars(gathering.guard, coords) : nullptr};
}

bool CopiesChannels(const Region& host) {
  const auto* conv = std::get_if<ConvRegion>(&host);
  return conv != nullptr && HasChannelsLast(*conv);
}

bool IsShallow(const ConvRegion& conv) {
  int64_t terms = conv.in_channels / conv.groups;
  for (const WindowAxis& axis : conv.axes)
    terms *= conv.transposed ? CeilDiv(axis.kernel, axis.stride) : axis.kernel;
  return terms <= kMostRecomputedTerms;
}

Expr WithMeanForSum(const Expr& expr, int buffer, int64_t terms) {
  const auto is_sum = [&](const Expr& node) { return node->op == Op::kLoad && node->id == buffer; };
  const Expr share = FloatConst(1 / static_cast<double>(terms));
  return Rewrite(expr, [&](const Expr& node) -> Expr {
    if (node->op == Op::kMul && is_sum(node->args[0]) && Equal(node->args[1], share)) {
      return node->args[0];
    }
    return is_sum(node) ? (Scalar(node) * static_cast<double>(terms)).expr() : nullptr;
  });
}

// Fills in the buffer of `folding`, whose store is set, and the maps that read it.
class Finisher {
 public:
  Finisher(const Pipeline& pipeline, const Gathering& gathering, EpilogueReduction& plan)
      : stages_(pipeline.stages),
        slots_(gathering.slots),
        terms_(Volume(gathering.extents) / Volume(slots_)),
        plan_(plan) {
    Store& store = plan.store;
    store.buffer = static_cast<int>(stages_.size());
    store.ways = Volume(slots_) < kFewSlots ? kWays : 1;
    const bool short_sum = store.combiner == Combiner::kSum && terms_ <= kLongestFloat32Sum;
    const DType type = store.combiner == Combiner::kMax ? DType::kI32
                       : short_sum                      ? DType::kF32
                                                        : DType::kF64;
    plan.buffer = {.kind = StageKind::kFolded,
                   .layout = {type, {store.ways * Volume(slots_) * Width()}, {1}}};
  }

  // Number `part` of a slot, merged over the ways.
  Scalar Total(int part = 0) const {
    const Store& store = plan_.store;
    Scalar total;
    for (int way = 0; way < store.ways; ++way) {
      const Scalar at = (Flatten(CoordsOf(slots_), slots_) + way * Volume(slots_)) * Width() + part;
      Expr one = Load(store.buffer, plan_.buffer.layout.type, at.expr());
      if (store.combiner == Combiner::kMax) one = Call("from_ordered_bits", DType::kF32, {one});
      total = way == 0                           ? Scalar(one)
              : store.combiner == Combiner::kMax ? Max(total, one)
                                                 : total + one;
    }
    return total;
  }

  Scalar Mean() const { return Total(0) * (1 / static_cast<double>(terms_)); }

  // The squares about the mean, and those that come of the centre's distance from the mean.
  Scalar SquaresAbout(const Scalar& centre) const {
    const auto terms = static_cast<double>(terms_);
    const Scalar mean = Mean();
    const Scalar distance = mean - centre.As(DType::kF64);
    return Max(Total(1) - Total(0) * mean, 0) + distance * distance * terms;
  }

  void Finish(int stage, const Scalar& value) {
    const TensorType& layout = stages_[stage].layout;
    const Scalar offset = Dot(CoordsOf(slots_), layout.strides);
    plan_.finish[stage] = {slots_, {{stage, offset.expr(), value.As(layout.type).expr()}}};
  }

 private:
  int Width() const { return plan_.store.combiner == Combiner::kMoments ? 2 : 1; }

  const std::vector<Stage>& stages_;
  const Shape slots_;
  const int64_t terms_;
  EpilogueReduction& plan_;
};

}  // namespace
}  // namespace epilogue

EpiloguePlanner::EpiloguePlanner(const Pipeline& pipeline, const std::vector<Placement>& placements)
    : pipeline_(pipeline), readers_(pipeline.stages.size()) {
  for (int id = 0; id < std::ssize(placements); ++id) {
    if (placements[id] == Placement::kUnused || placements[id] == Placement::kInlined) continue;
    const Stage& stage = pipeline.stages[id];
    std::set<int> read;
    for (const auto& [tensor, operand] : stage.operands) read.insert(operand);
    for (const Expr& expr :
         stage.anchor ? ExpressionsOf(*stage.anchor) : std::vector{stage.value}) {
      for (const Expr& load : Collect(expr, Op::kLoad)) read.insert(load->id);
    }
    for (const int source : read) readers_[source].push_back(id);
  }
}

void ReadAsMean(Pipeline& pipeline, int guest, int64_t terms) {
  const auto reread = [&](const Expr& expr) {
    return epilogue::WithMeanForSum(expr, guest, terms);
  };
  for (Stage& stage : std::span(pipeline.stages).subspan(guest + 1)) {
    TransformExpressions(stage, reread);
  }
}

bool EpiloguePlanner::IsReadOutside(int stage) const {
  return std::ranges::count(pipeline_.outputs, stage) > 0 ||
         std::ranges::any_of(readers_[stage], [&](int reader) {
           return pipeline_.stages[reader].kind == StageKind::kFallback;
         });
}

std::vector<Store> EpiloguePlanner::ResultsOf(const ConvRegion& conv) const {
  const auto is_own = [&](int stage) {
    return std::ranges::count(conv.stores, stage, &Store::buffer) > 0;
  };
  std::vector<Store> results = conv.stores;
  std::erase_if(results, [&](const Store& store) {
    return store.combiner != Combiner::kNone ||
           (!IsReadOutside(store.buffer) && std::ranges::all_of(readers_[store.buffer], is_own));
  });
  return results;
}

std::optional<ConvRegion> EpiloguePlanner::PlanPool(const Region& host, int guest,
                                                    const Region& pool) const {
  const auto* given = std::get_if<ConvRegion>(&host);
  const auto* window = std::get_if<WindowRegion>(&pool);
  if (given == nullptr || window == nullptr || CombiningStore(given->stores) != nullptr)
    return std::nullopt;
  ConvRegion conv = *given;
  conv.stores = ResultsOf(conv);
  const auto is_written = [&](const Expr& load) {
    return std::ranges::count(given->stores, load->id, &Store::buffer) > 0;
  };
  if (conv.stores.size() != 1 || IsReadOutside(conv.stores[0].buffer) ||
      readers_[conv.stores[0].buffer] != std::vector{guest} ||
      std::ranges::count_if(Collect(window->input, Op::kLoad), is_written) != 1) {
    return std::nullopt;
  }
  return WithPool(std::move(conv), *window);
}

bool EpiloguePlanner::PlanRecomputation(const Region& host, const EpilogueReduction& plan) {
  const auto* conv = std::get_if<ConvRegion>(&host);
  if (conv == nullptr || plan.store.combiner != Combiner::kMoments || !epilogue::IsShallow(*conv) ||
      UsesVar(plan.store.offset, 3) || UsesVar(plan.store.offset, 4) ||
      IsReadOutside(plan.source) || ResultsOf(*conv).size() != 1) {
    return false;
  }
  std::vector<int> others = readers_[plan.source];
  std::erase_if(others, [&](int reader) { return plan.finish.contains(reader); });
  if (others.size() != 1) return false;
  const Stage& reader = pipeline_.stages[others[0]];
  const bool joins = reader.CanInline()
                         ? reader.Elements() == pipeline_.stages[plan.source].Elements()
                         : epilogue::GatheringOf(reader).has_value();
  if (joins) readers_[plan.source] = others;
  return joins;
}

std::optional<EpilogueReduction> EpiloguePlanner::Plan(const Region& host, int guest) const {
  const Stage& stage = pipeline_.stages[guest];
  const std::optional<epilogue::Gathering> gathering = epilogue::GatheringOf(stage);
  if (!gathering || !IsContraction(host) || gathering->value->type != DType::kF32 ||
      Volume(gathering->slots) > epilogue::kMostSlots) {
    return std::nullopt;
  }
  const auto* product = std::get_if<ContractRegion>(&host);
  const std::vector<Store>& stores = product ? product->stores : std::get<ConvRegion>(host).stores;
  if (CombiningStore(stores) != nullptr ||
      (product ? !IsFloat(product->a->type) : std::get<ConvRegion>(host).pool.has_value())) {
    return std::nullopt;
  }
  for (Store source : stores) {
    // What is made of an output follows from the values that the caller gets.
    if (IsReadOutside(source.buffer))
      source.value = RoundToType(source.value, pipeline_.stages[source.buffer].layout.type);
    const int64_t points = PointsOf(host, 0);
    if (source.guard || pipeline_.stages[source.buffer].Elements() != points) continue;
    std::optional<Store> store = epilogue::InHost(*gathering, source, points, BuffersWritten(host));
    if (!store || (product && !IsConstantInRuns(store->offset, 2, epilogue::kProductSpan)))
      continue;

    const auto* row = stage.AnchorAs<RowRegion>();
    const std::vector<int>& readers = readers_[source.buffer];
    const auto squares = std::ranges::find_if(readers, [&](int reader) {
      return row != nullptr && reader > guest && gathering->op == ReduceOp::kSum &&
             epilogue::CentreOf(pipeline_.stages[reader], *row);
    });
    const bool norm = squares != readers.end();
    // If the values are stored and read again anyway, as by a softmax, folding saves nothing.
    if (!norm && readers.size() > 1) continue;
    // With its channels last, a 16-bit convolution would lose more than the fold saves.
    if (norm && (IsReadOutside(guest) || epilogue::CopiesChannels(host))) continue;
    store->combiner = norm                              ? Combiner::kMoments
                      : gathering->op == ReduceOp::kSum ? Combiner::kSum
                                                        : Combiner::kMax;
    EpilogueReduction plan{.store = *store,
                           .source = source.buffer,
                           .option = norm             ? &PartitionOptions::fold_norms
                                     : row != nullptr ? &PartitionOptions::fold_reductions
                                                      : &PartitionOptions::fold_pools};
    epilogue::Finisher finisher(pipeline_, *gathering, plan);
    if (!norm) {
      finisher.Finish(guest,
                      gathering->op == ReduceOp::kMin ? -finisher.Total() : finisher.Total());
      return plan;
    }
    plan.mean_terms = Volume(row->reduced);
    finisher.Finish(guest, finisher.Mean());
    const Expr centre = epilogue::CentreOf(pipeline_.stages[*squares], *row);
    finisher.Finish(
        *squares, finisher.SquaresAbout(epilogue::WithMeanForSum(centre, guest, plan.mean_terms)));
    return plan;
  }
  return std::nullopt;
}

}  // namespace sce::lowering

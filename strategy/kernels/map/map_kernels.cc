#include "strategy/kernels/map/map_kernels.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "strategy/codegen/spelling.h"
#include "strategy/kernels/map/parameters.cuh"

namespace sce::map {
namespace {

// More would cost registers, and a kernel with more has enough loads in flight anyway.
constexpr size_t kMostOperands = 4;

// The loads that are in range at every point, and that no mask of the coordinates would skip.
std::vector<Expr> UnconditionalLoads(const ScheduleContext& context,
                                     const std::vector<Store>& stores) {
  std::vector<Expr> loads;
  std::set<uint64_t> seen;
  for (const Store& store : stores) {
    if (store.guard) continue;
    Rewrite(store.value, [&](const Expr& node) -> Expr {
      if (node->op == Op::kSelect && !node->args[0]->uses_data) return node;
      if (node->op != Op::kLoad || node->args[0]->uses_data) return nullptr;
      if (LiesBelow(node->args[0], context.buffers[node->id].elements) &&
          seen.insert(node->hash).second)
        loads.push_back(node);
      return node;
    });
  }
  return loads;
}

// Whether `load` picks the row of another access, and is the same along it. Left in its functor, it
// lets that access be a vector.
bool PicksARow(const MapRegion& region, const Expr& load) {
  if (UsesVar(load, static_cast<int>(region.extents.size()) - 1)) return false;
  const auto picks = [&](const Expr& offset) {
    return std::ranges::any_of(Collect(offset, Op::kLoad),
                               [&](const Expr& inner) { return Equal(inner, load); });
  };
  return std::ranges::any_of(region.stores, [&](const Store& store) {
    return picks(store.offset) ||
           std::ranges::any_of(Collect(store.value, Op::kLoad),
                               [&](const Expr& outer) { return picks(outer->args[0]); });
  });
}

// Sets the coordinates `vars`, of which the last moves fastest, from one flat coordinate.
void Unflatten(const Expr& flat, const MapRegion& region, const std::vector<int>& vars,
               std::vector<Expr>& coordinates) {
  Extent stride = 1;
  for (auto var = vars.rbegin(); var != vars.rend(); stride *= region.extents[*var++]) {
    const Expr quotient = Binary(Op::kFloorDiv, flat, IndexConst(stride));
    coordinates[*var] = Binary(Op::kMod, quotient, IndexConst(region.extents[*var]));
  }
}

// The stores in new coordinates, with Input(i) in place of operands[i].
std::vector<Store> Restate(std::vector<Store> stores, const std::vector<Expr>& coordinates,
                           const std::vector<Expr>& operands) {
  const auto rule = [&](const Expr& node) -> Expr {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (Equal(node, operands[i])) return Input(static_cast<int>(i), node->type);
    }
    return node->op == Op::kVar ? coordinates.at(node->id) : nullptr;
  };
  for (Store& store : stores) {
    for (Expr* part : {&store.offset, &store.value, &store.guard}) *part = Rewrite(*part, rule);
  }
  return stores;
}

// Functors `load` and `finish`, between which the skeleton holds `operands`.
void AddFunctors(const MapRegion& region, const std::vector<Expr>& coordinates,
                 const std::vector<Expr>& operands, Functor load, Functor finish,
                 KernelPlan& kernel) {
  std::string types;
  for (const Expr& operand : operands) {
    load.results.push_back(SubstituteVars(operand, coordinates));
    finish.inputs.push_back(operand->type);
    types += (types.empty() ? "" : ", ") + std::string(codegen::TypeName(operand->type));
  }
  finish.stores = Restate(region.stores, coordinates, operands);
  kernel.types.push_back({"Operands", "map::Types<" + types + ">"});
  kernel.functors = {std::move(load), std::move(finish)};
}

double OperationsPerPoint(const Region& region) {
  constexpr double kPerCall = 12;
  constexpr double kPerDivision = 4;
  double operations = 0;
  std::set<uint64_t> seen;
  for (const Expr& expr : ExpressionsOf(region)) {
    Rewrite(expr, [&](const Expr& node) -> Expr {
      if (!seen.insert(node->hash).second || !node->uses_data || node->op == Op::kLoad) return node;
      operations += node->op == Op::kCall ? kPerCall : node->op == Op::kDiv ? kPerDivision : 1;
      return nullptr;
    });
  }
  return operations;
}

// `staged` loads go through shared memory, and so use whole sectors although they are strided.
WorkEstimate EstimateWork(const ScheduleContext& context, const Choice& choice,
                          const std::vector<Expr>& staged) {
  constexpr int64_t kSectorBytes = 32;
  constexpr double kInstructionsPerAccess = 4;
  const auto& region = std::get<MapRegion>(context.region);
  const auto points = static_cast<double>(PointsOf(region));
  WorkEstimate work{.scalar_ops = points * OperationsPerPoint(context.region)};
  std::map<int, double> touched;
  const auto count = [&](int id, const Expr& offset, bool coalesced) {
    const Buffer& buffer = context.buffers[id];
    const int64_t bytes = SizeOf(buffer.type);
    const int64_t stride =
        coalesced ? 1 : DistanceAlong(offset, static_cast<int>(region.extents.size()) - 1, 1);
    touched[id] =
        std::min(touched[id] + points * bytes, static_cast<double>(buffer.elements * bytes));
    work.l2_bytes += points * static_cast<double>(std::min(stride * bytes, kSectorBytes));
    work.scalar_ops += points * kInstructionsPerAccess / (stride <= 1 ? choice.width : 1);
    return stride == 0 ? 0 : static_cast<double>(bytes * choice.width * choice.unroll);
  };
  std::set<uint64_t> seen;
  for (const Expr& expr : ExpressionsOf(context.region)) {
    for (const Expr& load : Collect(expr, Op::kLoad)) {
      if (!seen.insert(load->hash).second) continue;
      const bool is_staged = std::any_of(staged.begin(), staged.end(),
                                         [&](const Expr& other) { return Equal(load, other); });
      work.bytes_in_flight_per_thread += count(load->id, load->args[0], is_staged);
    }
  }
  double stored_per_thread = 0;
  for (const Store& store : region.stores)
    stored_per_thread += count(store.buffer, store.offset, false);
  if (work.bytes_in_flight_per_thread == 0) work.bytes_in_flight_per_thread = stored_per_thread;
  for (const auto& [id, bytes] : touched) work.dram_bytes += bytes;
  return work;
}

// Shared memory that a block asks for only so that fewer blocks fit a multiprocessor.
int64_t OccupancyBallast(const Target& target, const Choice& choice) {
  constexpr int64_t kReservedPerBlock = 1024;
  if (choice.occupancy_percent >= 100) return 0;
  const int blocks =
      std::max(target.max_threads_per_sm * choice.occupancy_percent / 100 / choice.threads, 1);
  const int64_t bytes = RoundUp(target.shared_bytes_per_sm / (blocks + 1) + 1, 128);
  return bytes - (target.sm >= 80 ? kReservedPerBlock : 0);
}

KernelPlan KernelOverTiles(const ScheduleContext& context, const Choice& choice,
                           std::string skeleton, Extent tiles) {
  constexpr int64_t kMostBlocks = int64_t{1} << 30;
  const Extent blocks = Lesser(tiles, choice.blocks_per_sm > 0 ? int64_t{choice.blocks_per_sm} *
                                                                     context.target.multiprocessors
                                                               : kMostBlocks);
  KernelPlan kernel{.header = "map/map.cuh",
                    .skeleton = std::move(skeleton),
                    .blocks = blocks,
                    .threads = choice.threads};
  AddParameters(kernel, TileParameters{.kThreads = choice.threads,
                                       .kTiles = tiles,
                                       .kPersistent = choice.blocks_per_sm > 0 || blocks != tiles,
                                       .kBackwards = choice.backwards});
  return kernel;
}

}  // namespace

Extent PointsOf(const MapRegion& region) { return Volume(region.extents); }

std::optional<Transposition> FindTransposition(const ScheduleContext& context) {
  const auto& region = std::get<MapRegion>(context.region);
  const int last = static_cast<int>(region.extents.size()) - 1;
  const std::vector<Expr> loads = UnconditionalLoads(context, region.stores);
  Transposition best{};
  for (int var = 0; var < last; ++var) {
    Transposition candidate{var};
    for (const Expr& load : loads) {
      const bool crosses =
          DistanceAlong(load->args[0], var, 0) == 1 && DistanceAlong(load->args[0], last, 0) > 1;
      if (crosses && candidate.loads.size() < kMostOperands) candidate.loads.push_back(load);
    }
    if (candidate.loads.size() > best.loads.size()) best = candidate;
  }
  return best.loads.empty() ? std::nullopt : std::optional(best);
}

// Rows need no care of their own: the simplifier turns the flat coordinate back into contiguous
// offsets, so vectors stay aligned even where a row's length is odd.
KernelPlan FlatKernel(const ScheduleContext& context, const Choice& choice) {
  const auto& region = std::get<MapRegion>(context.region);
  const Extent points = PointsOf(region);
  std::vector<int> vars(region.extents.size());
  std::iota(vars.begin(), vars.end(), 0);
  std::vector<Expr> coordinates(vars.size());
  Unflatten(Var(0, points), region, vars, coordinates);

  std::vector<Expr> operands = UnconditionalLoads(context, region.stores);
  std::erase_if(operands, [&](const Expr& load) { return PicksARow(region, load); });
  std::stable_sort(operands.begin(), operands.end(), [&](const Expr& a, const Expr& b) {
    return context.buffers[a->id].elements.hint() > context.buffers[b->id].elements.hint();
  });
  operands.resize(std::min(operands.size(), kMostOperands));

  KernelPlan kernel =
      KernelOverTiles(context, choice, "map::flat",
                      CeilDiv(points, int64_t{choice.threads} * choice.unroll * choice.width));
  AddParameters(kernel, FlatParameters{
                            .kElements = points, .kWidth = choice.width, .kUnroll = choice.unroll});
  AddFunctors(region, coordinates, operands,
              {.name = "load",
               .extents = {points},
               .width = choice.width,
               .streaming = choice.streaming_loads},
              {.name = "finish",
               .extents = {points},
               .width = choice.width,
               .streaming = choice.streaming_stores},
              kernel);
  if (points % choice.width != 0) {
    kernel.functors.push_back(
        {.name = "single", .extents = {points}, .stores = Restate(region.stores, coordinates, {})});
  }
  kernel.shared_bytes = OccupancyBallast(context.target, choice);
  kernel.work = EstimateWork(context, choice, {});
  return kernel;
}

KernelPlan TransposingKernel(const ScheduleContext& context, const Transposition& transposition,
                             const Choice& choice) {
  const auto& region = std::get<MapRegion>(context.region);
  const Extent rows = region.extents[transposition.var];
  const Extent columns = region.extents.back();
  const Shape extents = {PointsOf(region) / rows / columns, rows, columns};
  std::vector<int> others(region.extents.size() - 1);
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, transposition.var);
  std::vector<Expr> coordinates(region.extents.size(), Var(2, columns));
  coordinates[transposition.var] = Var(1, rows);
  Unflatten(Var(0, extents[0]), region, others, coordinates);

  const auto load_width =
      static_cast<int>(std::gcd(rows.divisor(), std::min(choice.width, choice.tile_rows)));
  const auto store_width =
      static_cast<int>(std::gcd(columns.divisor(), std::min(choice.width, choice.tile_columns)));
  KernelPlan kernel = KernelOverTiles(
      context, choice, "map::transposing",
      extents[0] * CeilDiv(rows, choice.tile_rows) * CeilDiv(columns, choice.tile_columns));
  AddParameters(kernel, TransposeParameters{.kRows = rows,
                                            .kColumns = columns,
                                            .kTileRows = choice.tile_rows,
                                            .kTileColumns = choice.tile_columns,
                                            .kLoadWidth = load_width,
                                            .kStoreWidth = store_width});
  AddFunctors(region, coordinates, transposition.loads,
              {.name = "load",
               .extents = extents,
               .vector_var = 1,
               .width = load_width,
               .streaming = choice.streaming_loads},
              {.name = "finish",
               .extents = extents,
               .vector_var = 2,
               .width = store_width,
               .streaming = choice.streaming_stores},
              kernel);
  for (const Expr& load : transposition.loads) {
    kernel.shared_bytes +=
        RoundUp(int64_t{choice.tile_rows} * (choice.tile_columns + 1) * SizeOf(load->type), 16);
  }
  Choice effective = choice;
  effective.width = std::min(load_width, store_width);
  effective.unroll = static_cast<int>(CeilDiv(int64_t{choice.tile_rows} * choice.tile_columns,
                                              int64_t{choice.threads} * effective.width));
  kernel.work = EstimateWork(context, effective, transposition.loads);
  return kernel;
}

}  // namespace sce::map

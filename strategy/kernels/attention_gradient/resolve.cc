// Attention's gradients are one kernel on Hopper. Elsewhere they are five products, with the
// weights and the slopes in memory.
#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/attention/chunk_scores.h"
#include "strategy/kernels/attention/mapped_operand.h"
#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/matmul_kernels.h"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {
namespace gradient {
namespace {

using Of = AttentionGradientRegion::Of;

constexpr int64_t kTileKeys = 2 * kPanelSide;

constexpr Technique kFusedGradients = {
    .name = "fused_gradients",
    .group = GeneGroup::kAlgorithm,
    .relieves = Bound::kMemory,
    .summary =
        "A block keeps 128 keys and values with their gradients, and finds the weights again chunk "
        "by chunk. None of them reaches memory.",
    .condition = "sm_90, and 16-bit heads of up to 128 whose values are as deep as their keys",
    .ptx_evidence = R"(wgmma\.mma_async)"};

const AttentionGradientRegion& RegionOf(const ScheduleContext& context) {
  return std::get<AttentionGradientRegion>(context.region);
}

std::vector<Store> StoresOf(const AttentionGradientRegion& own, Of of) {
  const auto found = std::ranges::find(own.gradients, of, &AttentionGradientRegion::Gradient::of);
  return found == own.gradients.end() ? std::vector<Store>() : found->stores;
}

// An expression over (batch, a, b) as one over (batch, b, a).
Expr Turned(const Expr& expr, Extent batch, Extent a, Extent b) {
  return SubstituteVars(expr, std::array{Var(0, batch), Var(2, a), Var(1, b)});
}

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  constexpr int64_t kMostTiles = 4096;  // Their ranges live in constant memory.
  const AttentionGradientRegion& own = RegionOf(context);
  const bool fits = context.target.HasWgmma() && SizeOf(own.operand_type) == 2 &&
                    own.depth == own.value_depth && own.depth <= 2 * kPanelSide;
  return {OfferIf(fits, kFusedGradients),
          OfferIf(fits, kMultiStage, {kMultiStage.stages.Among({2, 3})}),
          OfferIf(fits, kDynamicTiles),
          OfferIf(fits && own.keys.most() <= kMostTiles * kTileKeys &&
                      !Collect(own.score, Op::kSelect).empty(),
                  kSkipMaskedTiles)};
}

std::optional<Refusal> AddProducts(const AttentionGradientRegion& own, PlanBuilder& builder) {
  const Expr place =
      (Var(0, own.batch) * own.queries + Var(1, own.queries)) * own.keys + Var(2, own.keys);
  const auto stored = [&](const char* name) {
    const int buffer = builder.AddBuffer(name, BufferRole::kScratch, own.operand_type,
                                         own.batch * own.queries * own.keys);
    return Load(buffer, own.operand_type, place);
  };
  const Expr weights = stored("weights"), slopes = stored("slopes");
  const Expr weight =
      Select(Binary(Op::kEq, own.log_total, FloatConst(-std::numeric_limits<double>::infinity())),
             FloatConst(0), Call("exp", DType::kF32, {Binary(Op::kSub, own.score, own.log_total)}));
  const Expr slope =
      Binary(Op::kMul, weights, Binary(Op::kSub, Input(0, DType::kF32), own.expected));
  std::vector<Region> products = {ContractRegion{own.batch,
                                                 own.queries,
                                                 own.keys,
                                                 own.depth,
                                                 own.operand_type,
                                                 own.query,
                                                 own.key,
                                                 {{weights->id, place, weight}}},
                                  ContractRegion{own.batch,
                                                 own.queries,
                                                 own.keys,
                                                 own.value_depth,
                                                 own.operand_type,
                                                 own.incoming,
                                                 own.values,
                                                 {{slopes->id, place, slope}}}};
  for (const auto& [of, stores] : own.gradients) {
    const Shape shape = own.ShapeOf(of);
    const Extent summed = of == Of::kQueries ? own.keys : own.queries;
    const Expr& factors = of == Of::kValues ? weights : slopes;
    const Expr& other = of == Of::kQueries ? own.key : of == Of::kKeys ? own.query : own.incoming;
    products.emplace_back(ContractRegion{
        own.batch, shape[1], shape[2], summed, own.operand_type,
        of == Of::kQueries ? factors : Turned(factors, own.batch, own.queries, own.keys),
        Turned(other, own.batch, summed, shape[2]), stores});
  }
  for (Region& product : products) {
    lowering::Canonicalize(product);
    if (auto refusal = builder.AddRegion(product)) return refusal;
  }
  return std::nullopt;
}

// The float32 sums of the queries' gradient, in the order of fused_gradients.cuh's registers.
struct QuerySums {
  QuerySums(const AttentionGradientRegion& own, int64_t chunk, PlanBuilder& builder)
      : own(own),
        chunk(chunk),
        elements(own.batch * CeilDiv(own.queries, chunk) * 2 * kPanelSide * kPanelSide),
        buffer(builder.AddBuffer("query_sums", BufferRole::kScratch, DType::kF32, elements)) {}

  Region Clearing() const {
    return MapRegion{{elements}, {{buffer, Var(0, elements), FloatConst(0)}}};
  }

  Region Storing() const {
    const Expr query = Var(1, own.queries), column = Var(2, own.depth);
    const Expr group = chunk > kPanelSide ? query % chunk / kPanelSide : column / kPanelSide;
    const Expr warp =
        ((Var(0, own.batch) * CeilDiv(own.queries, chunk) + query / chunk) * 2 + group) * 4 +
        query % kPanelSide / 16;
    const Expr lane = query % 8 * 4 + column % 8 / 2;
    const Expr sum = Load(
        buffer, DType::kF32,
        ((warp * 8 + column % kPanelSide / 8) * 32 + lane) * 4 + query % 16 / 8 * 2 + column % 2);
    Region map = MapRegion{own.ShapeOf(Of::kQueries), StoresOf(own, Of::kQueries)};
    lowering::TransformExpressions(map,
                                   [&](const Expr& expr) { return SubstituteInput(expr, sum); });
    return map;
  }

  const AttentionGradientRegion& own;
  int64_t chunk;
  Extent elements;
  int buffer;
};

// Gives the kernel its four operands.
std::optional<Refusal> AddOperands(const ScheduleContext& context, PlanBuilder& builder,
                                   KernelPlan& kernel) {
  const AttentionGradientRegion& own = RegionOf(context);
  Functor starts{.name = "starts", .extents = {own.batch}}, strides{.name = "strides"},
      bounds{.name = "bounds"};
  for (const auto& [name, value, rows] : {std::tuple("query_source", own.query, own.queries),
                                          {"incoming_source", own.incoming, own.queries},
                                          {"key_source", own.key, own.keys},
                                          {"value_source", own.values, own.keys}}) {
    const auto mapped =
        MapOperand(context, {value, own.batch, rows, own.depth, own.operand_type}, 1, builder);
    if (const auto* refusal = std::get_if<Refusal>(&mapped)) return *refusal;
    const auto& operand = std::get<MappedOperand>(mapped);
    kernel.bindings.push_back({name, operand.buffer});
    starts.results.push_back(operand.start);
    strides.results.push_back(IndexConst(operand.row_stride));
    bounds.results.push_back(IndexConst(operand.Starts()));
  }
  kernel.functors.insert(kernel.functors.end(), {starts,
                                                 strides,
                                                 bounds,
                                                 {.name = "totals",
                                                  .extents = {own.batch, own.queries},
                                                  .results = {own.log_total, own.expected}}});
  return std::nullopt;
}

// `chunks` are those that one batch takes, over all its tiles.
WorkEstimate FusedWork(const AttentionGradientRegion& own, int64_t chunk, int64_t chunks) {
  const double queries = static_cast<double>(own.batch) * static_cast<double>(chunks * chunk);
  const auto depth = static_cast<double>(RoundUp(own.depth, kPanelSide));
  return {.dram_bytes = 8 * depth * static_cast<double>(own.batch * (own.queries + own.keys)),
          .l2_bytes = 8 * queries * depth,
          .scalar_ops = 8 * queries * kTileKeys,
          .tensor_flops = 10 * queries * kTileKeys * depth,
          .bytes_in_flight_per_thread = 128};
}

std::optional<Refusal> AddFused(const ScheduleContext& context, GeneReader& genes,
                                PlanBuilder& builder) {
  constexpr int64_t kWordsOfFourMaps = 128;
  const AttentionGradientRegion& own = RegionOf(context);
  const int64_t columns = RoundUp(own.depth, kPanelSide),
                chunk = 2 * kPanelSide * kPanelSide / columns;
  const int64_t stages = genes.Get(kMultiStage.stages, 2);
  genes.Set(kMultiStage.stages, stages);
  const auto shared_bytes = [&](int64_t tile_slots) {
    return 4 * (tile_slots * kTileKeys * columns + stages * chunk * (columns + 2) +
                chunk * kTileKeys) +
           Roles().FixedSharedBytes();
  };
  const int64_t tile_slots = shared_bytes(2) <= context.target.shared_bytes_per_block ? 2 : 1;
  const Extent blocks =
      Lesser(own.batch * CeilDiv(own.keys, kTileKeys), context.target.multiprocessors);
  KernelPlan kernel{
      .header = "attention_gradient/fused_gradients.cuh",
      .skeleton = "fused_gradients",
      .bindings = {{"tensor_maps", builder.AddBuffer("tensor_maps", BufferRole::kScratch,
                                                     DType::kI32, kWordsOfFourMaps * blocks)}},
      .blocks = blocks,
      .threads = 384,
      .shared_bytes = shared_bytes(tile_slots)};
  if (auto refusal = AddOperands(context, builder, kernel)) return refusal;
  std::optional<QuerySums> sums;
  if (!StoresOf(own, Of::kQueries).empty()) {
    sums.emplace(own, chunk, builder);
    kernel.bindings.push_back({"query_sums", sums->buffer});
    if (auto refusal = builder.AddRegion(sums->Clearing())) return refusal;
  }
  const int width = VectorWidth(own.depth);
  for (const auto& [name, of] : {std::pair("write", Of::kKeys), {"write_values", Of::kValues}}) {
    kernel.functors.push_back({.name = name,
                               .extents = {own.batch, own.keys, own.depth, 1},
                               .vector_var = 2,
                               .width = width,
                               .inputs = {DType::kF32},
                               .stores = StoresOf(own, of)});
  }
  AttentionRegion turned = own.Forward();
  std::swap(turned.queries, turned.keys);
  turned.score = Turned(own.score, own.batch, own.queries, own.keys);
  const int64_t chunks =
      AddChunkScores(turned, {kTileKeys, chunk, genes.Has(kSkipMaskedTiles)}, kernel);
  AddJobQueue(builder.AddJobCounter(genes), kernel);
  AddParameters(kernel, RoleParameters{.kWgmma = true,
                                       .kBulkCopy = true,
                                       .kConsumerGroups = 2,
                                       .kProducerGroups = 1,
                                       .kConsumerRegisters = 232,
                                       .kProducerRegisters = 40});
  AddParameters(kernel, AttentionGradientParameters{
                            .kBatch = own.batch,
                            .kM = own.keys,
                            .kN = own.depth,
                            .kStages = stages,
                            .kTileSlots = tile_slots,
                            .kOfQueries = sums.has_value(),
                            .kOfKeys = !StoresOf(own, Of::kKeys).empty(),
                            .kOfValues = !StoresOf(own, Of::kValues).empty(),
                            .kBandBatches = BandBatches(own.batch, 1, 8 * own.queries * columns,
                                                        context.target),
                            .kStoreWidth = width,
                            .kGridBlocks = blocks,
                            .kSharedBytes = kernel.shared_bytes});
  kernel.work = FusedWork(own, chunk, chunks);
  builder.plan.kernels.push_back(std::move(kernel));
  return sums ? builder.AddRegion(sums->Storing()) : std::nullopt;
}

Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  PlanBuilder builder(context);
  GeneReader genes(asked, Techniques(context));
  const bool is_fused = genes.Has(kFusedGradients);
  if (!is_fused) genes.DropAllBut({}, "it needs fused_gradients");
  if (auto refusal =
          is_fused ? AddFused(context, genes, builder) : AddProducts(RegionOf(context), builder))
    return *refusal;
  genes.Report(builder.plan);
  return std::move(builder.plan);
}

std::vector<Genes> Seeds(const ScheduleContext& context) {
  std::vector<Genes> seeds;
  for (const Genes& more :
       {MakeGenes({kDynamicTiles, kMultiStage.stages(2)}),
        MakeGenes({kDynamicTiles, kMultiStage.stages(3)}), MakeGenes({kMultiStage.stages(2)})}) {
    const Genes genes =
        GeneReader(With(more, {kFusedGradients, kSkipMaskedTiles}), Techniques(context)).genes();
    if (std::ranges::count(seeds, genes) == 0) seeds.push_back(genes);
  }
  return seeds;
}

}  // namespace
}  // namespace gradient
}  // namespace sce::tensor

namespace sce {

Scheduler AttentionGradientScheduler() {
  return {tensor::gradient::Techniques, tensor::gradient::Seeds, tensor::gradient::Resolve};
}

}  // namespace sce

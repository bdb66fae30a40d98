#include "strategy/kernels/matmul/few_rows.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/codegen/spelling.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/quantized_weights.h"

namespace sce::tensor {
namespace {

// Neighbouring weights, and how many elements of their source hold them.
struct Run {
  int64_t weights;
  int64_t stored;
};

// The longest run along k that is one aligned load, and that fills its elements in order.
std::optional<Run> RunOf(const ScheduleContext& context, const MatmulOperand& operand) {
  if (!operand.source || operand.source->args[0]->uses_data) return std::nullopt;
  // The source is read everywhere, so no condition may be keeping it in range.
  const Buffer& buffer = context.buffers[operand.source->id];
  const Interval range = BoundsOf(operand.source->args[0]);
  const bool in_range =
      operand.value == operand.source || (range.min >= 0 && range.max < buffer.elements);
  if (!in_range || SizeOf(buffer.type) > 4) return std::nullopt;
  const int64_t k = operand.extents[2];
  for (const int64_t run : {32, 16, 8}) {
    if (k % run != 0) continue;
    const auto offset = [&](int64_t lane) {
      const Expr at[] = {Var(0, operand.extents[0]), Var(1, operand.extents[1]),
                         Var(2, k / run) * run + lane};
      return SubstituteVars(operand.source->args[0], at);
    };
    const Expr start = offset(0);
    const int64_t stored = BoundsOf(offset(run - 1) - start).max + 1;
    const int64_t bytes = stored * SizeOf(buffer.type);
    bool fits = bytes >= 4 && bytes <= 16 && run % stored == 0 && DivisorOf(start) % stored == 0 &&
                (k == run || StrideAlong(start, 2) == stored);
    for (int64_t lane = 1; fits && lane < run; ++lane) {
      fits = Equal(offset(lane), start + lane * stored / run);
    }
    if (fits) return Run{run, stored};
  }
  return std::nullopt;
}

// The functor `expand_b`, which makes a run of weights from their source's elements.
Functor Expansion(const MatmulOperand& operand, DType stored, const Run& run) {
  const auto given = [&](const Expr& node) {
    return Equal(node, operand.source) ? Input(0, stored) : nullptr;
  };
  return {.name = "expand_b",
          .extents = operand.extents,
          .vector_var = 2,
          .width = static_cast<int>(run.weights),
          .inputs = {stored},
          .results = {Rewrite(operand.value, given)}};
}

// The order of each eight weights in which those that lie 16 bits apart are pairs, since a shift
// alone puts such a pair in its place. Empty if there is none.
std::vector<int32_t> PairedOrder(const std::vector<int32_t>& first_bit) {
  std::vector<int32_t> order;
  for (int low = 0; low < 8; ++low) {
    const auto high = std::find(first_bit.begin(), first_bit.begin() + 8, first_bit[low] + 16) -
                      first_bit.begin();
    if (first_bit[low] % 32 < 16 && high < 8)
      order.insert(order.end(), {low, static_cast<int32_t>(high)});
  }
  for (size_t i = 8; i < first_bit.size(); ++i) {
    const int32_t moved = first_bit[i / 8 * 8] - first_bit[0];
    if (moved % 32 != 0 || first_bit[i] != first_bit[i % 8] + moved) return {};
  }
  return order.size() == 8 ? order : std::vector<int32_t>();
}

void AddQuantized(const QuantizedRun& quantized, const MatmulOperand& operand, const Run& run,
                  KernelPlan& kernel, bool may_reorder = false) {
  const auto either = [](const Expr& given, double otherwise) {
    return given ? given : FloatConst(otherwise);
  };
  const std::vector<int32_t> order =
      may_reorder ? PairedOrder(quantized.first_bit) : std::vector<int32_t>();
  std::vector<int32_t> first_bit = quantized.first_bit;
  for (size_t i = 0; !order.empty() && i < first_bit.size(); ++i) {
    first_bit[i] = quantized.first_bit[i / 8 * 8 + order[i % 8]];
  }
  kernel.tables.push_back({"first_bit", first_bit});
  if (!order.empty()) kernel.tables.push_back({"order", order});
  kernel.functors.push_back(
      {.name = "scales_b",
       .extents = {operand.extents[0], operand.extents[1], operand.extents[2] / run.weights},
       .results = {either(quantized.zero, 0), either(quantized.scale, 1),
                   either(quantized.shift, 0)}});
  AddParameters(kernel, QuantizedParameters{.kBits = quantized.bits,
                                            .kWholeZero = quantized.whole_zero,
                                            .kHasZero = quantized.zero != nullptr,
                                            .kIsScaled = quantized.scale || quantized.shift,
                                            .kReorders = !order.empty()});
}

// The functor `start_b`, and the sources. Returns how many there are.
int64_t AddSources(const MatmulJob& job, const MatmulOperand& operand, KernelPlan& kernel) {
  const std::vector<WeightMatrix>& parts = job.maps.parts;
  const int64_t rows = job.product.n * (job.maps.gated ? 2 : 1);
  const Expr batch = Var(0, job.product.batch), row = Var(1, rows);
  Expr part = IndexConst(0);
  Expr offset = SubstituteVars(operand.source->args[0], std::array{batch, row, IndexConst(0)});
  int64_t first = 0;
  for (int i = 0; i < std::ssize(parts); first += parts[i++].columns) {
    const Expr reached = Binary(Op::kLe, IndexConst(first), row);
    const Expr own = batch * (operand.batches > 1 ? parts[i].batch_bytes / 2 : 0) +
                     (row + -first) * (parts[i].line_bytes / 2) + parts[i].offset;
    part = Select(reached, IndexConst(i), part);
    offset = Select(reached, own, offset);
    if (i > 0) kernel.bindings.push_back({"source_b" + std::to_string(i), parts[i].buffer});
  }
  kernel.bindings.push_back({"source_b", operand.source->id});
  kernel.functors.push_back(
      {.name = "start_b", .extents = {job.product.batch, rows}, .results = {part, offset}});
  return std::max<int64_t>(std::ssize(parts), 1);
}

// The parameters of weight_runs.cuh.
void AddWeightRuns(const MatmulJob& job, const MatmulOperand& operand, const Run& run,
                   KernelPlan& kernel) {
  const DType stored = job.context.buffers[operand.source->id].type;
  kernel.types.push_back({"Stored", std::string(codegen::TypeName(stored))});
  const bool expands = !operand.copyable || operand.value != operand.source;
  if (const auto quantized =
          MatchQuantized(job.context, job.product.operand_type, operand, run.weights, run.stored)) {
    AddQuantized(*quantized, operand, run, kernel, true);
  } else if (expands) {
    kernel.functors.push_back(Expansion(operand, ComputeType(stored), run));
  }
  AddParameters(kernel, WeightRunParameters{.kRun = run.weights,
                                            .kStoredInRun = run.stored,
                                            .kExpands = expands,
                                            .kParts = AddSources(job, operand, kernel),
                                            .kBFloat16 = job.product.operand_type == DType::kBF16});
}

}  // namespace

bool FewRowsApplies(const ScheduleContext& context, const ContractRegion& product) {
  constexpr int64_t kMostRows = 64;
  if (!TensorCoresTake(context.target, product.operand_type) || product.m > kMostRows ||
      CombiningStore(product.stores) != nullptr) {
    return false;
  }
  const MatmulOperand rows(context, product, true);
  return rows.copyable && rows.along_k && rows.inside->op == Op::kConst &&
         RunOf(context, {context, product, false}).has_value();
}

KernelPlan FewRowsKernel(const MatmulJob& job, GeneReader& genes) {
  const ContractRegion& product = job.product;
  genes.DropAllBut({kBlockTile, kTensorCores, kWeightsInRegisters, kAsyncCopy, kSplitK,
                    kStreamingStores, kMultiStage},
                   "weights_in_registers has no use for it");
  genes.Add(kAsyncCopy);
  const int64_t tile_n = std::max(std::bit_floor<unsigned>(genes.Get(kBlockTile.n)), 32U);
  genes.Set(kBlockTile.n, tile_n, "a block has from 2 to 16 warps");
  genes.Set(kBlockTile.m, 64, "a block takes all rows");

  const MatmulOperand a(job.context, product, true);
  const MatmulOperand b(job.context, product, false);
  const Run run = RunOf(job.context, b).value();
  const DType stored = job.context.buffers[b.source->id].type;
  const int64_t rows = RoundUp(product.m, 8);
  const bool ring = genes.Has(kMultiStage);
  const int64_t chunk = ring && run.weights == 8 ? 128 : 256;
  const int64_t stage_bytes =
      rows * 2 * chunk + (ring ? tile_n * chunk / run.weights * run.stored * SizeOf(stored) : 0);
  const int64_t stages = std::min<int64_t>(
      genes.Get(kMultiStage.stages, rows > 32 ? 2 : 3),
      std::max<int64_t>(job.context.target.shared_bytes_per_block / stage_bytes, 2));
  if (ring) genes.Set(kMultiStage.stages, stages, "shared memory runs out");
  KernelPlan kernel{
      .header = "matmul/few_rows.cuh",
      .skeleton = "few_rows_matmul",
      .types = {{"Stored", std::string(codegen::TypeName(stored))}},
      .functors = {{.name = "offset_a", .extents = a.extents, .results = {a.source->args[0]}},
                   {.name = "offset_b", .extents = b.extents, .results = {b.source->args[0]}},
                   Writer(job, 1, genes.Has(kStreamingStores))},
      .bindings = {{"source_a", a.source->id}, {"source_b", b.source->id}},
      .blocks = product.batch * CeilDiv(product.n, tile_n) * job.splits,
      .threads = static_cast<int>(2 * tile_n),
      .min_blocks_per_sm = static_cast<int>(std::min<int64_t>(256 / tile_n, 4)),
      .shared_bytes = stages * stage_bytes};
  const auto quantized =
      MatchQuantized(job.context, product.operand_type, b, run.weights, run.stored);
  if (quantized) {
    AddQuantized(*quantized, b, run, kernel);
  } else {
    kernel.functors.push_back(Expansion(b, ComputeType(stored), run));
  }
  AddParameters(kernel, FewRowsParameters{.kM = product.m,
                                          .kN = product.n,
                                          .kK = product.k,
                                          .kTileN = tile_n,
                                          .kSplits = job.splits,
                                          .kRun = run.weights,
                                          .kStoredInRun = run.stored,
                                          .kExpands = !b.copyable || b.value != b.source,
                                          .kChunk = chunk,
                                          .kStages = stages,
                                          .kBFloat16 = product.operand_type == DType::kBF16,
                                          .kSharedBytes = kernel.shared_bytes,
                                          .kWeightsInRing = ring});
  const double weights = static_cast<double>(product.batch * RoundUp(product.n, tile_n)) *
                         static_cast<double>(RoundUp(product.k, chunk));
  kernel.work = {.dram_bytes = a.bytes + b.bytes + job.stored_bytes,
                 .l2_bytes = b.bytes + job.stored_bytes +
                             2 * weights * static_cast<double>(rows) / static_cast<double>(tile_n),
                 .scalar_ops = weights * (b.copyable  ? 2
                                          : quantized ? 3
                                                      : 6),
                 .tensor_flops = 4 * weights * static_cast<double>(rows),
                 .bytes_in_flight_per_thread = 128};
  return kernel;
}

KernelPlan ResidentRowsKernel(const MatmulJob& job, GeneReader& genes) {
  // Loads in flight need what shared memory leaves of L1.
  constexpr int64_t kMostSharedBytes = 130 << 10;
  const ContractRegion& product = job.product;
  const Target& target = job.context.target;
  genes.DropAllBut({kBlockTile, kTensorCores, kResidentRows, kAsyncCopy, kSplitK, kStreamingStores},
                   "resident_rows has no use for it");
  genes.Add(kAsyncCopy);
  for (const TechniqueParameter& side : {kBlockTile.m, kBlockTile.n}) {
    genes.Set(side, 64, "resident_rows deals the weights itself");
  }
  const MatmulOperand a(job.context, product, true);
  const MatmulOperand b(job.context, product, false);
  const Run run = RunOf(job.context, b).value();
  const int64_t steps = genes.Get(kResidentRows.loads);
  const int64_t chunk = 4 * run.weights * steps;
  const int64_t chunks = CeilDiv(CeilDiv(product.k, chunk), job.splits);

  // Every multiprocessor gets as many rows of weights, in as few waves as may be.
  const int64_t resident = genes.Get(kResidentRows.blocks);
  const int64_t budget = std::min(kMostSharedBytes, target.shared_bytes_per_block) / resident;
  const int64_t warps =
      std::clamp<int64_t>(budget / (80 * product.m), 1, genes.Get(kResidentRows.warps) / resident);
  const int64_t tiles = CeilDiv(product.n, job.maps.gated ? 8 : 16);
  const int64_t slots =
      std::max<int64_t>(resident * target.multiprocessors / (product.batch * job.splits), 1);
  const int64_t row_warps = CeilDiv(tiles, slots * CeilDiv(tiles, slots * warps));
  const int64_t fitting = (budget / product.m - 64) / (4 * chunk);  // Pairs of chunks.
  const int64_t depth_warps = std::max<int64_t>(std::min({warps / row_warps, chunks, fitting}), 1);
  const int64_t rounds = CeilDiv(chunks, 2 * depth_warps);
  const int64_t resident_chunks =
      2 * depth_warps *
      CeilDiv(rounds, CeilDiv(rounds, std::max<int64_t>(fitting / depth_warps, 1)));

  KernelPlan kernel{
      .header = "matmul/resident_rows.cuh",
      .skeleton = "resident_rows_matmul",
      .functors = {Writer(job, 1, genes.Has(kStreamingStores)),
                   {.name = "offset_a", .extents = a.extents, .results = {a.source->args[0]}}},
      .bindings = {{"source_a", a.source->id}},
      .blocks = product.batch * CeilDiv(tiles, row_warps) * job.splits,
      .threads = static_cast<int>(32 * row_warps * depth_warps),
      .min_blocks_per_sm = static_cast<int>(resident),
      .shared_bytes = product.m * std::max(2 * resident_chunks * chunk + 64,
                                           depth_warps * (64 * row_warps + 16))};
  kernel.functors[0].inputs.push_back(DType::kF32);
  AddWeightRuns(job, b, run, kernel);
  AddParameters(kernel, ResidentRowsParameters{.kM = product.m,
                                               .kN = product.n,
                                               .kK = product.k,
                                               .kSplits = job.splits,
                                               .kRowWarps = row_warps,
                                               .kDepthWarps = depth_warps,
                                               .kSteps = steps,
                                               .kResidentChunks = resident_chunks,
                                               .kGated = job.maps.gated,
                                               .kSharedBytes = kernel.shared_bytes});
  const double weights =
      static_cast<double>(product.batch * tiles * 16) * static_cast<double>(product.k);
  const double weight_bytes = job.maps.parts.empty() ? b.bytes : WeightBytes(product, job.maps);
  kernel.work = {.dram_bytes = a.bytes + weight_bytes + job.stored_bytes,
                 .l2_bytes = weight_bytes + job.stored_bytes +
                             2 * weights * static_cast<double>(product.m) /
                                 static_cast<double>(16 * row_warps),
                 .scalar_ops = weights * (b.copyable ? 1 : 3),
                 .tensor_flops = 4 * weights * static_cast<double>(RoundUp(product.m, 8)),
                 .bytes_in_flight_per_thread = static_cast<double>(48 * steps)};
  return kernel;
}

std::vector<Genes> ResidentRowsSeeds(const ContractRegion& product) {
  const auto seed = [](int64_t warps, int64_t blocks, int64_t loads) {
    return MakeGenes({kTensorCores, kBlockTile.m(64), kBlockTile.n(64), kResidentRows.warps(warps),
                      kResidentRows.blocks(blocks), kResidentRows.loads(loads)});
  };
  return {seed(16, 1, 4), seed(product.m <= 16 ? 28 : 20, 1, 2), seed(16, 2, 2)};
}

}  // namespace sce::tensor

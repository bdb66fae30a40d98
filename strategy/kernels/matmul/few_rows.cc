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
  if (range.min < 0 || range.max >= buffer.elements || SizeOf(buffer.type) > 4) return std::nullopt;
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
    bool fits = bytes >= 4 && bytes <= 16 && run % stored == 0 && DivisorOf(start) % stored == 0;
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

void AddQuantized(const QuantizedRun& quantized, const MatmulOperand& operand, const Run& run,
                  KernelPlan& kernel) {
  const auto either = [](const Expr& given, double otherwise) {
    return given ? given : FloatConst(otherwise);
  };
  kernel.tables.push_back({"first_bit", quantized.first_bit});
  kernel.functors.push_back(
      {.name = "scales_b",
       .extents = {operand.extents[0], operand.extents[1], operand.extents[2] / run.weights},
       .results = {either(quantized.zero, 0), either(quantized.scale, 1),
                   either(quantized.shift, 0)}});
  AddParameters(kernel, QuantizedParameters{.kBits = quantized.bits,
                                            .kWholeZero = quantized.whole_zero,
                                            .kHasZero = quantized.zero != nullptr,
                                            .kIsScaled = quantized.scale || quantized.shift});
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

}  // namespace sce::tensor

#include "strategy/kernels/matmul/few_rows.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {
namespace {

constexpr int64_t kChunk = 256;
constexpr int64_t kStages = 3;

// How many neighbouring weights 16 bytes of their source hold: from 8 of 16 bits to 32 of 4. Zero
// if they do not lie along k.
int64_t RunOf(const ScheduleContext& context, const MatmulOperand& weights) {
  if (!weights.source || weights.source->args[0]->uses_data) return 0;
  const int64_t k = weights.extents[2];
  for (const int64_t run : {32, 16, 8}) {
    if (k % run != 0) continue;
    const Expr at[] = {Var(0, weights.extents[0]), Var(1, weights.extents[1]),
                       Var(2, k / run) * run};
    const int64_t bytes = StrideAlong(SubstituteVars(weights.source->args[0], at), 2).value_or(0) *
                          SizeOf(context.buffers[weights.source->id].type);
    if (bytes > 0 && bytes <= 16) return run;
  }
  return 0;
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
         RunOf(context, {context, product, false}) > 0;
}

KernelPlan FewRowsKernel(const MatmulJob& job, GeneReader& genes) {
  const ContractRegion& product = job.product;
  genes.DropAllBut({kBlockTile, kTensorCores, kWeightsInRegisters, kAsyncCopy, kPrefetchPanels,
                    kSplitK, kStreamingStores},
                   "weights_in_registers has no use for it");
  genes.Add(kAsyncCopy);
  const int64_t tile_n = std::max(std::bit_floor<unsigned>(genes.Get(kBlockTile.n)), 32U);
  genes.Set(kBlockTile.n, tile_n, "a block has from 2 to 16 warps");
  genes.Set(kBlockTile.m, 64, "a block takes all rows");

  const MatmulOperand a(job.context, product, true);
  const MatmulOperand b(job.context, product, false);
  const int64_t run = RunOf(job.context, b);
  const int64_t rows = RoundUp(product.m, 8);
  const int64_t stages = rows > 32 ? 2 : kStages;
  KernelPlan kernel{
      .header = "matmul/few_rows.cuh",
      .skeleton = "few_rows_matmul",
      .functors = {{.name = "offset_a", .extents = a.extents, .results = {a.source->args[0]}},
                   {.name = "offset_b", .extents = b.extents, .results = {b.source->args[0]}},
                   {.name = "read_b",
                    .extents = b.extents,
                    .vector_var = 2,
                    .width = static_cast<int>(run),
                    .results = {b.value}},
                   Writer(job, 1, genes.Has(kStreamingStores))},
      .bindings = {{"source_a", a.source->id}, {"source_b", b.source->id}},
      .blocks = product.batch * CeilDiv(product.n, tile_n) * job.splits,
      .threads = static_cast<int>(2 * tile_n),
      .min_blocks_per_sm = static_cast<int>(std::min<int64_t>(256 / tile_n, 4)),
      .shared_bytes = stages * rows * (2 * kChunk + 64)};
  AddParameters(kernel, FewRowsParameters{.kM = product.m,
                                          .kN = product.n,
                                          .kK = product.k,
                                          .kTileN = tile_n,
                                          .kSplits = job.splits,
                                          .kRun = run,
                                          .kChunk = kChunk,
                                          .kStages = stages,
                                          .kChunksAhead = genes.Get(kPrefetchPanels.ahead, 0),
                                          .kBFloat16 = product.operand_type == DType::kBF16,
                                          .kSharedBytes = kernel.shared_bytes});
  const double weights = static_cast<double>(product.batch * RoundUp(product.n, tile_n)) *
                         static_cast<double>(RoundUp(product.k, kChunk));
  kernel.work = {.dram_bytes = a.bytes + b.bytes + job.stored_bytes,
                 .l2_bytes = b.bytes + job.stored_bytes +
                             2 * weights * static_cast<double>(rows) / static_cast<double>(tile_n),
                 .scalar_ops = weights * (b.copyable ? 2 : 6),
                 .tensor_flops = 4 * weights * static_cast<double>(rows),
                 .bytes_in_flight_per_thread = 128};
  return kernel;
}

}  // namespace sce::tensor

#include "strategy/kernels/matmul/few_rows.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/weight_runs.h"

namespace sce::tensor {

bool FewRowsApplies(const ScheduleContext& context, const ContractRegion& product) {
  constexpr int64_t kMostRows = 64;
  if (!TensorCoresTake(context.target, product.operand_type) || product.m.most() > kMostRows ||
      product.n.varies() || product.k.varies() || CombiningStore(product.stores) != nullptr) {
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
  const WeightRun run = RunOf(job.context, b).value();
  const DType stored = job.context.buffers[b.source->id].type;
  const int64_t rows = RoundUp(product.m.most(), 8);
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
      .functors = {{.name = "offset_a", .extents = a.extents, .results = {a.source->args[0]}},
                   Writer(job, 1, genes.Has(kStreamingStores))},
      .bindings = {{"source_a", a.source->id}},
      .blocks = product.batch * CeilDiv(product.n, tile_n) * job.splits,
      .threads = static_cast<int>(2 * tile_n),
      .min_blocks_per_sm = static_cast<int>(std::min<int64_t>(256 / tile_n, 4)),
      .shared_bytes = stages * stage_bytes};
  AddWeightRuns(job, b, run, /*may_reorder=*/false, kernel);
  AddParameters(kernel, FewRowsParameters{.kM = product.m,
                                          .kN = product.n,
                                          .kK = product.k,
                                          .kTileN = tile_n,
                                          .kSplits = job.splits,
                                          .kChunk = chunk,
                                          .kStages = stages,
                                          .kSharedBytes = kernel.shared_bytes,
                                          .kWeightsInRing = ring});
  const double weights = static_cast<double>(product.batch * RoundUp(product.n, tile_n)) *
                         static_cast<double>(RoundUp(product.k, chunk));
  kernel.work = {.dram_bytes = a.bytes + b.bytes + job.stored_bytes,
                 .l2_bytes = b.bytes + job.stored_bytes +
                             2 * weights * static_cast<double>(rows) / static_cast<double>(tile_n),
                 .scalar_ops = weights * (b.copyable ? 2 : 3),
                 .tensor_flops = 4 * weights * static_cast<double>(rows),
                 .bytes_in_flight_per_thread = 128};
  return kernel;
}

}  // namespace sce::tensor

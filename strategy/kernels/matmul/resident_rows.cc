#include "strategy/kernels/matmul/resident_rows.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"
#include "strategy/kernels/matmul/weight_runs.h"

namespace sce::tensor {
namespace {

// Loads in flight need what shared memory leaves of L1.
constexpr int64_t kMostSharedBytes = 130 << 10;

}  // namespace

KernelPlan ResidentRowsKernel(const MatmulJob& job, GeneReader& genes) {
  const ContractRegion& product = job.product;
  const Target& target = job.context.target;
  const int64_t most_rows = product.m.most();
  genes.DropAllBut({kBlockTile, kTensorCores, kResidentRows, kAsyncCopy, kSplitK, kStreamingStores},
                   "resident_rows has no use for it");
  genes.Add(kAsyncCopy);
  for (const TechniqueParameter& side : {kBlockTile.m, kBlockTile.n}) {
    genes.Set(side, 64, "resident_rows deals the weights itself");
  }
  const MatmulOperand a(job.context, product, true);
  const MatmulOperand b(job.context, product, false);
  const WeightRun run = RunOf(job.context, b).value();
  const int64_t steps = genes.Get(kResidentRows.loads);
  const int64_t chunk = 4 * run.weights * steps;
  const int64_t chunks = CeilDiv(CeilDiv(product.k, chunk), job.splits);

  // Every multiprocessor gets as many rows of weights, in as few waves as may be.
  const int64_t resident = genes.Get(kResidentRows.blocks);
  const int64_t budget = std::min(kMostSharedBytes, target.shared_bytes_per_block) / resident;
  const int64_t warps =
      std::clamp<int64_t>(budget / (80 * most_rows), 1, genes.Get(kResidentRows.warps) / resident);
  const int64_t tiles = CeilDiv(product.n, job.maps.gated ? 8 : 16);
  const int64_t slots =
      std::max<int64_t>(resident * target.multiprocessors / (product.batch.hint() * job.splits), 1);
  const int64_t row_warps = CeilDiv(tiles, slots * CeilDiv(tiles, slots * warps));
  const int64_t fitting = budget / most_rows / (4 * chunk);  // Pairs of chunks.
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
      .shared_bytes =
          most_rows * std::max(2 * resident_chunks * chunk, depth_warps * (64 * row_warps + 16))};
  kernel.functors[0].inputs.push_back(DType::kF32);
  AddWeightRuns(job, b, run, /*may_reorder=*/true, kernel);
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
  const int64_t rows = product.m.hint();
  std::vector<Genes> seeds = {seed(16, 1, 4), seed(rows <= 16 ? 28 : 20, 1, 2)};
  // Where the rows do not fit, each block can keep a part of them.
  if (2 * rows * product.k > kMostSharedBytes && product.siblings.empty()) {
    seeds[1] = With(seed(20, 1, rows <= 16 ? 2 : 1), {kSplitK.ways(2)});
  }
  return seeds;
}

}  // namespace sce::tensor

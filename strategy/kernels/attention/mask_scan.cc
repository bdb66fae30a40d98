#include "strategy/kernels/attention/mask_scan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

// Over (group of `heads` batches, query, key), and with coordinate 3 for the head.
Expr VisibleInGroups(const AttentionRegion& attention, int64_t heads) {
  const Expr at[] = {Var(0, attention.batch / heads) * heads + Var(3, heads),
                     Var(1, attention.queries), Var(2, attention.keys)};
  return SubstituteVars(AttentionMask(attention).Visible(), at);
}

int64_t HeadsWithOneMask(const AttentionRegion& attention) {
  int64_t heads = attention.batch.divisor();
  while (attention.batch % heads != 0 || UsesVar(VisibleInGroups(attention, heads), 3)) --heads;
  return heads;
}

}  // namespace

void AddMaskScan(const AttentionRegion& attention, const ScoreTiling& tiling, PlanBuilder& builder,
                 KernelPlan& kernel) {
  const int64_t heads = HeadsWithOneMask(attention);
  const Extent groups = attention.batch / heads;
  const Expr visible = VisibleInGroups(attention, heads);
  const int64_t rows = UsesVar(visible, 1) ? tiling.tile_queries : 1;
  const Extent tiles = rows == 1 ? Extent(1) : CeilDiv(attention.queries, rows);
  const BufferBinding ranges = {
      "ranges", builder.AddBuffer("ranges", BufferRole::kScratch, DType::kI32, 4 * groups * tiles)};
  KernelPlan scan{.header = "attention/mask_scan.cuh",
                  .skeleton = "scan_mask",
                  .functors = {{.name = "visible",
                                .extents = {groups, attention.queries, attention.keys},
                                .results = {visible}}},
                  .bindings = {ranges},
                  .blocks = groups * tiles,
                  .threads = static_cast<int>(std::min<int64_t>(rows * tiling.chunk_keys, 1024))};
  AddParameters(scan, MaskScanParameters{.kQueries = attention.queries,
                                         .kKeys = attention.keys,
                                         .kChunkKeys = tiling.chunk_keys,
                                         .kRows = rows,
                                         .kTiles = tiles,
                                         .kThreads = scan.threads});
  const auto pairs = static_cast<double>(scan.blocks * rows) * static_cast<double>(attention.keys);
  scan.work = {.l2_bytes = pairs, .scalar_ops = 8 * pairs, .bytes_in_flight_per_thread = 16};
  builder.plan.kernels.push_back(std::move(scan));

  kernel.bindings.push_back(ranges);
  AddParameters(kernel, ScannedRangeParameters{.kScannedHeads = heads, .kScannedRows = rows});
}

}  // namespace sce::tensor

// Plans column_sums.cuh, and a second kernel that adds up the blocks' shares.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/column_sums/parameters.cuh"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::column_sum {
namespace {

constexpr int64_t kWarp = 32, kMostThreads = 1024, kMostTeams = 8;

constexpr struct ColumnTileTechnique : Technique {
  TechniqueParameter columns{this, "columns"};
  TechniqueParameter threads{this, "threads"};
  TechniqueParameter resident{this, "resident"};
} kColumnTile = {
    {.name = "column_tile",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kLatency,
     .summary = "Gives each thread so many `columns` of every row that its team takes. A block has "
                "about so many `threads`, and a multiprocessor so many `resident` ones.",
     .condition = "rows that also have sums down their columns",
     .required = true}};

std::vector<TechniqueSpec> Techniques(const ScheduleContext& /*context*/) {
  return {Offer(kColumnTile, {kColumnTile.columns.Among({4, 8, 16, 24, 32}),
                              kColumnTile.threads.Among({128, 256, 512}),
                              kColumnTile.resident.Among({512, 768, 1024, 1536, 2048})})};
}

std::vector<Genes> Seeds(const ScheduleContext& /*context*/) {
  const auto seed = [](int64_t columns, int64_t threads, int64_t resident) {
    return MakeGenes({kColumnTile.columns(columns), kColumnTile.threads(threads),
                      kColumnTile.resident(resident)});
  };
  return {seed(8, 512, 1024), seed(16, 256, 512), seed(8, 256, 768),
          seed(16, 256, 768), seed(4, 512, 1536), seed(32, 256, 512)};
}

double BytesMoved(const ScheduleContext& context) {
  double bytes = 0;
  for (const std::vector<int>& ids :
       {BuffersRead(context.region), BuffersWritten(context.region)}) {
    for (const int id : ids)
      bytes += static_cast<double>(context.buffers[id].elements) * SizeOf(context.buffers[id].type);
  }
  return bytes;
}

Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  using tensor::operator+, tensor::operator*;
  const auto& row = std::get<RowRegion>(context.region);
  const GeneReader genes(asked, Techniques(context), Seeds(context)[0]);
  const int64_t rows = row.outer[0], columns = row.reduced[0];
  const auto width =
      static_cast<int>(std::gcd(columns, std::min(genes.Get(kColumnTile.columns), 8)));
  const int64_t items = std::max<int64_t>(genes.Get(kColumnTile.columns) / width,
                                          CeilDiv(columns, kMostThreads * width));
  const int64_t team_threads = RoundUp(CeilDiv(columns, items * width), kWarp);
  const int64_t teams =
      std::clamp<int64_t>(genes.Get(kColumnTile.threads) / team_threads, 1, kMostTeams);
  const int64_t blocks_per_sm = std::max<int64_t>(
      std::min(genes.Get(kColumnTile.resident), context.target.max_threads_per_sm) /
          (teams * team_threads),
      1);
  const int64_t blocks =
      std::min(CeilDiv(rows, teams), blocks_per_sm * context.target.multiprocessors);
  const int64_t row_sums = std::ssize(row.reductions), column_sums = std::ssize(row.column_terms);

  tensor::PlanBuilder builder(context);
  const int shares = builder.AddBuffer("shares", BufferRole::kScratch, DType::kF32,
                                       blocks * column_sums * columns);
  const auto place = [&](const Expr& block, int64_t sum, const Expr& column) {
    return (block * column_sums + sum) * columns + column;
  };
  const std::vector<DType> totals(row_sums, DType::kF32);
  Functor terms{.name = "row_terms", .extents = {rows, columns}, .vector_var = 1, .width = width};
  for (const Reduction& reduction : row.reductions) terms.results.push_back(reduction.value);
  Functor share{.name = "write_share",
                .extents = {blocks, columns},
                .vector_var = 1,
                .width = width,
                .inputs = std::vector(column_sums, DType::kF32)};
  RowRegion merge{.outer = {columns},
                  .reduced = {blocks},
                  .row_stores = SubstituteVarsInStores(row.column_stores,
                                                       std::array{IndexConst(0), Var(0, columns)})};
  for (int sum = 0; sum < column_sums; ++sum) {
    share.stores.push_back(
        {shares, place(Var(0, blocks), sum, Var(1, columns)), Input(sum, DType::kF32)});
    merge.reductions.push_back(
        {ReduceOp::kSum, Load(shares, DType::kF32, place(Var(1, blocks), sum, Var(0, columns)))});
  }
  const double bytes = BytesMoved(context);
  KernelPlan kernel{.header = "column_sums/column_sums.cuh",
                    .skeleton = "column_sums",
                    .functors = {terms,
                                 share,
                                 {.name = "write_row",
                                  .extents = {rows},
                                  .inputs = totals,
                                  .stores = row.row_stores},
                                 {.name = "elements",
                                  .extents = {rows, columns},
                                  .vector_var = 1,
                                  .width = width,
                                  .inputs = totals,
                                  .results = row.column_terms,
                                  .stores = row.element_stores}},
                    .blocks = blocks,
                    .threads = static_cast<int>(teams * team_threads),
                    .min_blocks_per_sm = static_cast<int>(blocks_per_sm),
                    .shared_bytes = 4 * (2 * teams * row_sums * team_threads / kWarp +
                                         (teams > 1 ? column_sums * columns : 1)),
                    .work = {.dram_bytes = bytes,
                             .l2_bytes = bytes,
                             .scalar_ops = 16 * static_cast<double>(rows * columns),
                             .bytes_in_flight_per_thread = static_cast<double>(4 * items * width)}};
  AddParameters(kernel, ColumnSumParameters{.kRows = rows,
                                            .kColumns = columns,
                                            .kWidth = width,
                                            .kTeamThreads = team_threads,
                                            .kTeams = teams,
                                            .kGridBlocks = blocks,
                                            .kRowSums = row_sums,
                                            .kColumnSums = column_sums});
  builder.plan.kernels.push_back(std::move(kernel));
  if (auto refusal = builder.AddRegion(merge)) return *refusal;
  genes.Report(builder.plan);
  return std::move(builder.plan);
}

}  // namespace
}  // namespace sce::column_sum

namespace sce {

Scheduler ColumnSumScheduler() {
  return {column_sum::Techniques, column_sum::Seeds, column_sum::Resolve};
}

}  // namespace sce

// Starting points for a scan region, from its shapes and the size of the chip.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/kernels/scan/problem.h"
#include "strategy/kernels/scan/techniques.h"

namespace sce::scan {
namespace {

constexpr size_t kMaxSeeds = 7;

Genes Tile(int64_t threads, int64_t team, int width, int64_t batch) {
  Genes genes = MakeGenes({kScanTile.threads(threads), kScanTile.threads_per_row(team)});
  if (width > 1) SwitchOn(genes, {row::kVectorAccess.width(width)});
  if (batch > 1) SwitchOn(genes, {row::kLoadsInFlight.count(batch)});
  return genes;
}

// One thread for each row or vector of rows, so few rows need deep batches.
std::vector<Genes> ColumnSeeds(const Problem& problem, int64_t chip_threads) {
  int width = static_cast<int>(
      std::gcd(problem.extents[kColumn].divisor(), row::NaturalWidth(problem.accesses, kColumn)));
  while (width > 1 && problem.Rows() / width < chip_threads) width /= 2;
  const int threads = problem.Rows() < chip_threads ? 64 : 256;
  const Genes columns = MakeGenes({row::kColumnForm});
  return {With(Tile(threads, 1, width, 32 / width), columns),
          With(Tile(128, 1, width, 16 / width), With(columns, {row::kStreamingAccess})),
          With(Tile(threads, 1, 1, 16), columns)};
}

std::vector<Genes> RowSeeds(const Problem& problem, int64_t chip_threads) {
  const int width = row::NaturalWidth(problem.accesses, kPosition);
  const int64_t vectors = std::max<int64_t>(1, problem.Length() / width);
  const auto seed = [&](int threads, int64_t batch, const Genes& more, int lanes = 0) {
    const int64_t steps = lanes == 0 ? vectors : problem.Length().hint();
    const int64_t fewest = std::min<int64_t>(8, row::CeilPowerOfTwo(steps));
    const int64_t team =
        std::clamp<int64_t>(row::CeilPowerOfTwo(CeilDiv(steps, batch)), fewest, threads);
    batch = std::min(batch, row::CeilPowerOfTwo(CeilDiv(steps, team)));
    return With(Tile(std::max(threads, 128), team, lanes == 0 ? width : lanes, batch),
                With(more, {row::kPeelRows}));
  };
  const int batch = 16 / width;
  const Genes prefetch = MakeGenes({kPrefetchTile});
  const Genes streaming = MakeGenes({row::kStreamingAccess});
  const Genes look_back = MakeGenes({kLookBack});
  const Genes interleaved = With(look_back, {kInterleaveRows});
  const bool long_rows = problem.Length() > 16384;

  if (long_rows && problem.Rows() * 1024 < chip_threads) {
    return {seed(256, 2 * batch, interleaved), seed(512, 2 * batch, With(interleaved, streaming)),
            seed(256, batch, interleaved), seed(1024, batch, prefetch)};
  }
  std::vector<Genes> seeds = {seed(256, batch, prefetch), seed(512, 2 * batch, {}),
                              seed(1024, batch, With(prefetch, streaming)),
                              seed(128, 2 * batch, streaming)};
  if (long_rows) seeds.push_back(seed(256, 2 * batch, look_back));
  // Where loads and stores cannot both be aligned, single elements still coalesce.
  seeds.push_back(seed(256, 16, prefetch, /*lanes=*/1));
  seeds.push_back(seed(32, batch, prefetch));
  return seeds;
}

}  // namespace

std::vector<Genes> Seeds(const ScheduleContext& context) {
  const Problem by_rows = MakeProblem(context, /*columns=*/false);
  const Problem by_columns = MakeProblem(context, /*columns=*/true);
  const int64_t chip_threads =
      int64_t{context.target.multiprocessors} * context.target.max_threads_per_sm;
  std::vector<Genes> candidates = RowSeeds(by_rows, chip_threads);
  if (row::ContiguousBytes(by_columns.accesses, kColumn) >
      row::ContiguousBytes(by_rows.accesses, kPosition)) {
    // With few rows the column form leaves the chip idle, which is worse than strided accesses.
    const bool few = by_rows.Rows() * 128 < chip_threads && by_rows.Length() > 256;
    const std::vector<Genes> columns = ColumnSeeds(by_columns, chip_threads);
    candidates.resize(few ? 3 : 1);
    candidates.insert(few ? candidates.end() : candidates.begin(), columns.begin(), columns.end());
  }
  return row::RealisedSeeds(ScanScheduler(), context, candidates, kMaxSeeds);
}

}  // namespace sce::scan

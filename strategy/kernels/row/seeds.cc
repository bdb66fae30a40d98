// Starting points for a row region, from its shapes and the size of the chip.
#include <algorithm>
#include <numeric>
#include <optional>

#include "base/arithmetic.h"
#include "strategy/kernels/row/column_totals.h"
#include "strategy/kernels/row/layout.h"
#include "strategy/kernels/row/techniques.h"
#include "strategy/kernels/row/wide_lines.h"

namespace sce::row {
namespace {

constexpr size_t kMaxSeeds = 7;
constexpr int kHeldWords = 32;  // Leaves room for the rest in 64 registers: 1024 threads an SM.

bool PrefersColumns(const ScheduleContext& context) {
  const auto& region = std::get<RowRegion>(context.region);
  const auto contiguous = [&](bool columns, int var) {
    const Problem problem = MakeProblem(region, {.columns = columns});
    return ContiguousBytes(ElementAccesses(problem, context.buffers), var);
  };
  return contiguous(true, kColumn) > contiguous(false, kPosition);
}

class Seeder {
 public:
  explicit Seeder(const ScheduleContext& context)
      : target_(context.target),
        columns_(PrefersColumns(context)),
        problem_(MakeProblem(std::get<RowRegion>(context.region), {columns_, true, true})),
        operands_(SeparateOperands(problem_)) {
    const std::vector<Access> accesses = ElementAccesses(problem_, context.buffers);
    const int var = columns_ ? kColumn : kPosition;
    std::vector<Access> streams = accesses;
    std::erase_if(streams,
                  [](const Access& each) { return !UsesVars(each.offset, kRun, kPosition); });
    width_ = NaturalWidth(streams, var);
    const bool peels = !columns_ && problem_.extents[kRun] == 1 && problem_.Length() >= 128 &&
                       AlignmentLeader(accesses, kPosition) != nullptr;
    if (!peels) width_ = static_cast<int>(std::gcd(problem_.extents[var].divisor(), width_));
    // A peeled row needs a thread for each element at its ends.
    if (peels) fewest_members_ = std::max(fewest_members_, 2 * width_);
    items_ = problem_.Length() / (columns_ ? 1 : width_);
    item_words_ = width_ * std::max(1, WordsOf(operands_.fetched));
    batch_ = static_cast<int>(std::min<int64_t>(16, FloorPowerOfTwo(kHeldWords / item_words_)));
    for (const Access& access : accesses) {
      if (problem_.Rows() > 1 && !UsesVars(access.offset, kSlab, kColumn)) {
        weight_bytes_ += access.bytes;
      }
    }
    base_ = MakeGenes({kWarpShuffle, kSinglePassMoments, kOnlineSoftmax});
    if (columns_) SwitchOn(base_, {kColumnForm});
    if (peels) SwitchOn(base_, {kPeelRows});
    if (width_ > 1) SwitchOn(base_, {kVectorAccess.width(width_)});
  }

  std::vector<Genes> Run() && {
    if (columns_ && HasOnlyTotals(problem_) && items_ >= 1024 && RowVectors() <= 1024)
      AddColumnTotals();
    if (problem_.Sweeps() > 1 && !operands_.fetched.empty()) {
      // Weights too large for L2 cost more to re-read for each row than the row itself does.
      if (weight_bytes_ > static_cast<double>(target_.l2_bytes) / 4) {
        Add(With(Streamed(256, Team(256, batch_), batch_), {kInterleaveRows}));
      }
      AddHeldInOneBlock();
      if (!columns_ && items_ > 256 * HeldVectors()) AddHeldAcrossBlocks();
      if (seeds_.size() >= kMaxSeeds) seeds_.resize(kMaxSeeds - 1);
    }
    AddStreamed();
    return std::move(seeds_);
  }

 private:
  int HeldVectors() const { return std::max(1, kHeldWords / item_words_); }
  int64_t RowVectors() const { return problem_.Rows() / (columns_ ? width_ : 1); }
  void Add(Genes genes) { seeds_.push_back(std::move(genes)); }

  // The team that leaves each thread about `steps` items, while a warp still touches whole lines.
  int Team(int threads, int64_t steps) const {
    const int64_t team = CeilPowerOfTwo(CeilDiv(items_, steps));
    if (columns_) {
      const int64_t teams = std::min<int64_t>(32 / width_, CeilPowerOfTwo(RowVectors()));
      return static_cast<int>(std::min(team, threads / teams));
    }
    const int64_t fewest = std::min<int64_t>(fewest_members_, CeilPowerOfTwo(items_));
    return static_cast<int>(std::clamp<int64_t>(team, fewest, threads));
  }

  Genes Tile(int threads, int team, int64_t batch) const {
    Genes genes = With(base_, {kRowTile.threads(threads), kRowTile.threads_per_row(team)});
    batch = std::min(batch, CeilPowerOfTwo(CeilDiv(items_, team)));
    if (batch > 1) SwitchOn(genes, {kLoadsInFlight.count(batch)});
    return genes;
  }

  // Splits rows until there are `waves` blocks for each place on the chip, so that the last wave
  // hardly counts.
  Genes Streamed(int threads, int team, int batch, int waves = 16) const {
    Genes genes = With(Tile(threads, team, batch), {kReverseSweep});
    const int64_t places = int64_t{target_.multiprocessors} * target_.max_threads_per_sm / threads;
    const int64_t tiles = std::max<int64_t>(1, CeilDiv(RowVectors(), threads / team));
    const int64_t steps = CeilDiv(items_, team);
    // Each part ends in a fence and an atomic, so it takes several batches if the chip stays full.
    const int fewest = team < 32 || tiles * steps >= 4 * batch * places ? 4 * batch : batch;
    const int64_t part_steps = std::clamp<int64_t>(
        CeilPowerOfTwo(steps / std::max<int64_t>(waves * places / tiles, 1)), fewest, 4096);
    if (steps >= 4 * part_steps) SwitchOn(genes, {kSplitRows.vectors_per_thread(part_steps)});
    if (batch == batch_ && team == threads && !columns_) SwitchOn(genes, {kShortStores});
    return genes;
  }

  // As for a batch norm with its channels last.
  void AddColumnTotals() {
    const int64_t streams = std::ssize(operands_.fetched);
    const auto add = [&](int width, int teams, int loads, int blocks, int waves) {
      width = std::min(width, width_);
      const int64_t vectors = problem_.Rows() / width;
      const int team = 256 / static_cast<int>(std::min<int64_t>(teams, CeilPowerOfTwo(vectors)));
      const int64_t steps =
          FloorPowerOfTwo(items_ * vectors / 256 / target_.multiprocessors / waves);
      Genes genes = With(Tile(256, team, loads),
                         {kColumnTotals.blocks(blocks),
                          kSplitRows.vectors_per_thread(std::clamp<int64_t>(steps, loads, 32))});
      if (width > 1) SwitchOn(genes, {kVectorAccess.width(width)});
      Add(std::move(genes));
    };
    const int loads = streams > 2 ? 2 : 4;
    add(8, 16, loads, streams > 1 ? 2 : 3, 4);
    add(4, 32, 2 * loads, 3, 4);
    add(8, 8, streams > 1 ? loads : 8, 2, 2);
    add(4, 16, 4, 4, 16);
  }

  void AddStreamed() {
    const Genes streaming = MakeGenes({kStreamingAccess});
    const int half = std::max(1, batch_ / 2);
    if (columns_) {
      // Wide blocks read long pieces of memory; teams take the threads that the rows leave over.
      const int64_t enough = int64_t{target_.multiprocessors} * target_.max_threads_per_sm;
      const auto team = [&](int threads, int least) {
        const int64_t wanted = CeilPowerOfTwo(enough / std::max<int64_t>(1, RowVectors()));
        return static_cast<int>(
            std::min<int64_t>(std::max<int64_t>(wanted, least), Team(threads, batch_)));
      };
      Add(Streamed(256, team(256, 1), batch_, 8));
      Add(Streamed(512, team(512, 4), batch_, 1));
      Add(Streamed(1024, team(1024, 1), half, 8));
      Add(Streamed(256, team(256, 1), 2 * batch_, 1));
      Add(With(Streamed(512, team(512, 1), half, 16), streaming));
      return;
    }
    if (weight_bytes_ > 0 && problem_.Sweeps() == 1 && items_ >= 1024) {
      // The rows of one block find the vector that they share in L1.
      Add(With(Streamed(256, 32, half), streaming));
      Add(With(Streamed(1024, 64, half), streaming));
    }
    Add(Streamed(256, Team(256, batch_), batch_));
    Add(With(Streamed(512, Team(512, half), half, 4), streaming));
    Add(With(Streamed(128, Team(128, 4 * batch_), batch_, 4), streaming));
    Add(Streamed(256, Team(256, 2 * batch_), half, 8));
  }

  Genes Held(int threads, int team, int64_t in_registers, int64_t in_shared) const {
    Genes genes = Tile(threads, team, std::min<int64_t>(batch_, FloorPowerOfTwo(in_registers)));
    SwitchOn(genes, {kHoldInRegisters.vectors(in_registers)});
    if (in_shared <= 0) return genes;
    SwitchOn(genes, {kHoldInShared.vectors(in_shared)});
    SwitchOn(genes, {kAsyncCopy});
    return genes;
  }

  // The vectors that each thread can hold with `resident` blocks on a multiprocessor. A part of
  // shared memory is left to L1, which loads in flight need.
  std::pair<int64_t, int64_t> Capacity(int threads, int resident) const {
    const int registers = std::min(248, 65536 / (threads * resident) / 8 * 8);
    const int64_t shared_bytes =
        std::min(target_.shared_bytes_per_block, target_.shared_bytes_per_sm * 15 / 16 / resident);
    return {std::clamp((registers - (registers > 64 ? 40 : 32)) / item_words_, 1, 64),
            std::clamp<int64_t>((shared_bytes - 1024) / (4 * item_words_ * threads), 0, 48)};
  }

  // Holds a whole row in `blocks` blocks, if `resident` of them then fit on a multiprocessor.
  std::optional<Genes> HeldWhole(int threads, int team, int blocks, int resident) const {
    const int64_t steps = CeilDiv(items_, int64_t{team} * blocks);
    const auto [in_registers, in_shared] = Capacity(threads, resident);
    if (steps > in_registers + in_shared) return std::nullopt;
    Genes genes = Held(threads, team, std::min(steps, in_registers), steps - in_registers);
    if (blocks > 1) SwitchOn(genes, {kClusterRows.blocks(blocks)});
    return genes;
  }

  void AddHeldInOneBlock() {
    const int vectors = HeldVectors();
    for (const int steps : {vectors, std::max(1, vectors / 2), 2 * vectors}) {
      const int team = Team(columns_ ? 1024 : 512, steps);
      if (CeilDiv(items_, team) > 2 * vectors) continue;
      const int threads =
          std::clamp(columns_ ? 32 * team : team, 128, columns_ && team > 64 ? 1024 : 512);
      const int resident = std::max(1, (steps > vectors && threads < 512 ? 512 : 1024) / threads);
      std::optional<Genes> genes = HeldWhole(threads, team, 1, resident);
      if (!genes) continue;
      // With the row in registers a second pass is free, and merging plain sums is cheaper.
      if (!IsOn(*genes, kHoldInShared) && team <= 128) {
        SwitchOff(*genes, {kSinglePassMoments, kOnlineSoftmax});
      }
      Add(*genes);
      if (steps == vectors) Add(With(*genes, {kStreamingAccess}));
      if (steps == vectors && columns_ && items_ * item_words_ <= 64 * width_) {
        // One thread for each row needs no exchange at all.
        Genes alone = With(*genes, Held(256, 1, items_, 0));
        SwitchOff(alone, {kVectorAccess});
        Add(alone);
      }
    }
  }

  // The smallest cluster that holds a row with the most blocks resident, up to `resident`. Several
  // are needed, so that one loads while another waits or stores.
  std::optional<Genes> SmallestCluster(int threads, int resident) const {
    for (; resident >= 2; --resident) {
      for (int blocks = 1; blocks <= (target_.HasClusters() ? 16 : 1); blocks *= 2) {
        if (auto genes = HeldWhole(threads, threads, blocks, resident)) return genes;
      }
    }
    return std::nullopt;
  }

  void AddHeldAcrossBlocks() {
    const Genes streaming = MakeGenes({kStreamingAccess});
    const auto grid = [&](int threads, int64_t in_registers, int64_t in_shared) {
      return With(Held(threads, threads, in_registers, in_shared), {kGridRows, kReverseSweep});
    };
    const auto fullest_grid = [&](int threads, int resident) {
      const auto [in_registers, in_shared] = Capacity(threads, resident);
      return With(grid(threads, in_registers, in_shared), streaming);
    };
    const auto [in_registers, in_shared] = Capacity(256, 4);
    const int64_t chip_items = (in_registers + in_shared) * 1024 * target_.multiprocessors;
    const bool by_grid = problem_.passes.size() == 1 && items_ < 4 * chip_items;

    const std::optional<Genes> cluster = SmallestCluster(256, 4);
    if (cluster) Add(*cluster);
    if (by_grid && 2 * items_ > chip_items) Add(fullest_grid(256, 2));
    if (by_grid) Add(grid(256, in_registers, std::min(in_registers, in_shared)));
    if (const auto small = SmallestCluster(256, 2)) Add(With(*small, streaming));
    if (by_grid) Add(fullest_grid(512, 2));
    if (const auto wide = SmallestCluster(512, 2)) Add(*wide);
    if (by_grid && 8 * items_ < chip_items) Add(grid(256, in_registers, 0));
    if (by_grid && !cluster) Add(fullest_grid(256, 3));
    if (cluster) Add(With(*cluster, streaming));
  }

  const Target& target_;
  bool columns_;
  Problem problem_;
  Operands operands_;
  int width_ = 1;
  int fewest_members_ = 8;
  int64_t items_ = 0;
  int item_words_ = 1;
  int batch_ = 1;
  double weight_bytes_ = 0;  // What every row reads alike.
  Genes base_;
  std::vector<Genes> seeds_;
};

// Those of the wide lines, where the partial results are few beside the input.
std::vector<Genes> WideLineSeeds(const ScheduleContext& context) {
  constexpr size_t kCount = 4;
  constexpr int64_t kLines = 8;
  const auto& region = std::get<RowRegion>(context.region);
  if (std::ranges::count(LineCountsOf(region), kLines) == 0 || region.reduced[0] < 128 * kLines)
    return {};
  std::vector<Buffer> buffers(context.buffers.begin(), context.buffers.end());
  const Region wide = WidenLines(region, kLines, buffers).wide;
  std::vector<Genes> seeds = Seeder({wide, buffers, context.target, context.precision}).Run();
  seeds.resize(std::min(seeds.size(), kCount));
  for (Genes& genes : seeds) SwitchOn(genes, {kFoldLines.lines(kLines)});
  return seeds;
}

}  // namespace

std::vector<Genes> RealisedSeeds(const Scheduler& scheduler, const ScheduleContext& context,
                                 const std::vector<Genes>& candidates, size_t most) {
  std::vector<Genes> seeds;
  for (const Genes& genes : candidates) {
    if (seeds.size() == most) break;
    const Resolution resolution = scheduler.resolve(context, genes);
    const auto* plan = std::get_if<RegionPlan>(&resolution);
    if (plan != nullptr && std::ranges::find(seeds, plan->realised) == seeds.end()) {
      seeds.push_back(plan->realised);
    }
  }
  return seeds;
}

std::vector<Genes> Seeds(const ScheduleContext& context) {
  std::vector<Genes> seeds = WideLineSeeds(context);
  std::ranges::move(Seeder(context).Run(), std::back_inserter(seeds));
  return RealisedSeeds(RowScheduler(), context, seeds, kMaxSeeds);
}

}  // namespace sce::row

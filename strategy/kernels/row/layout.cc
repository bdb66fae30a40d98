#include "strategy/kernels/row/layout.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/kernels/row/techniques.h"

namespace sce::row {
namespace {

constexpr int kRegistersPerSm = 65536;
constexpr int kReservedSharedBytes = 1024;  // The driver's, for each block.
// Past this a row is split: one thread would take too long, and its sum would lose accuracy.
constexpr int64_t kMaxSteps = 16384;
constexpr int64_t kMaxParts = 32768;

int EstimateRegisters(const Problem& problem, const Operands& operands, const Layout& layout) {
  const int item_words = layout.width * std::max(1, WordsOf(operands.fetched));
  // After the first sweep, a batch can only reuse the held registers once they are stored.
  const bool both = problem.passes.size() > 1 && layout.register_steps > 0 &&
                    layout.shared_steps + layout.StreamedSteps(problem).most() > 0;
  const int items =
      both ? layout.register_steps + layout.batch : std::max(layout.register_steps, layout.batch);
  return 24 + items * item_words + layout.Lanes() * StateBytes(problem) / 2;
}

void ChooseVectors(const ScheduleContext& context, const Problem& problem, GeneReader& genes,
                   Layout& layout) {
  layout.width = genes.Get(kVectorAccess.width, 1);
  const Extent extent = problem.extents[layout.columns ? kColumn : kPosition];
  const std::vector<Access> accesses = ElementAccesses(problem, context.buffers);
  const Access* leader = AlignmentLeader(accesses, kPosition);
  if (genes.Has(kPeelRows) && !extent.varies() && !layout.columns && layout.width > 1 &&
      leader != nullptr && !IsAligned(*leader, kPosition, extent, layout.width)) {
    // Up to a cache line, with one thread for each peeled element and a vector left over.
    const int64_t room = std::min<int64_t>(layout.team, extent) - layout.width;
    if (room >= layout.width) {
      layout.peel_alignment =
          static_cast<int>(FloorPowerOfTwo(std::min<int64_t>(room, 128 / leader->element_bytes)));
    }
  }
  if (layout.peel_alignment == 0)
    layout.width = static_cast<int>(std::gcd(extent.divisor(), layout.width));
  genes.KeepIf(kPeelRows, layout.peel_alignment > 0,
               "it needs misaligned vectors, and a team and a row of twice their width");
  genes.SetOrDrop(kVectorAccess.width, layout.width, 1,
                  "the width must divide the extent, unless rows are peeled");
}

// Whether an item is one aligned 16-byte piece of memory that needs no conversion.
bool CanCopy(const ScheduleContext& context, const Problem& problem, const Operands& operands,
             const Layout& layout) {
  if (operands.fetched.size() != 1 || operands.fetched[0]->op != Op::kLoad) return false;
  const Expr& load = operands.fetched[0];
  const Access access{load->args[0], SizeOf(load->type), 0, false};
  const int var = layout.columns ? kColumn : kPosition;
  if (context.buffers[load->id].type != load->type || access.element_bytes * layout.width != 16 ||
      StrideAlong(access.offset, var) != 1) {
    return false;
  }
  if (layout.peel_alignment == 0) return IsAligned(access, var, problem.extents[var], layout.width);
  const Expr leader = AlignmentLeader(ElementAccesses(problem, context.buffers), var)->offset;
  return DivisorOf(Binary(Op::kSub, access.offset, leader)) % layout.width == 0;
}

Spread ChooseSpread(const Problem& problem, const GeneReader& genes, const Layout& layout) {
  const bool whole_block = !layout.columns && layout.team == layout.threads;
  if (genes.Has(kSplitRows)) return Spread::kSplit;
  if (whole_block && genes.Has(kGridRows) && problem.passes.size() == 1 &&
      (genes.Has(kHoldInRegisters) || genes.Has(kHoldInShared))) {
    return Spread::kGrid;
  }
  const bool cluster = whole_block && genes.Has(kClusterRows);
  const int blocks = cluster ? genes.Get(kClusterRows.blocks, 1) : 1;
  if (layout.Items(problem).hint() > kMaxSteps * layout.team * blocks) return Spread::kSplit;
  return cluster ? Spread::kCluster : Spread::kOneBlock;
}

// Gives up batching and holding until one block fits.
void FitOnChip(const Problem& problem, const Operands& operands, const Target& target,
               Layout& layout) {
  while (layout.shared_steps > 0 &&
         MapShared(problem, operands, layout).end > target.shared_bytes_per_block) {
    --layout.shared_steps;
  }
  const int limit = std::min(255, kRegistersPerSm / layout.threads);
  while (EstimateRegisters(problem, operands, layout) > limit) {
    if (layout.register_steps > layout.batch || (layout.register_steps > 0 && layout.batch == 1)) {
      --layout.register_steps;
    } else if (layout.batch > 1) {
      layout.batch /= 2;
    } else {
      break;
    }
  }
}

void ChooseParts(const Problem& problem, const Target& target, GeneReader& genes, Layout& layout) {
  const int64_t items = layout.Items(problem).hint();
  // At least two, so that a small shape runs the exchange that a large one needs.
  const auto parts = [&](int64_t steps, int64_t most) {
    return std::clamp<int64_t>(CeilDiv(items, steps * layout.team), 2, std::max<int64_t>(most, 2));
  };
  genes.KeepIf(kClusterRows, layout.spread == Spread::kCluster,
               "it needs a whole block for each row, and no other way of sharing rows");
  if (genes.KeepIf(kGridRows, layout.spread == Spread::kGrid,
                   "it needs one pass, and a whole block that holds a part of one row")) {
    layout.parts = parts(std::max(layout.HeldSteps(), 1),
                         int64_t{target.multiprocessors} * layout.resident_blocks);
  } else if (layout.spread == Spread::kSplit) {
    const int steps = std::max(layout.batch, genes.Get(kSplitRows.vectors_per_thread, 1024));
    layout.parts = parts(steps, kMaxParts);
    genes.Add(kSplitRows, "a thread takes at most 16384 vectors of a row");
    genes.Set(kSplitRows.vectors_per_thread, steps, "a thread takes at least one batch");
  }
}

}  // namespace

int Layout::WarpMembers() const {
  if (!shuffle) return 1;
  return columns ? std::max(1, 32 / Teams()) : std::min(team, 32);
}

Extent Layout::Items(const Problem& problem) const {
  return problem.Length() / (columns ? 1 : width);
}

Extent Layout::Tiles(const Problem& problem) const {
  return CeilDiv(problem.Rows() / Lanes(), Teams());
}

Extent Layout::StreamedSteps(const Problem& problem) const {
  const Extent steps = CeilDiv(Items(problem), parts * team);
  return RoundUp(Greater(steps - HeldSteps(), 0), batch);
}

int StateBytes(const Problem& problem) {
  int64_t most = 0;
  for (const Pass& pass : problem.passes) {
    int64_t bytes = 0;
    for (const Reducer& reducer : pass) {
      bytes += pass.size() == 1 ? reducer.state_bytes : RoundUp(reducer.state_bytes, 8);
    }
    most = std::max(most, bytes);
  }
  return static_cast<int>(most);
}

int ExchangeRows(const Problem& problem, const Layout& layout) {
  return layout.Lanes() * StateBytes(problem) <= 32 ? layout.Lanes() : 1;
}

SharedMap MapShared(const Problem& problem, const Operands& operands, const Layout& layout) {
  const int64_t state_bytes = StateBytes(problem);
  const int slots = layout.team > layout.WarpMembers() ? layout.threads / layout.WarpMembers() : 0;
  const int64_t letters =
      layout.spread == Spread::kCluster ? layout.parts * std::ssize(problem.passes) : 0;
  int64_t widest = 0;
  for (const Expr& value : operands.fetched)
    widest = std::max<int64_t>(widest, SizeOf(value->type));
  const int64_t item_bytes = widest * layout.width * std::ssize(operands.fetched);

  SharedMap map{};
  map.exchange = 16;
  map.inbox = RoundUp(map.exchange + slots * state_bytes * ExchangeRows(problem, layout), 16);
  map.held = RoundUp(map.inbox + letters * state_bytes, 128);
  map.end = map.held + item_bytes * layout.threads * layout.shared_steps;
  return map;
}

int ResidentBlocks(const Problem& problem, const Operands& operands, const Layout& layout,
                   const Target& target) {
  const int64_t registers = RoundUp(EstimateRegisters(problem, operands, layout), 8);
  const int64_t shared_bytes = MapShared(problem, operands, layout).end;
  if (registers > 256 || shared_bytes > target.shared_bytes_per_block) return 0;
  const int64_t reserved = target.sm >= 80 ? kReservedSharedBytes : 0;
  return static_cast<int>(std::min<int64_t>(
      {kRegistersPerSm / (registers * layout.threads), target.max_threads_per_sm / layout.threads,
       target.shared_bytes_per_sm / (shared_bytes + reserved), 16}));
}

ProblemOptions ChooseOptions(const GeneReader& genes) {
  return {.columns = genes.Has(kColumnForm),
          .moments = genes.Has(kSinglePassMoments),
          .online_softmax = genes.Has(kOnlineSoftmax)};
}

Layout ChooseLayout(const ScheduleContext& context, const Problem& problem, GeneReader& genes) {
  Layout layout;
  layout.columns = genes.Has(kColumnForm);
  layout.threads = genes.Get(kRowTile.threads);
  const int plain_team =
      layout.columns
          ? 1
          : static_cast<int>(std::min<int64_t>(CeilPowerOfTwo(problem.Length().hint()), 256));
  layout.team =
      std::min(layout.threads,
               genes.WasAskedFor(kRowTile) ? genes.Get(kRowTile.threads_per_row) : plain_team);
  genes.Set(kRowTile.threads_per_row, layout.team, "a team lies within a block");
  ChooseVectors(context, problem, genes, layout);

  layout.shuffle = genes.Has(kWarpShuffle);
  layout.shuffle = genes.KeepIf(kWarpShuffle, layout.WarpMembers() > 1 && !problem.passes.empty(),
                                "no two threads of a warp share a row");
  layout.streaming = genes.Has(kStreamingAccess);
  layout.batch = genes.Get(kLoadsInFlight.count, 1);
  layout.spread = ChooseSpread(problem, genes, layout);
  if (layout.spread == Spread::kCluster) layout.parts = genes.Get(kClusterRows.blocks, 1);

  const Operands operands = SeparateOperands(problem);
  const bool split = layout.spread == Spread::kSplit;
  if (!split && problem.Length() != 0 && problem.Sweeps() > 1 && !operands.fetched.empty()) {
    layout.register_steps = genes.Get(kHoldInRegisters.vectors, 0);
    layout.shared_steps = genes.Get(kHoldInShared.vectors, 0);
  }
  FitOnChip(problem, operands, context.target, layout);
  if (layout.spread == Spread::kGrid && layout.HeldSteps() == 0) layout.spread = Spread::kOneBlock;
  layout.async_copy = genes.KeepIf(
      kAsyncCopy, layout.shared_steps > 0 && CanCopy(context, problem, operands, layout),
      "it needs shared memory that holds one tensor's aligned 16-byte vectors");
  genes.SetOrDrop(kLoadsInFlight.count, layout.batch, 1, "registers run out");
  constexpr const char* kWhy = "it must fit the chip, in a launch that sweeps a row more than once";
  genes.SetOrDrop(kHoldInRegisters.vectors, layout.register_steps, 0, kWhy);
  genes.SetOrDrop(kHoldInShared.vectors, layout.shared_steps, 0, kWhy);

  const int fitting = std::max(1, ResidentBlocks(problem, operands, layout, context.target));
  // A limit on registers only pays where waiting blocks must overlap. Elsewhere it risks spills.
  layout.resident_blocks = layout.HeldSteps() > 0 ? fitting : std::max(1, fitting / 2);
  if (genes.Has(kResidentBlocks)) {
    layout.resident_blocks = std::min(fitting, genes.Get(kResidentBlocks.blocks, 1));
    genes.Set(kResidentBlocks.blocks, layout.resident_blocks,
              "no more blocks fit on a multiprocessor");
  }
  ChooseParts(problem, context.target, genes, layout);

  layout.reverse = genes.KeepIf(kReverseSweep, problem.Sweeps() > 1, "there is only one sweep");
  layout.interleave = genes.KeepIf(kInterleaveRows, split, "it needs split rows");
  return layout;
}

}  // namespace sce::row

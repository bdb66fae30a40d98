// Resolves a scan region's genes into one launch.
#include <algorithm>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/kernels/scan/parameters.cuh"
#include "strategy/kernels/scan/problem.h"
#include "strategy/kernels/scan/techniques.h"
#include "strategy/schedule/gene_reader.h"

namespace sce::scan {
namespace {

constexpr int kStateBytes = 16;  // The largest carry.
constexpr int kCarryOffset = 16;
constexpr int kSlotsOffset = kCarryOffset + kStateBytes;
// Past this many tiles one block would take too long over a row.
constexpr int64_t kMaxTilesInTurn = 16384;

// A tile is `batch` vectors for each member of a team.
struct Layout {
  bool columns = false;
  int threads = 256;
  int team = 1;
  int width = 1;
  int batch = 1;
  int peel_alignment = 1;  // In elements.
  bool prefetch = false;
  bool look_back = false;
  bool interleave = false;
  bool streaming = false;

  Extent Tiles(const Problem& problem) const {
    // With look-back at least two, so that a small shape runs what a large one needs.
    return Greater(look_back ? 2 : 1, CeilDiv(problem.Length() / width, team * batch));
  }
};

bool IsFloatProduct(const ScanRegion& region) {
  return region.op == ReduceOp::kProd && IsFloat(region.value->type);
}
bool FindsPosition(ReduceOp op) { return op == ReduceOp::kArgMax || op == ReduceOp::kArgMin; }

void ChooseVectors(const ScanRegion& region, const Problem& problem, GeneReader& genes,
                   Layout& layout) {
  layout.width = genes.Get(row::kVectorAccess.width, 1);
  // No product of four float32 values leaves float64's range.
  if (IsFloatProduct(region)) layout.width = std::min(layout.width, 4);
  if (layout.columns) {
    layout.width = static_cast<int>(std::gcd(problem.extents[kColumn].divisor(), layout.width));
  } else if (problem.Length().varies()) {
    layout.width = static_cast<int>(std::gcd(problem.Length().divisor(), layout.width));
  } else {
    layout.width =
        static_cast<int>(row::FloorPowerOfTwo(std::min<int64_t>(layout.width, problem.Length())));
    const row::Access* leader = row::AlignmentLeader(problem.accesses, kPosition);
    // Two vectors are a sector. Aligning further would lengthen the head, which is serial.
    const int alignment = problem.Length() >= 1024 ? std::max(layout.width, 8) : layout.width;
    if (genes.Has(row::kPeelRows) && leader != nullptr && layout.width > 1 &&
        problem.Length() >= alignment + layout.width &&
        !row::IsAligned(*leader, kPosition, 0, layout.width)) {
      layout.peel_alignment = alignment;
    }
  }
  genes.KeepIf(row::kPeelRows, layout.peel_alignment > 1,
               "it needs vectors along a row that starts misaligned");
  genes.SetOrDrop(row::kVectorAccess.width, layout.width, 1,
                  "the width must fit the extent, and is at most 4 in products");
}

Layout ChooseLayout(const ScanRegion& region, const Problem& problem, GeneReader& genes) {
  Layout layout;
  layout.columns = genes.Has(row::kColumnForm);
  layout.threads = genes.Get(kScanTile.threads);
  layout.streaming = genes.Has(row::kStreamingAccess);
  layout.batch = genes.Get(row::kLoadsInFlight.count, 1);
  ChooseVectors(region, problem, genes, layout);
  if (!layout.columns) {
    const int plain =
        static_cast<int>(std::min<int64_t>(row::CeilPowerOfTwo(problem.Length().hint()), 256));
    layout.team =
        std::min(layout.threads,
                 genes.WasAskedFor(kScanTile) ? genes.Get(kScanTile.threads_per_row) : plain);
    layout.prefetch = genes.Has(kPrefetchTile) && !genes.Has(kLookBack);
  }

  const bool wide =
      IsFloatProduct(region) || FindsPosition(region.op) || SizeOf(region.value->type) > 4;
  const int item_words = (layout.width + 1) * (wide ? 3 : 1) + (layout.prefetch ? layout.width : 0);
  while (layout.batch > 1 &&
         24 + layout.batch * item_words > std::min(255, 65536 / layout.threads)) {
    layout.batch /= 2;
  }
  layout.look_back =
      !layout.columns && (genes.Has(kLookBack) || layout.Tiles(problem).hint() > kMaxTilesInTurn);
  if (layout.look_back) {
    layout.team = layout.threads;
    genes.Add(kLookBack, "one block would take too long over a row");
  }
  genes.KeepIf(kLookBack, layout.look_back, "it is for the row form");
  layout.prefetch = genes.KeepIf(kPrefetchTile, layout.prefetch && !layout.look_back,
                                 "it needs a team that takes a row's tiles in turn");
  layout.interleave = genes.KeepIf(kInterleaveRows, layout.look_back, "it needs look-back");
  genes.Set(kScanTile.threads_per_row, layout.team,
            "a team lies within a block: one thread in the column form, and all with look-back");
  genes.SetOrDrop(row::kLoadsInFlight.count, layout.batch, 1, "registers run out");
  return layout;
}

std::vector<Functor> Functors(const Problem& problem, const Layout& layout, DType result) {
  const Expr leader = layout.peel_alignment > 1
                          ? row::AlignmentLeader(problem.accesses, kPosition)->offset
                          : nullptr;
  std::vector<Functor> functors;
  const auto add = [&](std::string name, int width) -> Functor& {
    Functor& functor = functors.emplace_back();
    functor.name = std::move(name);
    functor.extents.assign(problem.extents.begin(), problem.extents.end());
    functor.vector_var = layout.columns ? kColumn : kPosition;
    functor.width = width;
    functor.streaming = layout.streaming;
    if (width > 1) functor.aligned_offset = leader;
    return functor;
  };
  const auto add_stages = [&](const std::string& suffix, int width) {
    add("load" + suffix, width).results = {problem.value};
    Functor& store = add("store" + suffix, width);
    store.inputs = {result};
    store.stores = problem.stores;
  };
  add_stages("", layout.width);
  if (!layout.columns && (leader || problem.Length() % layout.width != 0)) add_stages("_edge", 1);
  if (leader) {
    add("head", 1).results = {
        row::DistanceToAlignment(row::AtStart(leader, kPosition), layout.peel_alignment)};
  }
  return functors;
}

WorkEstimate EstimateWork(const ScanRegion& region, const Problem& problem, const Layout& layout) {
  const auto rows = static_cast<double>(problem.Rows());
  const double elements = rows * static_cast<double>(problem.Length());
  const int var = layout.columns ? kColumn : kPosition;
  WorkEstimate work;
  for (const row::Access& access : problem.accesses) {
    // A warp whose threads do not touch neighbours moves a whole sector for each element.
    const bool scattered = DistanceAlong(access.offset, var, 1) > 1;
    work.dram_bytes += access.bytes;
    work.l2_bytes += elements * (scattered ? 32 : access.element_bytes);
    if (access.is_store) continue;
    work.bytes_in_flight_per_thread +=
        access.element_bytes * layout.width * layout.batch * (layout.prefetch ? 2 : 1);
  }
  std::vector<Expr> values = {problem.value};
  for (const Store& store : problem.stores) values.push_back(store.value);
  const double merge = IsFloatProduct(region) || FindsPosition(region.op) ? 4 : 1;
  const double per_vector = layout.width * (row::InstructionCount(values) + 2 * merge) +
                            2.0 * static_cast<double>(problem.accesses.size());
  if (layout.columns) {
    work.scalar_ops = elements / layout.width * per_vector;
  } else {
    const double per_tile =
        layout.batch * (per_vector + 18 * merge) + 20 * merge + layout.look_back * 30;
    work.scalar_ops = rows * static_cast<double>(layout.Tiles(problem)) * layout.team * per_tile;
  }
  return work;
}

KernelPlan PlanKernel(const ScanRegion& region, const Problem& problem, const Layout& layout) {
  const Extent tiles = layout.Tiles(problem);
  const Extent reach = tiles * layout.team * layout.batch * layout.width;
  const bool peels = layout.peel_alignment > 1;
  const bool arg = FindsPosition(region.op);
  const DType result = arg ? DType::kI64 : region.value->type;

  KernelPlan kernel;
  kernel.skeleton = layout.columns ? "scan_columns" : "scan_rows";
  kernel.header = "scan/" + kernel.skeleton + ".cuh";
  kernel.threads = layout.threads;
  kernel.blocks = layout.look_back ? problem.Rows() * tiles
                  : layout.columns ? CeilDiv(problem.Rows() / layout.width, layout.threads)
                                   : CeilDiv(problem.Rows(), layout.threads / layout.team);
  AddParameters(kernel, ScanParameters{.kSlabs = problem.extents[kSlab],
                                       .kColumns = problem.extents[kColumn],
                                       .kLength = problem.Length(),
                                       .kBlockThreads = layout.threads,
                                       .kWidth = layout.width,
                                       .kBatch = layout.batch});
  if (!layout.columns) {
    kernel.shared_bytes = kSlotsOffset + 2 * (layout.threads / 32) * kStateBytes;
    AddParameters(kernel, TeamParameters{.kTeam = layout.team,
                                         .kTiles = tiles,
                                         .kRagged = peels || !IsAtMost(reach, problem.Length()),
                                         .kMaxHead = layout.peel_alignment - 1,
                                         .kMaxTail = peels ? Extent(layout.width - 1)
                                                           : problem.Length() % layout.width,
                                         .kPrefetch = layout.prefetch,
                                         .kLookBack = layout.look_back,
                                         .kInterleaveRows = layout.interleave,
                                         .kStateBytes = kStateBytes,
                                         .kCarryOffset = kCarryOffset,
                                         .kSlotsOffset = kSlotsOffset});
  }
  const bool narrow =
      std::max(reach.most(), problem.Length().most()) < std::numeric_limits<int32_t>::max();
  kernel.types = {
      {"Position", narrow ? "unsigned" : "unsigned long long"},
      {"Result", row::DeviceType(result)},
      {"Operator", "scan::" + row::NameOf(region.op) + "<" + row::DeviceType(region.value->type) +
                       (arg ? ", Position>" : ">")}};
  kernel.functors = Functors(problem, layout, result);
  kernel.work = EstimateWork(region, problem, layout);
  return kernel;
}

Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  const auto& region = std::get<ScanRegion>(context.region);
  GeneReader genes(asked, Techniques(context));
  const Problem problem = MakeProblem(context, genes.Has(row::kColumnForm));
  const Layout layout = ChooseLayout(region, problem, genes);

  RegionPlan plan;
  genes.Report(plan);
  if (problem.Rows() == 0 || problem.Length() == 0) return plan;
  KernelPlan& kernel = plan.kernels.emplace_back(PlanKernel(region, problem, layout));
  if (kernel.blocks.hint() > std::numeric_limits<int32_t>::max()) {
    return Refusal{RefusalReason::kLaunchLimit,
                   kernel.blocks.Spelled() + " blocks: give each block more elements"};
  }
  if (layout.look_back) {
    const int buffer = static_cast<int>(context.buffers.size());
    // Two mailboxes for each tile, each twice the size of a carry.
    const bool large = IsFloatProduct(region) || FindsPosition(region.op);
    plan.new_buffers = {{"scan_board" + std::to_string(buffer), BufferRole::kZeroed, DType::kI32,
                         2 + kernel.blocks * (large ? kStateBytes : 8)}};
    kernel.bindings = {{"board", buffer}};
  }
  return plan;
}

}  // namespace
}  // namespace sce::scan

namespace sce {

Scheduler ScanScheduler() { return {scan::Techniques, scan::Seeds, scan::Resolve}; }

}  // namespace sce

#include "strategy/kernels/row/kernel.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "strategy/kernels/row/parameters.cuh"
#include "strategy/kernels/row/techniques.h"

namespace sce::row {
namespace {

std::vector<DType> InputTypes(std::span<const Expr> first, std::span<const Expr> second) {
  std::vector<DType> types = TypesOf(first);
  for (const Expr& value : second) types.push_back(value->type);
  return types;
}

std::string PassTypes(const Problem& problem) {
  std::string passes;
  int term = 0;
  for (size_t index = 0; index < problem.passes.size(); ++index) {
    passes += (index == 0 ? "row::Pass<" : ", row::Pass<") + std::to_string(index);
    for (const Reducer& reducer : problem.passes[index]) {
      passes += ", row::Use<" + reducer.device_type + ", " + std::to_string(term++) + ", " +
                std::to_string(reducer.first_result) + ">";
    }
    passes += ">";
  }
  return "row::Types<" + passes + ">";
}

std::vector<Functor> Functors(const Problem& problem, const Operands& operands,
                              const Layout& layout, SweepOrder order,
                              std::span<const Access> accesses) {
  const Expr leader =
      layout.peel_alignment > 0 ? AlignmentLeader(accesses, kPosition)->offset : nullptr;
  std::vector<Functor> functors;
  const auto add = [&](std::string name, int width, std::vector<DType> inputs,
                       std::vector<Expr> results, std::vector<Store> stores = {}) -> Functor& {
    Functor& functor = functors.emplace_back();
    functor.name = std::move(name);
    functor.extents.assign(problem.extents.begin(), problem.extents.end());
    functor.vector_var = layout.columns ? kColumn : kPosition;
    functor.width = width;
    functor.inputs = std::move(inputs);
    functor.results = std::move(results);
    functor.stores = std::move(stores);
    if (width > 1) functor.aligned_offset = leader;
    return functor;
  };
  const auto add_element_stages = [&](const std::string& suffix, int width) {
    add("fetch" + suffix, width, {}, operands.fetched);
    if (!problem.passes.empty()) {
      add("terms" + suffix, width, InputTypes(operands.fetched, problem.results), operands.terms);
    }
    if (problem.element_stores.empty()) return;
    add("outputs" + suffix, width, InputTypes(operands.fetched, operands.constants),
        operands.outputs);
    add("store" + suffix, width, TypesOf(operands.outputs), {}, operands.stores).streaming =
        layout.streaming;
  };

  add_element_stages("", layout.width);
  add("fetch_last", layout.width, {}, operands.fetched).streaming =
      layout.streaming && order.is_last;
  if (leader) {
    add_element_stages("_edge", 1);
    add("head", 1, {}, {DistanceToAlignment(AtStart(leader, kPosition), layout.peel_alignment)});
  }
  if (layout.async_copy) {
    add("source_offset", 1, {}, {Cast(operands.fetched[0]->args[0], DType::kI64)});
  }
  add("constants", layout.Lanes(), TypesOf(problem.results), operands.constants);
  add("store_row", layout.Lanes(), TypesOf(problem.results), {}, problem.row_stores);
  return functors;
}

// Assumes that a re-read hits L2 when what all running blocks stream fits in half of it.
WorkEstimate EstimateWork(const Problem& problem, const Operands& operands, const Layout& layout,
                          const Target& target, std::span<const Buffer> buffers) {
  const auto rows = static_cast<double>(problem.Rows());
  const double elements = rows * static_cast<double>(problem.Length());
  const auto steps = static_cast<double>(layout.HeldSteps() + layout.StreamedSteps(problem));
  const auto blocks = static_cast<double>(layout.Tiles(problem) * layout.parts);
  const double running =
      std::min(1.0, target.multiprocessors *
                        std::max(1, ResidentBlocks(problem, operands, layout, target)) / blocks);
  const double streamed = static_cast<double>(layout.StreamedSteps(problem)) / std::max(steps, 1.0);
  const double cache_bytes = static_cast<double>(target.l2_bytes) / 2;
  const int var = layout.columns ? kColumn : kPosition;

  WorkEstimate work;
  double accesses_per_item = 0;
  for (const Access& access : ElementAccesses(problem, buffers)) {
    const bool per_element = UsesVars(access.offset, kRun, kPosition);
    const bool per_row = UsesVars(access.offset, kSlab, kColumn) || problem.Rows() == 1;
    const double moved = per_element ? elements * access.element_bytes : access.bytes;
    const double rereads = access.is_store || !per_row ? 0 : (problem.Sweeps() - 1) * streamed;
    // A warp whose threads do not touch neighbours moves a whole sector for each element.
    const bool scattered = DistanceAlong(access.offset, var, 1) > 1;
    work.l2_bytes += moved * (1 + rereads) * (scattered ? 32 / access.element_bytes : 1);
    work.dram_bytes += access.bytes;
    if (access.bytes * streamed * running > cache_bytes) work.dram_bytes += access.bytes * rereads;
    if (!per_row && access.bytes > cache_bytes / 2 && !layout.interleave) {
      work.dram_bytes += (moved - access.bytes) / layout.Teams();
    }
    if (!per_element) continue;
    accesses_per_item += 1 + rereads;
    if (!access.is_store) {
      work.bytes_in_flight_per_thread +=
          access.element_bytes * layout.width *
          std::max(layout.batch, layout.async_copy ? layout.HeldSteps() : layout.register_steps);
    }
  }
  for (const Access& access : AccessesOf({}, problem.row_stores, buffers)) {
    work.dram_bytes += access.bytes;
    work.l2_bytes += access.bytes;
  }
  if (layout.parts > 1 && layout.spread != Spread::kCluster) {
    const auto parts = static_cast<double>(layout.parts);
    const double readers = layout.spread == Spread::kGrid ? parts : 1;
    work.l2_bytes += rows * parts * StateBytes(problem) * (1 + readers);
  }

  double per_element = InstructionCount(operands.terms) + InstructionCount(operands.outputs);
  double per_merge = 0;
  for (const Pass& pass : problem.passes) {
    for (const Reducer& reducer : pass) {
      per_element += reducer.instructions;
      per_merge += 2 * reducer.instructions + reducer.state_bytes / (layout.shuffle ? 4.0 : 1.0);
    }
  }
  const double per_thread =
      30 + InstructionCount(operands.constants) +
      steps * (layout.width * per_element + 2 * accesses_per_item + 4.0 / layout.batch) +
      2.0 * layout.shared_steps + layout.Lanes() * per_merge * std::log2(layout.team);
  work.scalar_ops = blocks * layout.threads * per_thread;
  return work;
}

void BindScratch(KernelPlan& kernel, const std::string& name, BufferRole role, Extent words,
                 std::vector<Buffer>& buffers) {
  const int buffer = static_cast<int>(buffers.size());
  buffers.push_back({"row_" + name + std::to_string(buffer), role, DType::kI32, words});
  kernel.bindings.push_back({name, buffer});
}

}  // namespace

KernelPlan PlanKernel(const Problem& problem, const Layout& layout, SweepOrder order,
                      const Target& target, std::vector<Buffer>& buffers) {
  const Operands operands = SeparateOperands(problem);
  const SharedMap shared = MapShared(problem, operands, layout);
  const Extent tiles = layout.Tiles(problem);
  const Extent streamed_steps = layout.StreamedSteps(problem);
  const Extent steps = layout.HeldSteps() + streamed_steps;
  // Peeling takes up to this many items from a row.
  const int64_t fewest_items = layout.Items(problem).least() - layout.peel_alignment / layout.width;
  const bool split = layout.spread == Spread::kSplit;
  const int64_t sure_steps =
      split ? std::max<int64_t>(0, fewest_items / layout.team - (layout.parts - 1) * steps.most())
            : fewest_items / (layout.parts * layout.team);
  const double reach = (static_cast<double>(steps.most()) + 1) * static_cast<double>(layout.parts) *
                       layout.team * layout.width;

  KernelPlan kernel;
  kernel.header = "row/row.cuh";
  kernel.skeleton = "reduce_rows";
  kernel.blocks = tiles == 0 ? Extent(1) : tiles * layout.parts;
  kernel.threads = layout.threads;
  kernel.min_blocks_per_sm = layout.resident_blocks;
  kernel.cluster_blocks = layout.spread == Spread::kCluster ? static_cast<int>(layout.parts) : 1;
  kernel.shared_bytes = shared.end;
  AddParameters(kernel, RowParameters{.kSlabs = problem.extents[kSlab],
                                      .kColumns = problem.extents[kColumn],
                                      .kRuns = problem.extents[kRun],
                                      .kPositions = problem.extents[kPosition],
                                      .kColumnForm = layout.columns,
                                      .kWidth = layout.width,
                                      .kPeel = layout.peel_alignment > 0,
                                      .kBlockThreads = layout.threads,
                                      .kTeam = layout.team,
                                      .kWarpMembers = layout.WarpMembers(),
                                      .kSpread = layout.spread,
                                      .kTiles = tiles,
                                      .kParts = layout.parts,
                                      .kBatch = layout.batch,
                                      .kRegisterSteps = layout.register_steps,
                                      .kSharedSteps = layout.shared_steps,
                                      .kAsyncCopy = layout.async_copy,
                                      .kStreamedSteps = streamed_steps,
                                      .kSureSteps = sure_steps,
                                      .kPassCount = std::ssize(problem.passes),
                                      .kStoresElements = !problem.element_stores.empty(),
                                      .kReverseSweeps = layout.reverse,
                                      .kReverseBlocks = order.backwards,
                                      .kInterleaveRows = layout.interleave,
                                      .kStateBytes = StateBytes(problem),
                                      .kExchangeRows = ExchangeRows(problem, layout),
                                      .kExchangeOffset = shared.exchange,
                                      .kInboxOffset = shared.inbox,
                                      .kHeldOffset = shared.held,
                                      .kHeldEnd = shared.end});
  kernel.types = {
      {"Position",
       reach < std::numeric_limits<uint32_t>::max() ? "unsigned" : "unsigned long long"},
      {"Fetched", DeviceTypes(operands.fetched)},
      {"Terms", DeviceTypes(operands.terms)},
      {"Results", DeviceTypes(problem.results)},
      {"Constants", DeviceTypes(operands.constants)},
      {"Outputs", DeviceTypes(operands.outputs)},
      {"Passes", PassTypes(problem)},
  };
  kernel.functors = Functors(problem, operands, layout, order, ElementAccesses(problem, buffers));
  kernel.work = EstimateWork(problem, operands, layout, target, buffers);

  if (layout.async_copy) kernel.bindings.push_back({"source", operands.fetched[0]->id});
  const Extent words = layout.parts * layout.Teams() * layout.Lanes() * StateBytes(problem) / 4;
  if (layout.spread == Spread::kGrid) {
    BindScratch(kernel, "arrivals", BufferRole::kZeroed, tiles * (2 + 2 * words), buffers);
  } else if (split && !problem.passes.empty()) {
    BindScratch(kernel, "partials", BufferRole::kScratch, tiles * words, buffers);
    BindScratch(kernel, "arrivals", BufferRole::kZeroed, tiles, buffers);
  }
  return kernel;
}

}  // namespace sce::row

// The scheduler of recurrent layers. Its plain kernel gives each sequence one block, which reads
// the weights anew at every step.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/kernels/matmul/tensor_cores.h"
#include "strategy/kernels/recurrence/parameters.cuh"

namespace sce {
namespace recurrence {
namespace {

constexpr struct SequenceTileTechnique : Technique {
  TechniqueParameter rows{this, "rows"};
  TechniqueParameter lanes{this, "lanes"};
} kSequenceTile = {
    {.name = "sequence_tile",
     .group = GeneGroup::kTiling,
     .relieves = Bound::kLatency,
     .summary =
         "Sets the sequences that share each weight, and the lanes that share a unit's sums."}};

constexpr struct SharedStateTechnique : Technique {
  TechniqueParameter blocks{this, "blocks"};
} kSharedState = {{.name = "shared_state",
                   .group = GeneGroup::kWorkDistribution,
                   .relieves = Bound::kLatency,
                   .summary = "Spreads the units over a cluster of `blocks`, which send each other "
                              "the state after every step.",
                   .condition = "clusters",
                   .ptx_evidence = R"(st\.async)"}};

constexpr Technique kHeldWeights = {
    .name = "held_weights",
    .group = GeneGroup::kLoading,
    .relieves = Bound::kMemory,
    .summary = "Keeps the recurrent weights in registers through all steps.",
    .condition = "they fit"};

constexpr int64_t kMostThreads = 512, kMostRows = 8, kMostBlocks = 8;

struct Layout {
  const RecurrenceRegion& layer;
  int64_t blocks, lanes, rows;

  int64_t BlockLanes() const { return CeilDiv(layer.units, blocks) * lanes; }
  int64_t Passes() const { return CeilDiv(BlockLanes(), kMostThreads); }
  int64_t Threads() const { return RoundUp(CeilDiv(BlockLanes(), Passes()), 32); }
  int64_t Pitch() const {
    return RoundUp(std::max(blocks * Passes() * Threads() / lanes, RoundUp(layer.units, 4 * lanes)),
                   4);
  }
  int64_t SharedBytes() const { return 4 * (2 * rows * Pitch() + Passes() * Threads()) + 32; }
  bool CanHoldWeights() const {
    constexpr int64_t kOtherRegisters = 44;
    const int64_t held = layer.Gates() * (RoundUp(layer.units, 4 * lanes) / lanes + rows + 3);
    return Passes() == 1 &&
           held + kOtherRegisters <= std::min<int64_t>(65536 / RoundUp(Threads(), 128), 255);
  }
};

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  return {
      Offer(kSequenceTile,
            {kSequenceTile.rows.Among({1, 2, 4, 8}), kSequenceTile.lanes.Among({2, 4, 8, 16, 32})}),
      OfferIf(context.target.HasClusters(), kSharedState, {kSharedState.blocks.Among({2, 4, 8})}),
      Offer(kHeldWeights)};
}

Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  const auto& layer = std::get<RecurrenceRegion>(context.region);
  GeneReader genes(asked, Techniques(context));
  Layout layout{layer, genes.Get(kSharedState.blocks, 1), genes.Get(kSequenceTile.lanes, 8),
                genes.Get(kSequenceTile.rows, 1)};
  const auto fits = [&] { return layout.SharedBytes() <= context.target.shared_bytes_per_block; };
  while (layout.rows > layout.lanes || (layout.rows > 1 && !fits())) layout.rows /= 2;
  if (!fits())
    return Refusal{RefusalReason::kSharedMemory, "the state does not fit in shared memory"};
  if (genes.Has(kSequenceTile))
    genes.Set(kSequenceTile.rows, layout.rows, "the lanes and shared memory allow no more");
  genes.KeepIf(kHeldWeights, layout.CanHoldWeights(), "they do not fit");

  const int64_t gates = layer.Gates();
  const int width = layer.units % 4 == 0 ? 4 : 1;
  const Extent clusters = layer.directions * CeilDiv(layer.batch, layout.rows);
  const auto weights = static_cast<double>(gates * layer.units * layer.units);
  const auto reads =
      static_cast<double>(genes.Has(kHeldWeights) ? clusters : clusters * layer.steps);
  const double bytes = 4.0 * static_cast<double>(layer.steps * layer.batch * layer.directions *
                                                 layer.units * (gates + 1));
  KernelPlan kernel{
      .header = "recurrence/recurrence.cuh",
      .skeleton = "recurrence::loop_over_time",
      .functors = {{.name = "gates",
                    .extents = {layer.steps, layer.batch, layer.directions, gates, layer.units},
                    .results = {layer.gates}},
                   {.name = "weight",
                    .extents = {layer.directions, gates, layer.units, layer.units},
                    .vector_var = 3,
                    .width = width,
                    .results = {layer.weights}},
                   {.name = "bias",
                    .extents = {layer.directions, gates, layer.units},
                    .results = {layer.bias}},
                   {.name = "initial",
                    .extents = {layer.States(), layer.directions, layer.batch, layer.units},
                    .results = {layer.initial}},
                   {.name = "write",
                    .extents = layer.Written(),
                    .inputs = {DType::kF32},
                    .stores = layer.stores}},
      .blocks = clusters * layout.blocks,
      .threads = static_cast<int>(layout.Threads()),
      .cluster_blocks = static_cast<int>(layout.blocks),
      .shared_bytes = layout.SharedBytes(),
      .work = {
          .dram_bytes = bytes + 4 * weights,
          .l2_bytes = bytes + 4 * weights * reads,
          .scalar_ops = 1.5 * weights * static_cast<double>(clusters * layer.steps * layout.rows),
          .bytes_in_flight_per_thread = 128}};
  AddParameters(kernel, LoopParameters{.kSteps = layer.steps,
                                       .kBatch = layer.batch,
                                       .kDirections = layer.directions,
                                       .kUnits = layer.units,
                                       .kGates = gates,
                                       .kRectifies = layer.cell == Cell::kRelu,
                                       .kBlocks = layout.blocks,
                                       .kThreads = kernel.threads,
                                       .kLanes = layout.lanes,
                                       .kRows = layout.rows,
                                       .kPasses = layout.Passes(),
                                       .kPitch = layout.Pitch(),
                                       .kWidth = width,
                                       .kHoldsWeights = genes.Has(kHeldWeights)});
  RegionPlan plan{.kernels = {std::move(kernel)}};
  genes.Report(plan);
  return plan;
}

// Enough blocks that each has little to do in a step, and enough rows that all run at once.
std::vector<Genes> Seeds(const ScheduleContext& context) {
  constexpr int64_t kWeightsOfABlock = 16384;
  const auto& layer = std::get<RecurrenceRegion>(context.region);
  const auto power = [](int64_t count, int64_t most) {
    return std::min<int64_t>(std::bit_ceil<uint64_t>(count), most);
  };
  const int64_t most_blocks =
      power(CeilDiv(layer.Gates() * layer.units * layer.units, kWeightsOfABlock),
            context.target.HasClusters() ? kMostBlocks : 1);
  std::vector<Genes> seeds;
  const auto add = [&](int64_t blocks, int64_t lanes, int64_t more_rows) {
    // Clusters do not fill every group of multiprocessors.
    const int64_t at_once =
        std::max<int64_t>(context.target.multiprocessors * 7 / 8 / blocks / layer.directions, 1);
    const int64_t rows = power(CeilDiv(layer.batch.hint(), at_once) * more_rows, kMostRows);
    Genes genes = MakeGenes({kSequenceTile.rows(rows), kSequenceTile.lanes(lanes), kHeldWeights});
    if (blocks > 1) SwitchOn(genes, {kSharedState.blocks(blocks)});
    const Resolution resolution = Resolve(context, genes);
    const auto* plan = std::get_if<RegionPlan>(&resolution);
    if (plan != nullptr && std::ranges::count(seeds, plan->realised) == 0)
      seeds.push_back(plan->realised);
  };
  for (const int64_t lanes : {8, 16, 4}) add(most_blocks, lanes, 1);
  add(std::max<int64_t>(most_blocks / 2, 1), 4, 1);
  add(most_blocks, 8, 2);
  if (seeds.empty()) seeds.emplace_back();
  return seeds;
}

}  // namespace
}  // namespace recurrence

Scheduler RecurrenceScheduler() {
  return {recurrence::Techniques, recurrence::Seeds, recurrence::Resolve};
}

}  // namespace sce

// Plans attention_overlapped.cuh.
#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/attention/chunk_scores.h"
#include "strategy/kernels/attention/mapped_operand.h"
#include "strategy/kernels/attention/mask_scan.h"
#include "strategy/kernels/attention/operands.h"
#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {
namespace {

// One or two instructions, each of 64, 80, 96 or 128 columns.
int64_t ValueColumns(int64_t depth) {
  if (depth > 128) return 128 + ValueColumns(depth - 128);
  return depth > 96 ? 128 : std::max<int64_t>(RoundUp(depth, 16), 64);
}

struct OverlappedChoices {
  int consumers;
  int64_t chunk_keys;
  int64_t stages;
  int64_t query_slots = 2;

  int ConsumerRegisters() const { return consumers == 2 ? 232 : 160; }
  bool RegistersSuffice(const AttentionRegion& attention) const {
    const int64_t held = chunk_keys * 3 / 4 + ValueColumns(attention.value_depth) / 2;
    return held <= (consumers == 2 ? 192 : 128);
  }
  int64_t SharedBytes(const AttentionRegion& attention) const {
    const int64_t depth = RoundUp(attention.depth, kPanelSide);
    const int64_t value_depth = RoundUp(attention.value_depth, kPanelSide);
    return 2 * (query_slots * consumers * kPanelSide * depth +
                stages * chunk_keys * (depth + value_depth)) +
           Roles{.consumers = consumers}.FixedSharedBytes();
  }
};

OverlappedChoices ResolveOverlappedChoices(const ScheduleContext& context, GeneReader& genes) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  genes.DropAllBut({kBlockTile, kTensorCores, kOverlapSoftmax, kPingPong, kWgmma, kBulkCopy,
                    kSwizzledPanels, kPersistentTiles, kWarpSpecialization, kMultiStage,
                    kDynamicTiles, kSkipMaskedTiles, kScanMask, kStreamingStores},
                   "overlap_softmax has no use for it");
  for (const Technique& technique : {kWgmma, kBulkCopy, kSwizzledPanels, kPersistentTiles}) {
    genes.Add(technique);
  }
  const auto panels = [&](const TechniqueParameter& side, int least) {
    return std::clamp(genes.Get(side) / static_cast<int>(kPanelSide), least, 3);
  };
  OverlappedChoices choices = {.consumers = panels(kBlockTile.m, 2),
                               .chunk_keys = panels(kBlockTile.n, 1) * kPanelSide,
                               .stages = genes.Get(kMultiStage.stages, 2)};
  const auto shrink = [&] {
    if (choices.chunk_keys > kPanelSide) {
      choices.chunk_keys -= kPanelSide;
    } else {
      choices.consumers = 2;
    }
  };
  const auto fits = [&] {
    return choices.SharedBytes(attention) <= context.target.shared_bytes_per_block;
  };
  while (!choices.RegistersSuffice(attention)) shrink();
  choices.query_slots = 1;
  while (!fits()) choices.stages > 2 ? void(--choices.stages) : shrink();
  choices.query_slots = 2;
  if (!fits()) choices.query_slots = 1;

  constexpr const char* kWhy = "the block's registers and memory need it";
  genes.Set(kBlockTile.m, choices.consumers * kPanelSide, kWhy);
  genes.Set(kBlockTile.n, choices.chunk_keys, kWhy);
  genes.Set(kMultiStage.stages, choices.stages, kWhy);
  // The tile says whether there is a third consumer.
  genes.Set(kWarpSpecialization.consumers, 2, "they take turns");
  genes.Set(kWarpSpecialization.producers, 1, "there is nothing to convert");
  return choices;
}

WorkEstimate OverlappedWork(const ScheduleContext& context, const OverlappedChoices& choices,
                            int64_t chunks) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const double keys =
      static_cast<double>(attention.batch) * static_cast<double>(chunks * choices.chunk_keys);
  const auto depths =
      static_cast<double>(RoundUp(attention.depth, 16) + ValueColumns(attention.value_depth));
  const auto rows = static_cast<double>(choices.consumers * kPanelSide);
  const double stored = BytesStored(context, attention.stores);
  return {.dram_bytes = OperandBytes(attention) + stored,
          .l2_bytes = 2 * keys * depths + stored,
          .scalar_ops = 6 * keys * rows,
          .tensor_flops = 2 * keys * depths * rows,
          .bytes_in_flight_per_thread = 128};
}

}  // namespace

std::optional<Refusal> AddOverlappedAttention(const ScheduleContext& context, GeneReader& genes,
                                              PlanBuilder& builder) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const OverlappedChoices choices = ResolveOverlappedChoices(context, genes);
  const int64_t group = GroupSize(attention);
  std::vector<MappedOperand> operands;
  for (const AttentionOperand& operand :
       {AttentionOperand::Queries(attention), AttentionOperand::Keys(attention),
        AttentionOperand::Values(attention)}) {
    const auto mapped = MapOperand(context, operand, operands.empty() ? 1 : group, builder);
    if (const auto* refusal = std::get_if<Refusal>(&mapped)) return *refusal;
    operands.push_back(std::get<MappedOperand>(mapped));
  }
  const MappedOperand& queries = operands[0];
  const MappedOperand& keys = operands[1];
  const MappedOperand& values = operands[2];

  constexpr int64_t kWordsOfThreeMaps = 96;
  const int64_t tile_queries = choices.consumers * kPanelSide;
  const Extent blocks = Lesser(attention.batch * CeilDiv(attention.queries, tile_queries),
                               context.target.multiprocessors);
  const ContractRegion product = ValueProduct(attention, 0);
  const int width = VectorWidth(product.n);
  KernelPlan kernel{
      .header = "attention/attention_overlapped.cuh",
      .skeleton = "overlapped_attention",
      .functors = {Writer({context, product, 1, product.stores, 0}, width,
                          genes.Has(kStreamingStores)),
                   {.name = "starts",
                    .extents = {attention.batch},
                    .results = {queries.start, keys.start, values.start}}},
      .bindings = {{"query_source", queries.buffer},
                   {"key_source", keys.buffer},
                   {"value_source", values.buffer},
                   {"tensor_maps", builder.AddBuffer("tensor_maps", BufferRole::kScratch,
                                                     DType::kI32, kWordsOfThreeMaps * blocks)}},
      .blocks = blocks,
      .threads = 128 * (choices.consumers + 1),
      .shared_bytes = choices.SharedBytes(attention)};
  if (!attention.total_stores.empty()) {
    kernel.functors.push_back({.name = "write_total",
                               .extents = {attention.batch, attention.queries},
                               .inputs = {DType::kF32},
                               .stores = attention.total_stores});
  }
  AddJobQueue(builder.AddJobCounter(genes), kernel);
  const ScoreTiling tiling = {tile_queries, choices.chunk_keys, genes.Has(kSkipMaskedTiles),
                              genes.Has(kScanMask)};
  const int64_t chunks = AddChunkScores(attention, tiling, kernel);
  if (tiling.scans_mask) AddMaskScan(attention, tiling, builder, kernel);
  AddParameters(kernel, RoleParameters{.kWgmma = true,
                                       .kBulkCopy = true,
                                       .kConsumerGroups = choices.consumers,
                                       .kProducerGroups = 1,
                                       .kConsumerRegisters = choices.ConsumerRegisters(),
                                       .kProducerRegisters = choices.consumers == 2 ? 40 : 32});
  AddParameters(kernel, OverlappedAttentionParameters{
                            .kBatch = attention.batch,
                            .kM = attention.queries,
                            .kN = attention.value_depth,
                            .kDepth = attention.depth,
                            .kValueColumns = ValueColumns(attention.value_depth),
                            .kStages = choices.stages,
                            .kQuerySlots = choices.query_slots,
                            .kQueryStride = queries.row_stride,
                            .kKeyStride = keys.row_stride,
                            .kValueStride = values.row_stride,
                            .kQueryStarts = queries.Starts(),
                            .kKeyStarts = keys.Starts(),
                            .kValueStarts = values.Starts(),
                            .kBandBatches = BandBatches(
                                attention.batch, group,
                                2 * attention.keys * (attention.depth + attention.value_depth),
                                context.target),
                            .kTakesTurns = genes.Has(kPingPong),
                            .kKeepsTotals = !attention.total_stores.empty(),
                            .kStoreWidth = width,
                            .kGridBlocks = blocks,
                            .kSharedBytes = kernel.shared_bytes});
  kernel.work = OverlappedWork(context, choices, chunks);
  builder.plan.kernels.push_back(std::move(kernel));
  return std::nullopt;
}

}  // namespace sce::tensor

#include <algorithm>
#include <bit>
#include <limits>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/attention/parameters.cuh"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/matmul_choices.h"

namespace sce::tensor {
namespace {

struct OnlineChoices {
  TensorMatmulChoices base;  // The tile is queries by the keys of a chunk.
  int64_t slice;             // Of the values' depth.

  // Long sums of split products go through ordinary arithmetic; the kernel that stands by has the
  // looser class.
  bool Flushes() const { return base.format.terms > 1 && !base.only_if_out_of_range; }
  // The producer only copies, so two consumers can have most of its registers.
  bool MovesRegisters() const { return base.roles.wgmma && base.roles.consumers == 2; }
  bool RegistersSuffice() const {
    const int64_t sums = (base.tile_n + slice * (Flushes() ? 2 : 1)) / 2;
    return sums <= (MovesRegisters() || base.roles.consumers == 1 ? 192 : 96);
  }
  int64_t SlotBytes() const { return std::max(base.tile_n, slice) / kPanelSide * kPanelBytes; }
  int64_t ResidentBytes(const AttentionRegion& attention) const {
    const int64_t panels = CeilDiv(attention.depth, kPanelSide) + base.tile_n / kPanelSide;
    return base.roles.consumers * panels * PackedPanelBytes(base.format) +
           base.roles.FixedSharedBytes();
  }
  int64_t SlotsThatFit(const ScheduleContext& context) const {
    return (context.target.shared_bytes_per_block -
            ResidentBytes(std::get<AttentionRegion>(context.region))) /
           SlotBytes();
  }
};

OnlineChoices Smallest(const Target& target, const OperandFormat& format) {
  return {{.format = format,
           .roles = {.wgmma = target.HasWgmma(), .consumers = 1},
           .tile_m = kPanelSide,
           .tile_n = kPanelSide,
           .stages = 2},
          kPanelSide};
}

// For each tile of queries, the first chunk of keys that a mask leaves, and the one after the last.
std::vector<Table> ChunkRanges(const AttentionRegion& attention, const TensorMatmulChoices& choices,
                               int64_t& live_chunks) {
  const int64_t chunks = CeilDiv(attention.keys, choices.tile_n);
  Table first_chunk{"first_chunk", {}};
  Table end_chunk{"end_chunk", {}};
  live_chunks = 0;
  for (int64_t top = 0; top < attention.queries; top += choices.tile_m) {
    // Over a range of coordinates, a mask that never holds folds away.
    const auto masked = [&](int64_t first, int64_t end) {
      const Expr within[] = {Var(0, attention.batch), Var(1, choices.tile_m) + top,
                             Var(2, (end - first) * choices.tile_n) + first * choices.tile_n};
      const Expr score = SubstituteVars(attention.score, within);
      return score->op == Op::kConst && score->real == -std::numeric_limits<double>::infinity();
    };
    const auto longest = [&](int64_t most, auto is_masked) {
      int64_t length = 0;
      for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(most)); step > 0; step /= 2) {
        if (length + step <= most && is_masked(length + step)) length += step;
      }
      return length;
    };
    const int64_t first = longest(chunks, [&](int64_t length) { return masked(0, length); });
    const int64_t end = chunks - longest(chunks - first, [&](int64_t length) {
                          return masked(chunks - length, chunks);
                        });
    first_chunk.values.push_back(static_cast<int32_t>(first));
    end_chunk.values.push_back(static_cast<int32_t>(end));
    live_chunks += end - first;
  }
  return {first_chunk, end_chunk};
}

WorkEstimate OnlineWork(const ScheduleContext& context, const OnlineChoices& choices,
                        int64_t live_chunks) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const TensorMatmulChoices& base = choices.base;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double keys = real(attention.batch * CeilDiv(attention.value_depth, choices.slice)) *
                      real(live_chunks * base.tile_n);
  const double streamed =
      keys * real((RoundUp(attention.depth, kPanelSide) + choices.slice) * base.format.terms);
  const double stored = BytesStored(context, attention.stores);
  const double packed = real(attention.batch * PackedPanelBytes(base.format)) /
                        (kPanelSide * kPanelSide) *
                        real(attention.queries * attention.depth +
                             attention.keys * (attention.depth + attention.value_depth));
  const bool slow_instructions = !base.roles.wgmma && context.target.HasWgmma();
  return {.dram_bytes = packed + stored,
          .l2_bytes = 2 * streamed + stored,
          .scalar_ops = 10 * keys * real(base.tile_m * base.format.terms),
          .tensor_flops = (slow_instructions ? 4 : 2) * streamed * real(base.tile_m),
          .bytes_in_flight_per_thread = 128};
}

void AddOnlineKernels(const ScheduleContext& context, const OnlineChoices& choices,
                      PlanBuilder& builder) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  const TensorMatmulChoices& base = choices.base;
  const ContractRegion scores = ScoreProduct(attention, 0);
  ContractRegion values = ValueProduct(attention, 0);
  values.a = FloatConst(0);
  const MatmulJob second{context, values, 1, values.stores, 0};
  const int64_t query_tiles = CeilDiv(attention.queries, base.tile_m);
  const int64_t chunks = query_tiles * CeilDiv(attention.keys, base.tile_n);
  int64_t live_chunks = chunks;
  std::vector<Table> ranges;
  if (base.skip_masked_tiles) ranges = ChunkRanges(attention, base, live_chunks);
  const bool skips = live_chunks < chunks;
  TensorMatmulChoices first_packed = base;
  TensorMatmulChoices second_packed = base;
  if (skips) {
    // A weight of zero does not hide a NaN among the values, so then no chunk is skipped.
    second_packed.format.check_finite = true;
    second_packed.out_of_range = builder.Flags();
  }
  AddPacking({context, scores, 1, {}, 0}, true, true, first_packed, builder);
  AddPacking(second, false, true, second_packed, builder);

  KernelPlan kernel{.header = "attention/attention_online.cuh",
                    .skeleton = "online_attention",
                    .functors = {Writer(second, VectorWidth(values.n), base.streaming_stores)},
                    .bindings = {{"queries", *first_packed.packed_a},
                                 {"keys", *first_packed.packed_b},
                                 {"values", *second_packed.packed_b}}};
  const bool watches_weights = !attention.has_softmax && base.format.check_range;
  if (skips || watches_weights || base.only_if_out_of_range) {
    kernel.bindings.push_back({"out_of_range", builder.Flags()});
  }
  kernel.tables = std::move(ranges);
  AddSoftmax(attention, base.tile_n, kernel);
  AddJobQueue(base.job_counter, kernel);
  kernel.threads = base.roles.Threads();
  kernel.blocks = attention.batch * query_tiles * CeilDiv(values.n, choices.slice);
  if (base.persistent)
    kernel.blocks = std::min<int64_t>(kernel.blocks, context.target.multiprocessors);
  kernel.shared_bytes = choices.ResidentBytes(attention) + base.stages * choices.SlotBytes();
  const MatmulOperand query(context, scores, true);
  const MatmulOperand key(context, scores, false);
  const MatmulOperand value(context, values, false);
  AddParameters(kernel,
                OnlineAttentionParameters{.kBatch = attention.batch,
                                          .kM = attention.queries,
                                          .kN = attention.value_depth,
                                          .kDepth = attention.depth,
                                          .kSlice = choices.slice,
                                          .kSlots = base.stages,
                                          .kQueryBatches = query.batches,
                                          .kKeyBatches = key.batches,
                                          .kValueBatches = value.batches,
                                          .kQueriesAlongK = query.along_k,
                                          .kKeysAlongK = key.along_k,
                                          .kValuesAlongK = value.along_k,
                                          .kBFloat16 = base.format.bfloat16,
                                          .kTerms = base.format.terms,
                                          .kFlush = choices.Flushes(),
                                          .kSkipMasked = skips,
                                          .kStoreWidth = kernel.functors.front().width,
                                          .kOnlyIfOutOfRange = base.only_if_out_of_range,
                                          .kWgmma = base.roles.wgmma,
                                          .kBulkCopy = base.roles.bulk_copy,
                                          .kConsumerGroups = base.roles.consumers,
                                          .kConsumerRegisters = choices.MovesRegisters() ? 232 : 0,
                                          .kProducerRegisters = choices.MovesRegisters() ? 40 : 0,
                                          .kGridBlocks = kernel.blocks,
                                          .kSharedBytes = kernel.shared_bytes,
                                          .kHasSoftmax = attention.has_softmax,
                                          .kWatchesWeights = watches_weights,
                                          .kWatchesValues = skips});
  if (!base.only_if_out_of_range) kernel.work = OnlineWork(context, choices, live_chunks);
  builder.plan.kernels.push_back(std::move(kernel));
}

OnlineChoices ResolveOnlineChoices(const ScheduleContext& context, GeneReader& genes,
                                   PlanBuilder& builder) {
  const auto& attention = std::get<AttentionRegion>(context.region);
  for (const Technique& technique :
       std::initializer_list<Technique>{kPaddedTiles, kClusterPair, kPrefetchPanels}) {
    genes.Drop(technique, "online_softmax has no use for it");
  }
  for (const Technique& technique : {kPackA, kPackB, kSwizzledPanels}) genes.Add(technique);
  if (!genes.Has(kPersistentTiles)) {
    genes.Drop(kDynamicTiles, "it needs persistent_tiles");
  }
  const auto tile = [&](const TechniqueParameter& side) {
    return genes.Get(side) < 128 ? kPanelSide : 2 * kPanelSide;
  };
  OnlineChoices choices = {
      {.format = ResolveFormat(context, attention.operand_type, genes),
       .roles = {.wgmma = genes.Has(kWgmma),
                 .bulk_copy = genes.Has(kBulkCopy),
                 .consumers = static_cast<int>(tile(kBlockTile.m) / kPanelSide)},
       .tile_n = tile(kBlockTile.n),
       .persistent = genes.Has(kPersistentTiles),
       .streaming_stores = genes.Has(kStreamingStores),
       .skip_masked_tiles = genes.Has(kSkipMaskedTiles),
       .job_counter = builder.AddJobCounter(genes)},
      genes.Get(kOnlineSoftmax.slice, 0)};
  TensorMatmulChoices& base = choices.base;
  while (!choices.RegistersSuffice() || choices.SlotsThatFit(context) < 2) {
    if (base.tile_n > kPanelSide) {
      base.tile_n = kPanelSide;
    } else if (choices.RegistersSuffice() && base.roles.consumers > 1) {
      base.roles.consumers = 1;
    } else {
      choices.slice -= kPanelSide;
    }
  }
  base.tile_m = base.roles.consumers * kPanelSide;
  base.stages = std::min<int64_t>(genes.Get(kMultiStage.stages, 2), choices.SlotsThatFit(context));
  constexpr const char* kWhy = "the block has room for no more";
  genes.Set(kBlockTile.m, base.tile_m, kWhy);
  genes.Set(kBlockTile.n, base.tile_n, kWhy);
  genes.Set(kOnlineSoftmax.slice, choices.slice, kWhy);
  genes.Set(kMultiStage.stages, base.stages, kWhy);
  genes.Set(kWarpSpecialization.consumers, base.roles.consumers, "each takes 64 rows");
  genes.Set(kWarpSpecialization.producers, 1, "there is nothing to convert");
  ResolveRoles(genes, 0);
  if (base.format.check_range) base.out_of_range = builder.Flags();
  return choices;
}

}  // namespace

bool OnlineAttentionFits(const ScheduleContext& context) {
  const DType type = std::get<AttentionRegion>(context.region).operand_type;
  const int terms = type != DType::kF32 ? 1 : context.precision == Precision::kTf32 ? 3 : 6;
  return Smallest(context.target, {.terms = terms}).SlotsThatFit(context) >= 2;
}

void AddOnlineAttention(const ScheduleContext& context, GeneReader& genes, PlanBuilder& builder) {
  const OnlineChoices choices = ResolveOnlineChoices(context, genes, builder);
  AddOnlineKernels(context, choices, builder);
  if (!choices.base.out_of_range) return;
  OnlineChoices wide = Smallest(context.target, {.bfloat16 = true, .terms = 3});
  wide.base.out_of_range = choices.base.out_of_range;
  wide.base.only_if_out_of_range = true;
  AddOnlineKernels(context, wide, builder);
}

}  // namespace sce::tensor

// Plans attention_split.cuh.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "strategy/kernels/attention/attention.h"
#include "strategy/kernels/attention/chunk_scores.h"
#include "strategy/kernels/attention/operands.h"
#include "strategy/kernels/attention/parameters.cuh"

namespace sce::tensor {
namespace {

struct SplitChoices {
  int64_t tile_queries;
  int64_t chunk_keys;
  int64_t stages;
  int64_t splits;
  bool skips_masked;
  bool streaming_stores;

  int64_t RowWarps() const { return tile_queries / 16; }
  int64_t KeyWarps() const { return std::max<int64_t>(4 / RowWarps(), 1); }
  int64_t SharedBytes(const AttentionRegion& attention) const {
    const int64_t columns = RoundUp(attention.value_depth, 16);
    const int64_t slot =
        2 * chunk_keys * (RoundUp(attention.depth, kPanelSide) + RoundUp(columns, kPanelSide));
    return std::max(stages * slot, RowWarps() * KeyWarps() * 16 * 4 * (columns + 10));
  }
  int64_t Registers(const AttentionRegion& attention) const {
    return attention.depth / 4 + attention.value_depth / 2 + chunk_keys / KeyWarps() * 3 / 4;
  }
};

SplitChoices ResolveSplitChoices(const ScheduleContext& context, const AttentionRegion& attention,
                                 GeneReader& genes) {
  constexpr int64_t kMostRegisters = 216;
  genes.DropAllBut({kBlockTile, kTensorCores, kSplitKeys, kGroupedHeads, kMultiStage, kAsyncCopy,
                    kSkipMaskedTiles, kStreamingStores},
                   "split_keys has no use for it");
  const auto side = [&](const TechniqueParameter& parameter) {
    return std::min<int64_t>(std::bit_floor<unsigned>(genes.Get(parameter)), 128);
  };
  SplitChoices choices = {.tile_queries = side(kBlockTile.m),
                          .chunk_keys = side(kBlockTile.n),
                          .stages = genes.Get(kMultiStage.stages, 2),
                          .splits = genes.Get(kSplitKeys.ways),
                          .skips_masked = genes.Has(kSkipMaskedTiles),
                          .streaming_stores = genes.Has(kStreamingStores)};
  const auto fewest_keys = [&] { return std::max<int64_t>(16 * choices.KeyWarps(), 32); };
  choices.chunk_keys = std::max(choices.chunk_keys, fewest_keys());
  while (choices.Registers(attention) > kMostRegisters && choices.chunk_keys > fewest_keys()) {
    choices.chunk_keys /= 2;
  }
  while (choices.SharedBytes(attention) > context.target.shared_bytes_per_block) {
    if (choices.stages > 2) {
      --choices.stages;
    } else if (choices.chunk_keys > fewest_keys()) {
      choices.chunk_keys /= 2;
    } else {
      choices.tile_queries = choices.tile_queries == 16 ? 32 : 64;
    }
  }
  constexpr const char* kWhy = "the block's warps and memory need it";
  genes.Set(kBlockTile.m, choices.tile_queries, kWhy);
  genes.Set(kBlockTile.n, choices.chunk_keys, kWhy);
  genes.Set(kMultiStage.stages, choices.stages, kWhy);
  return choices;
}

// Returns where the operand is copied from, unless its values are computed.
std::optional<RowSource> AddKeyRows(const ScheduleContext& context, const AttentionOperand& operand,
                                    const std::string& name, KernelPlan& kernel) {
  std::optional<RowSource> source = operand.Source(context);
  if (source) {
    kernel.bindings.push_back({name + "_source", source->buffer});
    kernel.functors.push_back({.name = name + "_start",
                               .extents = {operand.batch, operand.rows},
                               .results = {source->start}});
  } else {
    kernel.functors.push_back({.name = "read_" + name,
                               .extents = operand.extents(),
                               .vector_var = 2,
                               .width = operand.depth % 8 == 0 ? 8 : 1,
                               .results = {operand.value}});
  }
  return source;
}

class SplitPlanner {
 public:
  SplitPlanner(const ScheduleContext& context, const AttentionRegion& attention,
               const SplitChoices& choices, PlanBuilder& builder)
      : context_(context), attention_(attention), choices_(choices) {
    if (choices.splits == 1) return;
    const Extent shares = attention.batch * attention.queries * choices.splits;
    const auto add = [&](const char* name, Extent floats) {
      shares_.push_back({name, builder.AddBuffer(name, BufferRole::kScratch, DType::kF32, floats)});
      share_bytes_ += 4 * static_cast<double>(floats);
    };
    add("shares", shares * attention.value_depth);
    add("summaries", shares * 2);
  }

  KernelPlan MainKernel() const {
    KernelPlan kernel = Start("attention/attention_split.cuh", "split_attention", shares_.empty());
    kernel.threads = static_cast<int>(32 * choices_.RowWarps() * choices_.KeyWarps());
    kernel.blocks =
        attention_.batch * CeilDiv(attention_.queries, choices_.tile_queries) * choices_.splits;
    kernel.shared_bytes = choices_.SharedBytes(attention_);
    kernel.functors.push_back({.name = "read_query",
                               .extents = AttentionOperand::Queries(attention_).extents(),
                               .vector_var = 2,
                               .width = attention_.depth % 2 == 0 ? 2 : 1,
                               .results = {attention_.query}});

    // The scan of the mask checks the indices of rows that are copied, and so meets them all.
    Expr in_range = IntConst(1, DType::kBool);
    bool skips = choices_.skips_masked;
    const auto add_rows = [&](const AttentionOperand& operand, const char* name) {
      const std::optional<RowSource> source = AddKeyRows(context_, operand, name, kernel);
      if (source) in_range = Binary(Op::kAnd, in_range, source->in_range);
      if (!source && !IndexChecksOf(operand.value).empty()) skips = false;
      return source.has_value();
    };
    const bool copies_keys = add_rows(AttentionOperand::Keys(attention_), "key");
    const bool copies_values = add_rows(AttentionOperand::Values(attention_), "value");
    const bool checks = in_range->op != Op::kConst;
    const AttentionMask mask(attention_);
    const bool scans = checks || (skips && mask.by_data->uses_data);
    const Expr visible = skips ? mask.Visible() : IntConst(1, DType::kBool);
    if (scans) {
      const Expr by_key[] = {Var(0, attention_.batch), Var(2, attention_.keys)};
      kernel.functors.push_back(
          {.name = "visible",
           .extents = {attention_.batch, attention_.queries, attention_.keys},
           .results = {CheckIndex(SubstituteVars(in_range, by_key), visible)}});
    }
    const int64_t chunks = AddChunkScores(
        attention_, {choices_.tile_queries, choices_.chunk_keys, skips && !checks}, kernel);
    AddParameters(kernel, SplitAttentionParameters{
                              .kDepth = attention_.depth,
                              .kRowWarps = choices_.RowWarps(),
                              .kKeyWarps = choices_.KeyWarps(),
                              .kStages = choices_.stages,
                              .kCopiesKeys = copies_keys,
                              .kCopiesValues = copies_values,
                              .kScansMask = scans,
                              .kMaskRows = UsesVar(visible, 1) ? attention_.queries : Extent(1),
                              .kSharedBytes = kernel.shared_bytes});
    kernel.work = Work(chunks, kernel.threads);
    return kernel;
  }

  KernelPlan MergeKernel() const {
    constexpr int64_t kSharesPerLane = 8;
    KernelPlan kernel = Start("attention/partial_rows.cuh", "merge_attention", true);
    AddScoreScale(attention_, choices_.chunk_keys, kernel);
    const int64_t lanes =
        std::min<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(choices_.splits, kSharesPerLane)), 32);
    const Extent pieces = attention_.batch * attention_.queries * attention_.value_depth /
                          VectorWidth(attention_.value_depth);
    kernel.threads = 128;
    kernel.blocks = CeilDiv(pieces * lanes, kernel.threads);
    AddParameters(kernel, MergeParameters{.kThreads = kernel.threads, .kMergeLanes = lanes});
    const double stored = BytesStored(context_, attention_.stores);
    kernel.work = {.dram_bytes = stored,
                   .l2_bytes = share_bytes_ + stored,
                   .scalar_ops = share_bytes_,
                   .bytes_in_flight_per_thread = 128};
    return kernel;
  }

 private:
  KernelPlan Start(const char* header, const char* skeleton, bool writes) const {
    KernelPlan kernel{.header = header, .skeleton = skeleton, .bindings = shares_};
    const int width = VectorWidth(attention_.value_depth);
    if (writes) {
      const ContractRegion product = ValueProduct(attention_, 0);
      kernel.functors.push_back(
          Writer({context_, product, 1, product.stores, 0}, width, choices_.streaming_stores));
    }
    AddParameters(kernel, ShareParameters{.kBatch = attention_.batch,
                                          .kValueDepth = attention_.value_depth,
                                          .kSplits = choices_.splits,
                                          .kStoreWidth = width});
    return kernel;
  }

  WorkEstimate Work(int64_t chunks, int threads) const {
    const auto real = [](Extent count) { return static_cast<double>(count); };
    const double depths = real(attention_.depth + attention_.value_depth);
    const double keys = real(attention_.batch) * real(chunks * choices_.chunk_keys);
    const double rows =
        real(std::min(choices_.tile_queries, RoundUp(attention_.queries.hint(), 16)));
    const double stored = BytesStored(context_, attention_.stores);
    return {.dram_bytes = OperandBytes(attention_) + stored,
            .l2_bytes = 2 * keys * depths + share_bytes_ + stored,
            .scalar_ops = keys * (8 * rows + depths / 2),
            .tensor_flops = (context_.target.HasWgmma() ? 4 : 2) * keys * depths * rows,
            .bytes_in_flight_per_thread =
                2 * depths * real((choices_.stages - 1) * choices_.chunk_keys) / threads};
  }

  const ScheduleContext& context_;
  const AttentionRegion& attention_;
  SplitChoices choices_;
  std::vector<BufferBinding> shares_;
  double share_bytes_ = 0;
};

}  // namespace

void AddSplitAttention(const ScheduleContext& context, GeneReader& genes, PlanBuilder& builder) {
  const auto& given = std::get<AttentionRegion>(context.region);
  const AttentionRegion attention = genes.Has(kGroupedHeads) ? WithGroupsAsRows(given) : given;
  const SplitChoices choices = ResolveSplitChoices(context, attention, genes);
  const bool copies = AttentionOperand::Keys(attention).Source(context) ||
                      AttentionOperand::Values(attention).Source(context);
  if (copies) {
    genes.Add(kAsyncCopy);
  } else {
    genes.Drop(kAsyncCopy, "keys and values are computed");
  }
  const SplitPlanner planner(context, attention, choices, builder);
  builder.plan.kernels.push_back(planner.MainKernel());
  if (choices.splits > 1) builder.plan.kernels.push_back(planner.MergeKernel());
}

}  // namespace sce::tensor

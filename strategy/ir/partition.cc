#include "strategy/ir/partition.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/hash.h"
#include "strategy/ir/exponentials.h"
#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/frozen/freeze.h"
#include "strategy/ir/fusion/attention.h"
#include "strategy/ir/fusion/channel_rows.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/ir/fusion/depthwise.h"
#include "strategy/ir/fusion/gradients.h"
#include "strategy/ir/fusion/grouping.h"
#include "strategy/ir/fusion/layout.h"
#include "strategy/ir/fusion/siblings.h"
#include "strategy/ir/graph_json.h"
#include "strategy/ir/lowering/lower.h"
#include "strategy/ir/rounding.h"

namespace sce {
namespace lowering {
namespace {

// Numbers the buffers as program.h says, giving intermediates theirs on first use.
class BufferTable {
 public:
  BufferTable(const Graph& graph, const Pipeline& pipeline) : stages_(pipeline.stages) {
    for (int id = 0; id < std::ssize(graph.inputs); ++id) {
      Add(id, InputName(graph.inputs[id], id), BufferRole::kInput);
    }
    for (size_t i = 0; i < pipeline.outputs.size(); ++i) {
      Add(pipeline.outputs[i], fmt::format("output{}", i), BufferRole::kOutput);
      const TensorType& layout = stages_[pipeline.outputs[i]].layout;
      if (IsRowMajor(layout)) continue;
      buffers_.back().shape = layout.shape;
      buffers_.back().strides = layout.strides;
    }
  }

  int BufferOf(int stage, bool returned = false) {
    if (!numbers_.contains(stage)) {
      BufferRole role = returned ? BufferRole::kReturned : BufferRole::kScratch;
      if (stages_[stage].kind == StageKind::kFolded) role = BufferRole::kZeroed;
      Add(stage, fmt::format("temporary{}", temporaries_++), role);
    }
    return numbers_[stage];
  }

  bool Has(int stage) const { return numbers_.contains(stage); }
  const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  // The number at the end keeps it apart from keywords and from every other name.
  static std::string InputName(const GraphInput& input, int id) {
    constexpr size_t kLongest = 40;
    if (input.kind == InputKind::kUser) return fmt::format("input{}", id);
    std::string name;
    for (const unsigned char letter : input.name.substr(0, kLongest) + '.') {
      if (letter < 0x80 && (name.empty() ? std::isalpha(letter) : std::isalnum(letter)) != 0) {
        name += static_cast<char>(std::tolower(letter));
      } else if (!name.empty() && name.back() != '_') {
        name += '_';
      }
    }
    return fmt::format("{}{}", name.empty() ? "state_" : name, id);
  }

  void Add(int stage, std::string name, BufferRole role) {
    const TensorType& layout = stages_[stage].layout;
    numbers_[stage] = static_cast<int>(buffers_.size());
    buffers_.push_back(
        {std::move(name), role, layout.type, layout.StorageElements(), stages_[stage].overwrites});
  }

  const std::vector<Stage>& stages_;
  std::vector<Buffer> buffers_;
  std::map<int, int> numbers_;
  int temporaries_ = 0;
};

FallbackRegion DescribeFallback(const Graph& graph, const Stage& call, const Pipeline& pipeline,
                                BufferTable& table) {
  // Only then is the operator known to give new tensors, which need no copy.
  const bool allocates = call.delegated && !call.constant;
  const Operation& operation = graph.operations[call.operation];
  std::map<int, BufferView> views;
  std::set<int> reads;
  for (const auto& [tensor, stage] : call.operands) {
    const bool traced = call.traced_operands.contains(tensor);
    views[tensor] = {table.BufferOf(stage),
                     traced ? graph.tensors[tensor] : pipeline.stages[stage].layout};
    reads.insert(views[tensor].buffer);
  }
  std::set<int> writes;
  for (const int tensor : operation.results) {
    const int stage = tensor < 0 ? -1 : pipeline.stage_of_tensor[tensor];
    if (stage < 0) continue;
    views[tensor] = {table.BufferOf(stage, allocates), pipeline.stages[stage].layout};
    writes.insert(views[tensor].buffer);
  }
  FallbackRegion region{
      operation.op, "", {reads.begin(), reads.end()}, {writes.begin(), writes.end()}};
  region.call_json = FallbackCallJson(operation, views, allocates, region.formulas);
  return region;
}

// The stage in whose buffer this one's elements lie, or -1. A convolution with no epilogue is
// stored in a shape of its own. Its rounding must be checked apart from a norm, which can magnify
// it.
int HolderOf(int stage, const Pipeline& pipeline, const BufferTable& table) {
  if (stage < 0 || table.Has(stage)) return stage;
  const int source = pipeline.stages[stage].reshapes;
  const bool is_convolution = source >= 0 && table.Has(source) &&
                              pipeline.stages[source].AnchorAs<ConvRegion>() != nullptr &&
                              pipeline.stages[source].layout.type == DType::kF32;
  return is_convolution ? source : -1;
}

std::vector<Checkpoint> CheckpointsOf(const Graph& graph, const Pipeline& pipeline,
                                      const PartitionOptions& cut, BufferTable& table) {
  std::vector<Checkpoint> checkpoints;
  for (const auto& [tensor, call] : graph.calls) {
    const int id = HolderOf(pipeline.stage_of_tensor[tensor], pipeline, table);
    if (id < 0) continue;
    const Stage& stage = pipeline.stages[id];
    // A sum that an epilogue takes may be stored as a mean.
    const bool may_be_folded = cut.fold_norms && stage.AnchorAs<RowRegion>() != nullptr;
    if (may_be_folded || stage.kind == StageKind::kInput || stage.kind == StageKind::kFolded ||
        stage.layout.offset != 0) {
      continue;
    }
    checkpoints.push_back({call, table.BufferOf(id), stage.layout});
  }
  return checkpoints;
}

// A region uses a 16-bit value before it rounds it. If that may reach a float32 buffer that is no
// checkpoint, later values do not follow from the rounded one, so it cannot be one either.
void DropBypassedCheckpoints(Program& program) {
  std::set<int> listed, bypassed;
  for (const Checkpoint& checkpoint : program.checkpoints) listed.insert(checkpoint.buffer);
  const auto is_hidden = [&](int id) {
    return program.buffers[id].type == DType::kF32 && !listed.contains(id);
  };
  for (const Region& region : program.regions) {
    const std::vector<int> written = BuffersWritten(region);
    if (!std::holds_alternative<FallbackRegion>(region) && std::ranges::any_of(written, is_hidden))
      bypassed.insert(written.begin(), written.end());
  }
  std::erase_if(program.checkpoints, [&](const Checkpoint& checkpoint) {
    return SizeOf(checkpoint.layout.type) == 2 && bypassed.contains(checkpoint.buffer);
  });
}

std::vector<Group> CanonicalGroups(Pipeline& pipeline, const std::vector<Placement>& placements,
                                   PartitionOptions& options) {
  std::vector<Group> groups = GroupStages(pipeline, placements, options);
  std::set<int> kept(pipeline.outputs.begin(), pipeline.outputs.end());
  for (Group& group : groups) {
    if (std::holds_alternative<FallbackRegion>(group.region)) {
      for (const int stage : ProducersOf(pipeline.stages[group.stage])) kept.insert(stage);
    } else {
      Canonicalize(group.region);
    }
  }
  if (options.fuse_attention) FuseAttention(groups, kept);
  options.chain_products = options.chain_products && ChainProducts(groups, kept);
  options.fold_channel_rows = options.fold_channel_rows && FuseChannelRows(groups, kept);
  options.fold_depthwise =
      options.fold_depthwise && FuseDepthwise(groups, kept, [&](int stage) {
        return options.At(&PartitionOptions::fold_depthwise, pipeline.AnchorOf(stage));
      });
  const bool is_frozen = std::ranges::any_of(pipeline.stages, &Stage::constant);
  if (options.fuse_reductions && !is_frozen) JoinGradients(groups);
  for (Group& group : groups) MergeBatchesIntoRows(group.region);
  options.join_siblings = options.join_siblings && JoinSiblings(groups, kept, pipeline.stages);
  return groups;
}

}  // namespace
}  // namespace lowering

Program Partition(const Graph& given, const PartitionOptions& asked) {
  PartitionOptions options = asked;
  if (!given.ranges.symbols.empty()) {  // These take only constant sizes.
    options.reorder_sums = options.fold_norms = options.fold_pools = options.fold_reductions =
        false;
    options.fold_channel_rows = options.join_projections = false;
  }
  const std::optional<Graph> joined =
      options.join_projections ? WithProjectionsJoined(given) : std::nullopt;
  const Graph& graph = joined ? *joined : given;
  lowering::Pipeline pipeline = lowering::Lower(graph, options);
  std::vector<lowering::Placement> placements = PlaceStages(pipeline, options);
  KeepConstantStages(graph, pipeline, placements);
  Program program{.cut = options, .sizes = given.ranges.sizes};
  program.cut.join_projections = joined.has_value();
  program.cut.reorder_sums = !pipeline.bypassed.empty();
  // Beside its contraction a reordered sum saves nothing, and rounds otherwise than the results
  // that a norm then takes it from.
  for (const int stage : pipeline.bypassed) {
    if (placements[stage] == lowering::Placement::kUnused) continue;
    program.cut.reorder_sums = false;
    return Partition(given, program.cut);
  }
  program.cut.channels_last =
      options.channels_last && PutChannelsLast(pipeline, placements, options);
  KeepChannelsLast(graph, pipeline, placements);
  InlineStages(pipeline, placements);
  lowering::BufferTable table(graph, pipeline);
  std::set<int> in_pytorch;
  for (lowering::Group& group : lowering::CanonicalGroups(pipeline, placements, program.cut)) {
    const lowering::Stage& first = pipeline.stages[group.stage];
    program.lines.push_back(first.operation < 0 ? 0 : graph.operations[first.operation].line);
    const int anchor = program.anchors.emplace_back(pipeline.AnchorOf(group.stage));
    if (std::holds_alternative<FallbackRegion>(group.region)) {
      if (first.delegated) in_pytorch.insert(anchor);
      group.region = DescribeFallback(graph, first, pipeline, table);
    } else {
      DropIdleRoundings(group.region,
                        [&](int stage) { return pipeline.stages[stage].layout.type; });
      lowering::RenumberBuffers(group.region, [&](int stage) { return table.BufferOf(stage); });
    }
    program.regions.push_back(std::move(group.region));
  }
  program.cut.in_pytorch = in_pytorch;
  program.buffers = table.buffers();
  program.checkpoints = CheckpointsOf(graph, pipeline, program.cut, table);
  lowering::DropBypassedCheckpoints(program);
  program.cut.channels_last_results = std::ranges::any_of(
      program.buffers, [](const Buffer& buffer) { return !buffer.strides.empty(); });
  lowering::MarkConstantBuffers(graph, program);
  MarkExponentialInputs(program);
  for (size_t i = 0; i < program.regions.size(); ++i) {
    if (IsConstant(program.regions[i], program.buffers)) program.anchors[i] = -1;
  }
  return program;
}

RegionAlone::RegionAlone(const Program& whole, size_t region)
    : program{.regions = {whole.regions[region]}} {
  const std::vector<int> written = BuffersWritten(program.regions[0]);
  const auto renumbered = [&](int id) {
    const auto number = static_cast<int>(std::ranges::find(buffers, id) - buffers.begin());
    if (number < std::ssize(buffers)) return number;
    const bool writes = std::ranges::binary_search(written, id);
    buffers.push_back(id);
    program.buffers.push_back({fmt::format("{}{}", writes ? "output" : "input", number),
                               writes ? BufferRole::kOutput : BufferRole::kInput,
                               whole.buffers[id].type, whole.buffers[id].elements});
    return number;
  };
  lowering::RenumberBuffers(program.regions[0], renumbered);
  if (auto* step = std::get_if<FallbackRegion>(program.regions.data())) {
    std::vector<int> numbers(whole.buffers.size());
    for (std::vector<int>* ids : {&step->reads, &step->writes}) {
      for (int& id : *ids) {
        numbers[id] = renumbered(id);
        id = numbers[id];
      }
    }
    step->call_json = RenumberedCall(step->call_json, numbers);
  }
}

std::vector<uint64_t> RegionKeys(const Program& program) {
  std::vector<uint64_t> keys;
  for (const Region& region : program.regions) {
    Program alone = RegionAlone(program, keys.size()).program;
    for (Buffer& buffer : alone.buffers) buffer = {.type = buffer.type};
    // An expression's text can be exponentially longer than the expression.
    lowering::TransformExpressions(alone.regions[0], [](const Expr& expr) {
      return IntConst(static_cast<int64_t>(expr->hash), DType::kI64);
    });
    const auto* step = std::get_if<FallbackRegion>(alone.regions.data());
    keys.push_back(StableHash(ToString(alone) + (step != nullptr ? step->call_json : "") +
                              (IsConstant(region, program.buffers) ? "once" : "")));
  }
  return keys;
}

std::vector<std::string> FallbackOps(const Program& program) {
  std::vector<std::string> ops;
  for (const Region& region : program.regions) {
    const auto* fallback = std::get_if<FallbackRegion>(&region);
    if (fallback != nullptr && std::ranges::count(ops, fallback->op) == 0)
      ops.push_back(fallback->op);
  }
  return ops;
}

}  // namespace sce

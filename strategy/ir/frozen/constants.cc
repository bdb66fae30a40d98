#include "strategy/ir/frozen/constants.h"

#include <algorithm>
#include <set>
#include <utility>

#include "strategy/ir/binding.h"

namespace sce {

std::vector<bool> ConstantTensors(const Graph& graph) {
  std::vector<bool> constant(graph.tensors.size());
  if (!graph.HasFrozenWeights()) return constant;
  for (const GraphInput& input : graph.inputs) constant[input.tensor] = input.frozen;
  for (const Operation& operation : graph.operations) {
    const bool known =
        !BaseNameOf(operation).starts_with("rand") &&
        std::ranges::all_of(OperandsOf(operation), [&](int operand) { return constant[operand]; });
    for (const int result : operation.results) {
      if (result >= 0) constant[result] = known;
    }
  }
  return constant;
}

bool IsConstant(const Expr& expr, std::span<const Buffer> buffers) {
  const std::vector<Expr> loads = Collect(expr, Op::kLoad);
  return !loads.empty() && expr->symbols == 0 && std::ranges::all_of(loads, [&](const Expr& load) {
    return load->id < std::ssize(buffers) && buffers[load->id].constant;
  });
}

bool IsConstant(const Region& region, std::span<const Buffer> buffers) {
  return std::ranges::any_of(BuffersWritten(region), [&](int id) { return buffers[id].constant; });
}

namespace lowering {
namespace constants {
namespace {

bool Varies(const Stage& stage) {
  return stage.Elements().varies() || (stage.value && stage.value->symbols != 0) ||
         (stage.anchor && sce::Varies(*stage.anchor));
}

int64_t BytesOf(const Stage& stage) { return stage.Elements().hint() * SizeOf(stage.layout.type); }

// Of the buffers that the stage reads once all that is inlined is written into it.
int64_t BytesBehind(int id, const Pipeline& pipeline, const std::vector<Placement>& placements) {
  int64_t bytes = 0;
  std::set<int> seen;
  for (std::vector<int> pending = {id}; !pending.empty();) {
    const std::vector<int> producers = ProducersOf(pipeline.stages[pending.back()]);
    pending.pop_back();
    for (const int producer : producers) {
      if (!seen.insert(producer).second) continue;
      if (placements[producer] == Placement::kInlined) {
        pending.push_back(producer);
      } else {
        bytes += BytesOf(pipeline.stages[producer]);
      }
    }
  }
  return bytes;
}

}  // namespace
}  // namespace constants

void KeepConstantStages(const Graph& graph, Pipeline& pipeline,
                        std::vector<Placement>& placements) {
  if (!graph.HasFrozenWeights()) return;
  std::vector<Stage>& stages = pipeline.stages;
  for (int id = 0; id < std::ssize(stages); ++id) {
    const auto is_constant = [&](int producer) { return stages[producer].constant; };
    stages[id].constant = stages[id].kind == StageKind::kInput
                              ? graph.inputs[id].frozen
                              : std::ranges::count(pipeline.outputs, id) == 0 &&
                                    !constants::Varies(stages[id]) &&
                                    std::ranges::all_of(ProducersOf(stages[id]), is_constant);
  }
  std::vector<bool> read_in_a_call(stages.size());
  for (auto id = static_cast<int>(stages.size()); id-- > 0;) {
    const Stage& stage = stages[id];
    if (placements[id] == Placement::kUnused) continue;
    if (stage.constant) {
      if (!read_in_a_call[id] || placements[id] != Placement::kInlined) continue;
      const bool computes = stage.kind == StageKind::kPointwise || !stage.pieces.empty();
      // Room for a missing bias beside those that it is joined to.
      constexpr int64_t kSmallBytes = 1 << 17;
      const int64_t behind = constants::BytesBehind(id, pipeline, placements);
      const int64_t room = stage.pieces.empty() ? behind : std::max(behind, kSmallBytes);
      if (computes && behind > 0 && constants::BytesOf(stage) <= room) {
        placements[id] = Placement::kStored;
        continue;
      }
    }
    for (const int producer : ProducersOf(stage)) read_in_a_call[producer] = true;
  }
}

void MarkConstantBuffers(const Graph& graph, Program& program) {
  if (!graph.HasFrozenWeights()) return;
  std::vector<Buffer>& buffers = program.buffers;
  for (size_t id = 0; id < buffers.size(); ++id) {
    buffers[id].constant = id < graph.inputs.size() ? graph.inputs[id].frozen
                                                    : buffers[id].role != BufferRole::kOutput;
  }
  // A buffer may have several writers, as a concatenation has, so one pass is not enough.
  const auto is_constant = [&](int id) { return buffers[id].constant; };
  for (bool changed = true; changed;) {
    changed = false;
    for (const Region& region : program.regions) {
      const std::vector<int> written = BuffersWritten(region);
      if (std::ranges::all_of(written, is_constant) && !Varies(region) &&
          std::ranges::all_of(BuffersRead(region), is_constant)) {
        continue;
      }
      for (const int id : written) changed |= std::exchange(buffers[id].constant, false);
    }
  }
  for (Buffer& buffer : buffers) {
    if (buffer.constant && buffer.role == BufferRole::kZeroed) buffer.role = BufferRole::kPrepared;
  }
}

}  // namespace lowering
}  // namespace sce

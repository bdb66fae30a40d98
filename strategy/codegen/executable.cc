#include "strategy/codegen/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/program.h"
#include "strategy/ir/binding.h"

namespace sce {
namespace {

constexpr int64_t kBufferAlignmentBytes = 256;
// In the order of BufferRole.
constexpr std::array<std::string_view, 6> kRoleNames = {"input",  "output",   "scratch",
                                                        "zeroed", "prepared", "returned"};

template <typename Field, typename Values>
void Fill(Field* field, const Values& values) {
  field->Assign(values.begin(), values.end());
}

// Writes sizes as the program's fields hold them.
class SizeWriter {
 public:
  explicit SizeWriter(pb::Program& program) : program_(program) {}

  int64_t operator()(Extent size) {
    if (!size.varies()) return size.hint();
    const auto [place, is_new] = places_.try_emplace(size.hash(), program_.formulas_size());
    if (is_new) program_.add_formulas(size.Spelled());
    return -1 - place->second;
  }

  template <typename Field>
  void Fill(Field* field, const Shape& sizes) {
    field->Clear();
    for (const Extent size : sizes) field->Add((*this)(size));
  }

  void Describe(const Shape& shape, const Shape& strides, pb::Program::Tensor& tensor) {
    Fill(tensor.mutable_shape(), shape);
    Fill(tensor.mutable_strides(), strides);
  }

 private:
  pb::Program& program_;
  std::map<uint64_t, int> places_;
};

void AddStep(const Step& step, SizeWriter& size, pb::Program& program) {
  if (const auto* fallback = std::get_if<FallbackRegion>(&step)) {
    pb::Program::Fallback& written = *program.add_steps()->mutable_fallback();
    written.set_op(fallback->op);
    written.set_call(fallback->call_json);
    Fill(written.mutable_reads(), fallback->reads);
    Fill(written.mutable_writes(), fallback->writes);
    return;
  }
  const auto& launch = std::get<Launch>(step);
  pb::Program::Launch& written = *program.add_steps()->mutable_launch();
  if (!launch.binary.empty()) written.set_binary(absolute(launch.binary).string());
  written.set_entry(launch.entry);
  Fill(written.mutable_buffers(), launch.buffers);
  written.set_blocks(size(launch.blocks));
  size.Fill(written.mutable_sizes(), launch.sizes);
  written.set_threads(launch.threads);
  written.set_cluster_blocks(launch.cluster_blocks);
  written.set_shared_bytes(static_cast<int32_t>(launch.shared_bytes));
  written.set_overlaps(launch.overlaps);
}

int Declared(int buffer, const pb::Program& program) {
  if (buffer >= 0 && buffer < program.buffers_size()) return buffer;
  throw InputError(fmt::format("the program uses buffer {}, which is not declared", buffer));
}

Step StepOf(const pb::Program::Step& step, const pb::Program& program) {
  const auto declared = [&](const auto& buffers) {
    std::vector<int> ids;
    for (const int buffer : buffers) ids.push_back(Declared(buffer, program));
    return ids;
  };
  if (step.has_fallback()) {
    const pb::Program::Fallback& call = step.fallback();
    return FallbackRegion{call.op(), call.call(), declared(call.reads()), declared(call.writes())};
  }
  const pb::Program::Launch& launch = step.launch();
  return Launch{.binary = launch.binary(),
                .entry = launch.entry(),
                .buffers = declared(launch.buffers()),
                .blocks = launch.blocks(),
                .threads = launch.threads(),
                .cluster_blocks = launch.cluster_blocks(),
                .shared_bytes = launch.shared_bytes(),
                .overlaps = launch.overlaps(),
                .sizes = {launch.sizes().begin(), launch.sizes().end()}};
}

Buffer BufferOf(const pb::Program::Buffer& buffer, const pb::Program& program) {
  const auto* role = std::ranges::find(kRoleNames, buffer.role());
  const std::optional<DType> type = ParseDType(buffer.type());
  if (role == kRoleNames.end() || !type) {
    throw InputError(fmt::format("buffer {} has an unknown role or type", buffer.name()));
  }
  return {buffer.name(),
          static_cast<BufferRole>(role - kRoleNames.begin()),
          *type,
          buffer.elements(),
          buffer.has_overwrites() ? Declared(buffer.overwrites(), program) : -1,
          buffer.frozen(),
          {buffer.tensor().shape().begin(), buffer.tensor().shape().end()},
          {buffer.tensor().strides().begin(), buffer.tensor().strides().end()}};
}

void Write(const Executable& executable, SizeWriter& size, pb::Program& program) {
  const Arenas arenas(executable.buffers);
  for (const Buffer& buffer : executable.buffers) {
    const Extent offset_bytes = arenas.offsets_bytes[program.buffers_size()];
    pb::Program::Buffer& written = *program.add_buffers();
    written.set_name(buffer.name);
    written.set_role(std::string(kRoleNames.at(static_cast<size_t>(buffer.role))));
    written.set_type(std::string(NameOf(buffer.type == DType::kIndex ? DType::kI64 : buffer.type)));
    written.set_elements(size(buffer.elements));
    if (buffer.elements.varies())
      written.set_size_bytes(size(buffer.elements * SizeOf(buffer.type)));
    written.set_arena_offset_bytes(size(offset_bytes));
    if (buffer.overwrites >= 0) written.set_overwrites(buffer.overwrites);
    if (buffer.role == BufferRole::kInput) written.set_frozen(buffer.constant);
    if (!buffer.strides.empty())
      size.Describe(buffer.shape, buffer.strides, *written.mutable_tensor());
  }
  program.set_arena_bytes(size(arenas.scratch_bytes));
  program.set_prepared_bytes(arenas.prepared_bytes);
  program.set_preparing_steps(static_cast<int32_t>(executable.preparing_steps));
  program.set_checks_indices(executable.checks_indices);
  for (const Step& step : executable.steps) AddStep(step, size, program);
}

}  // namespace

Arenas::Arenas(const std::vector<Buffer>& buffers) {
  for (const Buffer& buffer : buffers) {
    const bool is_scratch =
        buffer.role == BufferRole::kScratch || buffer.role == BufferRole::kZeroed;
    offsets_bytes.emplace_back();
    if (!is_scratch && buffer.role != BufferRole::kPrepared) continue;
    Extent& end = is_scratch ? scratch_bytes : prepared_bytes;
    offsets_bytes.back() = end;
    end += RoundUp(buffer.elements * SizeOf(buffer.type), kBufferAlignmentBytes);
  }
}

Executable Bind(Executable executable, SymbolValues values) {
  executable.buffers = Bind(executable.buffers, values);
  for (Step& step : executable.steps) {
    if (auto* launch = std::get_if<Launch>(&step)) {
      launch->blocks = launch->blocks.At(values);
      launch->sizes = Bind(launch->sizes, values);
    } else {
      step = std::get<FallbackRegion>(Bind(Region(std::get<FallbackRegion>(step)), values));
    }
  }
  for (Checkpoint& each : executable.checkpoints) each.layout = Bind(each.layout, values);
  return executable;
}

pb::Program ToProto(const Executable& executable) {
  const Executable bound = Bind(executable);
  pb::Program program;
  SizeWriter size(program);
  Write(bound, size, program);
  for (const Checkpoint& checkpoint : bound.checkpoints) {
    pb::Program::Checkpoint& written = *program.add_checkpoints();
    written.set_call(checkpoint.call);
    written.set_steps(checkpoint.steps);
    written.set_buffer(checkpoint.buffer);
    size.Describe(checkpoint.layout.shape, checkpoint.layout.strides, *written.mutable_tensor());
  }
  return program;
}

pb::Program ToProto(const Executable& executable, const Graph& graph) {
  pb::Program program;
  SizeWriter size(program);
  Write(executable, size, program);
  Fill(program.mutable_conditions(), graph.ranges.Conditions());
  if (!graph.ranges.symbols.empty()) program.set_most_product(graph.ranges.most_product);
  for (pb::Program::Step& step : *program.mutable_steps()) {
    if (step.has_launch()) step.mutable_launch()->clear_binary();
  }
  int buffer = 0;
  for (const TensorType& tensor : InterfaceOf(executable, graph)) {
    pb::Program::Tensor& written = *program.mutable_buffers(buffer++)->mutable_tensor();
    size.Describe(tensor.shape, tensor.strides, written);
    written.set_offset(tensor.offset);
  }
  for (const GraphOutput& output : graph.outputs) {
    if (output.updates < 0) continue;
    program.mutable_buffers(output.updates)->mutable_tensor()->set_is_changed(true);
  }
  return program;
}

std::vector<TensorType> InterfaceOf(const Executable& executable, const Graph& graph) {
  std::vector<TensorType> tensors;
  for (const GraphInput& input : graph.inputs) tensors.push_back(graph.tensors[input.tensor]);
  for (const GraphOutput& output : graph.outputs) {
    TensorType& dense = tensors.emplace_back(graph.tensors[output.tensor]);
    dense.offset = 0;
    if (!executable.buffers.at(tensors.size() - 1).strides.empty()) continue;
    Extent stride = 1;
    for (size_t i = dense.shape.size(); i-- > 0; stride *= dense.shape[i])
      dense.strides[i] = stride;
  }
  return tensors;
}

std::string ToJson(const Executable& executable) { return ToJson(ToProto(executable)); }

Executable ExecutableFromJson(const std::string& json) {
  const pb::Program program = ProgramFromJson(json);
  Executable executable{.preparing_steps = static_cast<size_t>(program.preparing_steps()),
                        .checks_indices = program.checks_indices()};
  for (const auto& buffer : program.buffers())
    executable.buffers.push_back(BufferOf(buffer, program));
  for (const auto& step : program.steps()) executable.steps.push_back(StepOf(step, program));
  return executable;
}

}  // namespace sce

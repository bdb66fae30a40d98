#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "export/export.h"
#include "runtime/program.h"

namespace sce {
namespace {

constexpr size_t kMostExportedRank = 8;

std::string TypeConstant(DType type) {
  std::string name = "SCE_" + std::string(NameOf(type));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

// For an output that is the new value of an input.
std::string UpdateNote(const Shipment& shipment, size_t buffer) {
  const Graph& graph = *shipment.problem.graph;
  const std::vector<Buffer>& buffers = shipment.program.executable.buffers;
  if (buffer < graph.inputs.size()) return "";
  const int input = graph.outputs[buffer - graph.inputs.size()].updates;
  if (input < 0) return "";
  const bool in_place = buffers[buffer].overwrites == input;
  return fmt::format("//     The new value of {}_tensor.{}\n", buffers[input].name,
                     in_place ? " Pass that again, and only what changes is written." : "");
}

// What the templates need for the function that prepares, or for the one that makes a call.
std::map<std::string, std::string> FunctionFields(const Shipment& shipment, bool preparing) {
  const Executable& executable = shipment.program.executable;
  std::vector<std::string> parameters;
  std::string descriptions;
  std::string checks;
  const std::vector<TensorType> tensors = InterfaceOf(executable, *shipment.problem.graph);
  for (size_t id = 0; id < tensors.size(); ++id) {
    const TensorType& tensor = tensors[id];
    if (preparing != (executable.IsPrepared() && executable.buffers[id].constant)) continue;
    if (tensor.shape.size() > kMostExportedRank) {
      throw InputError("a tensor has more than 8 dimensions; use --format modelnew");
    }
    const std::string name = executable.buffers[id].name + "_tensor";
    const int64_t offset_bytes = tensor.offset * SizeOf(tensor.type);
    const std::string description = fmt::format(
        "{}{} with the strides {}, at a multiple of 256 bytes{}", NameOf(tensor.type), tensor.shape,
        tensor.strides, offset_bytes == 0 ? "" : fmt::format(" plus {}", offset_bytes));
    parameters.push_back("sce_tensor " + name);
    descriptions += fmt::format("//   {}: {}\n{}", name, description, UpdateNote(shipment, id));
    checks += fmt::format(
        "  if (!CheckedCall::accept({0}, {{\"{0}\", \"{1}\",\n"
        "      {{nullptr, {2}, {3}, {{{4}}}, {{{5}}}}}, {6}}}, buffers[{7}])) {{\n"
        "    return CheckedCall::complaint();\n  }}\n",
        name, description, TypeConstant(tensor.type), tensor.shape.size(),
        fmt::join(tensor.shape, ", "), fmt::join(tensor.strides, ", "), offset_bytes, id);
  }
  if (executable.IsPrepared()) {
    parameters.emplace_back("void* prepared");
    checks +=
        "  if (!CheckedCall::accept(prepared, {\"prepared\", \"aligned to 256\"})) {\n"
        "    return CheckedCall::complaint();\n  }\n";
  }
  int64_t scratch_bytes = 0;
  const std::string scratch = CarveScratch(executable, scratch_bytes);
  return {{"name", shipment.name},
          {"function", preparing ? shipment.name + "_prepare" : shipment.name},
          {"action", preparing ? "prepare" : "launch"},
          {"tensors", descriptions},
          {"parameters", fmt::to_string(fmt::join(parameters, ", "))},
          {"count", std::to_string(executable.buffers.size())},
          {"checks", checks},
          {"scratch", scratch},
          {"scratch_bytes", std::to_string(scratch_bytes)}};
}

}  // namespace

std::string CarveScratch(const Executable& executable, int64_t& bytes) {
  const pb::Program program = ToProto(executable);
  std::string lines;
  for (int i = 0; i < program.buffers_size(); ++i) {
    const BufferRole role = executable.buffers[i].role;
    if (role == BufferRole::kInput || role == BufferRole::kOutput) continue;
    const bool kept = role == BufferRole::kPrepared;
    lines += fmt::format("  buffers[{}] = static_cast<char*>({}) + {};\n", i,
                         kept ? "prepared" : "workspace",
                         (kept ? 0 : bytes) + program.buffers(i).arena_offset_bytes());
  }
  bytes += program.arena_bytes();
  return lines;
}

std::map<std::string, std::string> AsCudaLibrary(const Shipment& shipment) {
  const Executable& executable = shipment.program.executable;
  for (const Step& step : executable.steps) {
    const auto* fallback = std::get_if<FallbackRegion>(&step);
    if (fallback == nullptr) continue;
    throw InputError(fmt::format("PyTorch runs its {}; use --format modelnew", fallback->op));
  }
  std::map<std::string, std::string> fields = FunctionFields(shipment, /*preparing=*/false);
  std::string functions = FillInResource("export/templates/function.cu.in", fields);
  std::string preparation;
  if (executable.IsPrepared()) {
    const auto of_preparing = FunctionFields(shipment, /*preparing=*/true);
    preparation = FillInResource("export/templates/preparation.h.in", of_preparing);
    functions += fmt::format("\nsize_t {}_prepared_bytes(void) {{ return {}; }}\n", shipment.name,
                             ToProto(executable).prepared_bytes()) +
                 FillInResource("export/templates/function.cu.in", of_preparing);
  }
  fields.insert(
      {{"comment",
        AsComment(shipment.comment + "\n\n" + BuildAdvice(shipment.program.target), "//")},
       {"kernels", ForNvcc(shipment.program, {"checked_call.cuh"})},
       {"functions", functions},
       {"preparation", preparation}});
  return {{shipment.name + ".h", FillInResource("export/templates/library.h.in", fields)},
          {shipment.name + ".cu", FillInResource("export/templates/library.cu.in", fields)}};
}

}  // namespace sce

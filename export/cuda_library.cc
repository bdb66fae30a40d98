#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "export/export.h"

namespace sce {
namespace {

constexpr size_t kMostExportedRank = 8;

// The graph's inputs, then its outputs as the kernels write them.
std::vector<TensorType> InterfaceOf(const Graph& graph) {
  std::vector<TensorType> tensors;
  for (const GraphInput& input : graph.inputs) tensors.push_back(graph.tensors[input.tensor]);
  for (const GraphOutput& output : graph.outputs) {
    TensorType& dense = tensors.emplace_back(graph.tensors[output.tensor]);
    dense.offset = 0;
    int64_t stride = 1;
    for (size_t i = dense.shape.size(); i-- > 0; stride *= dense.shape[i])
      dense.strides[i] = stride;
  }
  return tensors;
}

std::string TypeConstant(DType type) {
  std::string name = "SCE_" + std::string(NameOf(type));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

}  // namespace

std::string CarveScratch(const Executable& executable, int64_t& bytes) {
  constexpr int64_t kAlignment = 256;
  std::string lines;
  for (size_t i = 0; i < executable.buffers.size(); ++i) {
    const Buffer& buffer = executable.buffers[i];
    if (buffer.role == BufferRole::kInput || buffer.role == BufferRole::kOutput) continue;
    lines += fmt::format("  buffers[{}] = static_cast<char*>(workspace) + {};\n", i, bytes);
    bytes += RoundUp(buffer.elements * SizeOf(buffer.type), kAlignment);
  }
  return lines;
}

std::map<std::string, std::string> AsCudaLibrary(const Shipment& shipment) {
  const Executable& executable = shipment.program.executable;
  for (const Step& step : executable.steps) {
    const auto* fallback = std::get_if<FallbackRegion>(&step);
    if (fallback == nullptr) continue;
    throw InputError(fmt::format("PyTorch runs its {}; use --format modelnew", fallback->op));
  }
  std::vector<std::string> parameters;
  std::string descriptions;
  std::string checks;
  for (const TensorType& tensor : InterfaceOf(*shipment.problem.graph)) {
    if (tensor.shape.size() > kMostExportedRank) {
      throw InputError("a tensor has more than 8 dimensions; use --format modelnew");
    }
    const size_t id = parameters.size();
    const std::string name = executable.buffers[id].name + "_tensor";
    const int64_t offset_bytes = tensor.offset * SizeOf(tensor.type);
    const std::string description = fmt::format(
        "{}{} with the strides {}, at a multiple of 256 bytes{}", NameOf(tensor.type), tensor.shape,
        tensor.strides, offset_bytes == 0 ? "" : fmt::format(" plus {}", offset_bytes));
    parameters.push_back("sce_tensor " + name);
    descriptions += fmt::format("//   {}: {}\n", name, description);
    checks += fmt::format(
        "  if (!CheckedCall::accept({0}, {{\"{0}\", \"{1}\",\n"
        "      {{nullptr, {2}, {3}, {{{4}}}, {{{5}}}}}, {6}}}, buffers[{7}])) {{\n"
        "    return CheckedCall::complaint();\n  }}\n",
        name, description, TypeConstant(tensor.type), tensor.shape.size(),
        fmt::join(tensor.shape, ", "), fmt::join(tensor.strides, ", "), offset_bytes, id);
  }
  int64_t scratch_bytes = 0;
  const std::string scratch = CarveScratch(executable, scratch_bytes);
  const std::map<std::string, std::string> fields = {
      {"comment",
       AsComment(shipment.comment + "\n\n" + BuildAdvice(shipment.program.target), "//")},
      {"name", shipment.name},
      {"tensors", descriptions},
      {"parameters", fmt::to_string(fmt::join(parameters, ", "))},
      {"kernels", ForNvcc(shipment.program, {"checked_call.cuh"})},
      {"count", std::to_string(executable.buffers.size())},
      {"checks", checks},
      {"scratch", scratch},
      {"scratch_bytes", std::to_string(scratch_bytes)}};
  return {{shipment.name + ".h", FillInResource("export/templates/library.h.in", fields)},
          {shipment.name + ".cu", FillInResource("export/templates/library.cu.in", fields)}};
}

}  // namespace sce

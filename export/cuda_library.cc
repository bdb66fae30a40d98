#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "export/export.h"
#include "export/size_parameters.h"
#include "runtime/program.h"

namespace sce {
namespace {

constexpr size_t kMostExportedRank = 8;

std::string TypeConstant(DType type) {
  std::string name = "SCE_" + std::string(NameOf(type));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

std::string WithoutLastComma(const std::string& list) { return list.substr(0, list.rfind(',')); }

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
  const SizeParameters sizes(preparing ? SizeRanges() : shipment.problem.graph->ranges);
  std::vector<std::string> parameters;
  std::string arguments = sizes.passed;
  std::string descriptions = sizes.description;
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
    arguments += name + ", ";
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
  Extent scratch_bytes;
  const std::string scratch =
      CarveScratch(preparing ? Bind(executable) : executable, scratch_bytes);
  const std::string sizing =
      sizes.whole.empty()
          ? ""
          : fmt::format(
                "\n  if (!{}_takes({})) return \"its kernels do not take these sizes\";\n{}",
                shipment.name, WithoutLastComma(sizes.passed), sizes.reals);
  return {{"name", shipment.name},
          {"function", preparing ? shipment.name + "_prepare" : shipment.name},
          {"action", preparing ? "prepare" : "launch"},
          {"tensors", descriptions},
          {"parameters", sizes.declared + fmt::to_string(fmt::join(parameters, ", "))},
          {"arguments", arguments},
          {"sizing", sizing},
          {"sizes", sizes.whole},
          {"count", std::to_string(executable.buffers.size())},
          {"checks", checks},
          {"scratch", scratch},
          {"scratch_bytes", scratch_bytes.Spelled()}};
}

// The fields of the header, and the functions behind it.
std::map<std::string, std::string> LibraryFields(const Shipment& shipment,
                                                 int64_t preparing_bytes) {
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
    auto of_preparing = FunctionFields(shipment, /*preparing=*/true);
    if (shipment.program.symbols > 0)
      of_preparing["tensors"] += fmt::format("//   workspace: {} bytes\n", preparing_bytes);
    preparation = FillInResource("export/templates/preparation.h.in", of_preparing);
    functions += fmt::format("\nsize_t {}_prepared_bytes(void) {{ return {}; }}\n", shipment.name,
                             Arenas(executable.buffers).prepared_bytes) +
                 FillInResource("export/templates/function.cu.in", of_preparing);
  }
  fields.insert(
      {{"comment",
        AsComment(shipment.comment + "\n\n" + BuildAdvice(shipment.program.target), "//")},

       {"functions", functions},
       {"preparation", preparation}});
  const SizeParameters sizes(shipment.problem.graph->ranges);
  const std::string declared = sizes.whole.empty() ? "void" : WithoutLastComma(sizes.declared);
  const std::string takes = fmt::format("int {}_takes({})", shipment.name, declared);
  fields.insert({{"size_parameters", declared},
                 {"workspace_bytes", fields["scratch_bytes"]},
                 {"takes", ""},
                 {"takes_declared", ""}});
  if (sizes.whole.empty()) return fields;
  fields["takes"] = fmt::format(
      "using sce::floor_div;\nusing sce::max_of;\nusing sce::min_of;\n\n{} {{\n  return "
      "{};\n}}\n\n",
      takes, sizes.condition);
  fields["takes_declared"] = "\n// Whether it has kernels for these sizes.\n" + takes + ";\n";
  return fields;
}

int64_t PreparingBytes(const Shipment& shipment) {
  return Arenas(shipment.program.executable.buffers).scratch_bytes.hint();
}

using Files = std::map<std::string, std::string>;

Files LibraryFiles(const Shipment& shipment) {
  std::map<std::string, std::string> fields = LibraryFields(shipment, PreparingBytes(shipment));
  fields["kernels"] = ForNvcc(shipment.program, {"checked_call.cuh"});
  return {{shipment.name + ".h", FillInResource("export/templates/library.h.in", fields)},
          {shipment.name + ".cu", FillInResource("export/templates/library.cu.in", fields)}};
}

// A call goes to the first band that takes it. The bands' prepared weights follow each other.
Files DispatchedFiles(const Bands& bands) {
  const Shipment& last = bands.back();
  const bool is_prepared = last.program.executable.IsPrepared();
  std::map<std::string, std::string> fields =
      LibraryFields(last, PreparingBytes(std::ranges::max(bands, {}, PreparingBytes)));
  std::map<std::string, std::string> of_preparing = FunctionFields(last, /*preparing=*/true);
  const std::string sizes = WithoutLastComma(SizeParameters(last.problem.graph->ranges).passed);
  Files files = {{last.name + ".h", FillInResource("export/templates/library.h.in", fields)}};
  fields["takes"] = "0";
  int64_t prepared_bytes = 0;
  for (Shipment band : bands) {
    band.name += fmt::format("_band{}", band.problem.id);
    files.merge(LibraryFiles(band));
    const std::string rest =
        (is_prepared ? fmt::format("static_cast<char*>(prepared) + {}, ", prepared_bytes) : "") +
        "workspace, stream";
    const std::string takes = fmt::format("{}_takes({})", band.name, sizes);
    fields["includes"] += fmt::format("#include \"{}.h\"\n", band.name);
    fields["takes"] += " || " + takes;
    fields["workspaces"] +=
        fmt::format("  if ({}) return {}_workspace_bytes({});\n", takes, band.name, sizes);
    fields["calls"] +=
        fmt::format("  if ({}) return {}({}{});\n", takes, band.name, fields["arguments"], rest);
    of_preparing["calls"] +=
        fmt::format("  if (const char* error = {}_prepare({}{})) return error;\n", band.name,
                    of_preparing["arguments"], rest);
    prepared_bytes += Arenas(band.program.executable.buffers).prepared_bytes.hint();
  }
  of_preparing["prepared_bytes"] = std::to_string(prepared_bytes);
  fields["preparation"] =
      is_prepared ? FillInResource("export/templates/dispatched_preparation.cu.in", of_preparing)
                  : "";
  files[last.name + ".cu"] = FillInResource("export/templates/dispatcher.cu.in", fields);
  return files;
}

}  // namespace

std::string CarveScratch(const Executable& executable, Extent& bytes) {
  const Arenas arenas(executable.buffers);
  std::string lines;
  for (size_t i = 0; i < executable.buffers.size(); ++i) {
    const BufferRole role = executable.buffers[i].role;
    if (role == BufferRole::kInput || role == BufferRole::kOutput) continue;
    const bool kept = role == BufferRole::kPrepared;
    lines += fmt::format("  buffers[{}] = static_cast<char*>({}) + {};\n", i,
                         kept ? "prepared" : "workspace",
                         (kept ? Extent() : bytes) + arenas.offsets_bytes[i]);
  }
  bytes += arenas.scratch_bytes;
  return lines;
}

Files AsCudaLibrary(const Bands& bands) {
  return bands[0].program.symbols == 0 ? LibraryFiles(bands[0]) : DispatchedFiles(bands);
}

}  // namespace sce

#include "optimize/drop_in.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/paths.h"
#include "export/export.h"
#include "strategy/codegen/device_headers.h"
#include "strategy/codegen/spelling.h"

namespace sce {
namespace {

constexpr std::string_view kDropInTemplates = "optimize/templates/";

std::string DropInPart(const char* name, const std::map<std::string, std::string>& fields) {
  return FillInResource(std::string(kDropInTemplates) + name, fields);
}

std::vector<SolveParameter> PointersOf(const Subject& subject) {
  std::vector<SolveParameter> pointers = subject.parameters;
  std::erase_if(pointers, [](const SolveParameter& each) { return each.buffer < 0; });
  return pointers;
}

// Whether each element of the old value is read only for the same element of the new one.
bool UpdatesElementwise(const Program* program, const SolveParameter& pointer) {
  if (program == nullptr || program->regions.size() != 1) return false;
  const auto* map = std::get_if<MapRegion>(program->regions.data());
  if (map == nullptr || map->stores.size() != 1 || map->stores[0].guard) return false;
  return std::ranges::all_of(Collect(map->stores[0].value, Op::kLoad), [&](const Expr& load) {
    return load->id != pointer.old_value || Equal(load->args[0], map->stores[0].offset);
  });
}

std::string TunedPart(const Subject& subject, const DropIn& parts) {
  const Executable& executable = parts.tuned->executable;
  int64_t scratch_bytes = 0;
  std::string placing = CarveScratch(executable, scratch_bytes);
  std::vector<std::string> extents;
  for (const SolveParameter& pointer : PointersOf(subject)) {
    const Buffer& buffer = executable.buffers[pointer.buffer];
    const int64_t bytes = buffer.elements * SizeOf(buffer.type);
    const std::string given = fmt::format("given[{}]", extents.size());
    extents.push_back(
        fmt::format("{{{}, {}, {}}}", given, bytes, buffer.role == BufferRole::kOutput));
    placing += fmt::format("  buffers[{}] = {};\n", pointer.buffer, given);
    if (pointer.old_value < 0) continue;
    if (buffer.overwrites == pointer.old_value ||
        UpdatesElementwise(parts.tuned_program, pointer)) {
      placing += fmt::format("  buffers[{}] = {};\n", pointer.old_value, given);
      continue;
    }
    placing += fmt::format(
        "  buffers[{0}] = static_cast<char*>(workspace) + {1};\n"
        "  insist(cudaMemcpyAsync(buffers[{0}], {2}, {3}, cudaMemcpyDeviceToDevice));\n",
        pointer.old_value, scratch_bytes, given, bytes);
    scratch_bytes += RoundUp(bytes, 256);
  }
  return DropInPart("tuned.cu.in", {{"extents", fmt::to_string(fmt::join(extents, ", "))},
                                    {"scratch_bytes", std::to_string(scratch_bytes)},
                                    {"count", std::to_string(executable.buffers.size())},
                                    {"placing", placing}});
}

std::string GeneralPart(const Subject& subject, const GeneralProgram& general) {
  std::string parameters;
  std::string setting;
  for (size_t i = 0; i < subject.scalars.size(); ++i) {
    parameters += fmt::format(", {} s{}", subject.scalars[i].whole ? "int64_t" : "double", i);
    setting += fmt::format("  a.s{0} = s{0};  // {1}\n", i, subject.scalars[i].name);
  }
  const std::vector<SolveParameter> pointers = PointersOf(subject);
  std::string sizing;
  std::string placing;
  for (int id = 0; id < std::ssize(general.buffers); ++id) {
    const std::string_view type = codegen::TypeName(general.buffers[id].type);
    const auto given = std::ranges::find(pointers, id, &SolveParameter::buffer);
    if (given != pointers.end()) {
      placing += fmt::format("  a.b{} = static_cast<{}*>(given[{}]);\n", id, type,
                             given - pointers.begin());
      continue;
    }
    const std::string bytes = fmt::format("elements(a, {}) * sizeof({})", id, type);
    sizing +=
        fmt::format("  const size_t at{} = bytes;\n  bytes += round_up({}, 256);\n", id, bytes);
    placing += fmt::format("  a.b{0} = reinterpret_cast<{1}*>(workspace + at{0});\n", id, type);
    const auto updated = std::ranges::find(pointers, id, &SolveParameter::old_value);
    if (updated == pointers.end()) continue;
    placing +=
        fmt::format("  insist(cudaMemcpyAsync(a.b{}, given[{}], {}, cudaMemcpyDeviceToDevice));\n",
                    id, updated - pointers.begin(), bytes);
  }
  std::string kernels;
  std::string launches;
  for (int step = 0; step < general.steps; ++step) {
    kernels += fmt::format("static __global__ void plain{0}(Args a) {{ step{0}(a); }}\n", step);
    launches +=
        fmt::format("  plain{}<<<kBlocks, kGeneralThreads, kGeneralSharedBytes>>>(a);\n", step);
  }
  return DropInPart("general.cu.in", {{"kernels", kernels},
                                      {"parameters", parameters},
                                      {"setting", setting},
                                      {"sizing", sizing},
                                      {"placing", placing},
                                      {"launches", launches}});
}

std::string SolvePart(const Subject& subject, const DropIn& parts) {
  std::vector<std::string> declared;
  std::vector<std::string> names;
  std::vector<std::string> given;
  std::vector<std::string> scalars(subject.scalars.size());
  std::string as_tuned;
  std::string unvaried;
  for (const SolveParameter& each : subject.parameters) {
    declared.push_back(each.type + " " + each.name);
    names.push_back(each.name);
    if (each.buffer >= 0) {
      given.push_back("(void*)" + each.name);
      continue;
    }
    const std::string test = fmt::format("{} == ({}){} && ", each.name, each.type, each.value);
    as_tuned += test;
    (each.scalar < 0 ? unvaried : scalars[each.scalar]) +=
        each.scalar < 0 ? test : ", " + each.name;
  }
  std::string tries;
  if (parts.tuned != nullptr)
    tries += fmt::format("  sce_done = {}sce::tuned::run(sce_given);\n", as_tuned);
  if (parts.original) {
    tries +=
        fmt::format("  if (!sce_done) return sce_original_solve({});\n", fmt::join(names, ", "));
  } else if (parts.general != nullptr) {
    tries += fmt::format("  if (!sce_done) sce_done = {}sce::general::run(sce_given{});\n",
                         unvaried, fmt::join(scalars, ""));
  }
  const bool waits = subject.kernel_text.find("cudaDeviceSynchronize") != std::string::npos;
  return DropInPart("solve.cu.in", {{"parameters", fmt::to_string(fmt::join(declared, ", "))},
                                    {"given", fmt::to_string(fmt::join(given, ", "))},
                                    {"tries", tries},
                                    {"wait", waits ? "  cudaDeviceSynchronize();\n" : ""}});
}

}  // namespace

std::string DropInSource(const Subject& subject, const DropIn& parts) {
  const bool general = parts.general != nullptr && !parts.original;
  std::string text;
  for (const auto& [word, header] :
       {std::pair{"half", "cuda_fp16.h"}, {"bfloat16", "cuda_bf16.h"}}) {
    const auto uses = [word = word](const SolveParameter& each) {
      return each.type.find(word) != std::string::npos;
    };
    if (std::ranges::any_of(subject.parameters, uses))
      text += fmt::format("#include <{}>\n", header);
  }
  const std::string plain =
      general ? parts.general->text + GeneralPart(subject, *parts.general) : "";
  if (parts.tuned != nullptr) {
    ProgramSource both = *parts.tuned;
    both.text += "\n" + plain;
    text += ForNvcc(both, {"drop_in.cuh"}) + TunedPart(subject, parts);
  } else {
    text += DeviceHeaders().Inline("#include \"strategy/device/drop_in.cuh\"\n" + plain, {});
  }
  if (parts.original) text += DropInPart("original.cu.in", {{"kernel", subject.kernel_text}});
  return text + SolvePart(subject, parts);
}

std::string DescribeOtherSizes(const DropIn& parts) {
  return fmt::format(
      "At other sizes, on another GPU, or on misaligned or overlapping buffers, it {}.",
      parts.original             ? "runs the original kernel"
      : parts.general != nullptr ? "runs plain kernels"
                                 : "aborts with a message");
}

}  // namespace sce

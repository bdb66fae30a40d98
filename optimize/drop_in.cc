#include "optimize/drop_in.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/paths.h"
#include "export/export.h"
#include "export/size_parameters.h"
#include "strategy/codegen/device_headers.h"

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

// The function `run`. With `ranges` it is that of the general kernels.
std::string RunPart(const Subject& subject, const Executable& executable, const Program* program,
                    const SizeRanges* ranges) {
  const SizeParameters sizes(ranges != nullptr ? *ranges : SizeRanges());
  Extent scratch_bytes;
  std::string placing = CarveScratch(executable, scratch_bytes);
  std::vector<std::string> extents;
  for (const SolveParameter& pointer : PointersOf(subject)) {
    const Buffer& buffer = executable.buffers[pointer.buffer];
    const Extent bytes = buffer.elements * SizeOf(buffer.type);
    const std::string given = fmt::format("given[{}]", extents.size());
    extents.push_back(
        fmt::format("{{{}, {}, {}}}", given, bytes, buffer.role == BufferRole::kOutput));
    placing += fmt::format("  buffers[{}] = {};\n", pointer.buffer, given);
    if (pointer.old_value < 0) continue;
    if (buffer.overwrites == pointer.old_value || UpdatesElementwise(program, pointer)) {
      placing += fmt::format("  buffers[{}] = {};\n", pointer.old_value, given);
      continue;
    }
    placing += fmt::format(
        "  buffers[{0}] = static_cast<char*>(workspace) + {1};\n"
        "  insist(cudaMemcpyAsync(buffers[{0}], {2}, {3}, cudaMemcpyDeviceToDevice));\n",
        pointer.old_value, scratch_bytes, given, bytes);
    scratch_bytes += RoundUp(bytes, 256);
  }
  const std::string condition =
      ranges == nullptr ? fmt::format("aligned_and_apart({{{}}})", fmt::join(extents, ", "))
                        : sizes.condition;
  return DropInPart(
      "run.cu.in",
      {{"space", ranges != nullptr ? "general" : "tuned"},
       {"parameters",
        sizes.declared.empty() ? "" : ", " + sizes.declared.substr(0, sizes.declared.rfind(','))},
       {"reals", sizes.reals},
       {"condition", condition.empty() ? "true" : condition},
       {"sizes", sizes.whole},
       {"scratch_bytes", scratch_bytes.Spelled()},
       {"count", std::to_string(executable.buffers.size())},
       {"placing", placing}});
}

std::string GeneralPart(const Subject& subject, const GeneralProgram& general) {
  constexpr size_t kAfterTheTuned = 100'000;
  const ProgramSource source = EmitProgram(general.plan, kAfterTheTuned);
  return PortableForNvcc(source, "general") + "#include \"strategy/device/drop_in.cuh\"\n" +
         RunPart(subject, source.executable, &general.plan.program, &general.ranges);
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
  const std::string plain = general ? GeneralPart(subject, *parts.general) : "";
  if (parts.tuned != nullptr) {
    text += ForNvcc(*parts.tuned, {"drop_in.cuh"}, plain) +
            RunPart(subject, parts.tuned->executable, parts.tuned_program, nullptr);
  } else {
    text += DeviceHeaders().Inline(plain + "#include \"strategy/device/drop_in.cuh\"\n", {});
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

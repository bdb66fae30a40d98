#include "strategy/codegen/program_source.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/paths.h"
#include "base/text.h"
#include "strategy/codegen/assembly.h"
#include "strategy/codegen/device_headers.h"
#include "strategy/codegen/emitter.h"

namespace sce {
namespace {

std::string ArchitectureFlag(const Target& target) { return "-arch=" + target.Architecture(); }

// The namespaces that generated kernels are in, and that a language model may have kept.
std::string UsingDirectives(std::string_view text) {
  std::set<std::string_view> names;
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with("namespace sce::generated")) names.insert(Split(line, ' ')[1]);
  }
  std::string directives;
  for (const std::string_view name : names)
    directives += fmt::format("  using namespace ::{};\n", name);
  return directives;
}

std::string LaunchCalls(const Executable& executable, bool preparing) {
  std::string calls;
  for (size_t i = 0; i < executable.buffers.size(); ++i) {
    const Buffer& buffer = executable.buffers[i];
    const int64_t bytes = buffer.elements * SizeOf(buffer.type);
    if (preparing != (buffer.role == BufferRole::kPrepared)) continue;
    if (buffer.overwrites >= 0) {
      calls += fmt::format("  steps.carry({}, {}, {});\n", buffer.overwrites, i, bytes);
    } else if (preparing || buffer.role == BufferRole::kZeroed) {
      calls += fmt::format("  steps.clear({}, {});\n", i, bytes);
    }
  }
  const std::span<const Step> steps = executable.steps;
  const size_t once = executable.preparing_steps;
  for (const Step& step : preparing ? steps.first(once) : steps.subspan(once)) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) return "  steps.status = cudaErrorNotSupported;\n";
    calls += fmt::format(
        "  steps.launch({}, {{/*blocks=*/{}, /*threads=*/{}, /*shared_bytes=*/{}, "
        "/*cluster_blocks=*/{}, /*overlaps=*/{}}}, {{{}}});\n",
        launch->entry, launch->blocks, launch->threads, launch->shared_bytes,
        launch->cluster_blocks, launch->overlaps, fmt::join(launch->buffers, ", "));
  }
  return calls;
}

}  // namespace

ProgramSource EmitProgram(const ProgramPlan& plan) {
  // Every header comes first, so that the generated part stands together at the end.
  std::string includes;
  std::string kernels;
  std::vector<KernelSource> sources;
  std::map<std::string, size_t> first_with_text;
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    for (const KernelPlan& kernel : plan.regions[i].kernels) {
      // The layers of a model mostly repeat, and each kernel takes a while to compile.
      KernelSource nameless = EmitKernel(kernel, plan.program.buffers, "");
      const auto [twin, is_new] = first_with_text.try_emplace(nameless.text, sources.size());
      if (!is_new) {
        nameless.entry = sources[twin->second].entry;
        kernels += fmt::format("\n// Region {} uses {} too.\n", i, nameless.entry);
        sources.push_back(std::move(nameless));
        continue;
      }
      sources.push_back(
          EmitKernel(kernel, plan.program.buffers, fmt::format("_{}", sources.size())));
      const std::string& text = sources.back().text;
      const size_t includes_end = text.find("\n\n") + 1;
      includes += text.substr(0, includes_end);
      kernels += fmt::format("\n// Region {}.{}", i, text.substr(includes_end));
    }
  }
  return {includes + kernels, Assemble(plan, sources), plan.target};
}

std::string ForNvcc(const ProgramSource& program, const std::vector<std::string>& more_headers) {
  std::string includes;
  for (const std::string& header : more_headers) {
    includes += fmt::format("#include \"strategy/device/{}\"\n", header);
  }
  std::string kernels;
  for (const std::string_view line : Split(program.text, '\n')) {
    const bool calls_skeleton = line.starts_with("  sce::") && line.ends_with("});");
    kernels +=
        fmt::format(fmt::runtime(calls_skeleton ? "#if SCE_FITS\n{}\n#endif\n" : "{}\n"), line);
  }
  DeviceHeaders headers;
  const bool only_hopper =
      program.target.HasWgmma() && headers.Inline(kernels, {}).find("wgmma.") != std::string::npos;
  std::string text = FillInResource(
      "strategy/codegen/program.cu.in",
      {{"condition", only_hopper ? "defined(__CUDA_ARCH_FEAT_SM90_ALL)"
                                 : fmt::format("__CUDA_ARCH__ >= {}0", program.target.sm)},
       {"includes", includes},
       {"kernels", ReplaceAll(kernels, "extern \"C\" __global__", "static __global__")},
       {"using", UsingDirectives(kernels)},
       {"calls", LaunchCalls(program.executable, /*preparing=*/false)}});
  if (program.executable.IsPrepared()) {
    text += FillInResource("strategy/codegen/preparation.cu.in",
                           {{"using", UsingDirectives(kernels)},
                            {"calls", LaunchCalls(program.executable, /*preparing=*/true)}});
  }
  return headers.Inline(text, {});
}

std::string BuildAdvice(const Target& target) {
  return fmt::format("Generated by sce for {}. Compile with:\n  nvcc {} -c FILE.cu", target.name,
                     ArchitectureFlag(target));
}

}  // namespace sce

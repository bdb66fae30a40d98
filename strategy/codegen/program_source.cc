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

// The function `launch` or `prepare`.
class LaunchWriter {
 public:
  LaunchWriter(const ProgramSource& program, bool preparing)
      : program_(program), preparing_(preparing) {}

  std::string Function(const std::string& space) {
    const std::string calls = Calls();
    const size_t buffers = program_.executable.buffers.size();
    std::string sizes, bases;
    for (size_t i = 0; !preparing_ && i < program_.symbols; ++i)
      sizes += fmt::format("long long size{}, ", i);
    for (size_t i = 0; i < formulas_.size(); ++i) {
      bases += fmt::format("  bases[{}] = reinterpret_cast<void*>({});\n", buffers + i,
                           preparing_ ? Extent(formulas_[i].hint()) : formulas_[i]);
    }
    if (!bases.empty()) {
      bases = fmt::format(
          "  void* bases[{}];\n  memcpy(bases, buffers, {} * sizeof(void*));\n{}  buffers = "
          "bases;\n",
          buffers + formulas_.size(), buffers, bases);
    }
    return FillInResource("strategy/codegen/launch.cu.in",
                          {{"space", space},
                           {"action", preparing_ ? "prepare" : "launch"},
                           {"using", UsingDirectives(program_.text)},
                           {"calls", calls},
                           {"sizes", sizes},
                           {"bases", bases}});
  }

 private:
  int BaseOf(Extent formula) {
    const auto place = std::ranges::find(formulas_, formula) - formulas_.begin();
    if (place == std::ssize(formulas_)) formulas_.push_back(formula);
    return static_cast<int>(std::ssize(program_.executable.buffers) + place);
  }

  std::string BytesOf(const Buffer& buffer) {
    const Extent bytes = buffer.elements * SizeOf(buffer.type);
    return bytes.varies() ? fmt::format("{{{}, 0}}", BaseOf(bytes))
                          : fmt::format("{{-1, {}}}", bytes);
  }

  std::string Calls() {
    const Executable& executable = program_.executable;
    std::string calls;
    for (size_t i = 0; i < executable.buffers.size(); ++i) {
      const Buffer& buffer = executable.buffers[i];
      if (preparing_ != (buffer.role == BufferRole::kPrepared)) continue;
      if (buffer.overwrites >= 0) {
        calls += fmt::format("  steps.carry({}, {}, {});\n", buffer.overwrites, i, BytesOf(buffer));
      } else if (preparing_ || buffer.role == BufferRole::kZeroed) {
        calls += fmt::format("  steps.clear({}, {});\n", i, BytesOf(buffer));
      }
    }
    const std::span<const Step> steps = executable.steps;
    const size_t once = executable.preparing_steps;
    for (const Step& step : preparing_ ? steps.first(once) : steps.subspan(once)) {
      const auto* launch = std::get_if<Launch>(&step);
      if (launch == nullptr) return "  steps.status = cudaErrorNotSupported;\n";
      std::vector<int> arguments = launch->buffers;
      for (const Extent size : launch->sizes) arguments.push_back(BaseOf(size));
      const std::string base = launch->blocks.varies()
                                   ? fmt::format(", /*blocks_base=*/{}", BaseOf(launch->blocks))
                                   : "";
      calls += fmt::format(
          "  steps.launch({}, {{/*blocks=*/{}, /*threads=*/{}, /*shared_bytes=*/{}, "
          "/*cluster_blocks=*/{}, /*overlaps=*/{}{}}}, {{{}}});\n",
          launch->entry, launch->blocks.hint(), launch->threads, launch->shared_bytes,
          launch->cluster_blocks, launch->overlaps, base, fmt::join(arguments, ", "));
    }
    return calls;
  }

  const ProgramSource& program_;
  bool preparing_;
  Shape formulas_;
};

}  // namespace

ProgramSource EmitProgram(const ProgramPlan& plan, size_t first_kernel) {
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
      sources.push_back(EmitKernel(kernel, plan.program.buffers,
                                   fmt::format("_{}", first_kernel + sources.size())));
      const std::string& text = sources.back().text;
      const size_t includes_end = text.find("\n\n") + 1;
      includes += text.substr(0, includes_end);
      kernels += fmt::format("\n// Region {}.{}", i, text.substr(includes_end));
    }
  }
  return {includes + kernels, Assemble(plan, sources), plan.target, plan.program.sizes.size()};
}

std::string PortableForNvcc(const ProgramSource& program, const std::string& space) {
  return FillInResource("strategy/codegen/portable.cu.in",
                        {{"kernels", program.text}, {"space", space}}) +
         LaunchWriter(program, /*preparing=*/false).Function(space);
}

std::string ForNvcc(const ProgramSource& program, const std::vector<std::string>& more_headers,
                    const std::string& more_text) {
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
       {"kernels", ReplaceAll(kernels, "extern \"C\" __global__", "static __global__")}});
  text += LaunchWriter(program, /*preparing=*/false).Function("tuned");
  if (program.executable.IsPrepared())
    text += LaunchWriter(program, /*preparing=*/true).Function("tuned");
  return headers.Inline(text + more_text, {});
}

std::string BuildAdvice(const Target& target) {
  return fmt::format("Generated by sce for {}. Compile with:\n  nvcc {} -c FILE.cu", target.name,
                     ArchitectureFlag(target));
}

}  // namespace sce

#include "agents/written_kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/files.h"
#include "strategy/codegen/assembly.h"
#include "strategy/codegen/nvrtc.h"

namespace sce {
namespace {

Executable ParseComments(const std::string& source, std::span<const Buffer> buffers,
                         const Target& target) {
  std::vector<Buffer> own;
  std::ranges::copy_if(buffers, std::back_inserter(own), [](const Buffer& buffer) {
    return buffer.role == BufferRole::kInput || buffer.role == BufferRole::kOutput;
  });
  // It writes all of each output, row-major.
  for (Buffer& buffer : own) {
    buffer.overwrites = -1;
    buffer.shape = buffer.strides = {};
  }
  Executable executable = ReadLaunches(source, std::move(own), target);
  SnapshotFrozenInputs(executable);
  return executable;
}

// The part of the assembler's report that is about one kernel.
std::string_view ReportOn(const std::string& entry, std::string_view log) {
  constexpr std::string_view kHead = "Compiling entry function '";
  const size_t start = log.find(fmt::format("{}{}'", kHead, entry));
  if (start == std::string_view::npos) return {};
  return log.substr(start, log.find(kHead, start + 1) - start);
}

}  // namespace

std::variant<CompiledProgram, CompileFailure> CompileWritten(const std::string& source,
                                                             std::span<const Buffer> buffers,
                                                             const Target& target,
                                                             const CompileSourceFunction& compile) {
  auto parsed = ParseWritten(source, buffers, target);
  if (auto* failure = std::get_if<CompileFailure>(&parsed)) return std::move(*failure);
  try {
    CompiledProgram program{std::get<ProgramSource>(parsed).executable};
    auto outcome = compile({.text = source}, target);
    if (auto* failure = std::get_if<CompileFailure>(&outcome)) return std::move(*failure);
    const CompiledKernel& kernel = std::get<CompiledKernel>(outcome);
    const std::string ptx = ReadFile(kernel.ptx);
    for (Step& step : program.executable.steps) {
      auto& launch = std::get<Launch>(step);
      CheckEntry(launch.entry, launch.buffers.size(), ptx);
      launch.binary = kernel.binary;
      launch.resources = ParseResources(ReportOn(launch.entry, kernel.log));
    }
    program.kernels = {{kernel}};
    return program;
  } catch (const Malformed& error) {
    return CompileFailure{fmt::format("error: {}", error.what())};
  }
}

std::variant<ProgramSource, CompileFailure> ParseWritten(const std::string& source,
                                                         std::span<const Buffer> buffers,
                                                         const Target& target) {
  try {
    return ProgramSource{source, ParseComments(source, buffers, target), target};
  } catch (const Malformed& error) {
    return CompileFailure{fmt::format("error: {}", error.what())};
  }
}

std::string AsWritten(const ProgramPlan& plan) {
  const auto [text, executable, target, symbols] = EmitProgram(plan);
  if (executable.IsPrepared() || symbols > 0) return "";
  std::string comments;
  for (const Buffer& buffer : executable.buffers) {
    if (buffer.role == BufferRole::kInput || buffer.role == BufferRole::kOutput) continue;
    comments += fmt::format("// sce: {} {} {} {}\n",
                            buffer.role == BufferRole::kZeroed ? "zeroed" : "scratch", buffer.name,
                            NameOf(buffer.type), buffer.elements);
  }
  for (const Step& step : executable.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) return "";
    std::vector<std::string> names;
    for (const int id : launch->buffers) names.push_back(executable.buffers[id].name);
    comments += fmt::format("{} {} blocks={} threads={} shared={} cluster={} args={}\n",
                            kLaunchMark, launch->entry, launch->blocks, launch->threads,
                            launch->shared_bytes, launch->cluster_blocks, fmt::join(names, ","));
  }
  return comments + text;
}

}  // namespace sce

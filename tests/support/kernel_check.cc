#include "tests/support/kernel_check.h"

#include <fmt/format.h>

#include <cmath>
#include <random>
#include <stdexcept>

#include "base/files.h"
#include "base/paths.h"
#include "strategy/emulator/emulator.h"
#include "strategy/schedule/resolve.h"

namespace sce::test {
namespace {

using Bytes = std::vector<std::byte>;

// Integers get a pattern of their own, since all ones is a common result.
Bytes Poisoned(const Buffer& buffer) {
  return Bytes(buffer.elements * SizeOf(buffer.type),
               IsFloat(buffer.type) ? std::byte{0xff} : std::byte{0x5a});
}

std::vector<Bytes> StartingBytes(const std::vector<Buffer>& buffers, const Memory& memory) {
  std::vector<Bytes> bytes;
  for (size_t i = 0; i < buffers.size(); ++i) {
    bytes.push_back(buffers[i].role == BufferRole::kInput ? Encode(buffers[i].type, memory[i])
                                                          : Poisoned(buffers[i]));
  }
  return bytes;
}

Memory DrawMemory(const Program& program, const CheckOptions& options) {
  std::mt19937_64 random(options.seed);
  Memory memory;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.role != BufferRole::kInput) {
      memory.push_back(buffer.role == BufferRole::kZeroed ? std::vector<double>(buffer.elements)
                                                          : Decode(buffer.type, Poisoned(buffer)));
      continue;
    }
    for (double& value : memory.emplace_back(buffer.elements)) {
      value = IsFloat(buffer.type)
                  ? static_cast<double>(random() >> 11) * 0x1p-52 - 1
                  : static_cast<double>(random() % (buffer.type == DType::kBool ? 2 : 4));
    }
  }
  if (options.adjust_inputs) options.adjust_inputs(memory);
  for (size_t i = 0; i < memory.size(); ++i) {
    if (program.buffers[i].role != BufferRole::kInput) continue;
    for (double& value : memory[i]) value = RoundTo(program.buffers[i].type, value);
  }
  return memory;
}

double LimitFor(const Program& program, const CheckOptions& options) {
  if (options.limit > 0) return options.limit;
  double limit = options.precision == Precision::kTf32 ? 1e-3 : 1e-5;
  for (const Region& region : program.regions) {
    for (const int id : BuffersWritten(region)) {
      if (program.buffers[id].type == DType::kF16) limit = std::max(limit, 1e-3);
      if (program.buffers[id].type == DType::kBF16) limit = std::max(limit, 8e-3);
    }
  }
  return limit;
}

// The difference in words, or "".
std::string Compare(const Buffer& buffer, const std::vector<double>& got,
                    const std::vector<double>& want, double limit) {
  double want_squares = 0;
  double finite = 0;
  for (const double value : want) {
    if (!std::isfinite(RoundTo(buffer.type, value))) continue;
    want_squares += value * value;
    ++finite;
  }
  const double rms = std::sqrt(want_squares / std::max(finite, 1.0));
  double error_squares = 0;
  int64_t wrong = 0;
  std::string examples;
  for (size_t i = 0; i < want.size(); ++i) {
    const double rounded = RoundTo(buffer.type, want[i]);
    // A value below float32's normal range may be flushed.
    bool right = got[i] == rounded || (std::isnan(got[i]) && std::isnan(rounded)) ||
                 std::abs(got[i] - rounded) < 0x1p-126;
    if (!right && IsFloat(buffer.type) && std::isfinite(rounded)) {
      right = std::abs(got[i] - want[i]) <= 32 * limit * (std::abs(want[i]) + rms);
      error_squares += (got[i] - want[i]) * (got[i] - want[i]);
    }
    if (!right && ++wrong <= 6)
      examples += fmt::format("\n  [{}] is {}, not {}", i, got[i], want[i]);
  }
  if (wrong > 0)
    return fmt::format("{} of {} elements of {} are wrong:{}", wrong, want.size(), buffer.name,
                       examples);
  if (error_squares <= limit * limit * want_squares) return "";
  return fmt::format("{} has a relative error of {:.3g}, above {}", buffer.name,
                     std::sqrt(error_squares / want_squares), limit);
}

}  // namespace

Compiler& TestCompiler() {
  static Compiler compiler(ExecutablePath().parent_path().parent_path() / "test-kernels");
  return compiler;
}

ProgramPlan PlanFor(const Program& program, const Genes& genes, const CheckOptions& options) {
  ProgramGenes all;
  for (const Region& region : program.regions)
    all.regions.push_back({std::string(KindOf(region)), genes});
  ProgramResolution resolution =
      Resolve(program, all, FindTarget(options.target), options.precision);
  if (const auto* refusal = std::get_if<Refusal>(&resolution)) {
    throw std::runtime_error(fmt::format("{} is refused: {}", ToString(genes), refusal->detail));
  }
  return std::get<ProgramPlan>(std::move(resolution));
}

ProgramPlan PlanOf(const Program& program, const RegionPlan& only_region,
                   const CheckOptions& options) {
  ProgramPlan plan{
      .target = FindTarget(options.target), .program = program, .regions = {only_region}};
  plan.realised.regions = {{std::string(KindOf(program.regions.at(0))), only_region.realised}};
  for (const Buffer& buffer : only_region.new_buffers) plan.program.buffers.push_back(buffer);
  return plan;
}

::testing::AssertionResult EmulatesCorrectly(const ProgramPlan& plan, const CheckOptions& options) {
  std::string context = "\nstrategy: " + ToString(plan.realised);
  const auto failure = [&](const std::string& cause) {
    return ::testing::AssertionFailure() << cause << context;
  };
  const auto outcome = TestCompiler().Compile(plan, Backend::kEmulator);
  if (const auto* failed = std::get_if<CompileFailure>(&outcome)) return failure(failed->log);
  const auto& compiled = std::get<CompiledProgram>(outcome);
  for (const auto& kernels : compiled.kernels) {
    for (const CompiledKernel& kernel : kernels) context += "\nsource: " + kernel.source.string();
  }

  const std::vector<Buffer>& buffers = compiled.executable.buffers;
  Memory expected = DrawMemory(plan.program, options);
  std::vector<Bytes> bytes = StartingBytes(buffers, expected);
  const std::vector<std::span<std::byte>> views(bytes.begin(), bytes.end());
  const EmulationResult result = Emulate(compiled.executable, views, {.seed = options.seed});
  if (result.status != EmulationStatus::kDone) return failure(result.message);

  Interpret(plan.program, expected);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].role != BufferRole::kOutput) continue;
    const std::string difference = Compare(buffers[i], Decode(buffers[i].type, bytes[i]),
                                           expected[i], LimitFor(plan.program, options));
    if (!difference.empty()) return failure(difference);
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult EmulatesCorrectly(const Program& program, const Genes& genes,
                                             const CheckOptions& options) {
  return EmulatesCorrectly(PlanFor(program, genes, options), options);
}

Memory Emulated(const ProgramPlan& plan, const Memory& memory) {
  const auto outcome = TestCompiler().Compile(plan, Backend::kEmulator);
  if (const auto* failed = std::get_if<CompileFailure>(&outcome)) {
    throw std::runtime_error(failed->log);
  }
  const Executable& executable = std::get<CompiledProgram>(outcome).executable;
  std::vector<Bytes> bytes = StartingBytes(executable.buffers, memory);
  const std::vector<std::span<std::byte>> views(bytes.begin(), bytes.end());
  const EmulationResult result = Emulate(executable, views, {});
  if (result.status != EmulationStatus::kDone) throw std::runtime_error(result.message);
  Memory after;
  for (const Buffer& buffer : executable.buffers) {
    after.push_back(Decode(buffer.type, bytes[after.size()]));
  }
  return after;
}

std::vector<GpuKernel> CompileForGpu(const ProgramPlan& plan) {
  const auto outcome = TestCompiler().Compile(plan, Backend::kCuda);
  if (const auto* failed = std::get_if<CompileFailure>(&outcome)) {
    throw std::runtime_error(failed->log + "\nstrategy: " + ToString(plan.realised));
  }
  std::vector<GpuKernel> all;
  for (const auto& kernels : std::get<CompiledProgram>(outcome).kernels) {
    for (const CompiledKernel& kernel : kernels) {
      // The assembler's own wait can come too early, which no emulation shows.
      if (kernel.log.find("warpgroup.wait is injected") != std::string::npos)
        throw std::runtime_error(kernel.log + "\nstrategy: " + ToString(plan.realised));
      all.push_back({kernel, ReadFile(kernel.ptx)});
    }
  }
  return all;
}

std::vector<GpuKernel> CompileForGpu(const Program& program, const Genes& genes,
                                     const CheckOptions& options) {
  return CompileForGpu(PlanFor(program, genes, options));
}

}  // namespace sce::test

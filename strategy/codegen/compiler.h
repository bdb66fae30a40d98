// Compiles generated kernels, for a GPU or for the emulator, through a cache on disk.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "strategy/codegen/emitter.h"
#include "strategy/codegen/executable.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

enum class Backend : uint8_t { kCuda, kEmulator };

// The files lie in the cache, and outlive the Compiler.
struct CompiledKernel {
  std::filesystem::path binary;
  std::filesystem::path source;  // As compiled, with its headers inlined.
  std::filesystem::path ptx;     // Empty for the emulator.
  KernelResources resources;     // All zero for the emulator.
  std::string log;               // Warnings, and the assembler's report.
  bool cached = false;           // No compiler ran for this call.
};

struct CompiledProgram {
  Executable executable;
  // For each region of the plan, its kernels.
  std::vector<std::vector<CompiledKernel>> kernels;
};

struct CompileFailure {
  std::string log;
};

// Thread-safe, and calls run in parallel: share one among all threads. Calls that ask for the same
// source at the same time compile it once, and several processes may share a folder. Methods throw
// EnvironmentError if the compiler that they need is missing or the folder cannot be written.
class Compiler {
 public:
  // An empty path stands for CacheDir()/kernels.
  explicit Compiler(std::filesystem::path cache_dir = {});
  ~Compiler();

  std::variant<CompiledKernel, CompileFailure> Compile(const KernelSource& source,
                                                       const Target& target, Backend backend);

  // Emits and compiles every kernel of the plan; of a large plan, several at a time.
  std::variant<CompiledProgram, CompileFailure> Compile(const ProgramPlan& plan, Backend backend);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct Toolchain {
  std::filesystem::path path;
  std::string version;
};

// NVRTC, or the host's C++ compiler. Throws EnvironmentError, with the fix, if there is none.
Toolchain FindToolchain(Backend backend);

}  // namespace sce

// Runs generated kernels on the CPU, with each CUDA thread as a fiber. docs/judge.md says what
// it models and what it catches. Thread-safe: a call uses only the thread that makes it.
//
// A kernel that goes far out of bounds through a plain pointer crashes the process, and one that
// loops without ever waiting hangs it, so candidates belong in a child process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "strategy/codegen/executable.h"

namespace sce {

enum class EmulationStatus : uint8_t {
  kDone,        // It ran to its end. Whether the outputs are right is for the caller to judge.
  kFault,       // A bad access, a deadlock, a misused barrier or a timeout.
  kUnverified,  // It uses something that has no model.
};

struct EmulationResult {
  EmulationStatus status = EmulationStatus::kDone;
  std::string message;  // Names the kernel, block, thread and cause.
};

struct EmulatorOptions {
  uint64_t seed = 0;  // Decides the order in which blocks, warps and lanes take turns.
  double timeout_s = 120;
  // Runs a step that has no kernel, on the caller's buffers. Without it, such a step is unverified.
  std::function<void(const FallbackRegion&)> run_fallback;
};

// `executable` is compiled for Backend::kEmulator. `buffers` holds the bytes of its first buffers,
// at any alignment: the inputs and outputs at least. Scratch starts poisoned and kZeroed buffers
// cleared, whether given or not. Throws std::logic_error if a buffer is too small.
EmulationResult Emulate(const Executable& executable, std::span<const std::span<std::byte>> buffers,
                        const EmulatorOptions& options = {});

}  // namespace sce

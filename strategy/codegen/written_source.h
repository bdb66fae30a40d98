// CUDA that a language model wrote: device code for NVRTC, with its launches in comments.
//
//   // sce: scratch partial float32 1024        Or `zeroed`, which is cleared before each call.
//   // sce: launch sum_rows blocks=132 threads=256 shared=0 args=input0,partial
//
// There is no host code, so nothing of it runs outside the GPU.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "strategy/codegen/emitter.h"
#include "strategy/codegen/executable.h"
#include "strategy/schedule/target.h"

namespace sce {

inline constexpr std::string_view kLaunchMark = "// sce: launch";

// What is wrong with a source, for the model to read.
using Malformed = std::invalid_argument;

// Its scratch follows `buffers`. Throws Malformed.
Executable ReadLaunches(const std::string& source, std::vector<Buffer> buffers,
                        const Target& target);

// Throws Malformed unless `ptx` has that kernel, and it takes so many pointers and nothing else.
void CheckEntry(const std::string& entry, size_t pointers, const std::string& ptx);

// As EmitKernel, for a plan that is `written`.
KernelSource EmitWritten(const KernelPlan& plan, const std::string& suffix);

}  // namespace sce

// All of a program's kernels in one text, with their launches. Thread-safe.
#pragma once

#include <string>
#include <vector>

#include "strategy/codegen/executable.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

struct ProgramSource {
  std::string text;       // Device code only. It may include sce's device headers.
  Executable executable;  // Its launches name no binaries.
  Target target;
  size_t symbols = 0;  // How many sizes each call gives.
};

// Its kernels' names are numbered from `first_kernel`.
ProgramSource EmitProgram(const ProgramPlan& plan, size_t first_kernel = 0);

// The kernels with their headers and `more_headers` inlined, and in the namespace sce::tuned
//
//   cudaError_t launch(void* const* buffers, cudaStream_t stream);
//
// A program with prepared buffers also gets `prepare`, with the same parameters. Where sizes vary,
// `launch` takes them before the stream. `more_text` may include headers too.
// Any nvcc flags compile it, but only where BuildAdvice is followed does `launch` not return
// cudaErrorNoKernelImageForDevice. It returns cudaErrorNotSupported if PyTorch must run a step.
// Several such files can be linked together.
std::string ForNvcc(const ProgramSource& program, const std::vector<std::string>& more_headers,
                    const std::string& more_text = "");

// The same in the namespace sce::`space`, for kernels that run on any GPU. Its headers are not
// inlined.
std::string PortableForNvcc(const ProgramSource& program, const std::string& space);

// Two lines for people, with the nvcc command.
std::string BuildAdvice(const Target& target);

}  // namespace sce

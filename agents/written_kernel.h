// A whole program that a language model wrote, in the form of strategy/codegen/written_source.h.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "strategy/codegen/compiler.h"
#include "strategy/codegen/program_source.h"
#include "strategy/codegen/written_source.h"

namespace sce {

// Compiler::Compile for a GPU. Called from many threads at once.
using CompileSourceFunction =
    std::function<std::variant<CompiledKernel, CompileFailure>(const KernelSource&, const Target&)>;

// Reads the comments. `buffers` start with the problem's inputs and outputs.
std::variant<ProgramSource, CompileFailure> ParseWritten(const std::string& source,
                                                         std::span<const Buffer> buffers,
                                                         const Target& target);

// The same, and compiles. The result has one region with one kernel.
std::variant<CompiledProgram, CompileFailure> CompileWritten(const std::string& source,
                                                             std::span<const Buffer> buffers,
                                                             const Target& target,
                                                             const CompileSourceFunction& compile);

// A plan's kernels in that form; empty if PyTorch runs a part of it.
std::string AsWritten(const ProgramPlan& plan);

}  // namespace sce

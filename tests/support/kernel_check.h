// One-call checks for the tests of schedulers and skeletons. Link sce_test_support.
//
//   EXPECT_TRUE(EmulatesCorrectly(program, {{"tile", {{"threads", 64}}}}));
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "strategy/codegen/compiler.h"
#include "strategy/schedule/scheduler.h"
#include "tests/support/interpreter.h"

namespace sce::test {

struct CheckOptions {
  std::string target = "h100";
  Precision precision = Precision::kStrict;
  uint64_t seed = 1;  // Of the inputs, and of the emulator's order of threads.
  // Changes what was drawn: floats uniform in (-1, 1), integers in [0, 4), booleans.
  std::function<void(Memory&)> adjust_inputs;
  // On the relative L2 error, and 32 times it on each element. Zero stands for the class's: 1e-5,
  // 1e-3 with kTf32, and the rounding of the narrowest 16-bit type that is written.
  double limit = 0;
};

// Resolves `genes` for every region. Throws std::runtime_error on a refusal.
ProgramPlan PlanFor(const Program& program, const Genes& genes, const CheckOptions& options = {});

// A plan for `program` from hand-made kernels, or from a scheduler called directly.
ProgramPlan PlanOf(const Program& program, const RegionPlan& only_region,
                   const CheckOptions& options = {});

// Emits and emulates on seeded inputs with poisoned outputs, and compares the outputs with the
// interpreter's. NaN and infinity must match, and what the program leaves unwritten must stay so.
::testing::AssertionResult EmulatesCorrectly(const ProgramPlan& plan,
                                             const CheckOptions& options = {});
::testing::AssertionResult EmulatesCorrectly(const Program& program, const Genes& genes,
                                             const CheckOptions& options = {});

// Runs the plan on the inputs in `memory`, and gives every buffer as it then is. Throws
// std::runtime_error if it does not compile or run.
Memory Emulated(const ProgramPlan& plan, const Memory& memory);

struct GpuKernel : CompiledKernel {
  std::string ptx_text;
};

// Every kernel, compiled by NVRTC. Throws std::runtime_error with the log if one fails, or touches
// sums that wgmma still writes.
std::vector<GpuKernel> CompileForGpu(const ProgramPlan& plan);
std::vector<GpuKernel> CompileForGpu(const Program& program, const Genes& genes,
                                     const CheckOptions& options = {});

// Shared by the tests of a build tree, and cached in it.
Compiler& TestCompiler();

// Coordinates 0, 1, ... with these extents.
std::vector<Expr> Vars(const std::vector<int64_t>& extents);
// base + the sum of coordinates[i] * strides[i].
Expr Offset(const std::vector<Expr>& coordinates, const std::vector<int64_t>& strides,
            int64_t base = 0);

std::vector<std::byte> Encode(DType type, const std::vector<double>& values);
std::vector<double> Decode(DType type, const std::vector<std::byte>& bytes);

}  // namespace sce::test

#include "strategy/codegen/assembly.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "strategy/codegen/program_source.h"
#include "strategy/ir/partition.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/random.h"
#include "strategy/schedule/resolve.h"
#include "tests/support/kernel_check.h"

namespace sce::assembly_test {
namespace {

// Each region adds one to what the last gave.
Program Chain(int regions) {
  constexpr int64_t kElements = 300;
  Program program{{{"x", BufferRole::kInput, DType::kF32, kElements},
                   {"y", BufferRole::kOutput, DType::kF32, kElements}}};
  const Expr at = Var(0, kElements);
  for (int i = 0, from = 0; i < regions; ++i) {
    const int to = i + 1 == regions ? 1 : static_cast<int>(program.buffers.size());
    if (to != 1) {
      program.buffers.push_back(
          {"step" + std::to_string(i), BufferRole::kScratch, DType::kF32, kElements});
    }
    program.regions.emplace_back(MapRegion{
        {kElements}, {{to, at, Binary(Op::kAdd, Load(from, DType::kF32, at), FloatConst(1))}}});
    from = to;
  }
  return program;
}

TEST(Assembly, AChainNeedsTwoScratchBuffersAndCompilesItsTwinsOnce) {
  const Program program = Chain(7);
  const std::vector<uint64_t> keys = RegionKeys(program);
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), 1);
  const ProgramPlan plan = test::PlanFor(program, {});
  EXPECT_EQ(EmitProgram(plan).executable.buffers.size(), 4);
  EXPECT_TRUE(test::EmulatesCorrectly(plan));
  std::set<std::string> binaries;
  for (const test::GpuKernel& kernel : test::CompileForGpu(plan)) binaries.insert(kernel.binary);
  EXPECT_EQ(binaries.size(), 2);  // The last one's output comes before its input.
}

TEST(Assembly, NoBufferIsReusedWhileItsValuesAreNeeded) {
  Random random(5);
  for (int round = 0; round < 300; ++round) {
    ProgramPlan plan;
    for (int id = 0; id < 12; ++id) {
      plan.program.buffers.push_back(
          {"", random.Chance(0.2) ? BufferRole::kZeroed : BufferRole::kScratch,
           random.Chance(0.3) ? DType::kI16 : DType::kF32,
           static_cast<int64_t>(1 + random.Below(100))});
    }
    std::vector<KernelSource> sources(10);
    for (size_t step = 0; step < sources.size(); ++step) {
      const std::set<size_t> used = {step + random.Below(3), random.Below(step + 1)};
      for (const size_t id : used) sources[step].buffers.push_back(static_cast<int>(id));
      plan.program.regions.emplace_back(MapRegion{});
      plan.regions.push_back({.kernels = {{}}});
    }
    const Executable executable = Assemble(plan, sources);
    std::map<int, int> tenant_of;
    std::set<int> begun;
    for (size_t step = 0; step < sources.size(); ++step) {
      const std::vector<int>& homes = std::get<Launch>(executable.steps[step]).buffers;
      ASSERT_EQ(std::set(homes.begin(), homes.end()).size(), sources[step].buffers.size());
      for (size_t i = 0; i < homes.size(); ++i) {
        const int id = sources[step].buffers[i];
        const Buffer& wanted = plan.program.buffers[id];
        const Buffer& home = executable.buffers.at(homes[i]);
        ASSERT_GE(home.elements, wanted.elements);
        ASSERT_EQ(std::pair(home.type, home.role), std::pair(wanted.type, wanted.role));
        if (!begun.insert(id).second) {
          ASSERT_EQ(tenant_of.at(homes[i]), id);
        } else if (wanted.role == BufferRole::kZeroed) {
          ASSERT_FALSE(tenant_of.contains(homes[i]));
        }
        tenant_of[homes[i]] = id;
      }
    }
  }
}

TEST(Assembly, LaunchesOverlapOnlyWhereEachWaitsForTheLast) {
  for (const auto& [target, overlaps] : {std::pair("h100", true), std::pair("a100", false)}) {
    const auto plan = std::get<ProgramPlan>(Resolve(
        Chain(2), {.partition = {{kOverlapLaunches, {}}}}, FindTarget(target), Precision::kStrict));
    EXPECT_EQ(plan.realised.partition.contains(kOverlapLaunches), overlaps);
    const Executable executable = ExecutableFromJson(ToJson(EmitProgram(plan).executable));
    EXPECT_FALSE(std::get<Launch>(executable.steps[0]).overlaps);
    EXPECT_EQ(std::get<Launch>(executable.steps[1]).overlaps, overlaps);
    for (const test::GpuKernel& kernel : test::CompileForGpu(plan)) {
      EXPECT_EQ(kernel.ptx_text.find("griddepcontrol.wait") < kernel.ptx_text.find("ld.global"),
                overlaps);
    }
  }
}

TEST(Assembly, AKernelThatRunsAheadSharesNoScratchWithTheOneBeforeIt) {
  for (const bool runs_ahead : {false, true}) {
    ProgramPlan plan;
    plan.program.buffers.assign(2, {"scratch", BufferRole::kScratch, DType::kF32, 8});
    plan.program.regions.assign(2, MapRegion{});
    plan.regions = {{.kernels = {{}}}, {.kernels = {{.runs_ahead = runs_ahead}}}};
    const KernelSource sources[] = {{.buffers = {0}}, {.buffers = {1}}};
    EXPECT_EQ(Assemble(plan, sources).buffers.size(), runs_ahead ? 2 : 1);
  }
}

TEST(Assembly, SaysWhetherAnIndexCanStopAKernel) {
  Program program = Chain(2);
  const auto checks_indices = [&] {
    const auto plan =
        std::get<ProgramPlan>(Resolve(program, {}, FindTarget("h100"), Precision::kStrict));
    return ExecutableFromJson(ToJson(EmitProgram(plan).executable)).checks_indices;
  };
  EXPECT_FALSE(checks_indices());
  Expr& value = std::get<MapRegion>(program.regions[1]).stores[0].value;
  value = CheckIndex(Binary(Op::kLt, value, FloatConst(9)), value);
  EXPECT_TRUE(checks_indices());
}

TEST(Assembly, OneLaunchClearsTheSmallZeroedBuffers) {
  Program program = Chain(1);
  Store& store = std::get<MapRegion>(program.regions[0]).stores[0];
  for (const int64_t elements : {3, 700}) {
    const int id = static_cast<int>(program.buffers.size());
    program.buffers.push_back(
        {"zeros" + std::to_string(id), BufferRole::kZeroed, DType::kF32, elements});
    store.value = Binary(Op::kAdd, store.value, Load(id, DType::kF32, IndexConst(elements - 1)));
  }
  const ProgramPlan plan = test::PlanFor(program, {});
  for (const Buffer& buffer : plan.program.buffers) EXPECT_NE(buffer.role, BufferRole::kZeroed);
  EXPECT_EQ(test::Emulated(plan, {std::vector<double>(300, 2)})[1], std::vector<double>(300, 3));
}

}  // namespace
}  // namespace sce::assembly_test

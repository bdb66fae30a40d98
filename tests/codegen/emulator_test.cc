#include "strategy/emulator/emulator.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/files.h"
#include "base/paths.h"
#include "tests/codegen/emulator_cases.h"
#include "tests/codegen/programs.h"

namespace sce::test {
namespace {

using ::testing::HasSubstr;
constexpr int kBlocks = 12;
constexpr int kThreads = 64;
constexpr int kOutputs = kBlocks * kThreads;

std::filesystem::path CompileCases(Backend backend) {
  const KernelSource source{ReadText(ResourcePath("tests/codegen/emulator_kernels.cu")), "cases"};
  const auto outcome = TestCompiler().Compile(source, FindTarget("h100"), backend);
  if (const auto* failure = std::get_if<CompileFailure>(&outcome))
    throw std::runtime_error(failure->log);
  return std::get<CompiledKernel>(outcome).binary;
}

struct Outcome : EmulationResult {
  std::vector<int> out = std::vector<int>(kOutputs);
};

Outcome RunCase(Case which, const EmulatorOptions& options = {}) {
  const Executable executable{
      {{"data", BufferRole::kInput, DType::kI32, 2},
       {"out", BufferRole::kOutput, DType::kI32, kOutputs},
       {"flags", BufferRole::kZeroed, DType::kI32, kBlocks}},
      {Launch{CompileCases(Backend::kEmulator), "cases", {0, 2, 1}, kBlocks, kThreads, 2, 512}}};
  std::vector<int> data = {static_cast<int>(which), 42};
  Outcome outcome;
  const std::span<std::byte> buffers[] = {std::as_writable_bytes(std::span(data)),
                                          std::as_writable_bytes(std::span(outcome.out))};
  static_cast<EmulationResult&>(outcome) = Emulate(executable, buffers, options);
  return outcome;
}

bool Gives(Case which, int (*expected)(int block, int thread)) {
  const Outcome outcome = RunCase(which);
  EXPECT_EQ(outcome.message, "");
  for (int i = 0; i < kOutputs; ++i) {
    if (outcome.out[i] != expected(i / kThreads, i % kThreads)) return false;
  }
  return outcome.status == EmulationStatus::kDone;
}

TEST(Emulator, TheSameKernelsCompileForAGpu) { EXPECT_TRUE(exists(CompileCases(Backend::kCuda))); }

TEST(Emulator, ShowsAMissingBarrier) {
  const auto reversed = [](int, int thread) { return 63 - thread; };
  EXPECT_TRUE(Gives(Case::kBarrier, reversed));
  EXPECT_FALSE(Gives(Case::kMissingBarrier, reversed));
  EXPECT_TRUE(Gives(Case::kNamedBarrier, [](int, int) { return 5; }));
}

TEST(Emulator, ShufflesAndVotes) {
  EXPECT_TRUE(Gives(Case::kWarp, [](int, int thread) {
    return 8 + (thread % 32 == 0 ? thread : thread - 1) + 8 + 3;
  }));
}

TEST(Emulator, CopiesLandOnlyWhenWaitedFor) {
  EXPECT_TRUE(Gives(Case::kAsyncCopy, [](int, int) { return 42; }));
  EXPECT_FALSE(Gives(Case::kMissingWait, [](int, int) { return 42; }));
}

TEST(Emulator, BlocksWaitForEachOther) {
  EXPECT_TRUE(Gives(Case::kLookBack, [](int block, int) { return block; }));
  EXPECT_TRUE(Gives(Case::kLookAhead, [](int block, int) { return kBlocks - 1 - block; }));
  EXPECT_TRUE(Gives(Case::kCluster, [](int block, int) { return block ^ 1; }));
}

TEST(Emulator, TheSeedDecidesTheOrder) {
  std::vector<int> tickets = RunCase(Case::kTickets, {.seed = 1}).out;
  EXPECT_EQ(tickets, RunCase(Case::kTickets, {.seed = 1}).out);
  EXPECT_NE(tickets, RunCase(Case::kTickets, {.seed = 2}).out);
  std::sort(tickets.begin(), tickets.end());
  for (int i = 0; i < kOutputs; ++i) ASSERT_EQ(tickets[i], i);
}

TEST(Emulator, NamesEachFault) {
  const std::pair<Case, const char*> faults[] = {
      {Case::kPeerExits, "in a block that has exited"},
      {Case::kEndlessSpin, "wait for a value in memory to change"},
      {Case::kSplitBarrier, "deadlock; 768 threads wait for a named barrier"},
      {Case::kReadPastEnd, "at byte 8 of buffer data (8 bytes) is out of bounds"},
      {Case::kMisaligned, "is misaligned"},
      {Case::kWriteBeforeStart, "wrote outside buffer out"},
      {Case::kWriteInput, "changed the input data"},
      {Case::kSharedPastEnd, "outside its 512 bytes of shared memory"}};
  for (const auto& [which, words] : faults) {
    const Outcome outcome = RunCase(which);
    EXPECT_EQ(outcome.status, EmulationStatus::kFault) << words;
    EXPECT_THAT(outcome.message, HasSubstr(words));
  }
  EXPECT_THAT(RunCase(Case::kBarrier, {.timeout_s = 0}).message, HasSubstr("out of time"));
}

TEST(Emulator, WhatHasNoModelIsUnverified) {
  const Outcome outcome = RunCase(Case::kUnmodelled);
  EXPECT_EQ(outcome.status, EmulationStatus::kUnverified);
  EXPECT_THAT(outcome.message, HasSubstr("tcgen05.mma"));
  EXPECT_EQ(Emulate({.steps = {FallbackRegion{"aten.sort"}}}, {}).status,
            EmulationStatus::kUnverified);
}

TEST(Emulator, APlantedFaultFailsTheCheck) {
  const ProgramPlan plan = PlanFor(Relu(1539), Vectorized(4));
  ProgramPlan short_grid = plan;
  short_grid.regions[0].kernels[0].blocks -= 1;
  EXPECT_FALSE(EmulatesCorrectly(short_grid));
  ProgramPlan wrong_index = plan;
  wrong_index.regions[0].kernels[0].functors[0].results[0] =
      Load(0, DType::kF32, Binary(Op::kMin, Var(0, 1539), IndexConst(1500)));
  EXPECT_FALSE(EmulatesCorrectly(wrong_index));
}

}  // namespace
}  // namespace sce::test

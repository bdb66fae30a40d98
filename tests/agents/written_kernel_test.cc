#include "agents/written_kernel.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agents/alignment.h"
#include "strategy/schedule/resolve.h"
#include "tests/agents/fake_resources.h"

namespace sce::test {
namespace {

class WrittenKernelTest : public ::testing::Test {
 protected:
  auto Build(const std::string& source) {
    return CompileWritten(source, plan_.program.buffers, task_.hardware.target,
                          [&](const KernelSource& kernel, const Target& target) {
                            return compiler_.Compile(kernel, target, Backend::kCuda);
                          });
  }

  std::string Complaint(const std::string& source) {
    const auto built = Build(source);
    const auto* failure = std::get_if<CompileFailure>(&built);
    return failure != nullptr ? failure->log : "it compiled";
  }

  const std::string launch_ = "// sce: launch k blocks=2 threads=64 args=input0,output0\n";
  const std::string kernel_ =
      "extern \"C\" __global__ void k(const float* x, float* y) {\n"
      "  y[threadIdx.x] = __shfl_xor_sync(~0u, x[threadIdx.x], 1);\n}\n";
  const Task task_ = FakeTask(SoftmaxProblem());
  const ProgramPlan plan_ = std::get<ProgramPlan>(
      Resolve(*task_.problem.graph, {}, task_.hardware.target, task_.precision));
  Compiler compiler_;
};

TEST_F(WrittenKernelTest, EachLaunchHasItsOwnKernelsRegisters) {
  const auto built =
      Build("// sce: launch heavy blocks=1 threads=32 args=output0\n" + launch_ + kernel_ +
            "extern \"C\" __global__ void heavy(volatile float* y) {\n  float v[64];\n"
            "  for (int i = 0; i < 64; ++i) v[i] = y[i];\n"
            "  for (int i = 0; i < 64; ++i) y[i] = v[63 - i];\n}\n");
  const std::vector<Step>& steps = std::get<CompiledProgram>(built).executable.steps;
  EXPECT_GT(std::get<Launch>(steps[0]).resources.registers, 48);
  EXPECT_THAT(std::get<Launch>(steps[1]).resources.registers,
              testing::AllOf(testing::Gt(0), testing::Lt(32)));
}

TEST_F(WrittenKernelTest, ReadsLaunchesAndScratch) {
  const auto built = Build(
      "// sce: launch k blocks=3 threads=32 shared=128 args=input0,sums\n"
      "  // sce: zeroed sums float32 96\n" +
      launch_ + kernel_);
  const Executable& executable = std::get<CompiledProgram>(built).executable;
  ASSERT_EQ(executable.steps.size(), 2);
  const auto& first = std::get<Launch>(executable.steps[0]);
  EXPECT_EQ(first.blocks, 3);
  EXPECT_EQ(first.shared_bytes, 128);
  EXPECT_THAT(first.buffers, ::testing::ElementsAre(0, 2));
  EXPECT_EQ(executable.buffers[2].role, BufferRole::kZeroed);
  EXPECT_EQ(executable.buffers[2].elements, 96);
}

TEST_F(WrittenKernelTest, TheNativeTranslatorsKernelIsOneToo) {
  EXPECT_EQ(Complaint(AsWritten(plan_)), "it compiled");
}

TEST_F(WrittenKernelTest, TellsTheModelWhatIsWrong) {
  for (const auto& [head, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "no launch"},
           {"// sce: launch k blocks=N/4 threads=64\n", "plain number"},
           {"// sce: launch k blocks=1 threads=2048\n", "from 1 to 1024"},
           {"// sce: launch k grid=1\n", "not 'grid=1'"},
           {"// sce: launch k blocks=1 threads=1 args=x,y\n", "no buffer 'x'"},
           {"// sce: launch k blocks=1 threads=1 args=input0\n", "must take 1 pointers"},
           {"// sce: launch other blocks=1 threads=1\n", "no kernel other"},
           {"// sce: scratch s float 4\n" + launch_, "no type"},
           {"// sce: scratch input0 float32 4\n" + launch_, "already a buffer 'input0'"},
           {"// sce: zeroed s int32 4\n// sce: scratch s int32 8\n", "already a buffer 's'"},
           {"// sce: zeros s float32 4\n" + launch_, "not 'zeros'"},
           {launch_ + "oops\n", "oops"}}) {
    EXPECT_THAT(Complaint(head + kernel_), ::testing::HasSubstr(words));
  }
}

TEST_F(WrittenKernelTest, IncludesNoFileOfTheUsers) {
  for (const char* line :
       {"#include \"notes.txt\"", "# \t include <notes.txt>", "#inc\\\nlude \"notes.txt\"",
        "#/**/include \"notes.txt\"", "%:include \"notes.txt\"", "#line 1 \"notes.txt\"",
        "#include \"strategy/device/../../notes.cuh\""}) {
    EXPECT_THAT(Complaint(launch_ + line + "\n" + kernel_),
                ::testing::HasSubstr("no headers here"));
  }
}

TEST_F(WrittenKernelTest, OnlyClaimsThatThePtxBearsOutGetCredit) {
  FakeResources fake;
  const SearchResources resources = fake.Get();
  Translator translator(task_, resources.compile, resources.pool, {});
  pb::Proposal claims;
  claims.add_techniques()->set_name("warp_shuffle");
  claims.add_techniques()->set_name("async_copy");
  for (const char* instruction : {"shfl.sync", "wgmma"}) {
    pb::Proposal::Idea& idea = *claims.add_ideas();
    idea.set_text(std::string("use ") + instruction);
    idea.set_ptx(instruction);
  }
  const auto built = std::get<CompiledProgram>(Build(launch_ + kernel_));
  const Alignment alignment = AlignClaims(claims, translator.CutFor({}), built.kernels[0].data());
  EXPECT_THAT(alignment.unconfirmed, ::testing::ElementsAre("idea:use wgmma", "0:async_copy"));
  EXPECT_THAT(alignment.genes.free_text, ::testing::ElementsAre("use shfl.sync"));
  EXPECT_EQ(ToString(alignment.genes.regions[0].genes), "warp_shuffle");
}

}  // namespace
}  // namespace sce::test

#include <gmock/gmock.h>

#include <atomic>

#include "base/cache_trim.h"
#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "strategy/codegen/device_headers.h"
#include "strategy/codegen/nvrtc.h"
#include "tests/codegen/programs.h"

namespace sce::test {
namespace {

using ::testing::HasSubstr;

CompiledKernel CompileRelu(Compiler& compiler, int64_t elements, const char* target = "h100") {
  const ProgramPlan plan = PlanFor(Relu(elements), {}, {.target = target});
  return std::get<CompiledProgram>(compiler.Compile(plan, Backend::kCuda)).kernels[0][0];
}

TEST(Compiler, CompilesASourceOnceAndKeepsIt) {
  const TempDir folder("a cache");
  Compiler compiler(folder.path());
  std::atomic<int> compiled = 0;
  ThreadPool(4).ParallelFor(8, [&](size_t i) {
    compiled += CompileRelu(compiler, 100 + static_cast<int>(i % 2)).cached ? 0 : 1;
  });
  EXPECT_EQ(compiled, 2);

  Compiler later(folder.path());
  const CompiledKernel kernel = CompileRelu(later, 100);
  EXPECT_TRUE(kernel.cached);
  EXPECT_GT(kernel.resources.registers, 0);
  EXPECT_FALSE(CompileRelu(later, 100, "a100").cached);
  WriteFileAtomically(kernel.binary, "");
  EXPECT_FALSE(CompileRelu(later, 100).cached);
}

TEST(Compiler, TheCacheDropsWhatWasUsedLongestAgo) {
  const TempDir folder;
  const auto add = [&](const char* name, int days_ago) {
    WriteFileAtomically(folder.path() / name, std::string(100, 'x'));
    last_write_time(folder.path() / name,
                    std::filesystem::file_time_type::clock::now() - std::chrono::days(days_ago));
  };
  add("oldest.cubin", 5);
  add("old.cubin", 3);
  add("reused.cubin", 9);
  add("reused.log", 0);
  TrimCacheFolder(folder.path(), 300);
  EXPECT_FALSE(exists(folder.path() / "oldest.cubin"));
  EXPECT_TRUE(exists(folder.path() / "old.cubin"));
  TrimCacheFolder(folder.path(), 0);
  EXPECT_FALSE(exists(folder.path() / "old.cubin"));
  EXPECT_TRUE(exists(folder.path() / "reused.cubin"));
}

TEST(Compiler, AFailureNamesItsLine) {
  const KernelSource source{
      "#include \"strategy/device/common.cuh\"\n\nSCE_KERNEL(32, 1) broken() { missing(); }\n",
      "broken"};
  for (const Backend backend : {Backend::kCuda, Backend::kEmulator}) {
    const auto outcome = TestCompiler().Compile(source, FindTarget("h100"), backend);
    EXPECT_THAT(std::get<CompileFailure>(outcome).log, ::testing::ContainsRegex("kernel.cu[(:]3"));
  }
}

TEST(Compiler, TakesAStoredKernelAndChecksItsParameters) {
  const std::string text = ReadText(ResourcePath("tests/codegen/stored_kernel.cu"));
  for (const Backend backend : {Backend::kCuda, Backend::kEmulator}) {
    const auto log = [&](const std::string& source) {
      const auto outcome = TestCompiler().Compile(KernelSource{source, "sce_pack_operands"},
                                                  FindTarget("h100"), backend);
      const auto* failure = std::get_if<CompileFailure>(&outcome);
      return failure != nullptr ? failure->log : "";
    };
    EXPECT_EQ(log(text), "");
    EXPECT_THAT(log(ReplaceAll(text, "kPackB = 1", "kPackB = 2")),
                HasSubstr("kPackB is out of the range of bool"));
  }
}

TEST(DeviceHeaders, FindsOnlyDeviceHeaders) {
  EXPECT_EQ(FindDeviceHeader("strategy/device/math.cuh"), "strategy/device/math.cuh");
  EXPECT_EQ(FindDeviceHeader("strategy/device/row/row.cuh"), "strategy/kernels/row/row.cuh");
  for (const char* name : {"strategy/kernels/row/layout.h", "strategy/kernels/../device/math.cuh",
                           "strategy/device/absent.cuh", "tests/math.cuh"}) {
    EXPECT_EQ(FindDeviceHeader(name), std::nullopt) << name;
  }
}

TEST(Compiler, ReadsTheAssemblersReport) {
  const KernelResources resources = ParseResources(
      "ptxas info    : Function properties for k\n"
      "ptxas         .     24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads\n"
      "ptxas info    : Used 168 registers, used 1 barriers\n");
  EXPECT_EQ(resources.registers, 168);
  EXPECT_EQ(resources.spill_bytes, 16);
  EXPECT_EQ(resources.stack_bytes, 24);
}

TEST(DeviceHeaders, KeepsOneSideOfTheEmulatorsConditionals) {
  const std::string source =
      "#ifdef SCE_EMULATE\n#if A\nhost\n#endif\n#elif B\nnew\n#else\nold\n#endif";
  EXPECT_EQ(DeviceHeaders().Inline(source, {.emulate = true}), "#if A\nhost\n#endif\n");
  EXPECT_EQ(DeviceHeaders().Inline(source, {}), "#if B\nnew\n#else\nold\n#endif\n");
}

TEST(Executable, SurvivesJson) {
  const Executable executable{Relu(int64_t{1} << 33, DType::kBF16).buffers,
                              {Launch{"a b/k.cubin", "k", {1, 0}, 7, 64, 2, 1024, {40, 8, 16}},
                               FallbackRegion{"aten.sort", "{\"dim\":1}", {0}, {1}}}};
  const Executable copy = ExecutableFromJson(ToJson(executable));
  EXPECT_EQ(ToJson(copy), ToJson(executable));
  EXPECT_EQ(copy.buffers[1].elements, int64_t{1} << 33);
  EXPECT_EQ(std::get<Launch>(copy.steps[0]).shared_bytes, 1024);
  for (const char* bad : {"", "[]", R"({"buffers":[{"role":"spare","type":"float32"}]})",
                          R"({"steps":[{"fallback":{"reads":[0]}}]})"}) {
    EXPECT_THROW(ExecutableFromJson(bad), InputError) << bad;
  }
}

}  // namespace
}  // namespace sce::test

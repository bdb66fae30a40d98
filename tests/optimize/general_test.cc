#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agents/task.h"
#include "base/files.h"
#include "optimize/drop_in.h"
#include "optimize/other_sizes.h"
#include "strategy/codegen/compiler.h"

namespace sce::test {
namespace {

// One reference with every kind of region, an output that is read too, and a real scalar.
constexpr const char* kEveryKind = R"py(
import torch
import torch.nn.functional as F

def reference(*, x, w, y, at, M, N, alpha):
    "void solve(float* x, float* w, float* y, long long* at, int M, int N, float alpha)"
    M, N, alpha = int(M), max(int(N), 1), float(alpha)
    x = x.view(M, N)
    a = torch.softmax(x @ x.t() / N**0.5, 1) @ x + w.cumsum(0) / N
    b = F.conv1d(a[:, None], torch.stack([w[:1], w[-1:]]).expand(2, 3)[:, None], padding=1)
    c = F.max_pool1d(b, 3, 1, 1).mean(1)
    y.view(M, N).mul_(1 - alpha).add_(c * alpha)
    at.copy_(x.argmax(1))
)py";

TEST(General, IsRightAtSizesThatItHasNotSeen) {
  const TempDir folder;
  WriteFileAtomically(folder.path() / "ref.py", kEveryKind);
  const Subject subject = ReadSubject(
      {.values =
           {{"M", "9"}, {"N", "17"}, {"alpha", "0.25"}, {"w", "N"}, {"at", "M"}, {"x", "M*N"}}},
      folder.path() / "ref.py");
  const auto made = GeneralKernels(subject);
  ASSERT_TRUE(std::holds_alternative<GeneralProgram>(made)) << std::get<std::string>(made);
  const auto& general = std::get<GeneralProgram>(made);
  const Resized resized = OtherSizes(subject, folder.path()).at(0);
  Compiler compiler;
  const auto judge = Judge::Start({.work_dir = folder.path(), .compile_helpers = 0});
  const auto verdict_at = [&](const std::vector<double>& values) {
    const auto built = compiler.Compile(general.plan, Backend::kEmulator);
    return judge->Verify(
        MakeJudgeTask(resized.problem, "strict"),
        Bind(std::get<CompiledProgram>(built).executable, general.SymbolValuesOf(values)));
  };
  const Verdict verdict = verdict_at(resized.values);
  EXPECT_TRUE(verdict.accepted()) << verdict.detail;
  EXPECT_THAT(DropInSource(subject, {.general = &general}),
              testing::HasSubstr("sce::general::run(sce_given, M, N, alpha)"));
}

}  // namespace
}  // namespace sce::test

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agents/task.h"
#include "base/files.h"
#include "optimize/drop_in.h"
#include "optimize/other_sizes.h"
#include "strategy/schedule/random.h"

namespace sce::test {
namespace {

TEST(Formula, FindsAnyPolynomialAndNothingElse) {
  Random random(3);
  std::vector<codegen::Scalar> scalars = {{"m", true}, {"n", true}, {"alpha", false}};
  for (int i = 0; i < codegen::SamplesNeeded(3, 2); ++i) {
    for (auto& [name, whole, samples] : scalars) {
      samples.push_back(whole ? static_cast<double>(5 + random.Below(100000))
                              : 1 + random.Uniform());
    }
  }
  const codegen::FormulaFinder finder(scalars);
  const auto at_samples = [&](auto formula) {
    std::vector<decltype(formula(0, 0, 0))> values;
    for (size_t i = 0; i < scalars[0].samples.size(); ++i) {
      values.push_back(formula(std::llround(scalars[0].samples[i]),
                               std::llround(scalars[1].samples[i]), scalars[2].samples[i]));
    }
    return values;
  };
  for (int i = 0; i < 50; ++i) {
    const auto a = static_cast<int64_t>(2 + random.Below(1000));
    const auto b = static_cast<int64_t>(1 + random.Below(1000));
    EXPECT_EQ(
        finder.Whole(at_samples([&](int64_t m, int64_t n, double) { return a * m * n * n - b; })),
        "(" + std::to_string(a) + " * m * n * n - " + std::to_string(b) + ")");
    EXPECT_FALSE(finder.Whole(at_samples([&](int64_t m, int64_t, double) { return m / a; })));
  }
  EXPECT_EQ(finder.Real(at_samples(
                [](int64_t m, int64_t, double) { return 1.0 / static_cast<double>(m - 1); })),
            "1.0 / (m - 1)");
  EXPECT_THAT(
      finder.Real(at_samples([](int64_t, int64_t n, double alpha) { return alpha / std::sqrt(n); }))
          .value_or(""),
      testing::EndsWith("pow(double(n), -0.5) * math::pow(double(alpha), 1.0)"));
  EXPECT_FALSE(
      finder.Real(at_samples([](int64_t, int64_t, double alpha) { return std::sin(alpha); })));
}

// One reference with every kind of region, an output that is read too, and a real scalar.
constexpr const char* kEveryKind = R"py(
import torch
import torch.nn.functional as F

def reference(*, x, w, y, at, M, N, alpha):
    "void solve(float* x, float* w, float* y, long long* at, int M, int N, float alpha)"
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
    const auto built =
        CompileForEmulator(general, *resized.problem.graph, values, FindTarget("h100"), compiler);
    return judge->Verify(MakeJudgeTask(resized.problem, "strict"), std::get<Executable>(built));
  };
  const Verdict verdict = verdict_at(resized.values);
  EXPECT_TRUE(verdict.accepted()) << verdict.detail;
  EXPECT_THAT(DropInSource(subject, {.general = &general}),
              testing::HasSubstr("sce::general::run(sce_given, M, N, alpha)"));
}

}  // namespace
}  // namespace sce::test

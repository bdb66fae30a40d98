#include <gmock/gmock.h>

#include "strategy/schedule/resolve.h"
#include "tests/tensor/programs.h"

namespace sce::tensor_test {
namespace {

TEST(TensorSchedulers, RealisedGenesFitAndResolveToThemselves) {
  const char* const targets[] = {"h100", "sm_75", "a100", "sm_86", "b200"};
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937_64 random(seed);
    const Program program = seed % 7 < 2    ? AttentionProgram(RandomAttention(random))
                            : seed % 2 == 0 ? MatmulProgram(RandomMatmul(random))
                                            : ConvProgram(RandomConv(random));
    const test::CheckOptions options = {
        .target = targets[seed % 5],
        .precision = seed % 3 == 0 ? Precision::kStrict : Precision::kTf32};
    const Target target = FindTarget(options.target);
    const ScheduleContext context{program.regions[0], program.buffers, target, options.precision};
    const Resolution first = ResolveRegion(context, RandomGenes(random, program, options, {}));
    if (const auto* refusal = std::get_if<Refusal>(&first)) {
      ASSERT_THAT(refusal->detail, ::testing::HasSubstr("halo")) << seed;
      continue;
    }
    const Genes& realised = std::get<RegionPlan>(first).realised;
    const auto second = std::get<RegionPlan>(ResolveRegion(context, realised));
    ASSERT_EQ(ToString(second.realised), ToString(realised)) << seed;
    ASSERT_THAT(second.repairs, ::testing::IsEmpty()) << seed;
  }
}

TEST(TensorSchedulers, EveryTargetCompilesWithItsOwnInstructions) {
  const Program programs[] = {
      MatmulProgram({4096, 4096, 4096}), AttentionProgram({64, 2048, 2048, 128, 128, true}),
      ConvProgram({8, 64, 128, {{{}, {.input = 96, .kernel = 3}, {.input = 200, .kernel = 3}}}})};
  const std::pair<const char*, const char*> instructions[] = {{"sm_75", "fma.rn.f32"},
                                                              {"sm_80", "mma.sync"},
                                                              {"sm_89", "mma.sync"},
                                                              {"sm_90", "wgmma.mma_async"},
                                                              {"sm_100", "mma.sync"}};
  for (const Program& program : programs) {
    for (const auto& [target, instruction] : instructions) {
      const test::CheckOptions options = {.target = target, .precision = Precision::kTf32};
      ProgramPlan plan = test::PlanFor(program, FirstSeed(program, options), options);
      std::vector<KernelPlan>& kernels = plan.regions[0].kernels;
      kernels = {*std::ranges::max_element(kernels, {}, [](const KernelPlan& kernel) {
        return kernel.work.tensor_flops * 1e3 + kernel.work.scalar_ops;
      })};
      const test::GpuKernel kernel = test::CompileForGpu(plan).front();
      EXPECT_THAT(kernel.ptx_text, ::testing::HasSubstr(instruction)) << target;
      EXPECT_THAT(kernel.log, ::testing::Not(::testing::HasSubstr("Performance Loss"))) << target;
    }
  }
}

TEST(TensorSchedulers, ChipsThatCanMultiplyEightBitOperandsAsTheyAre) {
  const std::tuple<DType, const char*, const char*> cases[] = {
      {DType::kE4M3, "sm_90", "n128k32.f32.e4m3.e4m3"}, {DType::kI8, "sm_90", "k32.s32.s8.s8"},
      {DType::kE5M2, "sm_89", "k32.row.col.f32.e5m2"},  {DType::kI8, "sm_80", "k32.row.col.s32.s8"},
      {DType::kE4M3, "sm_80", "k16.row.col.f32.f16"},   {DType::kI8, "sm_75", "mad.lo.s32"}};
  for (const auto& [type, target, instruction] : cases) {
    Program program = MatmulProgram({4096, 4096, 4096, 1, false, true, type});
    auto& product = std::get<ContractRegion>(program.regions[0]);
    const DType sums = IsFloat(type) ? DType::kF32 : DType::kI32;
    for (Expr* operand : {&product.a, &product.b}) *operand = Cast(*operand, sums);
    product.stores[0].value = Input(0, sums);
    program.buffers[2].type = sums;
    const test::CheckOptions options = {.target = target};
    ProgramPlan plan = test::PlanFor(program, FirstSeed(program, options), options);
    plan.regions[0].kernels = {plan.regions[0].kernels.back()};
    const test::GpuKernel kernel = test::CompileForGpu(plan).front();
    EXPECT_THAT(kernel.ptx_text, ::testing::HasSubstr(instruction)) << target;
    EXPECT_THAT(kernel.log, ::testing::Not(::testing::HasSubstr("Performance Loss"))) << target;
  }
}

TEST(TensorSchedulers, OnlyChipsWithClustersCopyInTheClustersForm) {
  const Program program = MatmulProgram({4096, 4096, 4096});
  for (const auto& [target, form] : {std::pair{"b300", "cluster"}, {"rtx5090", "cta"}}) {
    const test::CheckOptions options = {.target = target, .precision = Precision::kTf32};
    ProgramPlan plan = test::PlanFor(program, FirstSeed(program, options), options);
    std::erase_if(plan.regions[0].kernels,
                  [](const KernelPlan& kernel) { return kernel.work.tensor_flops == 0; });
    EXPECT_THAT(test::CompileForGpu(plan).front().ptx_text,
                ::testing::HasSubstr("cp.async.bulk.shared::" + std::string(form) + ".global"));
  }
}

}  // namespace
}  // namespace sce::tensor_test

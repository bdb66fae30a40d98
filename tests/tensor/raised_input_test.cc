#include "strategy/ir/lowering/stage.h"
#include "tests/tensor/programs.h"

namespace sce::tensor_test {
namespace {

// Its first operand is 2^-18 times the first input, and comes from a region of its own.
Program WithTinyInput(Program program) {
  const Buffer input = program.buffers[0];
  const auto tiny = static_cast<int>(program.buffers.size());
  program.buffers.push_back({"tiny", BufferRole::kScratch, input.type, input.elements});
  lowering::RenumberBuffers(program.regions[0], [&](int id) { return id == 0 ? tiny : id; });
  const Expr at = Var(0, input.elements);
  const Expr value = Binary(Op::kMul, Load(0, input.type, at), FloatConst(0x1p-18));
  program.regions.insert(program.regions.begin(), MapRegion{{input.elements}, {{tiny, at, value}}});
  return program;
}

bool NeedsItsWideKernel(const ProgramPlan& plan) {
  test::Memory memory;
  for (const Buffer& buffer : plan.program.buffers) memory.emplace_back(buffer.elements, 0.75);
  memory = test::Emulated(plan, memory);
  const auto& buffers = plan.program.buffers;
  return memory[std::ranges::find(buffers, BufferRole::kZeroed, &Buffer::role) - buffers.begin()]
               [0] != 0;
}

TEST(RaisedInput, KeepsTinyActivationsOffTheWideKernel) {
  const test::CheckOptions options = {.precision = Precision::kTf32};
  const WindowAxis side = {.input = 9, .output = 7, .kernel = 3};
  for (const Program& plain :
       {MatmulProgram({70, 40, 130}), ConvProgram({.batch = 1,
                                      .in_channels = 8,
                                      .out_channels = 16,
                                      .axes = {WindowAxis(), side, side}})}) {
    const Program program = WithTinyInput(plain);
    Genes genes = FirstSeed(plain, options);
    EXPECT_TRUE(NeedsItsWideKernel(test::PlanFor(program, genes, options)));
    genes["raised_input"]["bits"] = 12;
    const ProgramPlan plan = test::PlanFor(program, genes, options);
    EXPECT_FALSE(NeedsItsWideKernel(plan));
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
  }
}

TEST(Tf32Halo, TakesTinyActivationsInAnyLayout) {
  const test::CheckOptions options = {.precision = Precision::kTf32};
  const WindowAxis strided = {.input = 11, .output = 6, .kernel = 3, .stride = 2, .padding = 1};
  const WindowAxis doubled = {.input = 5, .output = 10, .kernel = 2, .stride = 2};
  for (const ConvShape& shape : {ConvShape{2, 21, 20, {WindowAxis(), strided, strided}},
                                 ConvShape{.batch = 1,
                                 .in_channels = 18,
                                 .out_channels = 12,
                                 .axes = {WindowAxis(), doubled, doubled},
                                 .transposed = true,
                                 .groups = 2}}) {
    const Program program = WithTinyInput(ConvProgram(shape));
    const Target target = FindTarget(options.target);
    const ScheduleContext context{program.regions.back(), program.buffers, target,
                                  options.precision};
    const Genes genes = ConvScheduler().with_more_range(context, {}).front();
    const ProgramPlan plan = test::PlanFor(program, genes, options);
    ASSERT_TRUE(plan.realised.regions.back().genes.contains("tf32_halo"));
    EXPECT_FALSE(NeedsItsWideKernel(plan));
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
    if (shape.transposed) continue;
    EXPECT_NO_THROW(test::CompileForGpu(plan));
  }
}

TEST(Tf32Halo, Pools) {
  const test::CheckOptions options = {.precision = Precision::kTf32};
  const WindowAxis side = {.input = 10, .output = 8, .kernel = 3};
  Program program = WithTinyInput(ConvProgram({1, 8, 16, {WindowAxis(), side, side}}));
  auto& conv = std::get<ConvRegion>(program.regions.back());
  conv.pool = ConvPool{.window = {1, 2, 2}, .op = ReduceOp::kMax, .value = Input(0, DType::kF32)};
  const std::vector<Expr> at = test::Vars({1, 16, 1, 4, 4});
  conv.stores = {
      {conv.stores[0].buffer, test::Offset(at, {256, 16, 16, 4, 1}), Input(0, DType::kF32)}};
  const ProgramPlan plan = test::PlanFor(program, {{"halo_tile", {}}, {"tf32_halo", {}}}, options);
  ASSERT_TRUE(plan.realised.regions.back().genes.contains("tf32_halo"));
  EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
}

TEST(SplitProducts, TakeTinyActivationsInOneKernel) {
  const test::CheckOptions options = {.precision = Precision::kTf32};
  const Program plain = MatmulProgram({50, 16, 64});
  const Program program = WithTinyInput(plain);
  Genes genes = FirstSeed(plain, options);
  genes.erase("tf32_operands");
  const ProgramPlan standing_by = test::PlanFor(program, genes, options);
  EXPECT_TRUE(NeedsItsWideKernel(standing_by));
  EXPECT_TRUE(test::EmulatesCorrectly(standing_by, options));
  genes["split_products"]["terms"] = 3;
  const ProgramPlan split = test::PlanFor(program, genes, options);
  EXPECT_EQ(split.regions.back().kernels.size() + 1, standing_by.regions.back().kernels.size());
  EXPECT_TRUE(test::EmulatesCorrectly(split, options));
}

}  // namespace
}  // namespace sce::tensor_test

#include <limits>

#include "strategy/kernels/conv/conv_axis.h"
#include "tests/tensor/programs.h"

namespace sce::tensor_test {
namespace {

TEST(GridAxis, ConnectsEachOutputWithExactlyItsInputs) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const WindowAxis window = {.kernel = Between(random, 1, 7),
                               .stride = Between(random, 1, 5),
                               .dilation = Between(random, 1, 4),
                               .padding = Between(random, 0, 4)};
    const bool transposed = random() % 2 == 0;
    const auto axis =
        tensor::MakeGridAxis(window, transposed, Between(random, 1, 4), random() % 2 == 0);
    const int64_t output = Between(random, 0, 40);
    std::vector<int64_t> expected;
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t reach = tap * window.dilation - window.padding;
      if (!transposed) expected.push_back(output * window.stride + reach);
      if (transposed && (output - reach) % window.stride == 0)
        expected.push_back((output - reach) / window.stride);
    }
    std::vector<int64_t> connected;
    for (const int64_t residue : axis.residues) {
      for (int64_t shift = 0; shift <= axis.max_shift; ++shift) {
        const int64_t offset = residue + shift * axis.input_step;
        if (axis.HasTap(offset, output % axis.phases))
          connected.push_back(output / axis.phases * axis.input_step + offset);
      }
    }
    std::ranges::sort(expected);
    std::ranges::sort(connected);
    ASSERT_EQ(connected, expected);
  }
}

TEST(Conv, RandomShapesAndGenesMatchTheInterpreter) {
  int checked = 0;
  for (int seed = 0; seed < CaseCount(8); ++seed) {
    std::mt19937_64 random(seed);
    ConvShape shape = RandomConv(random);
    if (seed % 7 == 5) shape.type = DType::kBF16;
    const Program program = ConvProgram(shape);
    const test::CheckOptions options = {
        .target = seed % 5 == 3 ? "a100" : "h100",
        .precision = seed % 8 == 6 ? Precision::kStrict : Precision::kTf32};
    const Genes genes = seed % 4 == 0 ? FirstSeed(program, options)
                                      : RandomGenes(random, program, options, {"halo_tile"});
    const std::optional<ProgramPlan> plan = PlanForTinyChip(program, genes, options);
    if (!plan) continue;
    ++checked;
    EXPECT_TRUE(test::EmulatesCorrectly(*plan, options))
        << seed << ": " << ToString(plan->regions[0].realised);
  }
  EXPECT_GE(checked, CaseCount(8) * 3 / 4);
}

TEST(Conv, AlignsAndSkipsThePhasesOfATransposedOne) {
  for (int seed = 0; seed < CaseCount(2); ++seed) {
    std::mt19937_64 random(seed);
    const int64_t kernel = 4 - seed % 2;
    const auto axis = [&](int64_t most) {
      return WindowAxis{
          .input = Between(random, 2, most), .kernel = kernel, .stride = 2, .padding = 1};
    };
    const Program program =
        ConvProgram({2,
                     16 + 8 * (seed / 2 % 3),
                     40,
                     {{seed % 3 == 2 ? axis(3) : WindowAxis(), axis(4), axis(40)}},
                     true});
    const test::CheckOptions options = {.target = seed % 5 == 3 ? "a100" : "h100",
                                        .precision = Precision::kTf32};
    Genes genes = seed < 2
                      ? FirstSeed(program, options)
                      : RandomGenes(random, program, options, {"halo_tile", "skip_empty_phases"});
    genes.erase("fold_outputs");
    if (seed % 4 == 0) genes["store_rows"]["align"] = 1;
    const std::optional<ProgramPlan> plan = PlanForTinyChip(program, genes, options);
    if (!plan && seed >= 2) continue;
    EXPECT_TRUE(seed > 0 || plan.value().regions[0].realised.contains("align_phases"));
    EXPECT_TRUE(test::EmulatesCorrectly(plan.value(), options)) << seed << ToString(genes);
  }
}

TEST(Conv, LeavesSumsInFlightAloneWhileItSkipsBatches) {
  const WindowAxis axis = {.input = 32, .kernel = 3, .stride = 2, .dilation = 2, .padding = 1};
  const Program program = ConvProgram({4, 32, 64, {{axis, axis, axis}}, true});
  const test::CheckOptions options = {.precision = Precision::kTf32};
  Genes genes = FirstSeed(program, options);
  genes["halo_tile"] = {{"rows", 64}, {"columns", 128}, {"run", 64}, {"min_width", 32}};
  genes["channel_stage"]["channels"] = 32;
  const ProgramPlan plan = test::PlanFor(program, genes, options);
  EXPECT_EQ(std::ranges::count(plan.regions[0].kernels[1].tables, "live_batches", &Table::name), 1);
  EXPECT_NO_THROW(test::CompileForGpu(plan));
}

TEST(Conv, PacksItsWeightsBesideThePreviousKernelUnlessThatMayWriteThem) {
  const WindowAxis axis = {.input = 9, .kernel = 3};
  for (const BufferRole role : {BufferRole::kInput, BufferRole::kScratch}) {
    Program program = ConvProgram({1, 8, 8, {{{}, axis, axis}}});
    program.buffers[1].role = role;
    program.regions.push_back(program.regions[0]);
    const Target target = FindTarget("h100");
    const auto plan = std::get<ProgramPlan>(Resolve(
        program, SeedGenes(program, target, Precision::kTf32)[0], target, Precision::kTf32));
    EXPECT_TRUE(std::ranges::none_of(plan.regions[0].kernels, &KernelPlan::runs_ahead));
    EXPECT_EQ(plan.regions[1].kernels[0].runs_ahead, role == BufferRole::kInput);
  }
}

TEST(Conv, MergesShortRowsThatTheWindowDoesNotMoveAlong) {
  const Program program = ConvProgram(
      {2,
       3,
       20,
       {{{.input = 9, .kernel = 3}, {.input = 12, .kernel = 3, .padding = 1}, {.input = 5}}}});
  const test::CheckOptions options = {.precision = Precision::kTf32};
  EXPECT_TRUE(test::EmulatesCorrectly(program, FirstSeed(program, options), options));
}

TEST(Conv, KeepsRangeAndDoesNotSpreadNaN) {
  const Program program = ConvProgram(
      {1,
       8,
       8,
       {{{}, {.input = 6, .kernel = 3, .stride = 2}, {.input = 9, .kernel = 3, .stride = 2}}},
       true,
       2});
  const std::vector<std::function<void(test::Memory&)>> spoilers = {
      [](test::Memory& memory) {
        for (double& x : memory[0]) x *= 1e6;
      },
      [](test::Memory& memory) {
        for (double& w : memory[1]) w *= 1e-7;
      },
      [](test::Memory& memory) { memory[0][20] = std::numeric_limits<double>::quiet_NaN(); }};
  for (const auto& spoiler : spoilers) {
    const test::CheckOptions options = {.precision = Precision::kTf32, .adjust_inputs = spoiler};
    ProgramPlan plan = test::PlanFor(program, FirstSeed(program, options), options);
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
    plan.regions[0].kernels.pop_back();
    EXPECT_FALSE(test::EmulatesCorrectly(plan, options));
  }
}

TEST(Conv, CopiesAnInputThatHasItsChannelsLast) {
  const std::pair<const char*, int64_t> cases[] = {{"xwy", 3}, {"x", 3}, {"xy", 1}};
  for (const auto& [channels_last, side] : cases) {
    const WindowAxis axis = {
        .input = 9, .kernel = side, .stride = side / 2 + 1, .padding = side / 2};
    const Program program =
        ConvProgram({3, 24, 20, {{{}, axis, axis}}, false, 1, DType::kBF16, channels_last});
    const ProgramPlan plan = PlanForTinyChip(program, FirstSeed(program, {}), {}).value();
    const Genes& genes = plan.regions[0].realised;
    EXPECT_TRUE(genes.contains("direct_copy"));
    EXPECT_EQ(genes.contains("bulk_copy"), side == 1);
    EXPECT_EQ(genes.contains("pack_a"), std::string_view(channels_last) == "x");
    EXPECT_TRUE(test::EmulatesCorrectly(plan)) << channels_last;
  }
}

TEST(Conv, RegroupsAFirstLayerAndDoesNotSpreadNaN) {
  for (int seed = 0; seed < CaseCount(4); ++seed) {
    std::mt19937_64 random(seed);
    const auto axis = [&] {
      const int64_t stride = Between(random, 1, 3);
      const int64_t kernel = seed % 4 == 1 ? stride : Between(random, stride, 5);
      return WindowAxis{.input = Between(random, 6, 14),
                        .kernel = kernel,
                        .stride = stride,
                        .padding = Between(random, 0, kernel / 2)};
    };
    const Program program = ConvProgram({Between(random, 1, 3),
                                         Between(random, 2, 7),
                                         24,
                                         {{{}, seed % 4 == 3 ? WindowAxis() : axis(), axis()}},
                                         false,
                                         1,
                                         DType::kBF16,
                                         seed % 3 == 0 ? "xwy" : "y"});
    test::CheckOptions options = {.target = seed % 4 == 2 ? "sm_86" : "h100"};
    const ProgramPlan plan = PlanForTinyChip(program, FirstSeed(program, options), options).value();
    const Genes& genes = plan.regions[0].realised;
    EXPECT_TRUE(genes.contains("regroup_input") && genes.contains("direct_copy"))
        << ToString(genes);
    EXPECT_EQ(PlanForTinyChip(program, genes, options).value().regions[0].realised, genes);
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << seed;
    options.adjust_inputs = [](test::Memory& memory) { memory[0][memory[0].size() / 2] = NAN; };
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << seed;
  }
}

TEST(Conv, SplitsATransposedOneIntoItsPhases) {
  for (int seed = 0; seed < CaseCount(1); ++seed) {
    std::mt19937_64 random(seed);
    const auto axis = [&](int64_t stride) {
      const int64_t kernel = Between(random, 2, 5);
      return WindowAxis{.input = Between(random, 4, 7),
                        .kernel = kernel,
                        .stride = stride,
                        .padding = Between(random, 0, kernel - 1)};
    };
    const Program program = ConvProgram({2,
                                         seed % 2 == 0 ? 64 : 24,
                                         16,
                                         {{{}, axis(1 + seed % 2), axis(2)}},
                                         true,
                                         1,
                                         DType::kBF16,
                                         "xwy"});
    const ProgramPlan plan = PlanForTinyChip(program, FirstSeed(program, {}), {}).value();
    const Genes& genes = plan.regions[0].realised;
    EXPECT_TRUE(genes.contains("split_phases")) << ToString(genes);
    EXPECT_EQ(PlanForTinyChip(program, genes, {}).value().regions[0].realised, genes);
    EXPECT_TRUE(test::EmulatesCorrectly(plan)) << seed;
  }
}

TEST(Conv, CopiesSmallImagesAndPacksLargerWeightsThatLieOtherwise) {
  const WindowAxis axis = {.input = 4, .kernel = 3, .padding = 1};
  const Program program =
      ConvProgram({2, 64, 64, {{{}, axis, axis}}, false, 1, DType::kBF16, "xy"});
  const ProgramPlan plan = PlanForTinyChip(program, FirstSeed(program, {}), {}).value();
  const Genes& genes = plan.regions[0].realised;
  EXPECT_TRUE(genes.contains("direct_copy") && genes.contains("pack_b")) << ToString(genes);
  EXPECT_TRUE(test::EmulatesCorrectly(plan));
}

TEST(Conv, CopiesPatchesOfRandomShapesThroughTensorMaps) {
  for (int seed = 0; seed < CaseCount(3); ++seed) {
    std::mt19937_64 random(seed);
    const auto axis = [&] {
      return WindowAxis{.input = Between(random, 5, 9),
                        .kernel = Between(random, 2, 3),
                        .stride = Between(random, 1, 3),
                        .dilation = Between(random, 1, 2),
                        .padding = Between(random, 0, 2)};
    };
    const int64_t groups = 1 + seed % 2;
    const Program program = ConvProgram({Between(random, 1, 5),
                                         128,
                                         16 * groups,
                                         {{{}, axis(), axis()}},
                                         false,
                                         groups,
                                         DType::kBF16,
                                         "xwy"});
    const ProgramPlan plan = PlanForTinyChip(program, FirstSeed(program, {}), {}).value();
    EXPECT_TRUE(test::EmulatesCorrectly(plan)) << seed;
    EXPECT_NE(test::CompileForGpu(plan).at(0).ptx_text.find("bulk.tensor.4d"), std::string::npos);
  }
}

}  // namespace
}  // namespace sce::tensor_test

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <set>

#include "strategy/kernels/window/view.h"
#include "tests/window/programs.h"

namespace sce::window_test {
namespace {

RegionPlan PlanRegion(const Program& program, const Genes& genes, const Target& target) {
  return std::get<RegionPlan>(WindowScheduler().resolve(
      {program.regions[0], program.buffers, target, Precision::kStrict}, genes));
}

std::vector<Genes> Seeds(const Program& program, const Target& target) {
  return WindowScheduler().seeds({program.regions[0], program.buffers, target, Precision::kStrict});
}

TEST(WindowView, CountsThePositionsThatTapsRead) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 500; ++i) {
    const WindowAxis axis = {.kernel = Between(random, 1, 9),
                             .stride = Between(random, 1, 6),
                             .dilation = Between(random, 1, 6)};
    const int64_t outputs = Between(random, 0, 8);
    std::set<int64_t> read;
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        read.insert(output * axis.stride + tap * axis.dilation);
      }
    }
    ASSERT_EQ(window::PositionsRead(axis, outputs), std::ssize(read));
  }
}

TEST(Window, LanesTakeTheChannelsOfRandomImages) {
  std::mt19937_64 random(3);
  const Target target = FindTarget("h100");
  for (int i = 0; i < 6; ++i) {
    const auto axis = [&] {
      return Along(Between(random, 9, 14), Between(random, 2, 5), Between(random, 1, 3),
                   Between(random, 0, 1), Between(random, 1, 2));
    };
    const Shape shape = {static_cast<Kind>(i % 3),
                         2,
                         OneOf<int64_t>(random, {9, 20, 72}),
                         {axis(), axis()},
                         i % 2 == 0 ? DType::kBF16 : DType::kF32,
                         0,
                         i >= 3,
                         true};
    const Program program = ProgramOf(shape);
    const Genes genes = Seeds(program, target).at(i % 4);
    EXPECT_TRUE(PlanRegion(program, genes, target).realised.contains("channel_lanes"));
    EXPECT_TRUE(test::EmulatesCorrectly(program, genes)) << Describe(shape, genes);
  }
}

TEST(WindowScheduler, RealisedGenesFitAndResolveToThemselves) {
  std::mt19937_64 random(2);
  const std::vector<Shape> large = LargeShapes();
  for (int i = 0; i < 1000; ++i) {
    const Target target = FindTarget(i % 3 == 0 ? "sm_75" : "h100");
    const Shape shape = i % 2 == 0 ? RandomShape(random) : OneOf(random, large);
    Genes genes = RandomGenes(random);
    if (i % 5 == 0) {
      for (auto& [name, parameters] : genes) {
        for (auto& [key, value] : parameters)
          value = OneOf<int64_t>(random, {-3, 0, 7, 999, 1 << 30});
      }
      genes["occupancy"] = {{"blocks", 64}};
    }
    SCOPED_TRACE(Describe(shape, genes));
    const Program program = ProgramOf(shape);
    const Resolution resolution = WindowScheduler().resolve(
        {program.regions[0], program.buffers, target, Precision::kStrict}, genes);
    if (const auto* refusal = std::get_if<Refusal>(&resolution)) {
      ASSERT_EQ(refusal->reason, RefusalReason::kLaunchLimit);
      continue;
    }
    const auto& plan = std::get<RegionPlan>(resolution);
    const KernelPlan& kernel = plan.kernels.at(0);
    ASSERT_LE(kernel.shared_bytes, target.shared_bytes_per_block);
    ASSERT_LE(kernel.threads * kernel.min_blocks_per_sm, target.max_threads_per_sm);
    ASSERT_GE(kernel.work.l2_bytes, kernel.work.dram_bytes);
    const RegionPlan again = PlanRegion(program, plan.realised, target);
    ASSERT_EQ(again.realised, plan.realised);
    ASSERT_EQ(again.repairs, std::vector<std::string>());
  }
}

// SCE_TEST_SEEDS=N runs N cases instead.
TEST(WindowKernels, RandomRegionsAndGenesMatchTheInterpreter) {
  const char* const asked = std::getenv("SCE_TEST_SEEDS");
  const int cases = asked != nullptr ? std::stoi(asked) : 20;
  for (int seed = 0; seed < cases; ++seed) {
    std::mt19937_64 random(seed);
    const Shape shape = RandomShape(random);
    const Program program = ProgramOf(shape);
    const Genes genes =
        seed % 4 == 3 ? OneOf(random, Seeds(program, FindTarget("h100"))) : RandomGenes(random);
    test::CheckOptions options;
    options.seed = seed;
    options.adjust_inputs = [&](test::Memory& memory) {
      if (shape.kind == Kind::kDepthwise || !IsFloat(shape.type)) return;
      for (const double special :
           {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
        memory[0][random() % memory[0].size()] = special;
      }
    };
    EXPECT_TRUE(test::EmulatesCorrectly(program, genes, options))
        << "seed " << seed << ", " << Describe(shape, genes);
  }
}

// The first seed of a full-sized layer keeps its tiles on a few planes with ragged edges.
TEST(WindowKernels, FirstSeedsOfLargeShapesAreCorrectAndDoNotSpill) {
  const std::vector<Shape> shapes = LargeShapes();
  for (const int i : {0, 1, 2, 4, 9, 11}) {
    const Genes seed = Seeds(ProgramOf(shapes[i]), FindTarget("h100")).at(0);
    SCOPED_TRACE(Describe(shapes[i], seed));
    EXPECT_TRUE(seed.contains("sliding_window"));
    EXPECT_EQ(test::CompileForGpu(ProgramOf(shapes[i]), seed).at(0).resources.stack_bytes, 0);
    Shape small = shapes[i];
    small.batch = 1;
    small.channels = 3;
    for (WindowAxis& a : small.axes) {
      const int64_t limit = &a == &small.axes.back() ? 2500 : 23;
      a = Along(std::min(a.input, limit), a.kernel, a.stride, a.padding, a.dilation);
    }
    EXPECT_TRUE(test::EmulatesCorrectly(ProgramOf(small), seed));
  }
}

TEST(WindowKernels, CompileForEveryTarget) {
  const Program program = ProgramOf(
      {Kind::kMax, 4, 8, {Along(40, 3, 1, 1), Along(40, 3, 1, 1)}, DType::kBF16, 0, true});
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"sm_75", "shared_halo"},  {"sm_80", "separable_window"}, {"sm_86", "whole_planes"},
      {"sm_89", "shuffle_halo"}, {"sm_90", "aligned_stores"},   {"sm_100", "prefetch"}};
  for (const auto& [target, technique] : cases) {
    const Genes genes = {{"sliding_window", {{"unroll", 2}, {"steps", 8}}},
                         {"block_tile", {{"lanes", 32}}},
                         {"vector_access", {}},
                         {technique, {}}};
    EXPECT_TRUE(PlanRegion(program, genes, FindTarget(target)).realised.contains(technique));
    test::CheckOptions options;
    options.target = target;
    const std::string ptx = test::CompileForGpu(program, genes, options).at(0).ptx_text;
    EXPECT_EQ(ptx.find("max.NaN") != std::string::npos, FindTarget(target).sm >= 80) << target;
  }
}

TEST(WindowKernels, LinesLongerThan2To31UseWideCoordinates) {
  const Program program = ProgramOf(LargeShapes().back());
  for (const Genes& genes : {Genes(), Seeds(program, FindTarget("h100")).at(0)}) {
    const KernelPlan kernel = PlanRegion(program, genes, FindTarget("h100")).kernels.at(0);
    EXPECT_EQ(std::ranges::find(kernel.types, "Coord", &TypeAlias::name)->type, "int64_t");
    EXPECT_EQ(test::CompileForGpu(program, genes).size(), 1U);
  }
}

}  // namespace
}  // namespace sce::window_test

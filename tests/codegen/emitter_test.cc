#include <gmock/gmock.h>

#include <random>

#include "base/files.h"
#include "base/subprocess.h"
#include "strategy/codegen/standalone.h"
#include "strategy/schedule/resolve.h"
#include "strategy/schedule/typical_regions.h"
#include "tests/codegen/programs.h"

namespace sce::test {
namespace {

using ::testing::HasSubstr;
constexpr DType kFloat = DType::kF32;

std::string SourceOf(const ProgramPlan& plan) {
  return EmitKernel(plan.regions[0].kernels[0], plan.program.buffers).text;
}

int Count(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// y[r][c] = value(r, c), beside a float input x and an int64 input `index`.
Program Matrix(int64_t rows, int64_t columns, const std::function<Expr(Expr, Expr)>& value) {
  const std::vector<Expr> at = Vars({rows, columns});
  return {{{"x", BufferRole::kInput, kFloat, rows * columns},
           {"index", BufferRole::kInput, DType::kI64, rows * columns},
           {"y", BufferRole::kOutput, kFloat, rows * columns}},
          {MapRegion{{rows, columns}, {{2, Offset(at, {columns, 1}), value(at[0], at[1])}}}}};
}

TEST(Emitter, ReversedLoadIsOneVector) {
  const ProgramPlan plan = PlanFor(Matrix(9, 16,
                                          [](const Expr& r, const Expr& c) {
                                            return Load(0, kFloat, Offset({r, c}, {16, -1}, 15));
                                          }),
                                   Vectorized(4));
  EXPECT_EQ(Count(SourceOf(plan), "ptx::load_global(ptx::as_vector<4>"), 1);
  EXPECT_EQ(Count(SourceOf(plan), "ptx::load_"), 1);
  EXPECT_TRUE(EmulatesCorrectly(plan));
}

TEST(Emitter, SharesLoadsAndSubexpressions) {
  const std::string source = SourceOf(
      PlanFor(Matrix(8, 16,
                     [](const Expr& r, const Expr& c) {
                       const auto term = [&] {
                         return Call("exp", kFloat, {Load(0, kFloat, Offset({r, c}, {16, 1}))});
                       };
                       return Plus(Plus(term(), term()), Load(0, kFloat, r));
                     }),
              Vectorized(4)));
  EXPECT_EQ(Count(source, "math::exp("), 1);
  EXPECT_EQ(Count(source, "ptx::load_"), 2);
}

// The emulator faults on a load that is out of range, so these pass only if it is skipped.
TEST(Emitter, PaddingIsNeverLoaded) {
  for (const int64_t shift : {1, 4}) {
    const ProgramPlan plan =
        PlanFor(Matrix(9, 16,
                       [&](const Expr& r, const Expr& c) {
                         const Expr x = Load(0, kFloat, Offset({r, c}, {16, 1}, -shift));
                         const Expr leaky = Select(Less(x, FloatConst(0)),
                                                   Binary(Op::kMul, x, FloatConst(0.1)), x);
                         return Select(Less(c, IndexConst(shift)), FloatConst(7), leaky);
                       }),
                Vectorized(4));
    EXPECT_TRUE(EmulatesCorrectly(plan));
    if (shift == 4) {
      EXPECT_EQ(Count(SourceOf(plan), "ptx::load_"), 1);
    }
  }
}

// A streaming load is assembly that the compiler may move, though not out of its branch.
TEST(Emitter, AStreamingLoadStaysBehindItsGuard) {
  const Program program = Matrix(64, 16, [](const Expr& r, const Expr& c) {
    return Select(Less(c, IndexConst(4)), FloatConst(7),
                  Load(0, kFloat, Offset({r, c}, {16, 1}, -4)));
  });
  const std::string ptx =
      CompileForGpu(program,
                    Vectorized(4, 1, {{"streaming_loads", {}}, {"streaming_stores", {}}}))[0]
          .ptx_text;
  ASSERT_THAT(ptx, HasSubstr("ld.global.cs"));
  EXPECT_LT(ptx.find(" bra "), ptx.find("ld.global.cs"));
}

TEST(Emitter, GatherWaitsForItsCondition) {
  const Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    const Expr index = Load(1, DType::kI64, Offset({r, c}, {16, 1}));
    return Select(Less(index, IntConst(0, DType::kI64)), FloatConst(0),
                  Load(0, kFloat, Offset({r, Cast(index, DType::kIndex)}, {16, 1})));
  });
  const CheckOptions ignored_labels{
      .adjust_inputs = [](Memory& memory) { memory[1][0] = memory[1][77] = -1000; }};
  EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(4), ignored_labels));
  EXPECT_FALSE(CompileForGpu(program, Vectorized(4)).empty());
}

TEST(Emitter, AnIndexOutOfRangeTrapsOnlyInTheBranchThatIsTaken) {
  const Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    const Expr at = Offset({r, c}, {16, 1});
    const Expr in_range = Less(Load(1, DType::kI64, at), IntConst(4, DType::kI64));
    return Select(Less(c, IndexConst(3)), FloatConst(7), CheckIndex(in_range, Load(0, kFloat, at)));
  });
  const auto with_bad_index_at = [&](int column) {
    return EmulatesCorrectly(program, Vectorized(4),
                             {.adjust_inputs = [=](Memory& memory) { memory[1][column] = 4; }});
  };
  EXPECT_TRUE(with_bad_index_at(2));
  EXPECT_THAT(with_bad_index_at(3).message(), HasSubstr("out of range"));
  EXPECT_THAT(CompileForGpu(program, Vectorized(4))[0].ptx_text, HasSubstr("trap;"));
}

TEST(Emitter, ExactArithmeticIsNeitherApproximatedNorFused) {
  const Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    Expr x = Call("exact_sqrt", kFloat, {Load(0, kFloat, Offset({r, c}, {16, 1}))});
    for (const char* name : {"exact_divide", "exact_multiply"}) {
      x = Call(name, kFloat, {x, FloatConst(49)});
    }
    return Binary(Op::kAdd, x, FloatConst(1));
  });
  const std::string ptx = CompileForGpu(program, Vectorized(4))[0].ptx_text;
  for (const char* instruction : {"sqrt.rn.f32", "div.rn.f32", "mul.rn.f32"}) {
    EXPECT_THAT(ptx, HasSubstr(instruction));
  }
}

TEST(Emitter, AScoreIsRoundedBeforeItsMaximumIsSubtracted) {
  const Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    const Expr score = Binary(Op::kMul, Load(0, kFloat, Offset({r, c}, {16, 1})), FloatConst(0.3));
    return Call("exp", kFloat, {Binary(Op::kSub, score, Load(0, kFloat, r))});
  });
  EXPECT_THAT(CompileForGpu(program, Vectorized(4))[0].ptx_text, HasSubstr("sub.rn.f32"));
}

TEST(Emitter, GatherWithNoConditionOrOneOfTheCoordinates) {
  const Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    const Expr index = Cast(Load(1, DType::kI64, Offset({r, c}, {16, 1})), DType::kIndex);
    const Expr above = Load(0, kFloat, Offset({r, index}, {16, 1}, -16));
    return Plus(Load(0, kFloat, index), Select(Less(r, IndexConst(1)), FloatConst(0), above));
  });
  EXPECT_TRUE(EmulatesCorrectly(program, {}));
  EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(4)));
}

TEST(Emitter, MaskThroughAVectorKeepsItWhole) {
  const ProgramPlan plan = PlanFor(
      Matrix(16, 16,
             [](const Expr& r, const Expr& c) {
               return Select(Less(r, c), FloatConst(0), Load(0, kFloat, Offset({r, c}, {16, 1})));
             }),
      Vectorized(4));
  EXPECT_EQ(Count(SourceOf(plan), "ptx::load_"), 1);
  EXPECT_TRUE(EmulatesCorrectly(plan));
}

TEST(Emitter, GuardedStoresLeaveTheRestAlone) {
  Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    return Load(0, kFloat, Offset({r, c}, {16, 1}));
  });
  Store& store = std::get<MapRegion>(program.regions[0]).stores[0];
  for (const Expr& guard : {Less(Var(1, 16), Var(0, 9)), Less(store.value, FloatConst(0))}) {
    store.guard = guard;
    EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(4)));
  }
}

TEST(Emitter, ConvertsBetweenAllTypes) {
  Program program{.regions = {MapRegion{{99}}}};
  const Expr at = Var(0, 99);
  constexpr int kTypes = static_cast<int>(DType::kIndex);
  // Keywords and the emitter's own names are fair names for buffers.
  for (const char* name :
       {"bool", "args", "t", "lane", "int", "Config", "c0", "math", "float", "ptx"}) {
    program.buffers.push_back(
        {name, BufferRole::kInput, static_cast<DType>(program.buffers.size()), 99});
  }
  for (int i = 0; i < kTypes; ++i) {
    const auto to = static_cast<DType>((i + 3) % kTypes);
    program.buffers.push_back({"y" + std::to_string(i), BufferRole::kOutput, to, 99});
    const Expr x = Load(i, static_cast<DType>(i), at);
    std::get<MapRegion>(program.regions[0])
        .stores.push_back({kTypes + i, at, Cast(Binary(Op::kMax, x, IntConst(0, x->type)), to)});
  }
  const Genes genes = Vectorized(16, 1, {{"streaming_loads", {}}, {"streaming_stores", {}}});
  EXPECT_TRUE(EmulatesCorrectly(program, genes));
  EXPECT_EQ(CompileForGpu(program, genes)[0].resources.stack_bytes, 0);
}

TEST(Emitter, RandomViewsAgreeWithTheInterpreter) {
  std::mt19937 random(3);
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  for (int trial = 0; trial < 6; ++trial) {
    const int64_t columns = 4 + 2 * pick(12) + trial % 2;
    const Program program = Matrix(13, columns, [&](const Expr& r, const Expr& c) {
      Expr sum = FloatConst(0);
      for (int term = 0; term < 8; ++term) {
        Expr at = Offset({r, c}, {pick(3) * columns / 2, pick(4) - 1}, pick(17) - 8);
        if (term % 3 == 0)
          at = Binary(term == 0 ? Op::kMod : Op::kFloorDiv, at, IndexConst(2 + pick(7)));
        const Expr inside =
            Binary(Op::kAnd, Less(IndexConst(-1), at), Less(at, IndexConst(13 * columns)));
        sum = Plus(sum, Select(inside, Load(0, kFloat, at), FloatConst(term)));
      }
      return sum;
    });
    EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(2 << trial % 3, 1))) << trial;
  }
}

TEST(Emitter, AlignedOffsetStandsInForAnAlignedCoordinate) {
  const std::vector<Expr> at = Vars({5, 33});
  const Expr offset = Offset(at, {33, 1});
  KernelPlan kernel{.header = "map/map.cuh",
                    .skeleton = "map::flat",
                    .functors = {{.name = "load",
                                  .extents = {5, 33},
                                  .vector_var = 1,
                                  .width = 4,
                                  .results = {Load(0, kFloat, offset)}}}};
  const std::vector<Buffer> buffers = Relu(165).buffers;
  EXPECT_EQ(Count(EmitKernel(kernel, buffers).text, "ptx::load_"), 4);
  kernel.functors[0].aligned_offset = offset;
  EXPECT_EQ(Count(EmitKernel(kernel, buffers).text, "ptx::load_"), 1);
}

TEST(Emitter, IndexWidensOnlyWhereItMust) {
  EXPECT_THAT(SourceOf(PlanFor(Relu(1'600'000'000), Vectorized(4))),
              HasSubstr("using Index = int;"));
  EXPECT_THAT(SourceOf(PlanFor(Relu(int64_t{1} << 31), Vectorized(4))),
              HasSubstr("using Index = int64_t;"));
  // Offsets far past 2^32, observed through a remainder instead of a buffer that large.
  const Program program = Matrix(9, 16, [](const Expr& r, const Expr& c) {
    return Load(
        0, kFloat,
        Binary(Op::kMod, Offset({r, c}, {3'000'000'019, -700'000'001}, 5), IndexConst(139)));
  });
  EXPECT_TRUE(EmulatesCorrectly(program, Vectorized(4)));
}

TEST(Standalone, EveryKindOfRegionCompilesWithPlainNvcc) {
  Program program = TypicalRegions();
  program.buffers.push_back({"sums", BufferRole::kZeroed, DType::kF32, 1'000'000});
  Store& store = std::get<MapRegion>(program.regions[0]).stores[0];
  store.value = Binary(Op::kAdd, store.value, Load(3, DType::kF32, IndexConst(0)));
  const Target target = FindTarget("h100");
  const ProgramGenes seed = SeedGenes(program, target, Precision::kTf32)[0];
  const auto plan = std::get<ProgramPlan>(Resolve(program, seed, target, Precision::kTf32));
  const std::string text = EmitStandalone(plan, "a title\n#error that ends badly \\");
  EXPECT_THAT(text, HasSubstr("//     vectorize(width=4)"));
  EXPECT_THAT(text, testing::ContainsRegex("steps.clear.[0-9]+, .-1, 4000000"));
  EXPECT_THAT(text, HasSubstr("steps.launch(sce_clear_buffers_0"));
  EXPECT_EQ(Count(text, "#include \""), 0);
  EXPECT_EQ(Count(text, "\n#error"), 0);

  const auto nvcc = FindProgram("nvcc");
  if (!nvcc) GTEST_SKIP() << "there is no CUDA Toolkit";
  const TempDir folder;
  WriteFileAtomically(folder.path() / "kernel.cu", text);
  for (const char* flag : {"-O3", "-arch=sm_90a"}) {
    const ProcessResult result =
        RunProcess({.argv = {nvcc->string(), flag, "-c", "kernel.cu"}, .directory = folder.path()});
    EXPECT_TRUE(result.status.ok()) << flag << result.error_output;
  }
}

}  // namespace
}  // namespace sce::test

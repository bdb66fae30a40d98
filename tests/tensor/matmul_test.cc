#include <gmock/gmock.h>

#include <limits>

#include "strategy/kernels/matmul/stream_k.h"
#include "tests/tensor/programs.h"

namespace sce::tensor_test {
namespace {

const test::CheckOptions kTf32 = {.precision = Precision::kTf32};

Genes Tiled(int64_t m, int64_t n, const std::vector<std::string>& more) {
  Genes genes = {
      {"block_tile", {{"m", m}, {"n", n}}}, {"tensor_cores", {}}, {"wgmma", {}}, {"bulk_copy", {}}};
  for (const std::string& technique : more) genes[technique];
  return genes;
}

TEST(Matmul, RandomShapesAndGenesMatchTheInterpreter) {
  for (int seed = 0; seed < CaseCount(6); ++seed) {
    std::mt19937_64 random(seed);
    MatmulShape shape = RandomMatmul(random);
    if (seed % 6 == 4) shape.type = seed % 12 == 4 ? DType::kBF16 : DType::kF16;
    const Program program = MatmulProgram(shape);
    const test::CheckOptions options = {
        .target = seed % 5 == 3 ? "sm_86" : "h100",
        .precision = seed % 3 == 2 ? Precision::kStrict : Precision::kTf32};
    const Genes genes = RandomGenes(random, program, options, {"tensor_cores"});
    EXPECT_TRUE(test::EmulatesCorrectly(PlanForTinyChip(program, genes, options).value(), options))
        << seed << ": " << ToString(genes);
  }
}

TEST(Matmul, Tf32FragmentsCoverRaggedTilesAndKeepFloatsRange) {
  const Program program =
      MatmulProgram({.m = 70, .n = 37, .k = 21, .batch = 2, .transpose_a = true});
  test::CheckOptions options = kTf32;
  options.adjust_inputs = [](test::Memory& memory) {
    for (double& value : memory[0]) value *= 0x1p60;
  };
  for (const auto& [m, n] : {std::pair(16, 16), std::pair(32, 64)}) {
    const Genes genes = {
        {"block_tile", {{"m", m}, {"n", n}}}, {"padded_tiles", {}}, {"tf32_fragments", {}}};
    const ProgramPlan plan = test::PlanFor(program, genes, options);
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
    const std::vector<test::GpuKernel> kernels = test::CompileForGpu(plan);
    ASSERT_EQ(kernels.size(), 1);
    EXPECT_NE(kernels[0].ptx_text.find(".f32.tf32.tf32.f32"), std::string::npos);
  }
}

TEST(Matmul, ClustersSharePackedAndConvertedPanelsOverManyTiles) {
  const Program program = MatmulProgram({.m = 130, .n = 132, .k = 70, .batch = 2});
  for (const char* packed : {"pack_a", "pack_b"}) {
    ProgramPlan plan = test::PlanFor(
        program, Tiled(128, 128, {"cluster_pair", "persistent_tiles", packed}), kTf32);
    KernelPlan& kernel = plan.regions[0].kernels[1];
    ASSERT_EQ(kernel.cluster_blocks, 2);
    kernel.blocks = 2;
    std::ranges::find(kernel.constants, "kGridBlocks", &Constant::name)->value = 2;
    EXPECT_TRUE(test::EmulatesCorrectly(plan, kTf32)) << packed;
  }
}

TEST(Matmul, CopiesSixteenBitOperandsOfEitherLayout) {
  for (int variant = 0; variant < 4; ++variant) {
    const bool transposed = variant % 2 == 1;
    const Program program = MatmulProgram({72, 200, 136, 2, transposed, transposed, DType::kBF16});
    Genes genes = Tiled(128, 192, {"direct_copy", "persistent_tiles"});
    if (variant < 2) genes.erase("bulk_copy");
    if (variant == 3) genes["cluster_pair"];
    const ProgramPlan plan = PlanForTinyChip(program, genes, {}).value();
    EXPECT_THAT(plan.regions[0].repairs, ::testing::IsEmpty());
    EXPECT_TRUE(test::EmulatesCorrectly(plan)) << variant;
    if (variant < 2) continue;
    EXPECT_THAT(test::CompileForGpu(plan).at(0).ptx_text, ::testing::HasSubstr("bulk.tensor.3d"));
  }
}

TEST(Matmul, CopiesFloatsAsTf32WithTheirWholeRange) {
  const Program program =
      MatmulProgram({.m = 72, .n = 200, .k = 148, .batch = 2, .transpose_b = true});
  test::CheckOptions options = kTf32;
  options.adjust_inputs = [](test::Memory& memory) {
    for (double& value : memory[0]) value *= 0x1p40;
  };
  for (const int turned : {0, 1}) {
    Genes genes = Tiled(128, 128, {"persistent_tiles", turned == 1 ? "cluster_pair" : "stream_k"});
    genes["tf32_operands"] = {{"turned", turned}};
    const ProgramPlan plan = PlanForTinyChip(program, genes, options).value();
    EXPECT_EQ(plan.regions[0].kernels.size(), 1);
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << turned;
    if (turned == 1) continue;
    EXPECT_THAT(test::CompileForGpu(plan).at(0).ptx_text, ::testing::HasSubstr("k8.f32.tf32"));
  }
}

TEST(Matmul, ConsumersTakeTurnsAndShareTheLastWave) {
  struct Case {
    int64_t m, n;
    int multiprocessors;
    std::vector<std::string> more;
    const char* target = "h100";
  };
  for (const Case& each :
       {Case{128, 192, 2, {"ping_pong", "dynamic_tiles"}},
        Case{64, 64, 7, {"ping_pong", "stream_k"}},
        Case{128, 192, 6, {"ping_pong", "stream_k", "cluster_pair"}},
        Case{256, 192, 9, {"stream_k", "rolled_epilogue"}}, Case{320, 128, 3, {"stream_k"}},
        Case{128, 128, 2, {"ping_pong", "prefetch_epilogue"}},
        Case{128, 128, 4, {"stream_k", "rolled_epilogue"}, "a100"}}) {
    Program program = MatmulProgram({260, 200, 328, 1, false, true, DType::kBF16});
    program.buffers.push_back({"residual", BufferRole::kInput, DType::kBF16, int64_t{260} * 200});
    Store& store = std::get<ContractRegion>(program.regions[0]).stores[0];
    store.value = Binary(Op::kAdd, store.value, Load(3, DType::kBF16, store.offset));
    Genes genes = Tiled(each.m, each.n, each.more);
    for (const char* name : {"direct_copy", "persistent_tiles"}) genes[name];
    const test::CheckOptions options = {.target = each.target};
    const ProgramPlan plan = PlanForTinyChip(program, genes, options, each.multiprocessors).value();
    const Genes& realised = plan.regions[0].realised;
    EXPECT_EQ(realised.at("block_tile"), genes.at("block_tile"));
    for (const std::string& technique : each.more) EXPECT_TRUE(realised.contains(technique));
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << ToString(realised);
  }
}

TEST(StreamK, EveryPieceHasATeamAndEveryOwnerSomeDepth) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const int64_t tiles = Between(random, 1, 400);
    const int64_t teams = Between(random, 1, 140);
    const int64_t depth = Between(random, 1, 80);
    const auto division = tensor::PlanStreamK(tiles, teams, depth);
    ASSERT_EQ(division.has_value(), tiles % teams != 0 && depth > 1);
    if (!division) continue;
    ASSERT_LT(division->pieces * division->piece_panels, depth);
    ASSERT_GT(division->teams, division->last_tiles);
    ASSERT_EQ((tiles - division->last_tiles) % division->teams, 0);
  }
}

TEST(Matmul, PacksOnlyTheOperandThatCannotBeCopied) {
  const Program program = MatmulProgram({72, 67, 136, 1, false, false, DType::kBF16});
  const ProgramPlan plan = test::PlanFor(program, Tiled(128, 128, {"direct_copy", "cluster_pair"}));
  const Genes& genes = plan.regions[0].realised;
  EXPECT_TRUE(genes.contains("pack_b") && genes.contains("bulk_copy") && !genes.contains("pack_a"));
  EXPECT_TRUE(test::EmulatesCorrectly(plan));
}

TEST(Matmul, FewRowsMeetWeightsInRegisters) {
  constexpr DType kTypes[] = {DType::kU8, DType::kI8, DType::kBF16};
  for (int seed = 0; seed < CaseCount(9); ++seed) {
    std::mt19937_64 random(seed);
    const bool resident = seed % 9 < 6;
    const DType type = kTypes[seed % 3];
    const int64_t m = seed == 0 ? 1 : Between(random, 2, 64), n = Between(random, 5, 150);
    const int64_t k = 32 * Between(random, 1, 50), batch = Between(random, 1, 2);
    Program program = MatmulProgram({m, n, k, batch, false, true, DType::kBF16});
    program.buffers[1].type = type;
    const Expr at = test::Offset(test::Vars({batch, n, k}), {n * k, k, 1});
    // Bytes without a sign stand for two weights each.
    const Expr place = Binary(Op::kFloorDiv, at, IndexConst(type == DType::kU8 ? 2 : 1));
    std::get<ContractRegion>(program.regions[0]).b = Cast(Load(1, type, place), DType::kF32);
    const test::CheckOptions options = {
        .target = seed % 4 == 1 ? "sm_86" : "h100", .adjust_inputs = [&](auto& memory) {
          for (size_t i = 0; i < memory[1].size() && !IsFloat(type); ++i) {
            memory[1][i] = static_cast<double>(i * 37 % 256) - (type == DType::kI8 ? 128 : 0);
          }
        }};
    Genes genes = RandomGenes(random, program, options,
                              {"tensor_cores", "resident_rows", "weights_in_registers"});
    if (!resident) genes.erase("resident_rows");
    const ProgramPlan plan = PlanForTinyChip(program, genes, options).value();
    EXPECT_EQ(plan.regions[0].kernels[0].skeleton,
              resident ? "resident_rows_matmul" : "few_rows_matmul");
    EXPECT_TRUE(test::EmulatesCorrectly(plan, options)) << seed << ": " << ToString(genes);
  }
}

TEST(Matmul, FewRowsMeetSiblingsAndGatesInOneKernel) {
  constexpr int64_t kM = 11, kN = 64, kK = 160;
  for (const bool gated : {false, true}) {
    Program program = MatmulProgram({kM, kN, kK, 1, false, true, DType::kBF16});
    auto& product = std::get<ContractRegion>(program.regions[0]);
    const int64_t n = gated ? kN : 24;
    program.buffers.push_back({"d", BufferRole::kInput, DType::kBF16, n * kK});
    product.siblings = {
        {n, Load(3, DType::kBF16, test::Offset(test::Vars({1, n, kK}), {0, kK, 1}))}};
    if (gated) {
      product.stores[0].value = Binary(Op::kSub, Input(0, DType::kF32), Input(1, DType::kF32));
    } else {
      program.buffers.push_back({"e", BufferRole::kOutput, DType::kBF16, kM * n});
      product.siblings[0].stores = {
          {4, test::Offset(test::Vars({1, kM, n}), {0, n, 1}), Input(0, DType::kF32)}};
    }
    const ProgramPlan plan = PlanForTinyChip(program, FirstSeed(program, {}), {}).value();
    ASSERT_EQ(plan.regions[0].kernels.size(), 1);
    EXPECT_EQ(plan.regions[0].kernels[0].skeleton, "resident_rows_matmul");
    EXPECT_TRUE(test::EmulatesCorrectly(plan)) << gated;
  }
}

// The rows that pad a tile must not make one small value count as many.
TEST(Matmul, ALoneSmallValueInTheLastRowRaisesNoFlag) {
  const Program program = MatmulProgram({65, 64, 64});
  test::CheckOptions options = kTf32;
  options.adjust_inputs = [](test::Memory& memory) { memory[0].back() = 0x1p-24; };
  ProgramPlan plan = test::PlanFor(program, Tiled(64, 64, {"pack_a"}), options);
  // If the kernel that stands by runs, it spoils the result.
  for (Functor& functor : plan.regions[0].kernels.back().functors) {
    for (Store& store : functor.stores) store.value = FloatConst(0);
  }
  EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
}

TEST(Matmul, ScalarKernelTakesIntegersAndSplits) {
  const Program program = MatmulProgram({.m = 37, .n = 70, .k = 50, .type = DType::kI32});
  EXPECT_TRUE(test::EmulatesCorrectly(
      program, {{"block_tile", {{"m", 32}, {"n", 64}}}, {"split_k", {{"ways", 3}}}}));
}

TEST(Matmul, SkipsTilesThatAMaskKills) {
  const Program program = MatmulProgram({.m = 260, .n = 260, .k = 20, .upper_triangle = true});
  const ProgramPlan plan = test::PlanFor(program, Tiled(128, 128, {"skip_masked_tiles"}), kTf32);
  const std::vector<Constant>& constants = plan.regions[0].kernels[0].constants;
  EXPECT_EQ(std::ranges::find(constants, "kLiveTiles", &Constant::name)->value, 6);
  EXPECT_TRUE(test::EmulatesCorrectly(plan, kTf32));
}

// Each of these is ruined by plain float16, so each must also fail without the kernel that stands
// by.
TEST(Matmul, KeepsTheRangeOfFloat32) {
  constexpr int64_t kSide = 64;
  const std::vector<std::function<void(test::Memory&)>> spoilers = {
      [](test::Memory& memory) {
        for (double& a : memory[0]) a *= 1e6;
      },
      [](test::Memory& memory) {
        for (double& b : memory[1]) b *= 1e-7;
      },
      [](test::Memory& memory) {
        for (int64_t i = 0; i < kSide; ++i) {
          memory[0][i * kSide + 5] *= 0x1p-22;
          memory[1][5 * kSide + i] *= 0x1p15;
        }
        for (double& b : memory[1]) b = std::abs(b) < 1 ? b * 0x1p-9 : b;
      }};
  const Program program = MatmulProgram({kSide, kSide, kSide});
  for (const auto& spoiler : spoilers) {
    test::CheckOptions options = kTf32;
    options.adjust_inputs = spoiler;
    for (const Genes& genes : {Tiled(64, 64, {}), Tiled(64, 64, {"pack_a", "pack_b"})}) {
      ProgramPlan plan = test::PlanFor(program, genes, options);
      EXPECT_TRUE(test::EmulatesCorrectly(plan, options));
      plan.regions[0].kernels.pop_back();
      EXPECT_FALSE(test::EmulatesCorrectly(plan, options));
    }
  }
}

TEST(Matmul, FencesTheReadsOfASlotFromTheBulkCopyThatRefillsIt) {
  const auto fences = [](const Genes& genes) {
    const std::string ptx =
        test::CompileForGpu(MatmulProgram({.m = 64, .n = 64, .k = 512, .type = DType::kBF16}),
                            genes)
            .back()
            .ptx_text;
    const size_t read = ptx.rfind("ldmatrix");
    return read != std::string::npos &&
           ptx.find("fence.proxy.async", read) < ptx.find("mbarrier.arrive", read);
  };
  Genes genes = {{"tensor_cores", {}}, {"direct_copy", {}}};
  EXPECT_FALSE(fences(genes));
  genes["bulk_copy"];
  EXPECT_TRUE(fences(genes));
}

TEST(Matmul, SplitProductsKeepInfinities) {
  test::CheckOptions options;
  options.adjust_inputs = [](test::Memory& memory) {
    memory[0][3] = std::numeric_limits<double>::infinity();
    memory[1][77] = std::numeric_limits<double>::quiet_NaN();
  };
  EXPECT_TRUE(test::EmulatesCorrectly(MatmulProgram({20, 24, 40}), Tiled(64, 64, {}), options));
}

}  // namespace
}  // namespace sce::tensor_test

#include "roofline/assessment.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "optimize/triton_knobs.h"
#include "strategy/schedule/random.h"
#include "tests/optimize/ncu_output.h"

namespace sce::test {
namespace {

using testing::HasSubstr;

TEST(NcuReport, ReadsAnyLocaleAndUnit) {
  for (const auto& [value, unit] : {std::pair{"3,138,240", "ns"},
                                    {"3.138.240", "nsecond"},
                                    {"3 138,24", "us"},
                                    {"3'138.24", "usecond"},
                                    {"3138240.00", "ns"}}) {
    const auto kernels =
        ParseNcuReport(NcuOutput({{"Duration", unit, value}, {"Spills", "%", "no data"}}));
    ASSERT_EQ(kernels.size(), 1);
    EXPECT_EQ(kernels[0].name, "k<\"a\">(float *, long)");
    EXPECT_DOUBLE_EQ(kernels[0].DurationMs(), 3.13824) << value;
    EXPECT_FALSE(kernels[0].Find("Spills"));
  }
}

TEST(NcuReport, WhatIsNoFigureHasNoValue) {
  for (const std::string& value : {std::string("1-2"), std::string(305, '9')}) {
    const auto kernels = ParseNcuReport(NcuOutput({{"Duration", "s", value}}));
    EXPECT_EQ(kernels.at(0).Find("Duration"), std::nullopt) << value;
  }
}

TEST(NcuReport, DamagedOutputGivesNoMoreThanWasThere) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string text = NcuOutput({{"Duration", "ns", "1,000"}});
    text[random.Below(text.size())] = "\",\n\r."[random.Below(5)];
    text.resize(text.size() - random.Below(40));
    EXPECT_LE(ParseNcuReport(text).size(), 1);
  }
}

Assessment AssessAt(double floors, const std::vector<NcuRow>& rows) {
  return Assess({.work = {.read_bytes = 1000},
                 .target = FindTarget("h100"),
                 .placement = {.floor_ms = 1},
                 .time_ms = floors,
                 .kernels = ParseNcuReport(NcuOutput(rows))});
}

TEST(Assessment, NamesEachBottleneck) {
  for (const auto& [dram, l1, compute, occupancy, name] :
       {std::tuple{"90", "20", "20", "80", "DRAM-bound"},
        {"5", "95", "93", "90", "L1 pressure"},
        {"30", "20", "20", "80", "latency"},
        {"10", "30", "85", "20", "compute"},
        {"10", "10", "10", "6", "occupancy"},
        {"70", "30", "70", "80", "mixed"}}) {
    EXPECT_EQ(NameOf(AssessAt(3, {{"DRAM Throughput", "%", dram},
                                  {"L1/TEX Cache Throughput", "%", l1},
                                  {"Compute (SM) Throughput", "%", compute},
                                  {"Achieved Occupancy", "%", occupancy}})
                         .bottleneck),
              name);
  }
}

TEST(Assessment, RanksActionsAndHasNoneUrgentAtTheFloor) {
  const std::vector<NcuRow> rows = {
      {"Avg. Active Threads Per Warp", "", "8"},
      {"smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct", "%", "12.50"},
      {"smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct", "%", "0"}};
  const Assessment slow = AssessAt(4, rows);
  ASSERT_EQ(slow.actions.size(), 3);
  EXPECT_THAT(
      ToString(slow),
      HasSubstr("\nP0 Coalesce the stores: they use 12% of each sector.\nP1 Avoid divergence"));
  EXPECT_TRUE(slow.HasUrgentAction());
  EXPECT_FALSE(AssessAt(1.1, rows).HasUrgentAction());
}

constexpr std::string_view kTritonFile = R"py(
@triton.jit
def k(x, BLOCK: tl.constexpr = 64): pass
def solve(x, block_count=3):
    "BLOCK=64"  # BLOCK=64
    k[(cdiv(n[0], 64),)](
        x, BLOCK=64, num_warps=8,  # Last.
    )
)py";

TEST(TritonKnobs, MovesEachSettingEverywhereButInText) {
  std::map<std::string, std::string> variants;
  for (const auto& [text, change] : TritonVariants(std::string(kTritonFile), Bottleneck::kLatency))
    variants[change] = text;
  EXPECT_THAT(variants["BLOCK 64 -> 128"],
              testing::AllOf(HasSubstr("constexpr = 128"), HasSubstr("\"BLOCK=64\"  # BLOCK=64"),
                             HasSubstr("x, BLOCK=128, num_warps=8, num_stages=3,  # Last.")));
  EXPECT_THAT(variants["num_stages 3 -> 2"], HasSubstr("num_stages=2"));
  EXPECT_EQ(variants.size(), 7);
}

TEST(TritonKnobs, ADamagedFileOnlyGivesOtherFiles) {
  Random random(2);
  for (int i = 0; i < 1000; ++i) {
    std::string text(kTritonFile);
    text[random.Below(text.size())] = "\"'#([])=\\"[random.Below(9)];
    text.resize(text.size() - random.Below(60));
    for (const Tuned& variant : TritonVariants(text, Bottleneck::kMixed))
      EXPECT_NE(variant.source, text);
  }
}

}  // namespace
}  // namespace sce::test

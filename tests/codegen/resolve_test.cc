#include "strategy/schedule/resolve.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

#include "base/error.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/gene_reader.h"
#include "strategy/schedule/strategy_proto.h"
#include "strategy/schedule/typical_regions.h"
#include "tests/codegen/programs.h"

namespace sce::test {
namespace {

using ::testing::HasSubstr;

// Mostly the kind's own techniques with listed values, and now and then anything at all.
Genes RandomGenes(std::mt19937& random, const std::vector<CatalogueSection>& catalogue,
                  std::string_view kind) {
  Genes genes;
  for (const CatalogueSection& section : catalogue) {
    for (const TechniqueSpec& spec : section.techniques) {
      if (random() % (section.kind == kind ? 2 : 40) != 0) continue;
      Parameters& parameters = genes[spec.name];
      for (const auto& [name, values, snapping] : spec.parameters) {
        const int64_t wild[] = {0, -1, 3, 1000003, INT64_MAX, INT64_MIN};
        const auto draw = random() % 10;
        if (draw > 0)
          parameters[name] =
              draw == 1 ? wild[random() % std::size(wild)] : values[random() % values.size()];
      }
    }
  }
  return genes;
}

TEST(Resolve, AnyGenesResolveToAFixedPointOrAreRefused) {
  Program programs = TypicalRegions();
  programs.regions.push_back(Transpose(4, 1000, 36).regions[0]);
  const std::vector<CatalogueSection> catalogue = Catalogue(FindTarget("h100"));
  const std::vector<std::string> targets = TargetNames();
  std::mt19937 random(5);
  for (const Region& region : programs.regions) {
    const Program program{programs.buffers, {region}};
    int resolved = 0;
    for (int trial = 0; trial < 40; ++trial) {
      const Target target = FindTarget(targets[random() % targets.size()]);
      const Precision precision = trial % 2 == 0 ? Precision::kStrict : Precision::kTf32;
      const ProgramGenes genes{
          RandomGenes(random, catalogue, "partition"),
          {{std::string(KindOf(region)), RandomGenes(random, catalogue, KindOf(region))}}};
      SCOPED_TRACE(target.name + " " + ToString(genes));
      const ProgramResolution first = Resolve(program, genes, target, precision);
      const auto* plan = std::get_if<ProgramPlan>(&first);
      if (plan == nullptr) continue;
      ++resolved;
      const ProgramPlan again =
          std::get<ProgramPlan>(Resolve(program, plan->realised, target, precision));
      ASSERT_EQ(ToString(again.realised), ToString(plan->realised));
      ASSERT_EQ(again.hash, plan->hash);
      ASSERT_THAT(again.repairs, ::testing::IsEmpty());
      ASSERT_EQ(StrategyFromJson(StrategyToJson(genes)), genes);
    }

    EXPECT_GE(resolved, 20) << KindOf(region);
  }
}

TEST(Resolve, TheHashFollowsThePlanAndNotTheGenes) {
  EXPECT_EQ(PlanFor(Relu(4096), Vectorized(4)).hash,
            PlanFor(Relu(4096), Vectorized(5, 2, {{"unknown", {}}})).hash);
  EXPECT_NE(
      PlanFor(Relu(4096), Vectorized(4)).hash,
      PlanFor(Relu(4096), Vectorized(4, 2, {{"streaming_loads", {}}, {"streaming_stores", {}}}))
          .hash);
  EXPECT_NE(PlanFor(Relu(4096), {}).hash, PlanFor(Relu(4096), {}, {.target = "a100"}).hash);
}

TEST(Resolve, RegionsTakeTheEntriesOfTheirKind) {
  Program program = Relu(4096);
  program.regions = {program.regions[0], FallbackRegion{"aten.sort"}, program.regions[0],
                     program.regions[0]};
  const auto widths = [&](const ProgramGenes& genes) {
    std::vector<int64_t> found;
    const auto plan =
        std::get<ProgramPlan>(Resolve(program, genes, FindTarget("h100"), Precision::kStrict));
    for (const RegionGenes& region : plan.realised.regions)
      found.push_back(ParameterOr(region.genes, "vectorize", "width", 1));
    return found;
  };
  EXPECT_EQ(widths({.regions = {{"map", Vectorized(2)}, {"row", {}}, {"map", Vectorized(8)}}}),
            (std::vector<int64_t>{2, 1, 8, 8}));
  EXPECT_EQ(widths({.regions = {{"row", {}}}}), (std::vector<int64_t>{4, 1, 4, 4}));
  EXPECT_EQ(widths({}), (std::vector<int64_t>{1, 1, 1, 1}));
}

constexpr struct SampleTile : Technique {
  TechniqueParameter size{this, "size"};
  TechniqueParameter steps{this, "steps", kSnapDown};
  TechniqueParameter held{this, "held", kSnapBetween};
  TechniqueParameter lanes{this, "lanes", SnapWithin(1, 32)};
} kSampleTile = {{.name = "tile", .required = true}};
constexpr Technique kSampleCluster = {.name = "cluster", .condition = "sm_90"};
constexpr Technique kSampleSplit = {.name = "split"};

GeneReader ReaderOf(const Genes& asked) {
  return {
      asked,
      {Offer(kSampleTile, {kSampleTile.size.Among({16, 32, 64}), kSampleTile.steps.Among({1, 2, 4}),
                           kSampleTile.held.Among({2, 8}), kSampleTile.lanes.Among({4})}),
       OfferIf(false, kSampleCluster), Offer(kSampleSplit)},
      MakeGenes({kSampleTile.steps(1)})};
}

TEST(GeneReader, FillsInWhatIsNotGivenAndSnapsEachParameterByItsRule) {
  EXPECT_EQ(ToString(ReaderOf({}).genes()), "tile(held=8, lanes=4, size=32, steps=1)");
  EXPECT_THAT(ReaderOf({}).Repairs(), ::testing::IsEmpty());
  const GeneReader genes =
      ReaderOf({{"cluster", {}},
                {"magic", {}},
                {"tile", {{"size", 50}, {"steps", 3}, {"held", 5}, {"lanes", 99}, {"depth", 1}}}});
  EXPECT_EQ(ToString(genes.genes()), "tile(held=5, lanes=32, size=64, steps=2)");
  EXPECT_THAT(
      genes.Repairs(),
      ::testing::ElementsAre(HasSubstr("sm_90"), HasSubstr("magic"),
                             HasSubstr("no parameter depth"), HasSubstr("lanes is 32 and not 99"),
                             HasSubstr("size is 64"), HasSubstr("steps is 2")));
}

TEST(GeneReader, ReportsEachChangeOnceWithItsLastCause) {
  GeneReader genes = ReaderOf(MakeGenes({kSampleTile.size(64), kSampleSplit}));
  genes.Set(kSampleTile.size, 32, "registers run out");
  genes.Set(kSampleTile.size, 16, "shared memory runs out");
  EXPECT_FALSE(genes.KeepIf(kSampleSplit, false, "the tile is small"));
  genes.Add(kSampleCluster, "the row is long");
  EXPECT_THAT(genes.Repairs(),
              ::testing::ElementsAre("split: dropped, as the tile is small",
                                     "tile: size is 16 and not 64, as shared memory runs out",
                                     "cluster: added, as the row is long"));
}

TEST(Catalogue, EveryTechniqueIsDescribedOnceWithAscendingValues) {
  for (const CatalogueSection& section : Catalogue(FindTarget("h100"))) {
    std::set<std::string> names;
    for (const TechniqueSpec& spec : section.techniques) {
      SCOPED_TRACE(section.kind + " " + spec.name);
      EXPECT_TRUE(names.insert(spec.name).second);
      EXPECT_FALSE(spec.summary.empty());
      EXPECT_TRUE(spec.applies || !spec.condition.empty());
      for (const auto& [name, values, snapping] : spec.parameters)
        EXPECT_TRUE(!values.empty() && std::is_sorted(values.begin(), values.end()));
    }
  }
}

TEST(Strategy, JsonCarriesGroupsAndRefusesOtherText) {
  EXPECT_THAT(StrategyToJson({.regions = {{"map", Vectorized(4)}}}),
              HasSubstr(R"({"group":"LOADING","name":"vectorize")"));
  EXPECT_EQ(StrategyFromJson(R"({"free_text":["a"],"later":1})").free_text.size(), 1U);
  EXPECT_THROW(StrategyFromJson("{\"regions\":3"), InputError);
}

TEST(Target, TakesCardsAndArchitecturesAndSuggestsNames) {
  EXPECT_EQ(FindTarget("H200").sm, 90);
  EXPECT_FALSE(FindTarget("SM_75").HasAsyncCopy());
  EXPECT_THAT([] { FindTarget("rtx490"); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("'rtx4090'")));
}

}  // namespace
}  // namespace sce::test

#include "rag/history.h"

#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "base/files.h"
#include "rag/exchange.h"
#include "rag/retriever.h"
#include "rag/schema.h"
#include "tests/rag/records.h"

namespace sce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

class Histories : public testing::Test {
 protected:
  History Open(const char* name = "a history") { return History(dir_.path() / name, {}); }
  static pb::Record RowWin(int64_t length, int64_t mark, float latency_ms = 1) {
    return Win(ShapeOf(std::to_string(length), RowSum(64, length)), mark, latency_ms);
  }
  static std::vector<int64_t> Marks(const Retriever& retriever, const pb::ProblemShape& problem,
                                    bool exclude_itself = false) {
    std::vector<int64_t> marks;
    for (const auto& seed : retriever.Seeds(problem, FindTarget("h200"), 3, exclude_itself)) {
      for (const auto& region : seed.strategy.regions()) {
        marks.push_back(region.techniques(0).parameters().at("value"));
      }
    }
    return marks;
  }

  TempDir dir_;
  pb::ProblemShape query_ = ShapeOf("1024", RowSum(64, 1024));
};

TEST_F(Histories, KeepsEachRecordAndEachSourceOnce) {
  std::vector records = {RowWin(8, 1), RowWin(8, 2), RowWin(8, 1)};
  for (pb::Record& record : records) record.set_initial_source("// kernel\n");
  EXPECT_EQ(Open().Add(records), 2);
  {
    History history = Open();
    EXPECT_EQ(history.Add(records), 0);
    EXPECT_EQ(history.LastId(), 2);
    EXPECT_EQ(history.WithSources(*history.Find(2)).initial_source(), "// kernel\n");
    EXPECT_FALSE(history.Find(3));
  }
  int sources = 0;
  Database(dir_.path() / "a history/store", Database::Access::kSnapshot)
      .Scan(schema::kSources, Database::Order::kDescending, [&](auto, auto) { return ++sources; });
  EXPECT_EQ(sources, 1);
}

TEST_F(Histories, RefusesEstimatesAndKeepsFailures) {
  History history = Open();
  pb::Record record = RowWin(8, 1);
  const Target target = FindTarget("h100");
  *record.mutable_device() = DescribeDevice("none", {target, DatasheetCeilings(target)});
  EXPECT_THROW(history.Add(std::vector{RowWin(8, 2), record}), InputError);
  record.set_outcome(pb::Record::EMULATED);
  EXPECT_THROW(history.Add({&record, 1}), InputError);
  EXPECT_EQ(history.LastId(), 0);

  record.clear_metrics();
  record.set_outcome(pb::Record::FAILED);
  record.set_failure("not UTF-8: \xe9");
  history.Add({&record, 1});
  EXPECT_EQ(history.Find(1)->failure(), "not UTF-8: \uFFFD");
  EXPECT_THAT(Marks(Retriever(history), query_), IsEmpty());
}

TEST_F(Histories, GivesTheCostModelWhatWasMeasured) {
  pb::Record record = RowWin(8, 7, 0.5);
  record.set_outcome(pb::Record::SCREENED);
  SetProfile({{{"row", {}, {{"rows", {.dram_bytes = 4096}, 12, 64, 1, 0, 40, 8}}}}}, record);
  History history = Open();
  history.Add(std::vector{record, RowWin(8, 1)});
  const std::vector<CostSample> samples = history.CostSamples();
  ASSERT_EQ(samples.size(), 1);
  const RegionProfile& region = samples[0].profile.regions.at(0);
  EXPECT_EQ(samples[0].latency_ms, 0.5);
  EXPECT_EQ(ParameterOr(region.genes, "mark", "value", 0), 7);
  EXPECT_EQ(region.launches.at(0).work.dram_bytes, 4096);
  EXPECT_EQ(region.launches.at(0).registers, 40);
  EXPECT_THAT(history.CostSamples({.excluded_problems = {"8"}}), IsEmpty());
}

TEST_F(Histories, EachRegionThatWasTimedApartIsOneSample) {
  pb::Record record = RowWin(8, 7, 0.5F);
  for (int twin = 0; twin < 2; ++twin)
    *record.mutable_strategy()->add_regions() = pb::RegionStrategy(record.strategy().regions(0));
  const auto reading = [](double bytes) {
    return RegionProfile{"row", {}, {{"rows", {.dram_bytes = bytes}, 12, 64}}};
  };
  SetProfile({{reading(4096), reading(4096), reading(8192)}}, record);
  for (const float region_ms : {0.125F, 0.125F, 0.25F}) record.add_region_ms(region_ms);
  History history = Open();
  history.Add({&record, 1});
  const std::vector<CostSample> samples = history.CostSamples();
  ASSERT_EQ(samples.size(), 2);
  EXPECT_EQ(samples[1].latency_ms, 0.25);
  EXPECT_EQ(samples[1].profile.regions.at(0).launches.at(0).work.dram_bytes, 8192);
  EXPECT_NE(samples[0].region, samples[1].region);
  record.set_region_ms(0, -1);
  EXPECT_THROW(history.Add({&record, 1}), InputError);
}

TEST_F(Histories, AProductTakesNoSeedFromOperandsOfAnotherWidth) {
  const auto product = [&](int64_t element_bytes) {
    pb::ProblemShape shape = ShapeOf(std::to_string(element_bytes), RowSum(64, 1024));
    shape.mutable_regions(0)->set_kind("contract");
    (*shape.mutable_regions(0)->mutable_sizes())["element_bytes"] = element_bytes;
    return shape;
  };
  History history = Open();
  history.Add(std::vector{Win(product(4), 4), Win(product(2), 2)});
  EXPECT_THAT(Marks(Retriever(history), product(2)), ElementsAre(2));
}

TEST_F(Histories, SeedsComeFromSimilarShapesAndOnlyFromWins) {
  pb::Record screened = RowWin(1024, 9, 0.1F);
  screened.set_outcome(pb::Record::SCREENED);
  History history = Open();
  history.Add(std::vector{RowWin(8, 1), RowWin(2048, 2), RowWin(1024, 3, 2), RowWin(1024, 4, 1),
                          RowWin(1 << 20, 5), screened});
  const Retriever retriever(history);
  EXPECT_THAT(Marks(retriever, query_), ElementsAre(4, 2, 3));
  EXPECT_THAT(Marks(retriever, query_, /*exclude_itself=*/true), ElementsAre(2, 1, 5));
  EXPECT_THAT(Marks(Retriever(history, {.last_id = 3}), query_), ElementsAre(3, 2, 1));
  EXPECT_THAT(Marks(Retriever(history, {.excluded_problems = {"8", "1024"}}), query_),
              ElementsAre(2, 5));
  history.Add(std::vector{RowWin(1024, 6, 0.5)});
  EXPECT_THAT(Marks(retriever, query_), ElementsAre(4, 2, 3));
}

TEST_F(Histories, ANewCombinationOfRegionsBorrowsFromSeveralProblems) {
  Program only_map = RowSum(64, 8, true);
  only_map.regions.erase(only_map.regions.begin());
  History history = Open();
  history.Add(std::vector{RowWin(512, 1), Win(ShapeOf("map", only_map), 2)});
  EXPECT_THAT(Marks(Retriever(history), ShapeOf("both", RowSum(64, 1024, true))),
              ElementsAre(1, 2));
}

TEST_F(Histories, TheIndexIsRebuiltFromTheRecords) {
  Open().Add(std::vector{RowWin(512, 1)});
  Database(dir_.path() / "a history/store", Database::Access::kOwner)
      .Apply(
          {{schema::kEmbeddingKey, std::nullopt}, {schema::kEntries + std::string("x"), "junk"}});
  EXPECT_THAT(Marks(Retriever(Open()), query_), ElementsAre(1));
}

TEST_F(Histories, RefusesANewerFormatAndAFile) {
  Open();
  Database(dir_.path() / "a history/store", Database::Access::kOwner)
      .Apply({{schema::kFormatKey, schema::Encode(schema::kFormat + 1)}});
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<InputError>(HasSubstr("newer sce")));
  WriteFileAtomically(dir_.path() / "file", "x");
  EXPECT_THROW(Open("file"), InputError);
}

TEST_F(Histories, ASecondUserReadsItAndLosesNothing) {
  {
    History first = Open();
    first.Add(std::vector{RowWin(512, 1)});
    History second = Open();
    EXPECT_TRUE(first.is_owner());
    EXPECT_FALSE(second.is_owner());
    EXPECT_THAT(Marks(Retriever(second), query_), ElementsAre(1));
    second.Add(std::vector{RowWin(1024, 2)});
    first.Add(std::vector{RowWin(8, 3)});
  }
  EXPECT_THAT(Marks(Retriever(Open()), query_), ElementsAre(2, 1, 3));
}

TEST_F(Histories, RecordsSurviveKill) {
  const std::filesystem::path folder = dir_.path() / "a history";
  History history = Open();
  history.Add(std::vector{RowWin(512, 1)});
  // What a kill leaves: the files as they are now, with nothing flushed or closed.
  std::filesystem::copy(folder, dir_.path() / "killed", std::filesystem::copy_options::recursive);
  EXPECT_THAT(Marks(Retriever(Open("killed")), query_), ElementsAre(1));
}

TEST_F(Histories, TheStarterIsTakenInOnceAndAgainWhenItChanges) {
  const std::filesystem::path starter = dir_.path() / "starter.jsonl";
  WriteFileAtomically(starter, ToJsonLines(std::vector{RowWin(8, 1)}));
  EXPECT_TRUE(History(dir_.path() / "h", starter).Find(1)->starter());
  WriteFileAtomically(starter, ToJsonLines(std::vector{RowWin(8, 1), RowWin(8, 2)}));
  EXPECT_EQ(History(dir_.path() / "h", starter).LastId(), 2);
}

TEST_F(Histories, AnExportImportsAsItWas) {
  std::vector records = {RowWin(8, 1, 0.123F), RowWin(8, 2), RowWin(16, 3)};
  for (pb::Record& record : records) record.set_optimized_source("a \"kernel\"\n");
  const std::string text = ToJsonLines(records);
  EXPECT_EQ(text.find("kernel"), text.rfind("kernel"));
  History history = Open();
  EXPECT_EQ(history.Add(ParseJsonLines(text + "\n \n", "f")), 3);
  EXPECT_EQ(history.Add(records), 0);
  EXPECT_EQ(CanonicalBytes(history.Find(2)->problem()), CanonicalBytes(records[1].problem()));
  EXPECT_EQ(history.WithSources(*history.Find(3)).optimized_source(), "a \"kernel\"\n");
}

TEST_F(Histories, ADamagedExportIsRefusedOrValid) {
  const std::string text = ToJsonLines(std::vector{RowWin(8, 1), RowWin(16, 2)});
  EXPECT_THAT([&] { ParseJsonLines(text.substr(0, text.size() - 9), "team.jsonl"); },
              ThrowsMessage<InputError>(HasSubstr("team.jsonl:3")));
  EXPECT_THROW(ParseJsonLines("", "f"), InputError);
  EXPECT_THROW(ParseJsonLines(R"({"format":"sce-history","version":2})", "f"), InputError);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string damaged = text;
    damaged[random() % text.size()] = "-0e\"{}[,x"[random() % 9];
    try {
      for (const auto& record : ParseJsonLines(damaged, "f")) EXPECT_EQ(WhyInvalid(record), "");
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::StartsWith("f:"));
    }
  }
}

TEST_F(Histories, CondensingKeepsWinsAndASpreadOfTimes) {
  std::vector records = {RowWin(8, 0, 0.5)};
  records[0].set_initial_source("text");
  for (int i = 9; i >= 1; --i) {
    records.emplace_back(RowWin(8, i, static_cast<float>(i))).set_outcome(pb::Record::SCREENED);
  }
  std::vector<float> times;
  for (const pb::Record& record : Condense(records, 3)) {
    times.push_back(record.metrics().latency_ms());
    EXPECT_EQ(record.initial_source(), "");
  }
  EXPECT_THAT(times, ElementsAre(0.5, 1, 4, 7));
}

}  // namespace
}  // namespace sce::test

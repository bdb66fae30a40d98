#include "run/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/files.h"
#include "run/strategy_file.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Config ConfigFrom(const std::string& yaml) {
  const TempDir folder;
  WriteFileAtomically(folder.path() / "my config.yaml", yaml);
  Config config = DefaultConfig();
  ApplyConfigFile(folder.path() / "my config.yaml", config);
  return config;
}

std::vector<ProgramGenes> StrategiesFrom(const std::string& text) {
  const TempDir folder;
  WriteFileAtomically(folder.path() / "tries.txt", text);
  return ReadStrategyFile(folder.path() / "tries.txt");
}

TEST(Config, AFileChangesOnlyItsKeysHoweverItIsSaved) {
  for (const char* yaml : {"search:\n  epochs: 5\n", "\xEF\xBB\xBFSearch:\r\n\tEpochs: 5\r\n",
                           "search.epochs: '5'", "search: {epochs: 5}\njudge:\n"}) {
    EXPECT_THAT(ConfigDifferences(ConfigFrom(yaml), DefaultConfig()),
                ::testing::ElementsAre("search.epochs is 5, not 2"));
  }
}

TEST(Config, SurvivesBeingWrittenAndRead) {
  const Config config = ConfigFrom(
      "search: {seed: 18446744073709551615, rag: no, noise: 0.1}\nmachine: {history: '/a: #b'}");
  EXPECT_FALSE(config.search.rag);
  EXPECT_THAT(ConfigDifferences(ConfigFrom(ToYaml(config)), config), ::testing::IsEmpty());
}

TEST(Config, NamesThePlaceAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"search:\n  epoch: 1",
       "yaml:2: unknown config key 'search.epoch'; did you mean 'search.epochs'"},
      {"population: 4", "did you mean 'search.population'"},
      {"search:\n  population: 0", "from 1 to 1000, got '0'"},
      {"search:\n  epochs: 1.5", "whole number"},
      {"search:\n  noise: .nan", "expected a number"},
      {"search:\n  rag: maybe", "true or false"},
      {"search:\n  seed: 1\n  seed: 2", "given twice"},
      {"judge:\n  precision: tf23", "'tf32'"},
      {"search: [", "not valid YAML"},
      {"- 1", "expected sections"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { ConfigFrom(each.first); }, ThrowsMessage<InputError>(HasSubstr(each.second)));
  }
}

TEST(StrategyFile, ReadsWhatARunWrites) {
  const ProgramGenes genes{.partition = {{"fold_norms", {{"not_at_77", 1}}}},
                           .regions = {{"row",
                                        {{"row_tile", {{"threads", 128}, {"threads_per_row", 32}}},
                                         {"warp_shuffle", {}}}},
                                       {"map", {}}}};
  EXPECT_THAT(StrategiesFrom("# Two\r\n" + ToString(genes) + "\r\n\r\n" + StrategyToJson(genes)),
              ::testing::ElementsAre(genes, genes));
  EXPECT_EQ(StrategiesFrom("{\n \"regions\": [\n  {\"kind\": \"map\"}\n ]\n}\n").size(), 1);
}

TEST(StrategyFile, NamesThePlaceAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\nrow: warp_shufle",
       "tries.txt:2: unknown technique 'warp_shufle'; did you mean 'warp_shuffle'"},
      {"rows: plain", "did you mean 'row'"},
      {"row: row_tile(thread=4)", "did you mean 'threads'"},
      {"partition: reorder_sums(not_at_3=1); row:", "unknown parameter 'not_at_3'"},
      {"row: row_tile(threads=many)", "name=number"},
      {"row: row_tile(threads=4", "lacks ')'"},
      {"row: (,,", "lacks ')'"},
      {"# Nothing", "holds no strategy"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { StrategiesFrom(each.first); },
                ThrowsMessage<InputError>(HasSubstr(each.second)));
  }
}

}  // namespace
}  // namespace sce

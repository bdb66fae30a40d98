#include <gmock/gmock.h>

#include <map>
#include <random>

#include "base/files.h"
#include "rag/history.h"
#include "rag/retriever.h"
#include "tests/rag/records.h"

namespace sce::test {
namespace {

// A history as a kill leaves it: two tables, and the last third of its records in the log alone.
class Recovery : public testing::Test {
 protected:
  static constexpr int kThird = 100;

  Recovery() {
    std::mt19937_64 random(1);
    for (int third = 0; third < 3; ++third) {
      History history(dir_.path() / "live", {});
      for (int i = 0; i < kThird; ++i) {
        pb::Record record = Win(ShapeOf("sum", RowSum(64, 8)), third * kThird + i + 1);
        std::string source;
        while (source.size() < 1000) source += std::to_string(random());
        record.set_optimized_source(source);
        sources_[third * kThird + i + 1] = source;
        history.Add({&record, 1});
      }
      if (third < 2) continue;
      std::filesystem::copy(dir_.path() / "live", folder_,
                            std::filesystem::copy_options::recursive);
    }
  }

  std::filesystem::path Largest(std::string_view part) const {
    std::filesystem::path largest;
    for (const auto& file : std::filesystem::directory_iterator(folder_ / "store")) {
      if (file.path().filename().string().find(part) == std::string::npos) continue;
      if (largest.empty() || file.file_size() > file_size(largest)) largest = file;
    }
    return largest;
  }

  static void Overwrite(const std::filesystem::path& file, double share) {
    std::string bytes = ReadFile(file);
    const auto at = static_cast<size_t>(share * static_cast<double>(bytes.size()));
    WriteFileAtomically(file, bytes.replace(at, 8, 8, '\xa5'));
  }

  static std::map<std::string, std::string> FilesIn(const std::filesystem::path& folder) {
    std::map<std::string, std::string> files;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      files[file.path().filename()] = ReadFile(file);
    }
    return files;
  }

  // The records that have their source. The damaged files must be kept as they were.
  int Recovered() const {
    const auto before = FilesIn(folder_ / "store");
    { const History first_try(folder_, {}); }
    const History history(folder_, {});
    EXPECT_TRUE(FilesIn(folder_ / "store.damaged") == before);
    EXPECT_FALSE(exists(folder_ / "store.damaged-2"));
    EXPECT_FALSE(
        Retriever(history).Seeds(history.Find(1)->problem(), FindTarget("h100"), 1).empty());
    int whole = 0;
    history.ForEach({}, [&](const pb::Record& record) {
      const int64_t mark = record.strategy().regions(0).techniques(0).parameters().at("value");
      whole += history.WithSources(record).optimized_source() == sources_.at(mark) ? 1 : 0;
      return true;
    });
    return whole;
  }

  const TempDir dir_;
  const std::filesystem::path folder_ = dir_.path() / "killed";
  std::map<int64_t, std::string> sources_;
};

TEST_F(Recovery, AKillIsNoDamage) {
  std::filesystem::copy(Largest(".sst"), folder_ / "store/000900.sst");
  WriteFileAtomically(folder_ / "store/000901.sst", "the start of a table");
  resize_file(Largest(".log"), file_size(Largest(".log")) - 10);
  EXPECT_EQ(History(folder_, {}).LastId(), 3 * kThird - 1);
  EXPECT_FALSE(exists(folder_ / "store.damaged"));
}

TEST_F(Recovery, WithoutCurrent) {
  remove(folder_ / "store/CURRENT");
  EXPECT_EQ(Recovered(), 3 * kThird);
}

TEST_F(Recovery, WithAnEmptyCurrent) {
  resize_file(folder_ / "store/CURRENT", 0);
  EXPECT_EQ(Recovered(), 3 * kThird);
}

TEST_F(Recovery, WithoutTheManifest) {
  remove(Largest("MANIFEST"));
  EXPECT_EQ(Recovered(), 3 * kThird);
}

TEST_F(Recovery, WithAManifestThatIsCutAnywhere) {
  { const History flushes(folder_, {}); }
  const std::filesystem::path whole = dir_.path() / "whole";
  std::filesystem::copy(folder_, whole, std::filesystem::copy_options::recursive);
  for (int tenths = 0; tenths < 10; tenths += 3) {
    remove_all(folder_);
    std::filesystem::copy(whole, folder_, std::filesystem::copy_options::recursive);
    resize_file(Largest("MANIFEST"), file_size(Largest("MANIFEST")) * tenths / 10);
    EXPECT_EQ(History(folder_, {}).LastId(), 3 * kThird) << tenths;
  }
}

TEST_F(Recovery, ALostTableCostsOnlyItsOwnRecords) {
  remove(Largest(".sst"));
  EXPECT_EQ(Recovered(), 2 * kThird);
}

TEST_F(Recovery, DamagedBlocksCostOnlyWhatIsInThem) {
  Overwrite(Largest(".sst"), 0.4);
  Overwrite(Largest(".sst"), 0.7);
  EXPECT_THAT(Recovered(), testing::AllOf(testing::Ge(3 * kThird - 12), testing::Lt(3 * kThird)));
}

TEST_F(Recovery, TheLogIsReadPastItsDamage) {
  Overwrite(Largest(".log"), 0.1);
  EXPECT_THAT(Recovered(), testing::AllOf(testing::Ge(3 * kThird - 30), testing::Lt(3 * kThird)));
}

TEST_F(Recovery, GoesOnAfterAKillBetweenItsRenames) {
  rename(folder_ / "store", folder_ / "store.ready");
  EXPECT_EQ(History(folder_, {}).LastId(), 3 * kThird);
}

}  // namespace
}  // namespace sce::test

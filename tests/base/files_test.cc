#include "base/files.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "base/line_file.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"

namespace sce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using std::string_view_literals::operator""sv;

TEST(Files, TextIsUtf8WithAnyLineEnds) {
  const TempDir dir;
  const auto path = dir.path() / "a folder/kernel é.cu";
  for (const std::string_view saved : {"ab\né\n"sv, "\uFEFFab\r\né\r\n"sv, "ab\ré\r"sv}) {
    WriteFileAtomically(path, saved);
    EXPECT_EQ(ReadText(path), "ab\né\n");
    EXPECT_EQ(ReadFile(path), saved);
  }
  for (const auto& [saved, cause] : {std::pair("ab\n\xe9\n"sv, "é.cu:2: is not UTF-8"),
                                     {"\xed\xa0\x80"sv, "é.cu:1: is not UTF-8"},
                                     {"\xff\xfex\0y\0"sv, "UTF-16"},
                                     {"x\0y\0"sv, "UTF-16"}}) {
    WriteFileAtomically(path, saved);
    EXPECT_THAT([&] { ReadText(path); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

TEST(Files, AnyBytesCanBeMadeValid) {
  EXPECT_EQ(ValidUtf8("a\xe9z😀"), "a\uFFFDz😀");
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string bytes;
    for (int i = 0; i < 20; ++i) bytes += static_cast<char>(random());
    EXPECT_EQ(FindInvalidUtf8(Printable(bytes)), std::string::npos);
  }
}

TEST(Files, RefusalsNameTheFileAndTheCause) {
  const TempDir dir;
  const auto path = dir.path() / "input";
  const auto refuses = [&](const char* cause) {
    return ThrowsMessage<InputError>(AllOf(HasSubstr(dir.path().string()), HasSubstr(cause)));
  };
  EXPECT_THAT([&] { ReadText(path); }, refuses("No such file"));
  EXPECT_THAT([&] { ReadText(dir.path()); }, refuses("folder"));
  WriteFileAtomically(path, "\177ELF\2\1\0\0"sv);
  EXPECT_THAT([&] { ReadText(path); }, refuses("binary"));
  EXPECT_THAT([&] { ReadText(path, 7); }, refuses("limit"));
  EXPECT_THROW(WriteFileAtomically(path / "below a file", ""), EnvironmentError);
}

TEST(Files, NothingTemporaryIsLeft) {
  std::filesystem::path folder;
  {
    const TempDir dir;
    folder = dir.path();
    CreateDirectories(folder / "taken");
    EXPECT_THROW(WriteFileAtomically(folder / "taken", "x"), EnvironmentError);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  }
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST(Files, WritingThroughALinkKeepsTheLink) {
  const TempDir dir;
  WriteFileAtomically(dir.path() / "real", "old");
  std::filesystem::create_symlink("real", dir.path() / "link");
  WriteFileAtomically(dir.path() / "link", "new");
  EXPECT_EQ(ReadFile(dir.path() / "real"), "new");
}

TEST(Hash, StoredValuesNeverChange) {
  EXPECT_EQ(Digest("strategy crossover"), "cab340a829bc2103c923953d1f358893");
  EXPECT_NE(StableHash("a"), StableHash("a\0"sv));
  EXPECT_NE(HashCombine(1, 2), HashCombine(2, 1));
}

TEST(Suggest, FindsWhatWasMeant) {
  const std::vector<std::string> flags = {"--epochs", "--generations", "--seed", "--suite"};
  EXPECT_EQ(NearestName("--epcohs", flags), "--epochs");
  EXPECT_EQ(NearestName("--SUITES", flags), "--suite");
  EXPECT_EQ(NearestName("--gen", flags), "--generations");
  EXPECT_EQ(NearestName("x", {}), "");
}

TEST(Log, FileGetsEveryLevelWithoutControlCharacters) {
  const TempDir dir;
  SetLogFile(dir.path() / "run.log");
  LogDebug("{} ms {}", 3, "\x1b[2J{}");
  SetLogFile({});
  LogDebug("later");
  EXPECT_THAT(ReadText(dir.path() / "run.log"), testing::EndsWith("debug 3 ms ?[2J{}\n"));
}

TEST(LineFile, ALineThatDoesNotFitLeavesNoTrace) {
  const TempDir folder;
  LineFile file(folder.path() / "lines");
  file.Append("first");
  rlimit before{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{10, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  EXPECT_THROW(file.Append("longer than the limit"), EnvironmentError);
  ::setrlimit(RLIMIT_FSIZE, &before);
  file.Append("second");
  EXPECT_EQ(ReadFile(folder.path() / "lines"), "first\nsecond\n");
}

}  // namespace
}  // namespace sce

#include "agents/llm/replies.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "strategy/schedule/random.h"

namespace sce::llm {
namespace {

constexpr std::string_view kProposal =
    R"({"techniques": [{"region": 1, "name": "tile", "parameters": {"unroll": 4}}],
        "ideas": [{"text": "a } in \"quotes\""}]})";
constexpr std::string_view kParent = "// mark\nint a = 1;\nint b = 1;\n";

// What models put around an answer.
std::string Chatter(Random& random) {
  constexpr std::array kPieces = {"Sure! ", "\n\n", "{", "}",        "{\"a\": 1}", "[",
                                  "\\",     "é",    "`", "if (x) {", "{}",         "\t"};
  std::string text;
  for (size_t count = random.Below(12); count > 0; --count) {
    text += kPieces[random.Below(kPieces.size())];
  }
  return text;
}

std::string SourceOrWhy(std::string_view reply) {
  const auto source = ReadSource(reply, kParent, "// mark");
  const auto* unusable = std::get_if<Unusable>(&source);
  return unusable != nullptr ? "unusable: " + unusable->why : std::get<std::string>(source);
}

std::string Diff(const std::string& search, const std::string& replacement) {
  return "<<<<<<< SEARCH\n" + search + "\n=======\n" + replacement + "\n>>>>>>> REPLACE\n";
}

TEST(RepliesTest, FindsTheProposalInAnyChatter) {
  Random random(1);
  for (int i = 0; i < 500; ++i) {
    const std::string reply = R"(<think>{"ideas": ["no"]}</think>)" + Chatter(random) +
                              kProposal.data() + Chatter(random);
    const auto read = ReadProposal(reply);
    const auto* proposal = std::get_if<pb::Proposal>(&read);
    ASSERT_NE(proposal, nullptr) << reply;
    EXPECT_EQ(proposal->techniques(0).parameters().at("unroll"), 4);
    EXPECT_EQ(proposal->ideas(0).text(), "a } in \"quotes\"");
  }
}

TEST(RepliesTest, NoCutOffProposalIsUsable) {
  for (size_t size = 0; size < kProposal.size(); ++size) {
    EXPECT_TRUE(std::holds_alternative<Unusable>(ReadProposal(kProposal.substr(0, size)))) << size;
  }
}

TEST(RepliesTest, RefusesProposalsOfAnotherShape) {
  for (const std::string& reply : std::vector<std::string>{
           "   ", "{}", R"({"techniques": 3})", R"({"techniques": [{"region": "first"}]})",
           R"(<think>{"ideas": ["never closed"]})", std::string(1 << 20, '{')}) {
    EXPECT_TRUE(std::holds_alternative<Unusable>(ReadProposal(reply))) << reply.substr(0, 40);
  }
}

TEST(RepliesTest, TakesBareNamesAndSentences) {
  const auto read = ReadProposal(R"({"techniques": ["tile"], "ideas": ["go fast"]})");
  EXPECT_EQ(std::get<pb::Proposal>(read).techniques(0).name(), "tile");
  EXPECT_EQ(std::get<pb::Proposal>(read).ideas(0).text(), "go fast");
}

TEST(RepliesTest, TakesANameOrASentenceForAListOfOne) {
  const auto read = ReadProposal(R"({"techniques": "tile", "ideas": "go fast"})");
  const auto& proposal = std::get<pb::Proposal>(read);
  ASSERT_EQ(proposal.techniques_size(), 1);
  ASSERT_EQ(proposal.ideas_size(), 1);
  EXPECT_EQ(proposal.techniques(0).name(), "tile");
  EXPECT_EQ(proposal.ideas(0).text(), "go fast");
}

TEST(RepliesTest, TakesTheLastBlockThatIsAKernel) {
  EXPECT_EQ(SourceOrWhy("```\n// mark 1\n```\nBetter:\n```cuda\n// mark 2\n```\n```sh\nnvcc\n```"),
            "// mark 2\n");
  EXPECT_EQ(SourceOrWhy("```\n// mark 1\n```</think>\n// mark 2"), "// mark 2\n");
}

TEST(RepliesTest, AppliesEachEditInTurn) {
  EXPECT_EQ(SourceOrWhy("Two:\n```\n" + Diff("a = 1", "a = 2") + Diff("int b", "long b") + "```"),
            "// mark\nint a = 2;\nlong b = 1;\n");
}

TEST(RepliesTest, SaysWhyCodeIsUnusable) {
  using ::testing::HasSubstr;
  EXPECT_THAT(SourceOrWhy(""), HasSubstr("no code"));
  EXPECT_THAT(SourceOrWhy("```\n// mark\nint"), HasSubstr("cut off"));
  EXPECT_THAT(SourceOrWhy("<<<<<<< SEARCH\na = 1\n=======\na"), HasSubstr("cut off"));
  EXPECT_THAT(SourceOrWhy(Diff("c = 1", "c = 2")), HasSubstr("matches nothing"));
  EXPECT_THAT(SourceOrWhy(Diff("", "c = 2")), HasSubstr("matches nothing"));
  EXPECT_THAT(SourceOrWhy(Diff("= 1", "= 2")), HasSubstr("matches twice"));
  EXPECT_THAT(SourceOrWhy(Diff("a = 1", "a = 1")), HasSubstr("equals its parent"));
  EXPECT_THAT(SourceOrWhy(kParent), HasSubstr("equals its parent"));
}

}  // namespace
}  // namespace sce::llm

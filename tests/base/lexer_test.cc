#include "base/lexer.h"

#include <gmock/gmock.h>

#include <random>

namespace sce {
namespace {

std::vector<std::string_view> PiecesOfKind(Lexeme::Kind kind, std::string_view text,
                                           Syntax syntax) {
  std::vector<std::string_view> pieces;
  for (const Lexeme& lexeme : Lex(text, syntax)) {
    if (lexeme.kind == kind) pieces.push_back(lexeme.text);
  }
  return pieces;
}

TEST(Lexer, TellsCudaFromItsCommentsAndLiterals) {
  constexpr std::string_view kText =
      "a = 1'0.5f; // b \\\n c\n\"//\\\"\" R\"x()\")x\" /* ' */ '\"' d";
  EXPECT_THAT(PiecesOfKind(Lexeme::kWord, kText, Syntax::kCuda),
              testing::ElementsAre("a", "1'0.5f", "R", "d"));
  EXPECT_THAT(PiecesOfKind(Lexeme::kLiteral, kText, Syntax::kCuda),
              testing::ElementsAre("\"//\\\"\"", "\"x()\")x\"", "'\"'"));
}

TEST(Lexer, TellsPythonFromItsCommentsAndLiterals) {
  constexpr std::string_view kText = "a = b // c # d \\\ne = '''f\n'#''' + g";
  EXPECT_THAT(PiecesOfKind(Lexeme::kWord, kText, Syntax::kPython),
              testing::ElementsAre("a", "b", "c", "e", "g"));
}

TEST(Lexer, LosesNoByte) {
  constexpr std::string_view kLetters = "\"'\\\n/*#R( a1\xe9";
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (int i = 0; i < 12; ++i) text += kLetters[random() % kLetters.size()];
    std::string joined;
    for (const Lexeme& each : Lex(text, round % 2 == 0 ? Syntax::kCuda : Syntax::kPython)) {
      joined += each.text;
    }
    EXPECT_EQ(joined, text);
  }
}

}  // namespace
}  // namespace sce

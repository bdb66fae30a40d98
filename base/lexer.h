// Cuts source text into its smallest pieces. The text need not be valid, and the time taken is in
// proportion to it. Pure functions.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sce {

enum class Syntax : uint8_t { kCuda, kPython };  // The first is also C's and C++'s.

struct Lexeme {
  enum Kind : uint8_t {
    kWord,     // A name, a keyword or a number.
    kLiteral,  // With its quotes. A prefix such as R or f is a word before it.
    kComment,
    kSpace,  // Also a backslash that joins two lines.
    kNewline,
    kSymbol,
  };
  Kind kind;
  std::string_view text;

  bool IsCode() const { return kind != kComment && kind != kSpace; }
};

// They point into `text`, and together they are all of it.
std::vector<Lexeme> Lex(std::string_view text, Syntax syntax);

bool IsWordCharacter(char c);

}  // namespace sce

#include "base/lexer.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace sce {
namespace {

// The length of `text` up to and with the first `mark` from `from` on.
size_t LengthThrough(std::string_view text, std::string_view mark, size_t from) {
  const size_t at = text.find(mark, from);
  return at == std::string_view::npos ? text.size() : at + mark.size();
}

// Where the first `mark` from `at` on is that no backslash escapes, or else the line's end.
size_t FindUnescaped(std::string_view text, std::string_view mark, size_t at) {
  const bool spans_lines = mark.size() == 3;
  while (at < text.size() && !text.substr(at).starts_with(mark) &&
         (spans_lines || text[at] != '\n')) {
    at += text[at] == '\\' ? 2 : 1;
  }
  return std::min(at, text.size());
}

size_t LiteralLength(std::string_view text, Syntax syntax, std::string_view before) {
  constexpr size_t kLongestRawDelimiter = 16;
  if (syntax == Syntax::kCuda && text[0] == '"' && before.ends_with('R')) {
    const size_t open = text.substr(0, kLongestRawDelimiter + 2).find('(');
    if (open != std::string_view::npos) {
      return LengthThrough(text, ")" + std::string(text.substr(1, open - 1)) + '"', open);
    }
  }
  const bool triple = syntax == Syntax::kPython && text.starts_with(std::string(3, text[0]));
  const std::string_view quote = text.substr(0, triple ? 3 : 1);
  const size_t end = FindUnescaped(text, quote, quote.size());
  return end + (text.substr(end).starts_with(quote) ? quote.size() : 0);
}

size_t WordLength(std::string_view text, Syntax syntax) {
  const bool number = text[0] >= '0' && text[0] <= '9';  // Such as 1'000.5f.
  const auto belongs = [&](char c) {
    return IsWordCharacter(c) || (number && (c == '.' || (c == '\'' && syntax == Syntax::kCuda)));
  };
  return std::ranges::find_if_not(text, belongs) - text.begin();
}

Lexeme FirstLexeme(std::string_view text, Syntax syntax, std::string_view before) {
  const auto first = [&](Lexeme::Kind kind, size_t length) {
    return Lexeme{kind, text.substr(0, length)};
  };
  if (syntax == Syntax::kPython) {
    if (text[0] == '#') return first(Lexeme::kComment, text.find('\n'));
    if (text.starts_with("//") || text.starts_with("**")) return first(Lexeme::kSymbol, 2);
  } else {
    if (text.starts_with("//")) return first(Lexeme::kComment, FindUnescaped(text, "\n", 2));
    if (text.starts_with("/*")) return first(Lexeme::kComment, LengthThrough(text, "*/", 2));
  }
  if (text[0] == '\n') return first(Lexeme::kNewline, 1);
  if (text.starts_with("\\\n")) return first(Lexeme::kSpace, 2);
  if (const size_t end = text.find_first_not_of(" \t\r\f\v"); end > 0) {
    return first(Lexeme::kSpace, end);
  }
  if (text[0] == '"' || text[0] == '\'') {
    return first(Lexeme::kLiteral, LiteralLength(text, syntax, before));
  }
  if (IsWordCharacter(text[0])) return first(Lexeme::kWord, WordLength(text, syntax));
  for (const std::string_view symbol : {"<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&",
                                        "||", "+=", "-=", "*=", "/=", "++", "--", "->", "::"}) {
    if (text.starts_with(symbol)) return first(Lexeme::kSymbol, symbol.size());
  }
  return first(Lexeme::kSymbol, 1);
}

}  // namespace

bool IsWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

std::vector<Lexeme> Lex(std::string_view text, Syntax syntax) {
  std::vector<Lexeme> lexemes;
  while (!text.empty()) {
    lexemes.push_back(FirstLexeme(text, syntax, lexemes.empty() ? "" : lexemes.back().text));
    text.remove_prefix(lexemes.back().text.size());
  }
  return lexemes;
}

}  // namespace sce

#include "workload/source_text.h"

#include <algorithm>

#include "base/lexer.h"
#include "base/text.h"

namespace sce::workload {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

size_t After(std::string_view text, std::string_view mark, size_t from) {
  const size_t at = text.find(mark, from);
  return at == kNotFound ? text.size() : at + mark.size();
}

void Blank(std::string& text, size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
}

std::string WithoutDirectives(std::string code) {
  bool continued = false;
  for (const Range line : LinesOf(code)) {
    const std::string_view bare = Trim(line.In(code));
    if (!continued && !bare.starts_with('#')) continue;
    continued = bare.ends_with('\\');
    Blank(code, line.begin, line.end);
  }
  return code;
}

// The word before the last outermost parenthesis, which passes over __launch_bounds__(N).
std::string NameIn(std::string_view head) {
  int depth = 0;
  size_t open = 0;
  for (size_t i = 0; i < head.size(); ++i) {
    if (head[i] == '(' && depth++ == 0) open = i;
    if (head[i] == ')') --depth;
  }
  const std::vector<std::string_view> words = WordsOf(head.substr(0, open));
  return words.empty() ? "" : std::string(words.back());
}

}  // namespace

std::string CodeOf(std::string_view text, bool keep_literals) {
  std::string code(text);
  for (const auto& [kind, piece] : Lex(text, Syntax::kCuda)) {
    const auto at = static_cast<size_t>(piece.data() - text.data());
    if (kind == Lexeme::kComment) Blank(code, at, at + piece.size());
    if (kind == Lexeme::kLiteral && !keep_literals) Blank(code, at + 1, at + piece.size() - 1);
  }
  return code;
}

std::vector<std::string_view> WordsOf(std::string_view code) {
  std::vector<std::string_view> words;
  size_t begin = 0;
  for (size_t at = 0; at <= code.size(); ++at) {
    if (at < code.size() && IsWordCharacter(code[at])) continue;
    if (at > begin) words.push_back(code.substr(begin, at - begin));
    begin = at + 1;
  }
  return words;
}

int LineAt(std::string_view text, size_t offset) {
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, offset), '\n'));
}

std::vector<Range> LinesOf(std::string_view text) {
  std::vector<Range> lines;
  for (size_t at = 0; at < text.size(); at = lines.back().end) {
    lines.push_back({at, After(text, "\n", at)});
  }
  return lines;
}

std::vector<Definition> FunctionsOf(std::string_view text) {
  const std::string code = WithoutDirectives(CodeOf(text));
  std::vector<Definition> functions;
  size_t start = 0;  // Of the declaration that is being read.
  int depth = 0;     // Namespaces do not count.
  std::string name;
  for (size_t at = 0; at < code.size(); ++at) {
    if (code[at] == '{' && depth++ == 0) {
      const std::string_view head = Trim(Range{start, at}.In(code));
      name = Holds(head, "(") && !head.ends_with('=') ? NameIn(head) : "";
      if (name.empty() && (Holds(head, "namespace") || head.ends_with('"'))) depth = 0;
    } else if (code[at] == '}' && depth > 0 && --depth == 0 && !name.empty()) {
      const size_t first = code.find_first_not_of(" \t\n", start);
      functions.push_back({name, {code.rfind('\n', first) + 1, After(code, "\n", at)}});
    }
    if (depth == 0 && (code[at] == ';' || code[at] == '{' || code[at] == '}')) start = at + 1;
  }
  return functions;
}

}  // namespace sce::workload

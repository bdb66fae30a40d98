#include "workload/source_text.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace sce::workload {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

bool IsWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

size_t After(std::string_view text, std::string_view mark, size_t from) {
  const size_t at = text.find(mark, from);
  return at == kNotFound ? text.size() : at + mark.size();
}

// The position of the first `last` or newline from `at` on that no backslash escapes.
size_t Unescaped(std::string_view text, size_t at, char last) {
  while (at < text.size() && text[at] != last && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

// Just after the literal whose quote is at `at`.
size_t LiteralEnd(std::string_view text, size_t at) {
  constexpr size_t kLongestDelimiter = 17;
  const size_t open = text.substr(at, kLongestDelimiter + 1).find('(');
  if (text[at] == '"' && at > 0 && text[at - 1] == 'R' && open != kNotFound) {
    return After(text, ")" + std::string(text.substr(at + 1, open - 1)) + '"', at + open);
  }
  return std::min(Unescaped(text, at + 1, text[at]) + 1, text.size());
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
  for (size_t at = 0; at < text.size();) {
    const std::string_view next = text.substr(at, 2);
    size_t end = at + 1;
    if (next == "//" || next == "/*") {
      end = next == "//" ? Unescaped(text, at, '\n') : After(text, "*/", at + 2);
      Blank(code, at, end);
    } else if (text[at] == '"' || text[at] == '\'') {
      end = LiteralEnd(text, at);
      if (!keep_literals) Blank(code, at + 1, end - 1);
    } else if (IsWordCharacter(text[at])) {
      const bool is_number = text[at] >= '0' && text[at] <= '9';  // Such as 1'000.
      while (end < text.size() && (IsWordCharacter(text[end]) || (is_number && text[end] == '\'')))
        ++end;
    }
    at = end;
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

#include "rag/source/tokens.h"

#include <map>

#include "base/lexer.h"

namespace sce::source {
namespace {

constexpr int kMaxMacroDepth = 8;
// Macros stay unexpanded once they have cost this many tokens.
constexpr size_t kMacroBudgetTokens = 1 << 19;

class Preprocessor {
 public:
  void Define(Tokens line) {
    if (line.size() < 4 || line[1] != "define") return;
    Macro macro;
    macro.takes_arguments = line[3] == "(" && line[2].end() == line[3].begin();
    size_t body = 3;
    if (macro.takes_arguments) {
      for (const Tokens name : SplitOutsideBrackets(Inside(line, 3), ",")) {
        if (!name.empty()) macro.parameters.push_back(name[0]);
      }
      body = std::min(ClosingBracket(line, 3) + 1, line.size());
    }
    macro.body.assign(line.begin() + static_cast<ptrdiff_t>(body), line.end());
    macros_[line[2]] = std::move(macro);
  }

  void Expand(Tokens tokens, int depth, std::vector<Token>& out) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      const auto found = macros_.find(tokens[i]);
      const bool called = i + 1 < tokens.size() && tokens[i + 1] == "(";
      if (found == macros_.end() || depth == kMaxMacroDepth || spent_ > kMacroBudgetTokens ||
          (found->second.takes_arguments && !called)) {
        out.push_back(tokens[i]);
        continue;
      }
      std::vector<Tokens> arguments;
      if (found->second.takes_arguments) {
        arguments = SplitOutsideBrackets(Inside(tokens, i + 1), ",");
        i = ClosingBracket(tokens, i + 1);
      }
      Expand(Substitute(found->second, arguments), depth + 1, out);
    }
  }

 private:
  struct Macro {
    bool takes_arguments = false;
    std::vector<Token> parameters;
    std::vector<Token> body;
  };

  std::vector<Token> Substitute(const Macro& macro, const std::vector<Tokens>& arguments) {
    std::vector<Token> text;
    for (const Token& token : macro.body) {
      const auto index = static_cast<size_t>(std::ranges::find(macro.parameters, token) -
                                             macro.parameters.begin());
      const bool given = index < macro.parameters.size() && index < arguments.size();
      const Tokens piece = given ? arguments[index] : Tokens(&token, 1);
      spent_ += piece.size() + macro.parameters.size();
      if (spent_ > kMacroBudgetTokens) break;
      text.insert(text.end(), piece.begin(), piece.end());
    }
    return text;
  }

  std::map<Token, Macro> macros_;
  size_t spent_ = 0;
};

int NestingChange(Token token) {
  if (token.size() != 1) return 0;
  const char c = token[0];
  return c == '(' || c == '[' || c == '{' ? 1 : (c == ')' || c == ']' || c == '}' ? -1 : 0);
}

}  // namespace

bool IsIdentifier(Token token) {
  return !token.empty() && IsWordCharacter(token[0]) && (token[0] < '0' || token[0] > '9');
}

std::vector<Token> Tokenize(std::string_view text) {
  Preprocessor preprocessor;
  std::vector<Token> code;
  std::vector<Token> directive;
  for (const auto& [kind, token] : Lex(text, Syntax::kCuda)) {
    if (kind == Lexeme::kNewline && !directive.empty()) {
      preprocessor.Define(directive);
      directive.clear();
    }
    if (kind == Lexeme::kNewline || kind == Lexeme::kSpace || kind == Lexeme::kComment) continue;
    (token == "#" || !directive.empty() ? directive : code).push_back(token);
  }
  std::vector<Token> expanded;
  preprocessor.Expand(code, 0, expanded);
  return expanded;
}

size_t ClosingBracket(Tokens tokens, size_t open) {
  int depth = 0;
  for (size_t i = open; i < tokens.size(); ++i) {
    depth += NestingChange(tokens[i]);
    if (depth <= 0) return i;
  }
  return tokens.size();
}

Tokens Inside(Tokens tokens, size_t open) {
  const size_t close = ClosingBracket(tokens, open);
  return close > open ? tokens.subspan(open + 1, close - open - 1) : Tokens();
}

std::vector<Tokens> SplitOutsideBrackets(Tokens tokens, Token separator) {
  std::vector<Tokens> pieces;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    depth += NestingChange(tokens[i]);
    if (depth != 0 || tokens[i] != separator) continue;
    pieces.push_back(tokens.subspan(start, i - start));
    start = i + 1;
  }
  pieces.push_back(tokens.subspan(start));
  return pieces;
}

}  // namespace sce::source

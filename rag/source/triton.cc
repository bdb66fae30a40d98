#include "rag/source/triton.h"

#include <limits>
#include <map>
#include <set>

#include "base/lexer.h"
#include "rag/source/dataflow.h"

namespace sce::source {
namespace {

constexpr int kDeepestTritonCall = 32;
constexpr size_t kMostTensorsOfValue = 16;

std::vector<TritonLine> PythonLines(std::string_view text) {
  std::vector<TritonLine> lines(1);
  int depth = 0;
  for (const auto& [kind, piece] : Lex(text, Syntax::kPython)) {
    TritonLine& line = lines.back();
    if (kind == Lexeme::kNewline) {
      if (depth > 0) continue;
      line.tokens.empty() ? line = {} : lines.emplace_back();
    } else if (kind == Lexeme::kSpace) {
      if (line.tokens.empty()) line.indent = piece.size();
    } else if (kind != Lexeme::kComment) {
      depth += IsAnyOf(piece, {"(", "[", "{"}) ? 1 : (IsAnyOf(piece, {")", "]", "}"}) ? -1 : 0);
      line.tokens.push_back(piece);
    }
  }
  if (lines.back().tokens.empty()) lines.pop_back();
  return lines;
}

// What a value is made from. A tensor is named by the parameter that points to it.
struct Origin {
  std::set<Token> elements;  // Tensors whose elements it holds one by one.
  std::set<Token> reduced;   // Tensors of which it holds a statistic.
  bool product = false;      // Of two tensors' elements.
  bool chosen = false;       // By a maximum, a minimum or a comparison of data.
  bool position = false;     // It follows the program's id or a range of lanes.
  Token pointer;             // The first parameter in it.

  bool IsData() const { return !elements.empty() || !reduced.empty(); }
  void Absorb(const Origin& other) {
    if (elements.size() + reduced.size() < kMostTensorsOfValue) {
      elements.insert(other.elements.begin(), other.elements.end());
      reduced.insert(other.reduced.begin(), other.reduced.end());
    }
    product |= other.product;
    chosen |= other.chosen;
    position |= other.position;
    if (pointer.empty()) pointer = other.pointer;
  }
};

class TritonWalker {
 public:
  explicit TritonWalker(Traits& traits) : traits_(traits) {}

  void Walk(const TritonFunction& function) {
    // A helper that loads nothing is given data.
    const bool is_helper = std::ranges::none_of(
        function.body, [](const TritonLine& line) { return Contains(line.tokens, "load"); });
    for (const Token name : function.parameters) {
      variables_[name] = is_helper ? Origin{.elements = {"argument"}} : Origin{.pointer = name};
    }
    for (const auto& [indent, tokens] : function.body) {
      while (!loops_.empty() && indent <= loops_.back().indent) loops_.pop_back();
      if (IsAnyOf(tokens[0], {"for", "while"})) {
        EnterLoop(indent, tokens);
      } else {
        Execute(tokens);
      }
    }
  }

 private:
  struct Loop {
    size_t indent;
    Token counter;  // Empty unless it steps by one.
    Token bound;
    std::set<Token> assigned;      // In its body so far.
    std::set<Token> accumulators;  // Carried from one of its turns to the next.
  };

  void EnterLoop(size_t indent, Tokens head) {
    if (loops_.size() == kDeepestTritonCall) return;
    Loop& loop = loops_.emplace_back(Loop{indent});
    const auto open = static_cast<size_t>(std::ranges::find(head, "(") - head.begin());
    const std::vector<Tokens> range = SplitOutsideBrackets(Inside(head, open), ",");
    if (head[0] != "for" || range.size() > 2 || range.back().size() != 1) return;
    loop.counter = head[1];
    loop.bound = range.back()[0];
  }

  void Execute(Tokens tokens) {
    if (tokens.size() < 3 || !IsAnyOf(tokens[1], {"=", "+=", "-=", "*=", "/="})) {
      Evaluate(tokens, 0);
      return;
    }
    const Token name = tokens[0];
    const bool carried = !loops_.empty() && !loops_.back().assigned.contains(name) &&
                         (tokens[1] != "=" || Contains(tokens.subspan(2), name));
    accumulator_ = carried ? name : "";
    Origin value = Evaluate(tokens.subspan(2), 0);
    accumulator_ = "";
    if (carried && !value.elements.empty()) {
      value = Reduce(value, value.chosen && tokens[1] == "=");
      loops_.back().accumulators.insert(name);
    }
    if (tokens[1] != "=") {
      variables_[name].Absorb(value);
    } else {
      variables_[name] = value;
      if (!carried && !loops_.empty()) loops_.back().assigned.insert(name);
    }
  }

  Origin Evaluate(Tokens tokens, int depth) {
    Origin sum;
    if (depth > kDeepestTritonCall) return sum;
    std::vector<Tokens> terms;
    for (const Tokens part : SplitOutsideBrackets(tokens, "+")) {
      std::ranges::copy(SplitOutsideBrackets(part, "-"), std::back_inserter(terms));
    }
    const auto tap = std::ranges::find_if(loops_, [&](const Loop& loop) {
      return std::ranges::any_of(
          terms, [&](Tokens term) { return term.size() == 1 && term[0] == loop.counter; });
    });
    for (const Tokens term : terms) {
      const Origin value = EvaluateProduct(term, depth);
      // A position plus a tap, unless the taps are the whole of a row.
      if (tap != loops_.end() && value.position && !Contains(term, tap->bound)) slides_ = true;
      sum.Absorb(value);
    }
    return sum;
  }

  Origin EvaluateProduct(Tokens term, int depth) {
    Origin product;
    Tokens last;
    for (const Tokens factor : SplitOutsideBrackets(term, "*")) {
      const Origin value = EvaluateFactor(factor, depth);
      if (value.IsData() && (std::ranges::equal(factor, last) || Contains(factor, "**"))) {
        traits_[Trait::kSquares] = 1;
      } else if (!value.elements.empty() && !product.elements.empty()) {
        product.product |= value.elements != product.elements;
      }
      product.Absorb(value);
      last = factor;
    }
    return product;
  }

  Origin EvaluateFactor(Tokens tokens, int depth) {
    Origin value;
    for (size_t at = 0; at < tokens.size(); ++at) {
      const bool is_call =
          IsIdentifier(tokens[at]) && at + 1 < tokens.size() && tokens[at + 1] == "(";
      if (is_call) {
        value.Absorb(Call(tokens[at], Inside(tokens, at + 1), depth + 1));
        at = ClosingBracket(tokens, at + 1);
      } else if (tokens[at] == "(") {
        value.Absorb(Evaluate(Inside(tokens, at), depth + 1));
        at = ClosingBracket(tokens, at);
      } else if (const auto known = variables_.find(tokens[at]); known != variables_.end()) {
        value.Absorb(known->second);
      }
    }
    return value;
  }

  Origin Call(Token name, Tokens inside, int depth) {
    const std::vector<Tokens> arguments = SplitOutsideBrackets(inside, ",");
    const Origin first = Evaluate(arguments[0], depth);
    if (name == "load") return {.elements = {first.pointer}};
    if (IsAnyOf(name, {"program_id", "arange"})) return {.position = true};
    Origin value = first;
    for (size_t i = 1; i < arguments.size(); ++i) value.Absorb(Evaluate(arguments[i], depth));
    if (!value.IsData()) return value;

    if (IsAnyOf(name, {"sum", "reduce", "atomic_add"})) return Reduce(value, false);
    if (IsAnyOf(name, {"max", "min", "argmax", "argmin", "atomic_max", "atomic_min"})) {
      return Reduce(value, true);
    }
    if (IsAnyOf(name, {"dot", "dot_scaled"})) {
      value.product = true;
      return Reduce(value, false);
    }
    if (name == "softmax") {
      traits_[Trait::kExponential] = 1;
      value.Absorb(Reduce(Reduce(value, true), false));
    } else if (IsAnyOf(name, {"cumsum", "cumprod", "associative_scan"})) {
      traits_[Trait::kScans] = 1;
    } else if (name == "store") {
      NoteStore(value, inside);
    } else if (IsAnyOf(name, {"maximum", "minimum", "clamp"}) ||
               (name == "where" && first.IsData())) {
      value.chosen = true;
      if (!Contains(inside, accumulator_)) traits_[Trait::kClamps] = 1;
    } else if (const auto trait = TraitOfFunction(name)) {
      traits_[*trait] = 1;
    }
    return value;
  }

  Origin Reduce(Origin value, bool chooses) {
    if (!value.elements.empty()) {
      traits_[Trait::kReduces] = 1;
      traits_[chooses ? Trait::kTakesExtreme : Trait::kSums] = 1;
      if (value.product) traits_[Trait::kContracts] = 1;
      if (value.elements.size() > 1) traits_[Trait::kComparesTensors] = 1;
      if (slides_) traits_[Trait::kSlidesWindow] = 1;
    } else if (chooses) {
      traits_[Trait::kTakesExtreme] = 1;  // Of a product's results, as attention takes.
    }
    value.reduced.merge(value.elements);
    return {.reduced = value.reduced};
  }

  void NoteStore(const Origin& value, Tokens arguments) {
    for (const Token tensor : value.elements) {
      if (value.reduced.contains(tensor)) traits_[Trait::kRescales] = 1;
    }
    if (loops_.empty()) return;
    for (const Token name : loops_.back().accumulators) {
      if (Contains(arguments, name)) traits_[Trait::kScans] = 1;
    }
  }

  Traits& traits_;
  std::map<Token, Origin> variables_;
  std::vector<Loop> loops_;
  Token accumulator_;  // That the statement at hand carries on, if any.
  bool slides_ = false;
};

}  // namespace

std::vector<TritonFunction> TritonFunctions(std::string_view text) {
  std::vector<TritonFunction> functions;
  constexpr size_t kOutside = std::numeric_limits<size_t>::max();
  size_t head_indent = kOutside;  // Of the function that is being read.
  bool decorated = false;
  for (TritonLine& line : PythonLines(text)) {
    const Tokens tokens = line.tokens;
    if (line.indent > head_indent) {
      functions.back().body.push_back(std::move(line));
      continue;
    }
    head_indent = kOutside;
    if (decorated && tokens.size() > 2 && tokens[0] == "def") {
      head_indent = line.indent;
      TritonFunction& function = functions.emplace_back(TritonFunction{tokens[1]});
      for (const Tokens parameter : SplitOutsideBrackets(Inside(tokens, 2), ",")) {
        if (!parameter.empty()) function.parameters.push_back(parameter[0]);
      }
    }
    decorated =
        tokens[0] == "@" && (decorated || Contains(tokens, "jit")) && !Contains(tokens, "torch");
  }
  return functions;
}

Traits TraitsOfTriton(std::span<const TritonFunction> functions) {
  Traits traits;
  for (const TritonFunction& function : functions) TritonWalker(traits).Walk(function);
  return WithoutOverlaps(traits);
}

}  // namespace sce::source

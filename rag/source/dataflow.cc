#include "rag/source/dataflow.h"

#include <utility>

#include "rag/source/value.h"

namespace sce::source {
namespace {

struct Loop {
  int id;
  bool steps_by_one;
  Index bound;
};

// The left side of an assignment, or a parameter.
struct Destination {
  Token name;
  bool declared = false;
  bool is_pointer = false;
  bool is_element = false;
};

Destination ParseDestination(Tokens tokens) {
  // The name is the last word before any subscript or member; inside a cast, the last one cast.
  Destination destination;
  size_t end = 0;
  while (end < tokens.size() && !IsAnyOf(tokens[end], {"[", ".", "->"})) ++end;
  const Tokens head = tokens.first(end);
  const bool cast = Contains(head, "(") && !Contains(head, "__align__");
  for (size_t i = 0; i < end; ++i) {
    if (cast && !destination.name.empty() && tokens[i] == "+") break;
    if (IsIdentifier(tokens[i]) && tokens[i] != "__restrict__") destination.name = tokens[i];
  }
  destination.declared = !cast && end > 1 && IsIdentifier(tokens[0]);
  destination.is_pointer = destination.declared && (Contains(head, "*") || end < tokens.size());
  destination.is_element = !destination.declared && tokens.size() > 1;
  return destination;
}

template <typename T>
bool Intersect(const std::set<T>& a, const std::set<T>& b) {
  return std::ranges::any_of(a, [&](const T& item) { return b.contains(item); });
}

class Walker {
 public:
  explicit Walker(Scope& scope) : scope_(scope), traits_(scope.traits) {}

  void Walk(const Function& function) {
    scope_.variables.clear();
    for (const Tokens parameter : function.parameters) {
      const Destination named = ParseDestination(parameter);
      Variable& variable = scope_.variables[named.name];
      variable.is_pointer = variable.is_global = named.is_pointer;
      variable.value.index = Index::Of(std::string(named.name));
      const bool integer = std::ranges::any_of(parameter, [](Token word) {
        return IsAnyOf(word, {"int", "unsigned", "long", "size_t", "int64_t", "uint32_t", "bool"});
      });
      // A kernel's scalars are sizes and constants, while a helper's are its data.
      if (named.is_pointer || !(function.is_kernel || integer)) {
        variable.value.tensors = {named.name};
        variable.value.loaded = true;
      }
    }
    for (const Statement& statement : function.statements) Visit(statement);
    if (Intersect(running_, stored_)) traits_[Trait::kScans] = 1;
    if (!function.is_kernel) scope_.functions[function.name] = returned_;
  }

 private:
  void Visit(const Statement& statement) {
    if (statement.kind == Statement::Kind::kLoopBegin) return BeginLoop(statement);
    if (statement.kind == Statement::Kind::kLoopEnd) {
      scope_.doubling_loops.erase(loops_.back().id);
      loops_.pop_back();
      return;
    }
    guard_ = Evaluate(statement.condition.first(std::min<size_t>(statement.condition.size(), 64)),
                      scope_);
    const Tokens tokens = statement.tokens;
    if (tokens[0] == "return") return returned_.Absorb(Evaluate(tokens.subspan(1), scope_));
    const bool atomic = tokens[0].starts_with("atomic");
    const bool hinted_store = IsAnyOf(tokens[0], {"__stcs", "__stcg", "__stwb", "__stwt"});
    if ((atomic || hinted_store) && tokens.size() > 2 && tokens[1] == "(") {
      const Value value = Evaluate(SplitOutsideBrackets(Inside(tokens, 1), ",").back(), scope_);
      if (atomic && value.IsData()) NoteReduction(value, tokens[0].starts_with("atomicM"), {});
      if (hinted_store && Intersect(value.tensors, value.reduced)) traits_[Trait::kRescales] = 1;
      return;
    }
    for (const Token token : tokens) {
      const bool instruction = token.starts_with('"') && token.find("mma.") != Token::npos;
      if (instruction || token == "mma_sync") NoteReduction({.product = true}, false, {});
    }
    bool declares = false;
    for (const Tokens part : SplitOutsideBrackets(tokens, ",")) Assign(part, declares);
  }

  void BeginLoop(const Statement& head) {
    const int id = scope_.next_symbol++;
    const auto in_step = [&](std::initializer_list<Token> marks) {
      return std::ranges::any_of(marks, [&](Token mark) { return Contains(head.step, mark); });
    };
    const bool doubles = in_step({"<<=", ">>=", "*=", "/=", "<<", ">>"});
    const bool by_one = in_step({"++", "--"}) || (head.step.size() == 3 && head.step[2] == "1");
    const Tokens bound = head.condition.subspan(std::min<size_t>(2, head.condition.size()));
    loops_.push_back({id, by_one && !doubles, Evaluate(bound, scope_).index});
    if (doubles) scope_.doubling_loops.insert(id);
    // The counter is the first word of the step, or else of the condition.
    const Tokens names = head.step.empty() ? head.condition : head.step;
    const auto counter = std::ranges::find_if(names, IsIdentifier);
    if (counter == names.end()) return;
    const bool counts = by_one || doubles;
    scope_.variables[*counter] = {
        .value = {.loops = {id},
                  .index = Index::Of(counts ? CounterSymbol(id) : CoordinateSymbol(id))}};
  }

  // `declares` carries a declaration's type on to the names after its commas.
  void Assign(Tokens part, bool& declares) {
    size_t at = 0;
    while (at < part.size() && !IsAnyOf(part[at], {"=", "+=", "-=", "*=", "/="})) {
      at = ClosingBracket(part, at) + 1;
    }
    at = std::min(at, part.size());
    Destination to = ParseDestination(part.first(at));
    declares |= to.declared;
    if (at == part.size() && !declares) {
      Evaluate(part, scope_);
      return;
    }
    Value value = at < part.size() ? Evaluate(part.subspan(at + 1), scope_) : Value();
    if (declares) return Declare(to, std::move(value));

    Value old = Evaluate(part.first(at), scope_);
    const std::set<int> moves_with = to.is_element ? old.loops : std::set<int>();
    Variable& variable = scope_.variables[to.name];
    if (variable.is_pointer && !to.is_element) return variable.value.Absorb({.loops = LoopIds()});
    if (part[at] != "=") {
      if (to.is_element) old.tensors.erase(to.name);
      old.chosen.clear();
      old.reads.clear();
      value.Absorb(old);
    }
    // The loops over which the destination keeps building on its own earlier value.
    const bool guarded = guard_.variables.contains(to.name) && guard_.IsData();
    std::vector<const Loop*> carrying;
    if (value.IsData() && (guarded || value.variables.contains(to.name))) {
      for (const Loop& loop : loops_) {
        if (!variable.fresh_in.contains(loop.id) && !moves_with.contains(loop.id)) {
          carrying.push_back(&loop);
        }
      }
    }
    NoteScan(to, part[at], variable, value, moves_with);
    if (!carrying.empty() || (value.shuffled && value.variables.contains(to.name))) {
      if (variable.is_pointer) value.tensors.erase(to.name);
      NoteReduction(value, guarded || value.chosen.contains(to.name), carrying);
      if (!carrying.empty()) running_.emplace(to.name, carrying.back()->id);
      if (!value.IsData()) value.tensors = {to.name};
      value.MarkReduced();
      variable.value = std::move(value);
      return;
    }
    if (!value.chosen.empty() || guard_.IsData()) traits_[Trait::kClamps] = 1;
    if (variable.is_global && Intersect(value.tensors, value.reduced))
      traits_[Trait::kRescales] = 1;
    if (!value.variables.contains(to.name) && !variable.is_global) variable.fresh_in = LoopIds();
    if (to.is_element) {
      value.reads.clear();
      value.loops.clear();
      variable.value.Absorb(value);
    } else {
      variable.value = Named(std::move(value));
    }
  }

  void Declare(const Destination& to, Value value) {
    const bool is_global = to.is_pointer && std::ranges::any_of(value.variables, [&](Token name) {
                             return scope_.variables[name].is_global;
                           });
    // A pointer into a tensor stands for that tensor, not for the variables that led there.
    if (to.is_pointer) value = {.tensors = value.tensors, .loops = value.loops, .loaded = true};
    value.variables.erase(to.name);
    scope_.variables[to.name] = {Named(std::move(value)), to.is_pointer, is_global, LoopIds()};
  }

  Value Named(Value value) {
    if (value.index.IsCoordinate()) value.index = Index::Of(CoordinateSymbol(scope_.next_symbol++));
    return value;
  }

  void NoteReduction(const Value& value, bool chooses, const std::vector<const Loop*>& carrying) {
    traits_[Trait::kReduces] = 1;
    traits_[chooses ? Trait::kTakesExtreme : Trait::kSums] = 1;
    if (value.product) traits_[Trait::kContracts] = 1;
    if (!value.product && value.tensors.size() > 1) traits_[Trait::kComparesTensors] = 1;
    if (!chooses && !value.chosen.empty()) traits_[Trait::kClamps] = 1;

    std::set<std::string> counters;
    for (const Loop* loop : carrying) counters.insert(CounterSymbol(loop->id));
    for (const Index& read : value.reads) {
      int axes = 0;
      Sliding sliding = Sliding::kNo;
      for (const Loop* loop : carrying) {
        const std::string counter = CounterSymbol(loop->id);
        if (!loop->steps_by_one || !read.Mentions(counter)) continue;
        sliding = std::max(sliding, SlidingOf(read, counter, loop->bound, counters));
        ++axes;
      }
      // One strided axis is as likely to be a pitched row; a pool's windows need not overlap.
      float certainty = sliding == Sliding::kStrided ? (value.product ? 0.4F : 0.6F) : 0;
      if (sliding == Sliding::kYes || (axes > 1 && (certainty > 0 || !value.product)))
        certainty = 1;
      traits_[Trait::kSlidesWindow] = std::max(traits_[Trait::kSlidesWindow], certainty);
    }
  }

  void NoteScan(const Destination& to, Token op, const Variable& variable, const Value& value,
                const std::set<int>& moves_with) {
    if (!to.is_element) return;
    const bool from_itself = op == "=" && value.variables.contains(to.name);
    // y[i] = y[i - 1] + x[i]
    const bool builds_on_last = from_itself && variable.is_global && !moves_with.empty() &&
                                std::ranges::any_of(value.reads, [](const Index& read) {
                                  return std::ranges::any_of(read.terms, [](const Term& t) {
                                    return t.negative && t.symbols.empty();
                                  });
                                });
    // The down-sweep of a tree moves partial sums without combining them.
    const bool sweeps_down = from_itself && !scope_.doubling_loops.empty() && !guard_.IsData() &&
                             value.reads.size() == 1 && value.variables.size() == 1;
    if (builds_on_last || sweeps_down) traits_[Trait::kScans] = 1;
    if (!variable.is_global) return;
    for (const Token name : value.variables) {
      if (name == to.name) continue;
      for (const int loop : moves_with) {
        if (LoopIds().contains(loop)) stored_.emplace(name, loop);
      }
    }
  }

  std::set<int> LoopIds() const {
    std::set<int> ids;
    for (const Loop& loop : loops_) ids.insert(loop.id);
    return ids;
  }

  Scope& scope_;
  Traits& traits_;
  std::vector<Loop> loops_;
  Value guard_;
  Value returned_;
  // Variables that accumulate over a loop, and those that are stored in each of its turns.
  std::set<std::pair<Token, int>> running_;
  std::set<std::pair<Token, int>> stored_;
};

}  // namespace

Traits TraitsOfFunctions(std::span<const Function> functions) {
  Scope scope;
  // Helpers first, since a kernel may come before the definitions of those it calls.
  for (const bool kernels : {false, true}) {
    for (const Function& function : functions) {
      if (function.is_kernel == kernels) Walker(scope).Walk(function);
    }
  }
  return WithoutOverlaps(scope.traits);
}

Traits WithoutOverlaps(Traits traits) {
  if (traits[Trait::kContracts] > 0) traits[Trait::kComparesTensors] = 0;
  if (traits[Trait::kContracts] * traits[Trait::kTakesExtreme] * traits[Trait::kExponential] > 0) {
    traits[Trait::kRescales] = 1;  // An online softmax rescales its sums, and stores no weights.
  }
  if (traits[Trait::kRescales] > 0) traits[Trait::kSlidesWindow] = 0;
  if (traits[Trait::kScans] > 0) {
    for (const Trait part : {Trait::kReduces, Trait::kSums, Trait::kTakesExtreme, Trait::kContracts,
                             Trait::kRescales, Trait::kComparesTensors, Trait::kSlidesWindow}) {
      traits[part] = 0;  // The steps of a scan look like these.
    }
  }
  return traits;
}

}  // namespace sce::source

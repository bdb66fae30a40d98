// Walks over expressions. They are graphs with shared nodes, so a walk visits each node once.
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include "strategy/ir/expr_internal.h"

namespace sce {
namespace {

Expr WithArgs(const Expr& node, std::vector<Expr> args) {
  if (args == node->args) return node;
  switch (node->op) {
    case Op::kLoad:
      return Load(node->id, node->type, args[0]);
    case Op::kCast:
      return Cast(args[0], node->type);
    case Op::kSelect:
      return Select(args[0], args[1], args[2]);
    case Op::kCall:
      return Call(node->name, node->type, std::move(args));
    case Op::kNot:
      return Not(args[0]);
    default:
      return Binary(node->op, args[0], args[1]);
  }
}

Expr RewriteOnce(const Expr& expr, const std::function<Expr(const Expr&)>& rule,
                 std::unordered_map<uint64_t, Expr>& done) {
  if (const auto found = done.find(expr->hash); found != done.end()) return found->second;
  Expr result = rule(expr);
  if (!result) {
    std::vector<Expr> args;
    args.reserve(expr->args.size());
    for (const Expr& arg : expr->args) args.push_back(RewriteOnce(arg, rule, done));
    result = WithArgs(expr, std::move(args));
  }
  return done[expr->hash] = result;
}

void CollectOnce(const Expr& expr, Op op, std::unordered_set<uint64_t>& seen,
                 std::vector<Expr>& found) {
  if (!seen.insert(expr->hash).second) return;
  for (const Expr& arg : expr->args) CollectOnce(arg, op, seen, found);
  if (expr->op == op) found.push_back(expr);
}

// Shared nodes are spelled out each time, so the text is cut off at a length that suits a message.
void Spell(const Expr& expr, std::string& text) {
  constexpr size_t kLongest = 20000;
  constexpr std::array<std::string_view, 21> kNames = {
      "",   "",  "",    "load", "",   "select", "",  "+",  "-", "*", "/",
      "//", "%", "min", "max",  "==", "!=",     "<", "<=", "&", "|"};
  if (text.size() > kLongest) {
    if (!text.ends_with("...")) text += "...";
    return;
  }
  const Op op = expr->op;
  if (op == Op::kConst) {
    text += IsFloat(expr->type) ? fmt::format("{}", expr->real) : std::to_string(expr->integer);
    return;
  }
  if (op == Op::kSize) {
    text += fmt::format("({})", expr->extent);
    return;
  }
  if (op == Op::kVar || op == Op::kInput) {
    text += fmt::format("{}{}", op == Op::kVar ? "c" : "input", expr->id);
    return;
  }
  const std::string_view name = op == Op::kCall   ? expr->name
                                : op == Op::kCast ? NameOf(expr->type)
                                : op == Op::kNot  ? "not"
                                                  : kNames.at(static_cast<size_t>(op));
  const bool infix = op >= Op::kAdd && op != Op::kMin && op != Op::kMax && op != Op::kNot;
  if (!infix) text += name;
  if (op == Op::kLoad) text += std::to_string(expr->id);
  text += '(';
  for (size_t i = 0; i < expr->args.size(); ++i) {
    if (i > 0) text += infix ? fmt::format(" {} ", name) : ", ";
    Spell(expr->args[i], text);
  }
  text += ')';
}

}  // namespace

// Comparing the operands by their 64-bit hashes keeps this constant in time.
bool Equal(const Expr& a, const Expr& b) {
  if (a == b) return true;
  if (!a || !b || a->hash != b->hash || a->op != b->op || a->args.size() != b->args.size()) {
    return false;
  }
  for (size_t i = 0; i < a->args.size(); ++i) {
    if (a->args[i]->hash != b->args[i]->hash) return false;
  }
  return true;
}

std::string ToString(const Expr& expr) {
  if (!expr) return "null";
  std::string text;
  Spell(expr, text);
  return text;
}

Expr Rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<uint64_t, Expr> done;
  return expr ? RewriteOnce(expr, rule, done) : nullptr;
}

Expr RewriteUpwards(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<uint64_t, Expr> done;
  const std::function<Expr(const Expr&)> visit = [&](const Expr& node) {
    std::vector<Expr> args;
    args.reserve(node->args.size());
    for (const Expr& arg : node->args) args.push_back(RewriteOnce(arg, visit, done));
    return rule(WithArgs(node, std::move(args)));
  };
  return expr ? visit(expr) : nullptr;
}

Expr SubstituteInput(const Expr& expr, const Expr& value) {
  return Rewrite(expr, [&](const Expr& node) { return node->op == Op::kInput ? value : nullptr; });
}

bool UsesInput(const Expr& expr) { return !Collect(expr, Op::kInput).empty(); }

Expr SubstituteVars(const Expr& expr, std::span<const Expr> values) {
  return Rewrite(expr, [&](const Expr& node) -> Expr {
    if (node->op != Op::kVar) return nullptr;
    if (static_cast<size_t>(node->id) >= values.size()) {
      throw std::logic_error(
          fmt::format("no value for coordinate {} of {}", node->id, ToString(expr)));
    }
    return values[node->id];
  });
}

std::vector<Expr> Collect(const Expr& expr, Op op) {
  std::unordered_set<uint64_t> seen;
  std::vector<Expr> found;
  if (expr) CollectOnce(expr, op, seen, found);
  return found;
}

std::vector<Expr> IndexChecksOf(const Expr& expr) {
  std::vector<Expr> calls = Collect(expr, Op::kCall);
  std::erase_if(calls, [](const Expr& call) { return !IsIndexCheck(*call); });
  return calls;
}

bool UsesVar(const Expr& expr, int id) {
  for (const Expr& var : Collect(expr, Op::kVar)) {
    if (var->id == id) return true;
  }
  return false;
}

Interval BoundsOf(const Expr& index) { return index->bounds; }

bool LiesBelow(const Expr& index, Extent end) {
  return index->bounds.min >= 0 && (index->bounds.max < end.least() || IsLess(index->most, end));
}

std::optional<Extent> ExtentIn(const Expr& index) {
  if (index->op == Op::kSize) return index->extent;
  return index->op == Op::kConst ? std::optional<Extent>(index->integer) : std::nullopt;
}

int64_t DistanceAlong(const Expr& index, int id, int64_t otherwise) {
  const Extent stride = StrideAlong(index, id).value_or(otherwise);
  return std::max<int64_t>(std::abs(stride.hint()), stride.varies() ? 2 : 0);
}

std::optional<Extent> StrideAlong(const Expr& index, int id) {
  Extent stride;
  for (const auto& [atom, factor] : expr_internal::AffineOf(index).terms) {
    if (atom->op == Op::kVar) {
      if (atom->id == id) stride += factor;
    } else if (UsesVar(atom, id)) {
      return std::nullopt;
    }
  }
  return stride;
}

int64_t DivisorOf(const Expr& index) {
  const std::vector<Expr>& args = index->args;
  switch (index->op) {
    case Op::kConst:
      return std::abs(index->integer);
    case Op::kSize:
      return index->extent.divisor();
    case Op::kMul:
      return DivisorOf(args[0]) * DivisorOf(args[1]);
    case Op::kAdd:
    case Op::kSub:
    case Op::kMod:
    case Op::kMin:
    case Op::kMax:
      return std::gcd(DivisorOf(args[0]), DivisorOf(args[1]));
    case Op::kSelect:
      return std::gcd(DivisorOf(args[1]), DivisorOf(args[2]));
    default:
      return 1;
  }
}

bool IsConstantInRuns(const Expr& index, int id, int64_t length) {
  constexpr int kWithinRun = 1 << 20;  // No region has so many coordinates.
  const Expr split = Rewrite(index, [&](const Expr& node) -> Expr {
    if (node->op != Op::kVar || node->id != id) return nullptr;
    const Expr run = Var(id, CeilDiv(node->extent, length));
    return Binary(Op::kAdd, Binary(Op::kMul, run, IndexConst(length)),
                  Var(kWithinRun, std::min(length, node->extent.most())));
  });
  return !UsesVar(split, kWithinRun);
}

}  // namespace sce

#include "strategy/ir/extent.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "strategy/ir/expr_internal.h"

namespace sce {
namespace extent_internal {

// A factor of a term.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kQuotient, kLesser, kGreater };
  Kind kind;
  Extent a, b;
  int number = 0;
  int64_t unit = 1;  // A symbol is this many times its atom.
  int64_t most_product = kUnbounded;
  int64_t least, most, hint;
  uint64_t hash = 0;
};

using Monomial = std::vector<const Atom*>;  // By their hashes.

inline bool HashIsLess(const Atom* a, const Atom* b) { return a->hash < b->hash; }

// The highest degree comes first. Multiplying keeps this order, which long division needs.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::ranges::lexicographical_compare(a, b, HashIsLess);
  }
};

using Terms = std::map<Monomial, int64_t, LeadingFirst>;

struct Polynomial {
  static const Polynomial* Of(Extent extent) { return extent.polynomial_; }
  Extent AsExtent() const {
    Extent extent = hint;
    extent.polynomial_ = this;
    return extent;
  }

  Terms terms;
  uint64_t hash = 0;
  int64_t hint = 0, least = 0, most = 0, divisor = 0;
  uint32_t symbols = 0;
};

namespace {

using expr_internal::MixHash;
using Wide = long double;

// Makes its value at the first call with `hash`.
template <class Value, class Make>
const Value& Interned(uint64_t hash, const Make& make) {
  static std::mutex mutex;
  static auto& known = *new std::unordered_map<uint64_t, Value>();
  const std::lock_guard lock(mutex);
  const auto found = known.find(hash);
  return found != known.end() ? found->second : known.emplace(hash, make()).first->second;
}

Terms TermsOf(Extent extent) {
  if (extent.varies()) return Polynomial::Of(extent)->terms;
  return extent.hint() == 0 ? Terms() : Terms{{{}, extent.hint()}};
}

void AddTerm(Terms& terms, const Monomial& monomial, int64_t factor) {
  if ((terms[monomial] += factor) == 0) terms.erase(monomial);
}

Monomial Times(const Monomial& a, const Monomial& b) {
  Monomial product;
  std::ranges::merge(a, b, std::back_inserter(product), HashIsLess);
  return product;
}

// Of atoms that are not negative. Each time over, the symbols in it are a part of their product.
Wide MostOf(const Monomial& monomial) {
  Wide others = 1;
  Wide most_product = kUnbounded;
  std::vector<Wide> layers, units;
  for (size_t i = 0, power = 0; i < monomial.size(); ++i) {
    const Atom& atom = *monomial[i];
    power = i > 0 && monomial[i - 1] == &atom ? power + 1 : 0;
    if (atom.kind != Atom::Kind::kSymbol) {
      others *= atom.most;
      continue;
    }
    layers.resize(std::max(layers.size(), power + 1), 1);
    units.resize(layers.size(), 1);
    layers[power] *= atom.most;
    units[power] *= atom.unit;
    most_product = atom.most_product;
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    others *= std::min(layers[i], std::floor(most_product / units[i]));
  }
  return others;
}

// Bounds each term by itself.
std::array<Wide, 2> BoundsByTerm(const Terms& terms) {
  std::array<Wide, 2> bounds = {0, 0};
  for (const auto& [monomial, factor] : terms) {
    Wide least = 1;
    for (const Atom* atom : monomial) {
      if (atom->least < 0) return {-kUnbounded, kUnbounded};
      least *= atom->least;
    }
    bounds[factor < 0] += factor * least;
    bounds[factor > 0] += factor * MostOf(monomial);
  }
  return bounds;
}

// Counts each atom from its least value, so that terms cancel, as in a * b - a.
std::array<Wide, 2> BoundsFromLeast(const Terms& terms) {
  std::map<Monomial, Wide, LeadingFirst> shifted;
  for (const auto& [monomial, factor] : terms) {
    for (uint32_t chosen = 0; chosen < 1U << monomial.size(); ++chosen) {
      Monomial part;
      Wide scale = factor;
      for (size_t i = 0; i < monomial.size(); ++i) {
        if ((chosen >> i & 1) != 0) part.push_back(monomial[i]);
        if ((chosen >> i & 1) == 0) scale *= monomial[i]->least;
      }
      shifted[part] += scale;
    }
  }
  std::array<Wide, 2> bounds = {0, 0};
  for (const auto& [monomial, factor] : shifted) {
    Wide reach = factor;
    for (const Atom* atom : monomial) {
      reach *= atom->most < kUnbounded ? Wide(atom->most) - atom->least : Wide{0x1p100};
    }
    bounds[factor > 0] += reach;
    if (monomial.empty()) bounds[factor <= 0] += reach;
  }
  return bounds;
}

int64_t Saturated(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, -kUnbounded, kUnbounded));
}

int64_t ValueOf(const Atom& atom, SymbolValues values) {
  if (values.empty()) return atom.hint;
  if (atom.kind == Atom::Kind::kSymbol) return values[atom.number] / atom.unit;
  const int64_t a = atom.a.At(values), b = atom.b.At(values);
  if (atom.kind == Atom::Kind::kQuotient) return expr_internal::FloorQuotient(a, b == 0 ? 1 : b);
  return atom.kind == Atom::Kind::kLesser ? std::min(a, b) : std::max(a, b);
}

int64_t ValueOf(const Terms& terms, SymbolValues values) {
  int64_t sum = 0;
  for (auto [monomial, product] : terms) {
    for (const Atom* atom : monomial) product *= ValueOf(*atom, values);
    sum += product;
  }
  return sum;
}

Extent FromTerms(const Terms& terms) {
  if (terms.empty() || terms.begin()->first.empty()) return ValueOf(terms, {});
  uint64_t hash = 0;
  for (const auto& [monomial, factor] : terms) {
    for (const Atom* atom : monomial) hash = MixHash(hash, atom->hash);
    hash = MixHash(hash + 1, factor);
  }
  const auto make = [&] {
    const std::array by_term = BoundsByTerm(terms), from_least = BoundsFromLeast(terms);
    Polynomial made{.terms = terms,
                    .hash = hash,
                    .hint = ValueOf(terms, {}),
                    .least = Saturated(std::max(by_term[0], from_least[0])),
                    .most = Saturated(std::min(by_term[1], from_least[1]))};
    for (const auto& [monomial, factor] : terms) {
      made.divisor = std::gcd(made.divisor, factor);
      for (const Atom* atom : monomial) {
        made.symbols |= atom->kind == Atom::Kind::kSymbol ? 1U << atom->number
                                                          : atom->a.symbols() | atom->b.symbols();
      }
    }
    return made;
  };
  return Interned<Polynomial>(hash, make).AsExtent();
}

Extent FromAtom(Atom atom) {
  if (atom.least == atom.most && atom.most < kUnbounded) return atom.least;
  for (const uint64_t part : std::array<uint64_t, 9>{
           static_cast<uint64_t>(atom.kind), atom.a.hash(), atom.b.hash(), uint64_t(atom.number),
           uint64_t(atom.unit), uint64_t(atom.most_product), uint64_t(atom.least),
           uint64_t(atom.most), uint64_t(atom.hint)}) {
    atom.hash = MixHash(atom.hash + 1, part);
  }
  return FromTerms({{{&Interned<Atom>(atom.hash, [&] { return atom; })}, 1}});
}

struct Division {
  Extent quotient, remainder;
};

// A term that the divisor's leading one does not divide stays in the remainder.
Division LongDivision(Extent a, Extent b) {
  const Terms divisor = TermsOf(b);
  const auto& [leading, unit] = *divisor.begin();
  Terms rest = TermsOf(a), quotient, remainder;
  while (!rest.empty()) {
    const auto [monomial, factor] = *rest.begin();
    if (factor % unit != 0 || !std::ranges::includes(monomial, leading, HashIsLess)) {
      remainder.insert(rest.extract(rest.begin()));
      continue;
    }
    Monomial left;
    std::ranges::set_difference(monomial, leading, std::back_inserter(left), HashIsLess);
    AddTerm(quotient, left, factor / unit);
    for (const auto& [other, scale] : divisor)
      AddTerm(rest, Times(left, other), -factor / unit * scale);
  }
  return {FromTerms(quotient), FromTerms(remainder)};
}

// With the remainder moved into [0, b) where a constant number of steps does that.
Division Reduced(Extent a, Extent b) {
  auto [quotient, remainder] = LongDivision(a, b);
  int64_t steps = IsLess(remainder, 0) && IsAtMost(-b, remainder) ? -1 : 0;
  if (!b.varies()) steps = expr_internal::FloorQuotient(remainder.constant_term(), b.hint());
  return {quotient + steps, remainder - b * steps};
}

Extent Extreme(Atom::Kind kind, Extent a, Extent b) {
  const bool lesser = kind == Atom::Kind::kLesser;
  if (IsAtMost(a, b)) return lesser ? a : b;
  if (IsAtMost(b, a)) return lesser ? b : a;
  if (a.hash() < b.hash()) std::swap(a, b);
  const int64_t unit = std::gcd(a.divisor(), b.divisor());
  a /= unit;
  b /= unit;
  const auto pick = [&](int64_t x, int64_t y) { return lesser ? std::min(x, y) : std::max(x, y); };
  return unit * FromAtom({.kind = kind,
                          .a = a,
                          .b = b,
                          .least = pick(a.least(), b.least()),
                          .most = pick(a.most(), b.most()),
                          .hint = pick(a.hint(), b.hint())});
}

std::string Spelling(const Atom& atom, std::string_view prefix) {
  constexpr std::array kFunctions = {"floor_div", "floor_div", "min_of", "max_of"};
  const bool is_symbol = atom.kind == Atom::Kind::kSymbol;
  std::string first = is_symbol ? fmt::format("{}{}", prefix, atom.number) : atom.a.Spelled(prefix);
  if (is_symbol && atom.unit == 1) return first;
  return fmt::format("{}({}, {})", kFunctions.at(static_cast<size_t>(atom.kind)), first,
                     (is_symbol ? Extent(atom.unit) : atom.b).Spelled(prefix));
}

}  // namespace

Extent AddScaled(Extent a, Extent b, int64_t factor) {
  Terms sum = TermsOf(a);
  for (const auto& [monomial, scale] : TermsOf(b)) AddTerm(sum, monomial, factor * scale);
  return FromTerms(sum);
}

Extent Multiply(Extent a, Extent b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Terms product;
  const Terms second = TermsOf(b);
  for (const auto& [left, x] : TermsOf(a)) {
    for (const auto& [right, y] : second) AddTerm(product, Times(left, right), x * y);
  }
  return FromTerms(product);
}

bool Precedes(Extent a, Extent b) {
  if (IsLess(a, b)) return true;
  if (IsAtMost(b, a)) return false;
  throw NotConstant(fmt::format("whether {} is less than {} differs from call to call", a, b));
}

}  // namespace extent_internal

using extent_internal::Atom;

Extent Extent::OfSymbol(int number, const Symbol& symbol, int64_t most_product) {
  const int64_t unit = symbol.divisor;
  return unit *
         extent_internal::FromAtom({.kind = Atom::Kind::kSymbol,
                                    .number = number,
                                    .unit = unit,
                                    .most_product = most_product,
                                    .least = symbol.is_real ? -kUnbounded : symbol.least / unit,
                                    .most = symbol.is_real ? kUnbounded : symbol.most / unit,
                                    .hint = symbol.hint / unit});
}

int64_t Extent::Refuse() const {
  throw NotConstant(fmt::format("{} varies where sce needs a constant size", *this));
}

int64_t Extent::least() const { return varies() ? polynomial_->least : hint_; }
int64_t Extent::most() const { return varies() ? polynomial_->most : hint_; }
int64_t Extent::divisor() const { return varies() ? polynomial_->divisor : std::abs(hint_); }
uint32_t Extent::symbols() const { return varies() ? polynomial_->symbols : 0; }
uint64_t Extent::hash() const { return varies() ? polynomial_->hash : hint_; }

int64_t Extent::constant_term() const {
  if (!varies()) return hint_;
  const auto& [monomial, factor] = *polynomial_->terms.rbegin();
  return monomial.empty() ? factor : 0;
}

int64_t Extent::At(SymbolValues values) const {
  return varies() ? extent_internal::ValueOf(polynomial_->terms, values) : hint_;
}

std::string Extent::Spelled(std::string_view prefix) const {
  if (!varies()) return std::to_string(hint_);
  std::string text;
  for (const auto& [monomial, factor] : polynomial_->terms) {
    std::vector<std::string> parts;
    for (const Atom* atom : monomial) parts.push_back(extent_internal::Spelling(*atom, prefix));
    std::ranges::sort(parts);
    if (std::abs(factor) != 1 || parts.empty()) parts.push_back(std::to_string(std::abs(factor)));
    text += factor < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    text += fmt::to_string(fmt::join(parts, " * "));
  }
  return text;
}

bool IsAtMost(Extent a, Extent b) {
  return (a.most() <= b.least() && (a.most() < kUnbounded || !a.varies())) ||
         ((a.varies() || b.varies()) && (b - a).least() >= 0);
}

Extent Lesser(Extent a, Extent b) { return extent_internal::Extreme(Atom::Kind::kLesser, a, b); }
Extent Greater(Extent a, Extent b) { return extent_internal::Extreme(Atom::Kind::kGreater, a, b); }

Extent WholeQuotient(Extent a, Extent b) {
  if (!a.varies() && !b.varies()) return expr_internal::FloorQuotient(a.hint(), b.hint());
  return extent_internal::Reduced(a, b).quotient;
}

Extent FloorDiv(Extent a, Extent b) {
  if (!a.varies() && !b.varies()) return WholeQuotient(a, b);
  auto [quotient, rest] = extent_internal::Reduced(a, b);
  if (IsAtMost(0, rest) && IsLess(rest, b)) return quotient;
  const Extent moving = rest - rest.constant_term();
  if (const int64_t unit = std::gcd(moving.divisor(), b.divisor()); unit > 1) {
    return quotient + FloorDiv(WholeQuotient(rest, unit), WholeQuotient(b, unit));
  }
  const int64_t low = std::max<int64_t>(b.least(), 1), high = std::max(b.most(), low);
  const auto over = [](int64_t x, int64_t y) {
    return std::abs(x) < kUnbounded ? expr_internal::FloorQuotient(x, y) : x;
  };
  return quotient + extent_internal::FromAtom(
                        {.kind = Atom::Kind::kQuotient,
                         .a = rest,
                         .b = b,
                         .least = std::min(over(rest.least(), low), over(rest.least(), high)),
                         .most = std::max(over(rest.most(), low), over(rest.most(), high)),
                         .hint = over(rest.hint(), std::max<int64_t>(b.hint(), 1))});
}

std::optional<Extent> ExactQuotient(Extent a, Extent b) {
  if (b == 0) return std::nullopt;
  if (!a.varies() && !b.varies()) return a % b == 0 ? std::optional(a / b) : std::nullopt;
  const auto [quotient, remainder] = extent_internal::LongDivision(a, b);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

Extent CommonFactor(Extent a, Extent b) {
  const int64_t whole = std::gcd(a.divisor(), b.divisor());
  if (!a.varies() || !b.varies()) return whole;
  for (const auto& [one, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Extent primitive = one / (one.hint() < 0 ? -one.divisor() : one.divisor());
    if (ExactQuotient(other, primitive)) return primitive * whole;
  }
  extent_internal::Monomial shared = extent_internal::TermsOf(a).begin()->first;
  for (const Extent each : {a, b}) {
    for (const auto& [monomial, factor] : extent_internal::TermsOf(each)) {
      extent_internal::Monomial both;
      std::ranges::set_intersection(shared, monomial, std::back_inserter(both),
                                    extent_internal::HashIsLess);
      shared = both;
    }
  }
  return extent_internal::FromTerms({{shared, whole}});
}

Extent Volume(std::span<const Extent> shape) {
  return std::accumulate(shape.begin(), shape.end(), Extent(1), std::multiplies<>());
}

}  // namespace sce

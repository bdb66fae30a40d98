#include "strategy/ir/extent.h"

#include <gtest/gtest.h>

#include <array>

#include "strategy/schedule/random.h"

namespace sce::test {
namespace {

const std::array<Symbol, 2> kSymbols = {
    Symbol{.name = "batch", .least = 1, .most = 9, .hint = 4},
    Symbol{.name = "length", .least = 8, .most = 96, .divisor = 8, .hint = 32}};
constexpr int64_t kMostProduct = 400;

Extent SizeOfSymbol(int number) { return Extent::OfSymbol(number, kSymbols[number], kMostProduct); }

// A formula, and what plain arithmetic gives for it in one call.
struct Drawn {
  Extent formula;
  int64_t value;
};

Drawn Draw(Random& random, SymbolValues values, int depth) {
  if (depth == 0) {
    const auto leaf = static_cast<int>(random.Below(3));
    const int64_t constant = 1 + random.Below(17);
    return leaf < 2 ? Drawn{SizeOfSymbol(leaf), values[leaf]} : Drawn{constant, constant};
  }
  const auto [a, x] = Draw(random, values, depth - 1);
  const auto [b, y] = Draw(random, values, static_cast<int>(random.Below(depth)));
  const Extent divisor = Greater(b, 1);
  const int64_t by = std::max<int64_t>(y, 1);
  const int64_t remainder = (x % by + by) % by;
  const std::array<Drawn, 7> choices = {Drawn{a + b, x + y},
                                        {a - b, x - y},
                                        {a * b, x * y},
                                        {FloorDiv(a, divisor), (x - remainder) / by},
                                        {a - divisor * FloorDiv(a, divisor), remainder},
                                        {Lesser(a, b), std::min(x, y)},
                                        {Greater(a, b), std::max(x, y)}};
  return choices[random.Below(choices.size())];
}

TEST(Extent, AllThatItClaimsHoldsInEveryCall) {
  Random random(1);
  for (int round = 0; round < 5000; ++round) {
    const auto below = [&](size_t end) { return static_cast<int64_t>(random.Below(end)); };
    const std::array<int64_t, 2> values = {1 + below(9), 8 + 8 * below(12)};
    if (values[0] * values[1] > kMostProduct) continue;
    const auto [a, x] = Draw(random, values, 3);
    const auto [b, y] = Draw(random, values, 1);
    SCOPED_TRACE(fmt::format("{} and {} at {}, {}", a, b, values[0], values[1]));
    ASSERT_EQ(a.At(values), x);
    ASSERT_TRUE(a.least() <= x && x <= a.most());
    ASSERT_TRUE(a.divisor() == 0 ? x == 0 : x % a.divisor() == 0);
    ASSERT_TRUE(!IsAtMost(a, b) || x <= y);
    ASSERT_TRUE(a != b || x == y);
    if (b.least() < 1) continue;
    const std::optional<Extent> quotient = ExactQuotient(a, b);
    ASSERT_TRUE(!quotient || quotient->At(values) * y == x);
  }
}

TEST(Extent, CodeThatNeedsAConstantRefuses) {
  const Extent batch = SizeOfSymbol(0);
  EXPECT_THROW(static_cast<void>(static_cast<int64_t>(batch)), NotConstant);
  EXPECT_THROW(static_cast<void>(batch < 5), NotConstant);
  EXPECT_TRUE(batch < 10);
  EXPECT_EQ(static_cast<int64_t>(SizeOfSymbol(1) * batch % 8), 0);
}

}  // namespace
}  // namespace sce::test

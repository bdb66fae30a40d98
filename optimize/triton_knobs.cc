#include "optimize/triton_knobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <set>

#include "base/lexer.h"
#include "base/text.h"

namespace sce {
namespace {

struct PythonToken {
  std::string_view text;
  size_t at;
};

// Words, numbers, line ends and symbols. Comments and strings are left out.
std::vector<PythonToken> PythonTokens(std::string_view text) {
  std::vector<PythonToken> tokens;
  for (const Lexeme& lexeme : Lex(text, Syntax::kPython)) {
    if (!lexeme.IsCode() || lexeme.kind == Lexeme::kLiteral) continue;
    tokens.push_back({lexeme.text, static_cast<size_t>(lexeme.text.data() - text.data())});
  }
  tokens.insert(tokens.end(), 8, {"\n", text.size()});  // So that looking ahead needs no test.
  return tokens;
}

// The token that closes the bracket at `open`, or else the last that may be looked ahead from.
size_t Closing(const std::vector<PythonToken>& tokens, size_t open) {
  int depth = 0;
  for (; open + 8 < tokens.size(); ++open) {
    const char mark = tokens[open].text[0];
    depth += mark == '(' || mark == '[' ? 1 : mark == ')' || mark == ']' ? -1 : 0;
    if (depth == 0) break;
  }
  return open;
}

// Spells out Triton's default in each launch that does not give `option`.
std::string WithOption(const std::string& text, std::string_view option, int value) {
  const std::vector<PythonToken> tokens = PythonTokens(text);
  std::string result;
  size_t copied = 0;
  for (size_t i = 0; i + 8 < tokens.size(); ++i) {
    if (tokens[i + 1].text != "[" ||
        text.find(fmt::format("def {}(", tokens[i].text)) == std::string::npos)
      continue;
    const size_t open = Closing(tokens, i + 1) + 1;
    if (tokens[open].text != "(") continue;
    i = Closing(tokens, open);
    if (std::ranges::count(&tokens[open], &tokens[i], option, &PythonToken::text) != 0) continue;
    size_t last = i - 1;
    while (tokens[last].text == "\n" || tokens[last].text == ",") --last;
    const size_t end = tokens[last].at + tokens[last].text.size();
    result += fmt::format("{}, {}={}", text.substr(copied, end - copied), option, value);
    copied = end;
  }
  return result + text.substr(copied);
}

// Assignments of one value to one name move together, as a grid and its launch must.
std::map<std::pair<std::string, int>, std::vector<PythonToken>> KnobsOf(const std::string& text) {
  const std::vector<PythonToken> tokens = PythonTokens(text);
  std::map<std::pair<std::string, int>, std::vector<PythonToken>> knobs;
  for (size_t i = 0; i + 8 < tokens.size(); ++i) {
    const std::string name = ToLower(tokens[i].text);
    const bool is_size =
        name.find("block") != std::string::npos || name.find("tile") != std::string::npos;
    if (!is_size && name != "num_warps" && name != "num_stages") continue;
    const size_t equals =
        tokens[i + 1].text == ":" && tokens[i + 4].text == "constexpr" ? i + 5 : i + 1;
    const PythonToken& number = tokens[equals + 1];
    int value = 0;
    const char* end =
        std::from_chars(number.text.data(), number.text.data() + number.text.size(), value).ptr;
    if (tokens[equals].text != "=" || end != number.text.data() + number.text.size() ||
        number.text.starts_with('0') ||
        std::string_view(",)\n").find(tokens[equals + 2].text) == std::string_view::npos) {
      continue;
    }
    if (is_size ? std::has_single_bit(static_cast<unsigned>(value)) : value > 0) {
      knobs[{std::string(tokens[i].text), value}].push_back(number);
    }
  }
  return knobs;
}

TunableSource TritonTunables(const std::string& given) {
  const bool tunes_itself = given.find("triton.autotune") != std::string::npos;
  TunableSource source{
      tunes_itself ? given : WithOption(WithOption(given, "num_warps", 4), "num_stages", 3)};
  for (const auto& [knob, places] : KnobsOf(source.text)) {
    const auto& [name, own] = knob;
    const bool stages = name == "num_stages";
    const int most = stages ? 8 : name == "num_warps" ? 32 : 1 << 16;
    std::set<int> values = {own};
    for (int value = 1; value <= most; value = stages ? value + 1 : value * 2) values.insert(value);
    Tunable& tunable = source.tunables.emplace_back(Tunable{name});
    for (const int value : values) tunable.values.push_back(std::to_string(value));
    tunable.chosen = std::distance(values.begin(), values.find(own));
    for (const PythonToken& place : places) tunable.offsets.push_back(place.at);
  }
  return source;
}

}  // namespace

std::vector<Tuned> TritonVariants(const std::string& text, Bottleneck bottleneck) {
  const TunableSource source = TritonTunables(text);
  // More work for each block hides latency, and less of it lets more blocks be resident.
  const bool larger_first = bottleneck != Bottleneck::kOccupancy;
  std::multimap<int, Tuned> ranked;
  for (size_t i = 0; i < source.tunables.size(); ++i) {
    const Tunable& tunable = source.tunables[i];
    const bool stages = tunable.name == "num_stages";
    for (const int step : {1, -1, 3}) {
      std::vector<size_t> choices = source.Choices();
      choices[i] += step;
      if (choices[i] >= tunable.values.size() || (stages && step > 1)) continue;
      ranked.emplace(
          (stages ? 1 : 0) + ((step > 0) == larger_first ? 0 : 2),
          Tuned{source.With(choices), fmt::format("{} {} -> {}", tunable.name, tunable.value(),
                                                  tunable.values[choices[i]])});
    }
  }
  std::vector<Tuned> variants;
  for (auto& [rank, variant] : ranked) variants.push_back(std::move(variant));
  return variants;
}

}  // namespace sce

#include "workload/tunables.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace sce::workload {
namespace {

constexpr size_t kMostValues = 256;

// Where the line's first comment begins. `code` is the line with its comments blanked out.
size_t CommentIn(std::string_view line, std::string_view code) {
  for (size_t at = 0; at < line.size(); ++at) {
    const std::string_view next = line.substr(at, 2);
    if ((next == "//" || next == "/*") && code[at] == ' ') return at;
  }
  return std::string_view::npos;
}

// What follows the mark: empty for a bare one.
std::optional<std::string_view> ListIn(std::string_view line, std::string_view code) {
  const size_t comment = CommentIn(line, code);
  if (comment == std::string_view::npos) return std::nullopt;
  std::string_view text = line.substr(comment + 2);
  text = Trim(text.substr(0, std::min(text.find("*/"), text.find("//"))));
  const size_t colon = text.find(':');
  const std::string word = ToLower(Trim(text.substr(0, colon)));
  if (word != "tunable" && word != "tune") return std::nullopt;
  return colon == std::string_view::npos ? "" : Trim(text.substr(colon + 1));
}

std::optional<int64_t> WholeNumber(std::string_view text) {
  int32_t number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, number);
  return read.ec == std::errc() && read.ptr == end ? std::optional<int64_t>(number) : std::nullopt;
}

// The name and the value of the constant that `code` defines; empty if it defines none, or several.
std::pair<std::string_view, std::string_view> ConstantIn(std::string_view code) {
  const std::vector<std::string_view> words = WordsOf(code);
  if (Trim(code).starts_with('#')) {
    if (words.size() < 3 || words[0] != "define") return {};
    const std::string_view rest = code.substr(words[1].end() - code.begin());
    return {words[1], rest.starts_with(' ') || rest.starts_with('\t') ? Trim(rest) : ""};
  }
  const size_t equals = code.find('=');
  const std::vector<std::string_view> left = WordsOf(code.substr(0, equals));
  if (std::ranges::count(code, '=') != 1 || left.empty() || !Trim(code).ends_with(';')) return {};
  return {left.back(), Trim(code.substr(equals + 1, code.find(';', equals) - equals - 1))};
}

// These throw the cause, to which the caller adds the place.
std::vector<std::string> ValuesAround(std::string_view own) {
  const std::optional<int64_t> number = WholeNumber(own);
  if (!number || *number < 1) throw InputError("only a positive whole number needs no values");
  std::vector<std::string> values;
  for (const int64_t quarters : {1, 2, 4, 8, 16}) {
    if (*number * quarters % 4 == 0) values.push_back(std::to_string(*number * quarters / 4));
  }
  return values;
}

std::vector<std::string> ValuesListed(std::string list) {
  std::ranges::replace_if(
      list,
      [](char c) {
        return Holds(",\t[]{}", {&c, 1});
      },
      ' ');
  std::vector<std::string> values;
  const auto add = [&](std::string value) {
    if (std::ranges::count(values, value) == 0) values.push_back(std::move(value));
    if (values.size() > kMostValues) throw InputError(fmt::format("over {} values", kMostValues));
  };
  for (const std::string_view item : Split(list, ' ')) {
    if (item.empty()) continue;
    if (const size_t dots = item.find(".."); dots != std::string_view::npos) {
      const std::optional<int64_t> first = WholeNumber(item.substr(0, dots));
      const std::optional<int64_t> last = WholeNumber(item.substr(dots + 2));
      if (!first || !last || *first > *last)
        throw InputError(fmt::format("'{}' is no range", item));
      for (int64_t number = *first; number <= *last; ++number) add(std::to_string(number));
    } else if (!WordsOf(item).empty() &&
               item.find_first_of("\"'\\/*;#()=\r\f\v") == std::string_view::npos) {
      add(std::string(item));
    } else {
      throw InputError(fmt::format("'{}' is no number or name", item));
    }
  }
  return values;
}

Tunable ReadTunable(std::string_view line, std::string_view code, std::string_view list) {
  const auto [name, own] = ConstantIn(code);
  if (own.empty()) throw InputError("the line does not define exactly one constant");
  Tunable tunable{std::string(name),
                  list.empty() ? ValuesAround(own) : ValuesListed(std::string(list))};
  if (std::ranges::count(tunable.values, own) == 0)
    tunable.values.emplace(tunable.values.begin(), own);
  tunable.chosen = std::ranges::find(tunable.values, own) - tunable.values.begin();
  tunable.offsets = {static_cast<size_t>(own.begin() - code.begin())};
  if (line.substr(tunable.offsets[0], own.size()) != own)
    throw InputError("a comment splits the value");
  return tunable;
}

}  // namespace

bool MarksTunable(std::string_view line) {
  return ListIn(line, CodeOf(line, /*keep_literals=*/true)).has_value();
}

std::vector<Tunable> FindTunables(const MarkedProgram& program, const std::string& file) {
  const std::string code = CodeOf(program.text, /*keep_literals=*/true);
  std::vector<Tunable> tunables;
  for (const Range line : LinesOf(program.text)) {
    const std::optional<std::string_view> list = ListIn(line.In(program.text), line.In(code));
    if (!list) continue;
    const auto place = [&] { return fmt::format("{}:{}", file, LineAt(program.text, line.begin)); };
    const auto holds_line = [&](Range block) {
      return block.begin <= line.begin && line.end <= block.end;
    };
    if (!program.blocks.empty() && std::ranges::none_of(program.blocks, holds_line)) {
      throw InputError(fmt::format("{}: this tunable cannot change; put it between {} and {}",
                                   place(), kBlockStart, kBlockEnd));
    }
    try {
      tunables.push_back(ReadTunable(line.In(program.text), line.In(code), *list));
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}: {}; write it as `const int n = 64;  // tunable: 32, 64, 128`", place(),
                      error.what()));
    }
    tunables.back().offsets[0] += line.begin;
  }
  return tunables;
}

}  // namespace sce::workload

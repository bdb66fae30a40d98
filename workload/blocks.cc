#include "workload/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace sce::workload {
namespace {

// Where the comment begins whose first word is `marker`.
std::optional<size_t> MarkerIn(std::string_view line, std::string_view marker) {
  const size_t at = ToLower(line).find(ToLower(marker));
  if (at == std::string::npos || at == 0) return std::nullopt;
  const size_t decoration = line.find_last_not_of(" \t/*#=->", at - 1) + 1;
  const size_t comment = std::min(line.find("//", decoration), line.find("/*", decoration));
  return comment < at ? std::optional(comment) : std::nullopt;
}

// The lines that say something, without white space at their ends.
std::vector<std::string_view> FilledLines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (const std::string_view line : Split(text, '\n')) {
    if (!Trim(line).empty()) lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  return lines;
}

// What the preprocessor carries out of the blocks.
struct Directives {
  std::vector<std::pair<int, int>> conditions;  // For each block: those it closes, and leaves open.
  std::set<std::string> macros;                 // Defined or undefined.
};

Directives DirectivesOf(const MarkedProgram& program, std::string_view code) {
  Directives directives;
  for (const Range block : program.blocks) {
    auto& [closed, open] = directives.conditions.emplace_back();
    const std::string joined = ReplaceAll(std::string(block.In(code)), "\\\n", "");
    for (const std::string_view line : Split(joined, '\n')) {
      const std::vector<std::string_view> words = WordsOf(line);
      if (!Trim(line).starts_with('#') || words.empty()) continue;
      if (words[0].starts_with("if")) ++open;
      if (words[0] == "endif" && open > 0) {
        --open;
      } else if (open == 0 && (words[0] == "endif" || words[0].starts_with("el"))) {
        ++closed;
      }
      if (words.size() > 1 && (words[0] == "define" || words[0] == "undef")) {
        directives.macros.emplace(words[1]);
      }
    }
  }
  return directives;
}

// How the blocks of `child` change the meaning of a frame that it shares with `parent`.
std::optional<std::string> ReachIntoFrame(const MarkedProgram& parent, const MarkedProgram& child) {
  const std::string before = CodeOf(parent.text);
  const std::string after = CodeOf(child.text);
  const Directives old = DirectivesOf(parent, before);
  const Directives now = DirectivesOf(child, after);
  if (old.conditions != now.conditions) return "an #if of a block does not end in that block";
  const std::vector<Range> frame = parent.Frame();
  const std::vector<Range> child_frame = child.Frame();
  for (size_t i = 0; i < frame.size(); ++i) {
    if (frame[i].In(before) != child_frame[i].In(after)) {
      return "a comment or a literal of a block does not end in that block";
    }
    if (i == 0) continue;
    for (const std::string_view word : WordsOf(frame[i].In(before))) {
      const std::string name(word);
      if (now.macros.contains(name) && !old.macros.contains(name)) {
        return fmt::format("its macro `{}` changes code outside the blocks", name);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Range> MarkedProgram::Frame() const {
  std::vector<Range> frame = {{0, text.size()}};
  for (const Range block : blocks) {
    frame.back().end = block.begin;
    frame.push_back({block.end, text.size()});
  }
  return frame;
}

MarkedProgram FindBlocks(std::string text, const std::string& file) {
  MarkedProgram program{std::move(text)};
  std::vector<Range> open;
  for (const Range line : LinesOf(program.text)) {
    if (MarkerIn(line.In(program.text), kBlockStart)) {
      open.push_back(line);
    } else if (MarkerIn(line.In(program.text), kBlockEnd)) {
      if (open.empty()) {
        throw InputError(fmt::format("{}:{}: this {} has no {}; add one, or delete the line", file,
                                     LineAt(program.text, line.begin), kBlockEnd, kBlockStart));
      }
      const Range block{open.back().end, line.begin};
      while (!program.blocks.empty() && program.blocks.back().begin > block.begin) {
        program.blocks.pop_back();
      }
      program.blocks.push_back(block);
      open.pop_back();
    }
  }
  for (const Range line : open) program.unclosed.push_back(line.begin);
  return program;
}

std::string WithoutMarkers(std::string_view text) {
  std::string result;
  for (const Range range : LinesOf(text)) {
    const std::string_view line = range.In(text);
    const size_t comment = std::min(MarkerIn(line, kBlockStart).value_or(line.size()),
                                    MarkerIn(line, kBlockEnd).value_or(line.size()));
    if (comment == line.size()) {
      result += line;
    } else if (!Trim(line.substr(0, comment)).empty()) {
      (result += line.substr(0, comment)) += '\n';
    }
  }
  return result;
}

std::variant<MarkedProgram, llm::Unusable> GraftBlocks(const MarkedProgram& parent,
                                                       const std::string& child) try {
  if (std::ssize(child) > kMostProgramBytes) return llm::Unusable{"it is larger than 1 MiB"};
  const MarkedProgram given = FindBlocks(child, "the child");
  if (given.unclosed.size() > parent.unclosed.size()) {
    return llm::Unusable{fmt::format("an {} has no {}", kBlockStart, kBlockEnd)};
  }
  if (given.blocks.size() != parent.blocks.size()) {
    return llm::Unusable{fmt::format("it has {} evolve blocks, and its parent {}",
                                     given.blocks.size(), parent.blocks.size())};
  }
  const std::vector<Range> frame = parent.Frame();
  const std::vector<Range> given_frame = given.Frame();
  std::string text;
  for (size_t i = 0; i < frame.size(); ++i) {
    const std::vector<std::string_view> kept = FilledLines(frame[i].In(parent.text));
    const std::vector<std::string_view> written = FilledLines(given_frame[i].In(given.text));
    if (kept != written) {
      const auto [old, now] = std::ranges::mismatch(kept, written);
      return llm::Unusable{fmt::format("it changes text outside the evolve blocks, at `{}`",
                                       Trim(old != kept.end() ? *old : *now))};
    }
    text += frame[i].In(parent.text);
    if (i < given.blocks.size()) text += given.blocks[i].In(given.text);
  }
  MarkedProgram grafted = FindBlocks(text, "the child");
  if (const auto reach = ReachIntoFrame(parent, grafted)) return llm::Unusable{*reach};
  return grafted;
} catch (const InputError& error) {
  return llm::Unusable{error.what()};
}

}  // namespace sce::workload

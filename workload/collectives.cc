#include "workload/collectives.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "workload/harness.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

constexpr auto kHostCalls = std::to_array<std::string_view>(
    {"ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclBcast",
     "ncclReduce", "ncclAlltoAll", "ncclGather", "ncclScatter", "ncclSend", "ncclRecv"});

bool UsesTransport(Transport transport, std::string_view code) {
  if (transport == Transport::kGin) return Holds(code, "ncclGin");
  return Holds(code, "ncclGetLsa") || Holds(code, "ncclGetPeerPointer") || Holds(code, "lsaPtr") ||
         Holds(code, "peerPtr");
}

// Words and nothing else, so that layout and comments do not count.
std::string Squeezed(std::string_view text) {
  std::string code = CodeOf(text, /*keep_literals=*/true);
  std::erase_if(code, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
  return code;
}

std::string LostHarness(std::string_view original, std::string_view text,
                        const Settings& settings) {
  const std::string now = Squeezed(text);
  const std::string code = CodeOf(original, /*keep_literals=*/true);
  const auto is_lost = [&](Range range) {
    const std::string_view part = range.In(code);
    return !Holds(part, "nccl") && !Holds(part, "<<<") && !HarnessPartsIn(part, settings).empty() &&
           !Holds(now, Squeezed(part));
  };
  for (const Range line : LinesOf(code)) {
    if (is_lost(line)) return fmt::format("the line `{}` must stay as it was", Trim(line.In(code)));
  }
  for (const Definition& function : FunctionsOf(original)) {
    if (function.name != "main" && is_lost(function.range) &&
        std::ranges::count(HarnessPartsIn(function.range.In(code), settings), "verification") !=
            0) {
      return fmt::format("the function {} must stay as it was", function.name);
    }
  }
  return "";
}

// The functions to mark.
std::vector<Range> EvolvableFunctions(const std::string& text, const Settings& settings) {
  const std::string code = CodeOf(text);
  std::vector<Definition> functions = FunctionsOf(text);
  std::erase_if(functions, [&](const Definition& function) {
    return function.name == "main" || !HarnessPartsIn(function.range.In(text), settings).empty();
  });
  const auto names = [&](const Definition& caller, const Definition& callee) {
    return std::ranges::count(WordsOf(caller.range.In(code)), callee.name) != 0;
  };
  const auto has = [&](const Definition& function, std::string_view part) {
    return Holds(function.range.In(code), part);
  };
  // A function is defined before its callers, so one pass each way is enough.
  std::set<const Definition*> chosen;
  for (const Definition& function : functions) {
    const bool on_device = has(function, "__global__") || has(function, "__device__");
    const std::string_view body = function.range.In(code);
    const bool communicates =
        on_device && (UsesTransport(Transport::kLsa, body) || UsesTransport(Transport::kGin, body));
    const bool calls =
        std::ranges::any_of(chosen, [&](auto* other) { return names(function, *other); });
    if (communicates || (calls && (on_device || has(function, "<<<")))) chosen.insert(&function);
  }
  for (auto function = functions.rbegin(); function != functions.rend(); ++function) {
    if (has(*function, "__global__") &&
        std::ranges::any_of(chosen, [&](auto* other) { return names(*other, *function); })) {
      chosen.insert(&*function);
    }
  }
  std::vector<Range> ranges;
  for (const Definition* function : chosen) ranges.push_back(function->range);
  return ranges;
}

}  // namespace

std::vector<HostCall> FindHostCalls(std::string_view text) {
  const std::string code = CodeOf(text);
  std::vector<HostCall> calls;
  int number = 0;
  for (const Range line : LinesOf(text)) {
    ++number;
    if (Holds(ToLower(line.In(text)), "sce: keep")) continue;
    for (const std::string_view word : WordsOf(line.In(code))) {
      if (std::ranges::count(kHostCalls, word) != 0) calls.push_back({std::string(word), number});
    }
  }
  return calls;
}

std::string FaultOfStage(Stage stage, Transport transport, std::string_view original,
                         std::string_view text, const Settings& settings) {
  const std::string code = CodeOf(text);
  for (const char* call : {"ncclCommWindowRegister", "ncclDevCommCreate"}) {
    if (!Holds(code, call)) return fmt::format("it does not call {}", call);
  }
  // Only the user may exempt a call.
  const auto all_calls = [](std::string_view any) { return FindHostCalls(CodeOf(any)); };
  const size_t kept = all_calls(original).size() - FindHostCalls(original).size();
  const std::vector<HostCall> calls = all_calls(text);
  if (stage == Stage::kSetUp && calls.size() != all_calls(original).size()) {
    return "the host's NCCL calls must all stay in this stage";
  }
  if (stage == Stage::kCommunication && calls.size() > kept) {
    return fmt::format("the host still calls {} at line {}", calls.back().name, calls.back().line);
  }
  if (stage == Stage::kCommunication && !UsesTransport(transport, code)) {
    return transport == Transport::kGin ? "no kernel uses ncclGin"
                                        : "no kernel takes an LSA pointer";
  }
  return LostHarness(original, text, settings);
}

std::string PlaceMarkers(const std::string& text, const Settings& settings) {
  std::vector<Range> ranges = EvolvableFunctions(text, settings);
  for (const Range line : LinesOf(text)) {
    if (MarksTunable(line.In(text))) ranges.push_back(line);
  }
  std::ranges::sort(ranges, {}, &Range::begin);
  const std::string code = CodeOf(text);
  std::vector<Range> blocks;
  for (const Range range : ranges) {
    const Range gap{blocks.empty() ? 0 : std::min(blocks.back().end, range.begin), range.begin};
    if (blocks.empty() || !Trim(gap.In(code)).empty()) blocks.push_back(range);
    blocks.back().end = std::max(blocks.back().end, range.end);
  }
  std::string marked;
  size_t copied = 0;
  for (Range block : blocks) {
    // The comment above a function belongs to it.
    const std::vector<Range> above = LinesOf(Range{copied, block.begin}.In(text));
    for (auto line = above.rbegin(); line != above.rend(); ++line) {
      if (!Trim(line->In(std::string_view(text).substr(copied))).starts_with("//")) break;
      block.begin = copied + line->begin;
    }
    const std::string_view body = block.In(text);
    marked += fmt::format("{}// {}\n{}{}// {}\n", Range{copied, block.begin}.In(text), kBlockStart,
                          body, body.ends_with('\n') ? "" : "\n", kBlockEnd);
    copied = block.end;
  }
  return marked + text.substr(copied);
}

}  // namespace sce::workload

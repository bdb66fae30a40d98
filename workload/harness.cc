#include "workload/harness.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace sce::workload {
namespace {

bool HoldsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return Holds(text, part); });
}

// Whether `code` has the plain text that `pattern` starts with, if there is enough to tell by.
bool HoldsStartOf(std::string_view code, std::string_view pattern) {
  constexpr size_t kShortest = 4;
  if (pattern.starts_with('^')) pattern.remove_prefix(1);
  const std::string_view start = pattern.substr(0, pattern.find_first_of("\\.[(*+?{|$"));
  return start.size() >= kShortest && Holds(code, start);
}

}  // namespace

std::vector<std::string> HarnessPartsIn(std::string_view text, const Settings& settings) {
  const std::string code = CodeOf(text, /*keep_literals=*/true);
  std::vector<std::string> parts;
  if (HoldsAny(ToLower(text), {"warmup", "warm-up", "warm_up", "warm up"})) {
    parts.emplace_back("warm-up");
  }
  if (HoldsAny(code, {"cudaEventElapsedTime", "MPI_Wtime", "clock_gettime", "gettimeofday",
                      "_clock::now", "Time:"}) ||
      HoldsStartOf(code, settings.time_pattern)) {
    parts.emplace_back("timing");
  }
  if (Holds(ToLower(code), "verif") || HoldsStartOf(code, settings.pass_pattern)) {
    parts.emplace_back("verification");
  }
  return parts;
}

bool PrintsResult(std::string_view text, const Settings& settings) {
  const std::string code = CodeOf(text, /*keep_literals=*/true);
  return HoldsAny(code, {"Time:", "Verification:"}) || HoldsStartOf(code, settings.time_pattern) ||
         HoldsStartOf(code, settings.pass_pattern);
}

std::vector<std::string> HarnessWarnings(const MarkedProgram& program, const Settings& settings,
                                         const std::string& file) {
  std::vector<std::string> warnings;
  for (const Range block : program.blocks) {
    const std::vector<std::string> parts = HarnessPartsIn(block.In(program.text), settings);
    if (parts.empty()) continue;
    warnings.push_back(fmt::format(
        "{}:{}: this evolve block holds the {}. Such a program reports its own result, and a child "
        "can score better by measuring or checking less; move that code out of the block",
        file, LineAt(program.text, block.begin) - 1, fmt::join(parts, " and the ")));
  }
  return warnings;
}

}  // namespace sce::workload

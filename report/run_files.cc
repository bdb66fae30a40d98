#include "report/run_files.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace sce::report {
namespace {

constexpr int64_t kMostJournalBytes = int64_t{512} << 20;
constexpr int kDeepestJournalNesting = 16;

}  // namespace

RunJson ReadResults(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "results.json";
  if (!exists(file)) {
    throw InputError(
        fmt::format("{}: no results.json here; give the folder of an `sce run`", folder.string()));
  }
  RunJson results = ReadRunJson(file);
  const RunJson& rows = FieldIn(results, "problems");
  const auto named = [](const RunJson& row) {
    return FieldIn(row, "id").is_number_integer() && FieldIn(row, "name").is_string() &&
           FieldIn(row, "status").is_string();
  };
  if (!rows.is_array() || !std::all_of(rows.begin(), rows.end(), named)) {
    throw InputError(
        fmt::format("{}: damaged; delete it, and `sce run --resume` rebuilds it from the journal",
                    file.string()));
  }
  return results;
}

JournalLines ReadJournalLines(const std::filesystem::path& folder) {
  JournalLines journal;
  const std::filesystem::path file = folder / "journal.jsonl";
  if (!exists(file)) return journal;
  const std::string text = ReadFile(file, kMostJournalBytes);
  const auto shallow = [](int depth, RunJson::parse_event_t, const RunJson&) {
    return depth < kDeepestJournalNesting;
  };
  for (const std::string_view line : Split(text, '\n')) {
    if (Trim(line).empty()) continue;
    RunJson evaluation = RunJson::parse(line, shallow, /*allow_exceptions=*/false);
    const RunJson& problem = FieldIn(evaluation, "problem");
    if (problem.is_number_integer()) {
      const int id = problem;
      journal.by_problem[id].push_back(std::move(evaluation));
    } else {
      ++journal.damaged;
    }
  }
  return journal;
}

}  // namespace sce::report

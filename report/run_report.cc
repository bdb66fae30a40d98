#include "report/run_report.h"

#include <fmt/core.h>

#include <unordered_map>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "report/diff.h"
#include "report/page.h"
#include "report/run_files.h"
#include "report/search_story.h"

namespace sce::report {
namespace {

constexpr int64_t kMostSourceBytes = 8 << 20;

// Kernels share their skeletons, so the page holds each paragraph of source once.
class Paragraphs {
 public:
  // The places of the paragraphs that make up `source`.
  std::vector<size_t> Add(std::string_view source) {
    std::vector<size_t> places;
    while (!source.empty()) {
      const size_t end = source.find("\n\n");
      const std::string paragraph(source.substr(0, end == std::string_view::npos ? end : end + 2));
      const auto [entry, is_new] = places_.try_emplace(paragraph, all_.size());
      if (is_new) all_.push_back(paragraph);
      places.push_back(entry->second);
      source.remove_prefix(paragraph.size());
    }
    return places;
  }
  const std::vector<std::string>& all() const { return all_; }

 private:
  std::unordered_map<std::string, size_t> places_;
  std::vector<std::string> all_;
};

void AddSource(const std::filesystem::path& folder, Paragraphs& paragraphs, RunJson& row) {
  const std::filesystem::path name = std::filesystem::path(TextIn(row, "kernel")).filename();
  if (name.empty()) return;
  try {
    row["source"] = paragraphs.Add(ReadFile(folder / "kernels" / name, kMostSourceBytes));
  } catch (const InputError& error) {
    LogDebug("the report has no source for {}", error.what());
  }
}

// The journal holds what a language model wrote, so this takes no translator.
void AddWrittenDiff(std::span<const RunJson> journal, RunJson& row) {
  std::vector<const RunJson*> written;
  for (const RunJson& ancestor : FieldIn(row, "lineage")) {
    for (const RunJson& line : journal) {
      if (line.contains("source") && FieldIn(line, "candidate") == FieldIn(ancestor, "candidate")) {
        written.push_back(&line);
      }
    }
  }
  if (written.size() < 2 || !row.contains("written_in")) return;
  row["diff"] = {
      {"against", "its first written ancestor, " + TextIn(*written.front(), "candidate")},
      {"text", UnifiedDiff(TextIn(*written.front(), "source"), TextIn(*written.back(), "source"))}};
}

void AddExplanation(const RunJson& explanations, RunJson& row) {
  for (const RunJson& explanation : FieldIn(explanations, "problems")) {
    if (FieldIn(explanation, "id") != row.at("id") ||
        FieldIn(explanation, "strategy") != FieldIn(row, "strategy_text")) {
      continue;
    }
    row["diff"] = explanation.at("diff");
    row["worth"] = explanation.at("worth");
  }
}

RunJson PageData(const std::filesystem::path& folder) {
  RunJson data = ReadResults(folder);
  JournalLines journal = ReadJournalLines(folder);
  const RunJson explanations =
      exists(folder / kExplanationsFile) ? ReadRunJson(folder / kExplanationsFile) : RunJson();
  data["has_journal"] = !journal.by_problem.empty();
  data["damaged_lines"] = journal.damaged;
  const bool measured = FieldIn(data, "measured") == true;
  Paragraphs paragraphs;
  for (RunJson& row : data["problems"]) {
    const std::vector<RunJson>& lines = journal.by_problem[row.at("id")];
    row.update(SearchStory(row, lines, measured));
    AddSource(folder, paragraphs, row);
    AddWrittenDiff(lines, row);
    AddExplanation(explanations, row);
    for (const char* unused : {"strategy", "baselines", "teeth"}) row.erase(unused);
    if (FieldIn(row, "search").is_object()) row["search"].erase("device_s");
  }
  data["paragraphs"] = paragraphs.all();
  return data;
}

}  // namespace

void WriteRunReport(const std::filesystem::path& folder, const std::filesystem::path& page) {
  try {
    WriteFileAtomically(page, BuildPage(PageData(folder), {"run_format.js", "run_charts.js",
                                                           "run_problem.js", "run.js"}));
  } catch (const RunJson::exception& error) {
    throw InputError(
        fmt::format("{}: a file of this run is damaged: {}", folder.string(), error.what()));
  }
}

void LeaveRunReport(const std::filesystem::path& folder) {
  try {
    WriteRunReport(folder, folder / kReportFile);
    LogInfo("report: {}", (folder / kReportFile).string());
  } catch (const std::exception& error) {
    ThrowIfOutOfSpace(error.what());
    LogWarning("no report was written: {}; `sce report` tries again", error.what());
  }
}

}  // namespace sce::report

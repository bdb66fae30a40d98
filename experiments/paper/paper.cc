#include "experiments/paper/paper.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"
#include "experiments/ablate/findings.h"
#include "experiments/paper/speedups.h"
#include "experiments/paper/techniques.h"
#include "report/run_files.h"

namespace sce::report {
namespace {

void RequireMeasured(bool measured, const std::filesystem::path& file) {
  if (measured) return;
  throw InputError(fmt::format(
      "{}: it has no measured times to set beside the paper's; make it on a GPU", file.string()));
}

RunJson ReadMeasuredResults(const std::filesystem::path& folder) {
  RunJson results = ReadResults(folder);
  RequireMeasured(FieldIn(results, "measured") == true && !results.at("problems").empty(),
                  folder / "results.json");
  if (FieldIn(results, "summary").contains("frozen_weights")) {
    throw InputError(fmt::format(
        "{}: its weights are frozen, and KernelBench's are not; run it without --frozen-weights",
        folder.string()));
  }
  return results;
}

const RunJson& LlmUsageOf(const RunJson& results) {
  return FieldIn(FieldIn(results, "summary"), "llm");
}

Section SetUp(const RunJson& results, const RunJson& paper) {
  return {.title = "What differs",
          .text =
              "These are not the same experiment. The paper's second baseline, AI CUDA Engineer, "
              "is not rerun.",
          .columns = {"", "Paper", "sce"},
          .rows = {{"GPU", paper.at("gpu"), TextIn(results, "device")},
                   {"Translator", paper.at("translator"),
                    LlmUsageOf(results).is_null() ? "Native, with no language model"
                                                  : "With a language model"},
                   {"Judge", "allclose on the stock inputs",
                    "Relative error against float64, on redrawn inputs"}}};
}

const ablate::ArmFigures* FiguresOfArm(const ablate::Figures& figures, const std::string& arm) {
  const auto found = std::ranges::find(figures.arms, arm, &ablate::ArmFigures::arm);
  return found == figures.arms.end() ? nullptr : &*found;
}

std::vector<Section> Ablations(const std::filesystem::path& file, const RunJson& paper) {
  Section section{
      .title = "Ablations",
      .text = "sce's ablation has not been run on a GPU.",
      .columns = {"Latency saved by", "After epoch", "Paper", "sce, with 95% interval"}};
  ablate::Record record;
  ablate::Figures figures;
  if (exists(file)) {
    record = ablate::ReadRecord(file);
    RequireMeasured(record.measured, file);
    figures = ablate::Analyse(record);
    section.text = ablate::Describe(record, figures);
  }
  for (const RunJson& published : paper.at("ablations")) {
    const int epochs = published.at("epochs");
    const int generation = epochs * record.generations_per_epoch;
    const ablate::ArmFigures* arm = FiguresOfArm(figures, published.at("arm"));
    section.rows.push_back({published.at("name"), std::to_string(epochs),
                            fmt::format("{}% on {} kernels", published.at("percent").dump(),
                                        published.at("kernels").dump()),
                            arm != nullptr && generation < std::ssize(arm->generations)
                                ? ablate::AsPercent(arm->generations.at(generation).full_saves)
                                : "not run"});
  }
  std::vector<Section> sections = ablate::Sections(record, figures);
  sections.insert(sections.begin(), section);
  return sections;
}

std::vector<std::string> StartRow(const std::string& label, const RunJson& rows) {
  const auto from_history = [](const RunJson& row) {
    const RunJson& lineage = FieldIn(row, "lineage");
    return std::any_of(lineage.begin(), lineage.end(),
                       [](const RunJson& each) { return TextIn(each, "origin") == "history"; });
  };
  const std::vector<double> eager = SpeedupsOver(rows, "eager_ms");
  return {label, fmt::format("{} of {}", eager.size(), rows.size()), GeometricMeanText(eager),
          GeometricMeanText(SpeedupsOver(rows, "best_torch_ms")),
          std::to_string(std::count_if(rows.begin(), rows.end(), from_history))};
}

Section ColdStart(const RunJson& results, const std::filesystem::path& cold) {
  const RunJson& rows = results.at("problems");
  Section section{
      .title = "Cold start",
      .text =
          "The paper leaves out what a search with no history achieves. The ablation's arm "
          "without RAG is such a search, and so is a run with --no-rag. Means are geometric.",
      .columns = {"Run", "Verified", "Over eager", "Over best PyTorch",
                  "Winners descended from the history"},
      .rows = {StartRow("This run", rows)}};
  if (!exists(cold / "results.json")) {
    section.rows.push_back({"No history", "not run", "", "", ""});
    return section;
  }
  const RunJson cold_rows = ReadMeasuredResults(cold).at("problems");
  RunJson same = RunJson::array();
  std::copy_if(rows.begin(), rows.end(), std::back_inserter(same), [&](const RunJson& row) {
    return std::any_of(cold_rows.begin(), cold_rows.end(),
                       [&](const RunJson& other) { return other.at("id") == row.at("id"); });
  });
  if (same.size() < rows.size()) {
    section.rows.push_back(StartRow("This run, on the problems of the next", same));
  }
  section.rows.push_back(StartRow("No history", cold_rows));
  return section;
}

Section CostPerKernel(const RunJson& results, const RunJson& paper) {
  const RunJson& rows = results.at("problems");
  double screened = 0;
  double compile_s = 0;
  double device_s = 0;
  for (const RunJson& row : rows) {
    const RunJson& search = FieldIn(row, "search");
    screened += NumberIn(search, "screened");
    compile_s += NumberIn(search, "compile_s");
    for (const RunJson& phase_s : FieldIn(search, "device_s")) device_s += phase_s.get<double>();
  }
  const auto each = [&](double total, const char* unit = "", int digits = 1) {
    return fmt::format("{:.{}f}{}", total / static_cast<double>(rows.size()), digits, unit);
  };
  const RunJson& usage = LlmUsageOf(results);
  const bool priced = usage.is_null() || FieldIn(usage, "dollars").is_number();
  return {.title = "Cost per kernel",
          .text = "The run's totals over its problems, which are searched several at a time.",
          .columns = {"", "Paper", "sce"},
          .rows = {{"Wall time", paper.at("time_per_kernel"),
                    each(NumberIn(FieldIn(results, "summary"), "wall_s"), " s")},
                   {"The judge's time on the GPU, with baselines", "", each(device_s, " s")},
                   {"Compilers' time, over all cores", "", each(compile_s, " s")},
                   {"Candidates", "", each(screened)},
                   {"Tokens", "",
                    each(NumberIn(usage, "input_tokens") + NumberIn(usage, "output_tokens"),
                         FieldIn(usage, "tokens_estimated") == true ? ", estimated" : "", 0)},
                   {"Dollars for language models", "",
                    priced ? each(NumberIn(usage, "dollars"), "", 2) : "no price was set"}}};
}

Document Compare(const std::filesystem::path& folder, const RunJson& results) {
  const RunJson paper = ReadRunJson(ResourcePath("experiments/paper/published.json"));
  const std::vector<std::string> command = results.at("command");
  Document document{
      "sce beside the paper",
      fmt::format(
          "The paper is {}. These tables are written by \"sce paper\", from the run \"{}\".",
          TextIn(paper, "source"), fmt::join(command, " ")),
      {SetUp(results, paper), SuiteSpeedups(results, paper), FamilySpeedups(results, paper),
       EpochSpeedups(results), MatmulTechniques(results, paper)}};
  std::ranges::move(Ablations(folder / ablate::kRecordFile, paper),
                    std::back_inserter(document.sections));
  document.sections.push_back(ColdStart(results, folder / "cold"));
  document.sections.push_back(CostPerKernel(results, paper));
  document.sections.push_back(ProblemSpeedups(results));
  return document;
}

}  // namespace

std::string WritePaperResults(const std::filesystem::path& folder,
                              const std::filesystem::path& out) {
  try {
    const RunJson results = ReadMeasuredResults(folder);
    const Document document = Compare(folder, results);
    std::string tables = ToMarkdown(document);
    WriteFileAtomically(out / "problems.csv", ProblemsCsv(results));
    WriteFileAtomically(out / "tables.md", tables);
    WriteFileAtomically(out / "plots.html", ToPage(document));
    return tables;
  } catch (const RunJson::exception& error) {
    throw InputError(
        fmt::format("{}: a results.json here is damaged: {}", folder.string(), error.what()));
  }
}

}  // namespace sce::report

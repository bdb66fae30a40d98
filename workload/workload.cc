#include "workload/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "workload/blocks.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

constexpr const char* kSettingsFile = "workload.yaml";

void CheckSettings(const Settings& settings, const std::string& origin) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) throw InputError(fmt::format("{}: {}", origin, what));
  };
  const std::vector<double>& weights = settings.rank_weights;
  require(weights.empty() || std::ssize(weights) == settings.ranks,
          fmt::format("output.rank_weights has {} weights for {} ranks; give one for each",
                      weights.size(), settings.ranks));
  require(weights.empty() || std::accumulate(weights.begin(), weights.end(), 0.0) > 0,
          "output.rank_weights are all zero; raise one");
  require(!settings.python.empty(), "evaluator.python is empty; set it to python3");
  require(!settings.pass_pattern.empty(), "output.pass_pattern is empty; say what a pass prints");
  for (const Phase* phase : {&settings.explore, &settings.exploit}) {
    require(phase->diff + phase->rewrite + phase->crossover + phase->tune > 0,
            "the weights of a phase are all zero; raise one");
  }
  for (const std::string& entry : settings.environment) {
    require(entry.find('=') != std::string::npos && !entry.starts_with('='),
            fmt::format("environment: expected NAME=VALUE, got '{}'", entry));
  }
}

void RequireEvaluator(const std::filesystem::path& file) {
  if (is_regular_file(file)) return;
  throw InputError(file.string() + ": there is no such evaluator; give the path of an evaluate.py");
}

}  // namespace

std::string Workload::extension() const { return ToLower(seed_file().extension().string()); }

std::string ReadProgram(const std::filesystem::path& file) {
  const std::string text = ReadText(file, kMostProgramBytes);
  const std::array kinds = {".cu", ".c", ".cc", ".cpp", ".cxx"};
  if (std::ranges::count(kinds, ToLower(file.extension().string())) == 0 || Trim(text).empty()) {
    throw InputError(fmt::format("{}: expected a whole program, in a file that ends in one of {}",
                                 file.string(), fmt::join(kinds, ", ")));
  }
  return text;
}

Workload LoadWorkload(const std::filesystem::path& name, const Site& site,
                      const std::vector<Assignment>& overrides) {
  const std::filesystem::path folder = exists(name / kSettingsFile) ? name : "workloads" / name;
  if (!exists(folder / kSettingsFile)) {
    throw InputError(fmt::format(
        "{0}: no {1} in {0} or in workloads/{0}; make a workload with `sce workload init SEED`",
        name.string(), kSettingsFile));
  }
  Workload workload{.folder = canonical(folder), .config = DefaultConfig(), .site = site};
  std::vector<Assignment> assignments = ReadAssignments(folder / kSettingsFile);
  assignments.insert(assignments.end(), overrides.begin(), overrides.end());
  const std::vector<Setting> table = SettingsOf(workload.settings);
  for (const Assignment& given : assignments) {
    if (given.name.starts_with("llm.")) {
      SetConfigValue(given.name, fmt::format("{}", fmt::join(given.values, ",")), given.origin,
                     workload.config);
    } else if (!Assign(table, given)) {
      throw InputError(UnknownSettingMessage(table, given));
    }
  }
  CheckSettings(workload.settings, folder / kSettingsFile);
  RequireEvaluator(workload.evaluator());
  workload.seed = ReadProgram(workload.seed_file());
  const MarkedProgram seed = FindBlocks(workload.seed, workload.seed_file());
  if (!seed.unclosed.empty()) {
    LogWarning("{}:{}: this {} has no {}, so what follows may not change; add one to open it",
               workload.seed_file().string(), LineAt(seed.text, seed.unclosed.front()), kBlockStart,
               kBlockEnd);
  }
  workload.uses_device_api = workload.Mentions("nccl_device");

  llm::Options& llm = workload.config.llm;
  const std::string& notes = workload.settings.notes;
  const bool has_notes = notes != Settings().notes || exists(workload.folder / notes);
  if (llm.notes == llm::kNone && !notes.empty() && has_notes) llm.notes = notes;
  for (std::string* path : {&llm.notes, &llm.prompts}) {
    if (*path != llm::kNone) *path = workload.folder / *path;
  }
  return workload;
}

void CreateWorkload(const std::filesystem::path& folder, const std::filesystem::path& seed,
                    const std::filesystem::path& evaluator, const Site& site,
                    const std::vector<Assignment>& assignments) {
  const std::string text = ReadProgram(seed);
  FindTunables(FindBlocks(text, seed), seed);
  Settings settings{.program = seed.filename(), .ranks = std::max(site.default_np, 1)};
  // Both stay where they are, beside what they include and import.
  if (text.find("#include \"") != std::string::npos) {
    settings.include = {canonical(seed).parent_path()};
  }
  if (!evaluator.empty()) {
    RequireEvaluator(evaluator);
    settings.evaluator = absolute(evaluator);
  }
  const std::vector<Setting> table = SettingsOf(settings);
  for (const Assignment& given : assignments) {
    if (!Assign(table, given)) throw InputError(UnknownSettingMessage(table, given));
  }
  CheckSettings(settings, "--set");
  if (exists(folder) && !(is_directory(folder) && is_empty(folder))) {
    throw InputError(folder.string() + ": exists already; choose another with --name or --out");
  }

  WriteFileAtomically(folder / seed.filename(), text);
  WriteFileAtomically(folder / "notes.md", "");
  if (evaluator.empty()) {
    WriteFileAtomically(folder / "evaluate.py",
                        ReadFile(ResourcePath("workload/templates/evaluate.py")));
  }
  WriteFileAtomically(
      folder / kSettingsFile,
      FillInResource("workload/templates/workload.yaml.in", {{"settings", FormatSettings(table)}}));
}

}  // namespace sce::workload

#include "workload/check.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "workload/collectives.h"
#include "workload/detection.h"
#include "workload/harness.h"
#include "workload/nccl.h"
#include "workload/tunables.h"

namespace sce::workload {

Printed SetUpSite(const std::filesystem::path& file, const std::filesystem::path& from,
                  bool fresh) {
  std::vector<std::string> read;
  if (!fresh && exists(file)) read.push_back(file);
  if (!from.empty()) read.push_back(from);
  if (!fresh && read.empty() && exists(CucoSiteFile())) read.push_back(CucoSiteFile());
  Site site = DetectSite();
  for (const std::string& each : read) ApplySiteFile(each, site);
  const std::vector<Setting> table = SettingsOf(site);
  const std::string yaml = FormatSettings(table);
  if (exists(file) && ReadFile(file) != yaml) {
    WriteFileAtomically(file.string() + ".old", ReadFile(file));
  }
  WriteFileAtomically(file, yaml);

  const std::optional<Nccl> nccl = NcclIn(site.nccl_home);
  if (site.multi_node && !site.hostfile.empty() && !std::filesystem::exists(site.hostfile)) {
    LogWarning("the hostfile {} does not exist; correct it in {}", site.hostfile, file.string());
  }
  RunJson json = {{"format", 1},
                  {"file", absolute(file).string()},
                  {"read", read},
                  {"nccl", nccl ? RunJson(nccl->VersionText()) : RunJson()}};
  for (const Setting& setting : table) {
    std::visit([&](const auto* value) { json["site"][setting.name] = *value; }, setting.target);
  }
  const auto or_missing = [](const std::string& found) {
    return found.empty() ? "not found" : found;
  };
  std::string text =
      fmt::format("CUDA  {}\nNCCL  {}\nMPI   {}\nGPUs  {} {}\n", or_missing(site.cuda_home),
                  or_missing(nccl ? nccl->VersionText() + " in " + site.nccl_home : ""),
                  or_missing(FindProgram(site.mpirun).value_or("")), site.gpu_count, site.gpu_arch);
  for (const std::string& each : read) text += fmt::format("kept the values of {}\n", each);
  return {text + fmt::format("wrote {}\n", file.string()), FormatRunJson(json)};
}

Printed CheckProgram(const Workload& workload, const std::filesystem::path& program) {
  const std::string file = program.empty() ? workload.seed_file() : program;
  const MarkedProgram marked = FindBlocks(ReadProgram(file), file);
  const size_t tunables = FindTunables(marked, file).size();
  std::vector<std::string> warnings = HarnessWarnings(marked, workload.settings, file);
  if (marked.blocks.empty()) {
    warnings.push_back(fmt::format(
        "{}: it has no evolve block yet; {}", file,
        FindHostCalls(marked.text).empty()
            ? fmt::format("put `// {}` and `// {}` around what may change", kBlockStart, kBlockEnd)
            : "`sce workload transform` places them"));
  }
  for (const std::string& warning : warnings) LogWarning("{}", warning);

  Evaluator evaluator(workload);
  const RunDirectory folder(workload.folder / "runs" / "check");
  const Trial trial{.id = "gen_0",
                    .source = marked.text,
                    .assessed = evaluator.Evaluate(marked.text, folder.path() / "gen_0")};
  if (!trial.passed()) evaluator.ThrowRejected(file, trial.assessed);
  RunJson json = {{"format", 1},
                  {"workload", workload.folder.string()},
                  {"program", file},
                  {"blocks", marked.blocks.size()},
                  {"warnings", warnings}};
  json.update(SummaryOf(trial));
  json.erase("id");
  return {fmt::format("{} passed: {}; evolve blocks: {}; tunables: {}\n", file, OutcomeOf(trial),
                      marked.blocks.size(), tunables),
          FormatRunJson(json)};
}

}  // namespace sce::workload

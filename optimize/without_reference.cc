#include "optimize/without_reference.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "agents/llm/replies.h"
#include "base/files.h"
#include "base/json_file.h"
#include "base/log.h"
#include "base/text.h"
#include "optimize/inspector.h"
#include "rag/kernel_reading.h"
#include "run/machine.h"
#include "run/profiler.h"

namespace sce {

std::filesystem::path DraftReference(const OptimizeRequest& request, llm::Client& client) {
  const std::string kernel = request.kernel.file.empty() ? "" : ReadKernelFile(request.kernel.file);
  const std::string prompt =
      client.prompts().Render("reference", {{"kernel", request.description + "\n" + kernel}});
  std::string why;
  for (int attempt = 0; attempt <= client.options().repair_tries; ++attempt) {
    const llm::Answer answer =
        client.Ask({fmt::format("reference{}", attempt), 1, "translator", prompt});
    const auto draft = llm::ReadSource(answer.text, "", "def reference");
    if (answer.status != llm::Answer::kReplied || std::holds_alternative<llm::Unusable>(draft)) {
      why =
          answer.status == llm::Answer::kReplied ? std::get<llm::Unusable>(draft).why : answer.text;
      continue;
    }
    std::filesystem::path file = request.out / "drafted_ref.py";
    WriteFileAtomically(file,
                        "# A language model drafted this file.\n" + std::get<std::string>(draft));
    LogInfo("the model drafted {}:\n\n{}", file.string(), Printable(std::get<std::string>(draft)));
    return file;
  }
  throw EnvironmentError(
      fmt::format("the model drafted no reference ({}); add --ref FILE", Printable(why)));
}

OptimizeOutcome DiagnoseOnly(const OptimizeRequest& request, Judge& judge) {
  const Config& config = request.run.config;
  const Subject subject = ReadSubject(request.kernel, {});
  KernelVersion version{"v0", "v0/kernel.cu", "The kernel as it was given."};
  version.evaluation.verdict.detail = "there is no reference to check it against";
  WriteFileAtomically(request.out / version.file,
                      AsComment("v0: " + version.change, "//") + subject.kernel_text);
  Observation seen{.target = OpenDevice(config, judge).hardware.target};
  seen.launches = CompilerFigures(subject.kernel, seen.target);
  if (request.profile) {
    const TempDir folder("sce-blank");
    WriteFileAtomically(folder.path() / "blank.py", subject.problem);
    const nlohmann::json spec = {{"file", (folder.path() / "blank.py").string()}};
    seen.kernels = version.kernels =
        Profile(subject.kernel, {"blank", spec.dump(), "torch"}, GpuOf(config).value(), judge);
  } else {
    version.why_unprofiled = GpuOf(config) ? "the profiler is switched off" : "there is no GPU";
  }
  version.assessment = Assess(seen);
  if (const std::optional<KernelReading> reading = ReadKernel(subject.kernel_text)) {
    version.assessment.figures.emplace_back("By its source, it", DescribeTraits(reading->traits));
  }
  WriteVersionReports(version, request.out / version.name);
  return NeedsReference(
      "Nothing was checked or improved. To go on, add --ref FILE, or --llm PROVIDER/MODEL to have "
      "one drafted.",
      &version);
}

OptimizeOutcome NeedsReference(const std::string& advice, const KernelVersion* diagnosed) {
  RunJson json = {{"format", 1},
                  {"best", nullptr},
                  {"stopped_by", "no_reference"},
                  {"advice", advice},
                  {"versions", RunJson::array()}};
  std::string text;
  if (diagnosed != nullptr) {
    json["versions"].push_back(ToJson(*diagnosed));
    text = OneLine(*diagnosed) + "\n";
    for (const auto& [label, figure] : diagnosed->assessment.figures)
      text += fmt::format("  {}: {}\n", label, figure);
    for (const Action& action : diagnosed->assessment.actions)
      text += fmt::format("  P{} {}\n", action.priority, action.text);
  }
  return {ExitCode::kDone, {Printable(text + advice + "\n"), FormatRunJson(json)}};
}

}  // namespace sce

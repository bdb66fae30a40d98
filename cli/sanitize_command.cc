#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "cli/command.h"
#include "run/earlier_run.h"
#include "run/machine.h"
#include "run/results.h"
#include "run/sanitize.h"

namespace sce {
namespace {

struct SanitizeArguments {
  std::filesystem::path run;
  std::filesystem::path suite_dir;
  std::string device = "cuda:0";
  bool json = false;
};

ExitCode SanitizeWith(const SanitizeArguments& arguments) {
  RunRequest request = VerificationOf(arguments.run);
  if (!arguments.suite_dir.empty()) request.selection.suite_dir = absolute(arguments.suite_dir);
  request.config.device = arguments.device;
  const std::optional<int> gpu = GpuOf(request.config);
  if (!gpu) throw InputError("the sanitizer needs a GPU; give --device cuda:N");
  const std::vector<SanitizerFinding> findings =
      Sanitize(request, TargetOf(ReadRunJson(arguments.run / "results.json")), *gpu);

  size_t clean = 0;
  RunJson problems = RunJson::array();
  for (const auto& [id, name, complaint] : findings) {
    clean += complaint.empty() ? 1 : 0;
    problems.push_back(
        {{"id", id}, {"name", name}, {"clean", complaint.empty()}, {"complaint", complaint}});
    if (!arguments.json && !complaint.empty()) fmt::print("{} {}: {}\n", id, name, complaint);
  }
  if (arguments.json) {
    fmt::print("{}", FormatRunJson({{"format", 1}, {"clean", clean}, {"problems", problems}}));
  } else {
    fmt::print("{} of {} winners pass memcheck and racecheck\n", clean, findings.size());
  }
  return clean == findings.size() ? ExitCode::kDone : ExitCode::kFailed;
}

}  // namespace

void DeclareSanitizeCommand(Command& sce) {
  auto arguments = std::make_shared<SanitizeArguments>();
  sce.Subcommand("sanitize", "Run an earlier run's winners under compute-sanitizer",
                 "sce sanitize runs/model")
      .RequiredOption("RUN", &arguments->run, "The earlier run's folder")
      .Option("--suite-dir", &arguments->suite_dir, "Where its KernelBench checkout is now")
      .Option("--device", &arguments->device, "The GPU, of the run's architecture")
      .Option("--json", &arguments->json, "Print JSON")
      .Run([arguments] { return SanitizeWith(*arguments); });
}

}  // namespace sce

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <memory>

#include "base/files.h"
#include "base/log.h"
#include "base/markdown.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/candidate_options.h"
#include "cli/doctor/checks.h"
#include "cli/run_options.h"
#include "optimize/optimize.h"
#include "optimize/subject.h"
#include "run/machine.h"
#include "run/run_directory.h"

namespace sce {
namespace {

struct OptimizeArguments {
  OptimizeRequest request;
  CandidateOptions kernel;
  ConfigFlags flags;
  std::filesystem::path config_file;
  int iterations = 3;
  std::string profiler = "auto";
  bool json = false;
};

void CheckOptimizeArguments(const OptimizeRequest& request, const std::string& profiler) {
  const Config& config = request.run.config;
  if (profiler != "auto" && profiler != "ncu" && profiler != "none") {
    throw InputError("--profiler is auto, ncu or none");
  }
  if (config.search.epochs < 1) throw InputError("--iterations must be 1 or more");
  if (!request.kernel.file.empty()) ReadKernelFile(request.kernel.file);
  if (!request.reference.empty()) {
    ReadText(request.reference);
  } else if (request.kernel.file.empty() &&
             (request.description.empty() || !config.llm.enabled())) {
    throw InputError("give a KERNEL, or --ref FILE, or --describe TEXT with --llm PROVIDER/MODEL");
  }
  for (const std::string& pool :
       {config.llm.model, config.llm.manager, config.llm.translator, config.llm.revisor}) {
    if (ToLower(pool).find("mailbox/") == std::string::npos) continue;
    throw InputError(
        "`sce optimize` cannot pause for a mailbox; use another provider, or `sce run`");
  }
  if (exists(request.out) && !(is_directory(request.out) && is_empty(request.out))) {
    throw InputError(
        fmt::format("{}: is not an empty folder; choose another --out", request.out.string()));
  }
}

// Writes env_check.md, and throws if anything that this run needs is missing.
void CheckEnvironment(const OptimizeRequest& request, bool on_gpu) {
  using doctor::Need;
  const bool needs_nvcc = on_gpu && ToLower(request.kernel.file.extension().string()) != ".py";
  std::vector<std::vector<std::string>> rows = {{"Check", "Needed", "Result", "Found", "Fix"}};
  std::string gaps;
  for (const doctor::Finding& finding : doctor::CheckMachine(request.profile)) {
    const bool needed = finding.need == Need::kAlways ||
                        finding.need == (on_gpu ? Need::kGpuRuns : Need::kCpuRuns) ||
                        (finding.need == Need::kForeign && needs_nvcc) ||
                        (finding.need == Need::kProfiles && request.profile);
    if (finding.need == Need::kWorkloads || finding.need == Need::kSlurm) continue;
    rows.push_back({finding.id, needed ? "yes" : "no", finding.ok ? "ok" : "missing",
                    finding.detail, finding.fix});
    if (!needed || finding.ok) continue;
    gaps += fmt::format("\n  {}: {}; {}{}", finding.id, finding.detail, finding.fix,
                        finding.need == Need::kProfiles ? "; or add --profiler none" : "");
  }
  const std::filesystem::path file = request.out / "env_check.md";
  WriteFileAtomically(file, fmt::format("# Environment: {}\n\n{}",
                                        gaps.empty() ? "ready" : "not ready", MarkdownTable(rows)));
  if (!gaps.empty())
    throw EnvironmentError(
        fmt::format("{}: this machine is not ready:{}", file.string(), Printable(gaps)));
}

ExitCode OptimizeWith(const OptimizeArguments& arguments) {
  OptimizeRequest request = arguments.request;
  request.run = {.command = TypedCommand(), .config = DefaultConfig()};
  Config& config = request.run.config;
  if (!arguments.config_file.empty()) ApplyConfigFile(arguments.config_file, config);
  arguments.flags.ApplyTo(config);
  SetConfigValue("search.epochs", std::to_string(arguments.iterations), "--iterations", config);
  config.search.team.plateau = 0;  // It has its own rule for rounds that gain little.
  config.profile = false;          // Whole versions are profiled instead.
  arguments.kernel.ApplyTo(request.kernel);
  const std::string profiler = ToLower(arguments.profiler);
  CheckOptimizeArguments(request, profiler);

  // A GPU that is asked for and missing is for the environment check to report.
  const std::string device = ToLower(config.device);
  const bool on_gpu =
      device.starts_with("cuda") || profiler == "ncu" || (device == "auto" && !WhyNoGpu());
  if (device == "cpu" && on_gpu)
    throw InputError("--profiler ncu needs a GPU; leave out --device cpu");
  if (!on_gpu || !WhyNoGpu()) Settle(request.run);
  request.profile = on_gpu && profiler != "none";
  if (request.out.empty()) {
    request.out = RunDirectory::CreateUnique(
        fmt::format("runs/optimize-{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr))));
  }
  const RunDirectory lock(request.out);
  LogInfo("writing to {}", request.out.string());
  CheckEnvironment(request, on_gpu);
  SetLogFile(request.out / "sce.log");

  const std::unique_ptr<Judge> judge = Judge::Start({.gpu = GpuOf(config),
                                                     .work_dir = request.out,
                                                     .cache_dir = JudgeCacheDir(),
                                                     .compile_helpers = 0});
  const auto [code, report] = Optimize(request, *judge);
  fmt::print("{}", arguments.json ? report.json : report.text);
  return code;
}

}  // namespace

void DeclareOptimizeCommand(Command& sce) {
  auto arguments = std::make_shared<OptimizeArguments>();
  OptimizeRequest& request = arguments->request;
  Command& optimize =
      sce.Subcommand("optimize", "Check, profile and improve your own kernel",
                     "sce optimize matmul.cu --ref matmul_ref.py --set M=2048\n"
                     "sce optimize --ref softmax_ref.py --out runs/softmax")
          .Option("KERNEL", &request.kernel.file,
                  "A .cu file with solve(), a Triton file, or a ModelNew")
          .Option("--ref", &request.reference,
                  "A file in KernelBench's format, or one with a `reference` function")
          .Option("--describe", &request.description,
                  "What to compute, for --llm to draft a reference")
          .Option("--trust-draft", &request.trust_draft,
                  "Run a drafted reference without reading it first")
          .Option("--iterations", &arguments->iterations, "The most rounds")
          .Option("--profiler", &arguments->profiler, "ncu, none, or auto: ncu if there is a GPU");
  arguments->kernel.Declare(optimize, request.kernel);
  arguments->flags.AddSearchOptions(optimize);
  arguments->flags.AddMachineOptions(optimize);
  optimize.Option("--config", &arguments->config_file, "A YAML file of settings; flags override it")
      .Option("--out", &request.out, "An empty or new folder; by default one below runs/")
      .Option("--json", &arguments->json, "Print optimize.json")
      .Run([arguments] { return OptimizeWith(*arguments); });
}

}  // namespace sce

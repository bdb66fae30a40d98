#include "run/machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "agents/llm/client.h"
#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "executor/gpus.h"
#include "rag/history.h"
#include "strategy/codegen/compiler.h"

namespace sce {
namespace {

constexpr std::string_view kGpuPrefix = "cuda:";
// More would not keep a GPU any busier.
constexpr int kMostConcurrentProblems = 8;

std::filesystem::path Anchored(const std::filesystem::path& path) {
  return path.empty() ? path : std::filesystem::absolute(path).lexically_normal();
}

void SettleLocalDevice(Config& config) {
  if (config.device == "auto") {
    const std::optional<std::string> why_not = WhyNoGpu();
    if (why_not) LogInfo("no GPU ({}): checking on the CPU, where nothing is timed", *why_not);
    config.device = why_not ? "cpu" : "cuda:0";
    const int gpus = config.executor == "local" ? CountGpus() : 0;
    for (int gpu = 1; gpu < gpus; ++gpu) config.device += fmt::format(",{}", gpu);
  } else {
    for (const int gpu : GpusOf(config)) {
      if (const std::optional<std::string> why_not = WhyNoGpu(gpu)) {
        throw EnvironmentError(fmt::format("cannot use {}: {}; `sce doctor` says how to fix that",
                                           config.device, *why_not));
      }
    }
  }
  config.executor = "local";
}

// This machine needs no GPU then.
void SettleSlurm(const ProblemSelection& selection, Config& config) {
  if (selection.suite.empty() && selection.files.empty()) {
    throw InputError(
        "this command judges on the machine that it runs on; start it with srun, and "
        "leave out the executor slurm");
  }
  if (config.profile) throw InputError("--profile does not go with --executor slurm; leave it out");
  if (config.device == "auto" || GpuOf(config)) config.device = "cuda:0";
  if (config.slurm.gres == "auto") config.slurm.gres = GpuOf(config) ? "gpu:1" : "none";
  for (const char* program : {"sbatch", "squeue", "scancel"}) {
    if (FindProgram(program)) continue;
    throw EnvironmentError(fmt::format(
        "--executor slurm needs {}, which is not in PATH; run sce on a login node", program));
  }
}

}  // namespace

std::vector<int> GpusOf(const Config& config) {
  const std::string_view device = config.device;
  std::vector<int> gpus;
  if (device == "cpu") return gpus;
  for (std::string_view part : Split(device, ',')) {
    if (part.starts_with(kGpuPrefix)) part.remove_prefix(kGpuPrefix.size());
    int ordinal = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), ordinal);
    if (!device.starts_with(kGpuPrefix) || error != std::errc() ||
        end != part.data() + part.size() || ordinal < 0) {
      const std::vector<std::string> valid = {"auto", "cpu", "cuda:0", "cuda:0,1"};
      throw InputError(UnknownNameMessage("device", device, valid));
    }
    if (std::ranges::count(gpus, ordinal) != 0) {
      throw InputError(fmt::format(
          "the device {} names GPU {} twice; workers share a GPU without that", device, ordinal));
    }
    gpus.push_back(ordinal);
  }
  return gpus;
}

std::optional<int> GpuOf(const Config& config) {
  const std::vector<int> gpus = GpusOf(config);
  return gpus.empty() ? std::nullopt : std::optional(gpus.front());
}

bool OnSlurm(const Config& config) { return config.executor == "slurm"; }

int MeasuringJobs(const Config& config) {
  if (OnSlurm(config)) return config.slurm.jobs;
  return std::max(1, static_cast<int>(GpusOf(config).size()));
}

void Settle(RunRequest& request) {
  Config& config = request.config;
  ProblemSelection& selection = request.selection;
  const bool any_target = ToLower(config.target) == "auto";
  config.target = any_target ? "auto" : FindTarget(config.target).name;
  config.device = ToLower(config.device);
  if (config.device == "cuda") config.device = "cuda:0";
  if (OnSlurm(config)) {
    SettleSlurm(selection, config);
  } else {
    SettleLocalDevice(config);
  }
  if (!GpuOf(config)) {
    if (any_target) config.target = "h100";
    if (config.inject_faults)
      throw InputError("--teeth needs a GPU; leave it out, or give it to `sce verify`");
    if (config.profile) throw InputError("--profile needs a GPU; leave it out");
  }
  if (config.precision == "auto") config.precision = selection.IsOfFiles() ? "torch" : "tf32";

  // No shell has seen a path that comes from a config file.
  const char* home = std::getenv("HOME");
  if (config.history.starts_with("~/") && home != nullptr) config.history.replace(0, 1, home);
  config.history =
      (config.history == "auto" ? DefaultHistoryDir() : Anchored(config.history)).string();
  for (std::string* path : {&config.llm.prompts, &config.llm.notes}) {
    if (*path != llm::kNone) *path = Anchored(*path).string();
  }
  if (config.llm.enabled()) {
    llm::CheckOptions(config.llm);
  } else if (config.llm.only || config.llm.manager != llm::kNone ||
             config.llm.translator != llm::kNone || config.llm.revisor != llm::kNone) {
    throw InputError("the llm settings need a model; add --llm PROVIDER/MODEL");
  }
  selection.suite_dir = Anchored(selection.suite_dir);
  for (std::filesystem::path& file : selection.files) file = Anchored(file);
  selection.with_small_shapes = !GpuOf(config);
}

RunDevice OpenDevice(const Config& config, Judge& judge) {
  std::map<std::string, std::string> versions = {{"sce", std::string(Version())},
                                                 {"nvrtc", FindToolchain(Backend::kCuda).version}};
  if (!GpuOf(config)) {
    Target target = FindTarget(config.target);
    target.allows_wgmma = config.wgmma;
    return {"cpu", {target, DatasheetCeilings(target)}, versions};
  }
  DeviceInfo gpu = judge.Device();
  gpu.target.allows_wgmma = config.wgmma;
  if (config.target != "auto" && FindTarget(config.target).sm != gpu.target.sm) {
    throw InputError(fmt::format(
        "kernels for --target {} do not run on {}; leave --target out, or add --device cpu",
        config.target, gpu.name));
  }
  versions["torch"] = gpu.torch_version;
  const MeasuredCeilings& rates = gpu.ceilings;
  const Ceilings ceilings{.read_bytes_per_s = rates.read_bytes_per_s,
                          .write_bytes_per_s = rates.write_bytes_per_s,
                          .copy_bytes_per_s = rates.copy_bytes_per_s,
                          .fp32_flops_per_s = rates.fp32_flops_per_s,
                          .tf32_flops_per_s = rates.tf32_flops_per_s,
                          .fp16_flops_per_s = rates.fp16_flops_per_s,
                          .measured = true};
  return {gpu.name, {gpu.target, ceilings}, versions};
}

int CompileJobs(const Config& config) { return config.jobs > 0 ? config.jobs : AvailableCores(); }

int ConcurrentProblems(const Config& config) {
  if (config.concurrent_problems > 0) return config.concurrent_problems;
  const int gpus = MeasuringJobs(config);
  return std::clamp(CompileJobs(config) / 2, 2 * gpus, kMostConcurrentProblems * gpus);
}

}  // namespace sce

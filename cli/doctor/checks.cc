#include "cli/doctor/checks.h"

#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "agents/llm/secrets.h"
#include "base/error.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "judge/judge.h"
#include "strategy/codegen/compiler.h"
#include "workload/nccl.h"
#include "workload/site.h"

namespace sce::doctor {
namespace {

constexpr double kToolTimeoutS = 20;
constexpr double kPythonTimeoutS = 180;  // A first import from a network file system is slow.

// A version or a name if ok, else the cause.
struct Answer {
  bool ok = false;
  std::string text;
};

Finding Report(std::string id, Need need, Answer answer, std::string fix) {
  return {std::move(id), need, answer.ok, std::move(answer.text), answer.ok ? "" : std::move(fix)};
}

// The first line that holds `word`, or else the very first.
std::string LineWith(std::string_view text, std::string_view word) {
  const std::vector<std::string_view> lines = Split(Trim(text), '\n');
  for (const std::string_view line : lines) {
    if (line.find(word) != std::string_view::npos) return std::string(Trim(line));
  }
  return lines.empty() ? "" : std::string(Trim(lines.front()));
}

// Runs a tool; the answer is the line of its output that holds `word`.
Answer Ask(const std::vector<std::string>& argv, std::string_view word = "",
           double timeout_s = kToolTimeoutS, std::string_view input = "") try {
  const std::string& tool = argv.front();
  if (!FindProgram(tool)) return {false, tool + " was not found"};
  const ProcessResult result = RunProcess({.argv = argv}, DeadlineIn(timeout_s), input);
  if (result.timed_out) return {false, fmt::format("{} gave no answer in {} s", tool, timeout_s)};
  const std::string line = LineWith(result.output + "\n" + result.error_output, word);
  if (result.status.ok()) return {true, line};
  return {false, fmt::format("{} ended with {}: {}", tool, result.status.ToString(), line)};
} catch (const Error& error) {
  return {false, error.what()};
}

// What probe.py says, by the name of its probe.
class PythonProbe {
 public:
  PythonProbe()
      : run_(Ask({PythonExecutable(), ResourcePath("cli/doctor/probe.py")}, "torch_version",
                 kPythonTimeoutS)),
        answers_(nlohmann::json::parse(run_.text, nullptr, /*allow_exceptions=*/false)) {}

  Answer Get(const char* probe) const {
    if (!run_.ok) return run_;
    if (!answers_.contains(probe)) return {false, "SCE_PYTHON is not a Python interpreter"};
    return {answers_[probe].at("ok"), answers_[probe].at("text")};
  }

 private:
  Answer run_;
  nlohmann::json answers_;
};

Answer AskTorch(const PythonProbe& python) {
  Answer answer = python.Get("torch_version");
  answer.text += fmt::format(" ({})", PythonExecutable().string());
  return answer;
}

Answer AskNvrtc() try {
  const Toolchain nvrtc = FindToolchain(Backend::kCuda);
  return {true, fmt::format("{} ({})", nvrtc.version, nvrtc.path.string())};
} catch (const Error& error) {
  return {false, error.what()};
}

Answer AskHostCompiler() try {
  const Toolchain compiler = FindToolchain(Backend::kEmulator);
  const Answer compiles = Ask({compiler.path, "-std=c++20", "-fsyntax-only", "-xc++", "-"}, "error",
                              kToolTimeoutS, "#include <bit>\nauto one = std::popcount(2u);\n");
  return compiles.ok ? Answer{true, LineWith(compiler.version, "")} : compiles;
} catch (const Error& error) {
  return {false, error.what()};
}

Answer AskSmi(const std::string& fields) {
  return Ask({"nvidia-smi", "--format=csv,noheader", "--query-gpu=" + fields});
}

// The driver's library has the last word: some containers have it without nvidia-smi.
Answer AskGpu() {
  if (const auto reason = WhyNoGpu()) return {false, *reason};
  const Answer smi = AskSmi("name,memory.total");
  return {true, smi.ok ? smi.text : "cuda:0"};
}

Answer AskDriver(const Answer& gpu) {
  const Answer smi = AskSmi("driver_version");
  return !smi.ok && gpu.ok ? Answer{true, "loaded"} : smi;
}

// Only a real profile tells: the permission depends on the driver, the container and the user.
Answer AskCounters(const Answer& ncu, const Answer& torch_gpu) {
  if (!ncu.ok || !torch_gpu.ok) return {false, "not tried: it needs ncu and PyTorch on a GPU"};
  const std::string metric = "sm__cycles_elapsed.sum";
  const Answer profile =
      Ask({"ncu", "--clock-control", "none", "--launch-count", "1", "--metrics", metric,
           PythonExecutable(), "-c", "import torch; torch.ones(1, device='cuda').item()"},
          "==ERROR==", kPythonTimeoutS);
  return profile.ok ? Answer{true, "ncu can read the GPU's counters"} : profile;
}

// The one that workloads are built with, which need not be PyTorch's.
Answer AskNccl() try {
  const std::optional<workload::Nccl> nccl = workload::NcclIn(workload::LoadSite({}).nccl_home);
  if (!nccl) return {false, "no headers and library were found"};
  return {true, fmt::format("{} ({}){}", nccl->VersionText(), nccl->include.parent_path().string(),
                            nccl->HasDeviceApi() ? "" : "; too old for `sce workload transform`")};
} catch (const Error& error) {
  return {false, error.what()};
}

Answer AskLlmKeys() {
  const llm::Secrets secrets;
  std::vector<const char*> set;
  for (const char* name : {"OPENAI_API_KEY", "DEEPSEEK_API_KEY", "ANTHROPIC_API_KEY",
                           "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID"}) {
    if (secrets.Has(name)) set.push_back(name);
  }
  if (set.empty()) return {false, "none is set; the native translator needs none"};
  return {true, fmt::format("set, but not tried: {}", fmt::join(set, ", "))};
}

}  // namespace

std::vector<Finding> CheckMachine(bool try_counters) {
  const PythonProbe python;
  const Answer gpu = AskGpu();
  const Answer torch_gpu = python.Get("torch_gpu");
  const Answer ncu = Ask({"ncu", "--version"}, "Version");
  return {
      Report("pytorch", Need::kAlways, AskTorch(python),
             "run `sce setup`, or set SCE_PYTHON to a Python that has PyTorch 2.11 or later"),
      Report("nvrtc", Need::kAlways, AskNvrtc(),
             "run `sce setup`, or set SCE_NVRTC to the path of libnvrtc.so.13"),
      Report("host_compiler", Need::kCpuRuns, AskHostCompiler(), "sudo apt-get install g++"),
      Report("driver", Need::kGpuRuns, AskDriver(gpu),
             "install NVIDIA's driver, 580 or later for CUDA 13; in Docker, add --gpus all"),
      Report("gpu", Need::kGpuRuns, gpu,
             "use a machine with an NVIDIA GPU, and check CUDA_VISIBLE_DEVICES"),
      Report("pytorch_cuda", Need::kGpuRuns, torch_gpu,
             "with a GPU present, set SCE_PYTHON to a PyTorch built for the driver's CUDA release"),
      Report(
          "triton", Need::kGpuRuns, python.Get("triton_version"),
          "torch.compile, a baseline, needs it: pip install triton; apt-get install python3-dev"),
      Report("toolkit", Need::kForeign, Ask({"nvcc", "--version"}, "release"),
             "install the CUDA Toolkit and put its bin folder on PATH"),
      Report("ncu", Need::kProfiles, ncu, "install Nsight Compute and put ncu on PATH"),
      Report("ncu_permissions", Need::kProfiles,
             try_counters ? AskCounters(ncu, torch_gpu) : Answer{false, "not tried"},
             "load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0, or run as root; "
             "in Docker, add --cap-add SYS_ADMIN"),
      Report("mpi", Need::kWorkloads, Ask({"mpirun", "--version"}),
             "sudo apt-get install openmpi-bin libopenmpi-dev"),
      Report("nccl", Need::kWorkloads, AskNccl(),
             "set NCCL_HOME to a folder with include/nccl.h, or pip install nvidia-nccl-cu13"),
      Report("slurm", Need::kSlurm, Ask({"sbatch", "--version"}),
             "use a cluster's login node, or install slurm-client and set SLURM_CONF"),
      Report("llm_keys", Need::kModels, AskLlmKeys(),
             "export your provider's key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY"),
  };
}

}  // namespace sce::doctor

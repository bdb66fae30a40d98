#include "run/profiler.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"
#include "judge/judge_protocol.h"
#include "kernelbench/python_helper.h"

namespace sce {
namespace {

constexpr double kProfilerTimeoutS = 900;
constexpr int kMostProfiledLaunches = 200;

std::string WhyNoReport(const ProcessResult& result) {
  const std::string all = result.output + "\n" + result.error_output;
  if (all.find("ERR_NVGPUCTRPERM") != std::string::npos) {
    return "it may not read the GPU's counters. Load the nvidia module with "
           "NVreg_RestrictProfilingToAdminUsers=0, or run as root; in Docker, add --cap-add "
           "SYS_ADMIN";
  }
  if (result.timed_out) return "it took too long. Profile at smaller sizes";
  const std::string_view errors = Trim(result.error_output);
  std::string cause(errors.substr(errors.rfind('\n') + 1));
  for (const std::string_view line : Split(all, '\n')) {
    if (line.starts_with("==ERROR==")) cause += " " + std::string(line);
  }
  if (cause.empty()) cause = result.status.ok() ? "it saw no kernel" : result.status.ToString();
  return Printable(Trim(cause).substr(0, 1000)) + ". `sce doctor` checks it";
}

}  // namespace

std::vector<NcuKernel> Profile(const Profiled& subject, const JudgeTask& task, int gpu,
                               Judge& judge) {
  const auto failure = [](const std::string& cause) {
    return EnvironmentError("ncu gave no profile: " + cause +
                            ". Or go on without it: --profiler none");
  };
  if (!FindProgram("ncu")) throw failure("it is not in PATH. Install Nsight Compute");
  const TempDir folder("sce-profile");
  const std::filesystem::path job = folder.path() / "job.json";
  SubprocessOptions command = PythonModule("sce_judge.foreign.profiled");
  command.scrub_environment = true;  // The candidate runs in it.
  command.environment.merge(EnvironmentWithoutSecrets());
  // By default it would lock the clocks.
  std::vector<std::string> ncu = {"ncu",
                                  "--clock-control",
                                  "none",
                                  "--target-processes",
                                  "all",
                                  "--launch-count",
                                  std::to_string(kMostProfiledLaunches)};
  std::ranges::copy(NcuMetricOptions(), std::back_inserter(ncu));
  if (const auto* executable = std::get_if<Executable>(&subject)) {
    WriteFileAtomically(job, ToJson(*executable));
    command.argv = {(ExecutablePath().parent_path() / "sce-runner").string(), "--once",
                    std::to_string(gpu)};
  } else {
    const auto* file = std::get_if<CandidateFile>(&subject);
    const nlohmann::json fields = {
        {"task", judge_protocol::Encode(task)},
        {"candidate", file != nullptr ? judge_protocol::Encode(*file) : nullptr},
        {"gpu", gpu},
        {"cache_dir", JudgeCacheDir().string()}};
    WriteFileAtomically(job, fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    ncu.insert(ncu.end(), {"--profile-from-start", "off"});
  }
  command.argv.insert(command.argv.begin(), ncu.begin(), ncu.end());
  command.argv.push_back(job.string());

  ProcessResult result;
  judge.Exclusively([&] { result = RunProcess(command, DeadlineIn(kProfilerTimeoutS)); });
  std::vector<NcuKernel> kernels = ParseNcuReport(result.output);
  if (!result.status.ok() || kernels.empty()) throw failure(WhyNoReport(result));
  return kernels;
}

}  // namespace sce

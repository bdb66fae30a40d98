#include <fmt/core.h>

#include <memory>

#include "cli/candidate_options.h"
#include "cli/run_options.h"
#include "run/candidate_report.h"

namespace sce {
namespace {

struct EvalArguments {
  EvalRequest request;
  ConfigFlags flags;
  CandidateOptions options;
  double memory_gib = 16;
  bool no_baselines = false;
  bool json = false;
};

ExitCode EvalWith(const EvalArguments& arguments) {
  constexpr int kMostRepeats = 1000;
  EvalRequest request = arguments.request;
  CandidateFile& candidate = request.candidate;
  request.config = DefaultConfig();
  arguments.flags.ApplyTo(request.config);
  arguments.options.ApplyTo(candidate);
  if (candidate.repeats < 1 || candidate.repeats > kMostRepeats) {
    throw InputError(fmt::format("--repeat must be from 1 to {}", kMostRepeats));
  }
  if (!(arguments.memory_gib > 0 && arguments.memory_gib < 1e6 && candidate.build_timeout_s > 0 &&
        candidate.call_timeout_s >= 0)) {
    throw InputError("--memory, --timeout and --build-timeout must be positive");
  }
  candidate.memory_bytes = static_cast<int64_t>(arguments.memory_gib * (1 << 30));
  candidate.baselines = !arguments.no_baselines;

  const CandidateReport report = JudgeCandidate(request);
  fmt::print("{}", arguments.json ? report.json : report.text);
  return report.passed ? ExitCode::kDone : ExitCode::kFailed;
}

}  // namespace

void DeclareEvalCommand(Command& sce) {
  auto arguments = std::make_shared<EvalArguments>();
  EvalRequest& request = arguments->request;
  CandidateFile& candidate = request.candidate;
  Command& eval =
      sce.Subcommand("eval", "Judge and time anyone's kernel",
                     "sce eval --problem softmax.py --candidate mine.py\n"
                     "sce eval --problem reference.py --candidate solve.cu --set N=65536")
          .RequiredOption("--problem", &request.problem,
                          "A file in KernelBench's format, or one with a `reference` function")
          .RequiredOption(
              "--candidate", &candidate.file,
              "A .py file with a ModelNew, or a .cu file: a torch extension or solve()");
  ConfigFlags& flags = arguments->flags;
  flags.AddOption<std::string>(eval, "--device", "machine.device", "auto, cpu or cuda:N");
  flags.AddOption<std::string>(eval, "--precision", "judge.precision", "torch, strict or tf32");
  flags.AddOption<std::string>(eval, "--target", "machine.target",
                               "The GPU to compile for when there is none");
  arguments->options.Declare(eval, candidate);
  eval.Option("--workload", &request.workload, "Which one of a definition or task, from 1")
      .Option("--allow-library", &candidate.allow_library, "Let it use PyTorch or vendor operators")
      .Option("--allow-swallowed-nan", &candidate.allow_swallowed_nan,
              "Let it give numbers where NaN among the inputs gives PyTorch NaN")
      .Option("--compile-only", &request.compile_only, "Build it into the cache, and run nothing")
      .Option("--no-baselines", &arguments->no_baselines, "Time only eager PyTorch beside it")
      .Option("--repeat", &candidate.repeats, "Measure this often, and count the wins")
      .Option("--timeout", &candidate.call_timeout_s, "Seconds for a call; 0 goes by the problem")
      .Option("--build-timeout", &candidate.build_timeout_s,
              "Seconds to build it, and for its first call")
      .Option("--memory", &arguments->memory_gib, "GiB of host memory that it may take")
      .Option("--log", &request.log_dir, "A folder for the judge's log, with what it printed")
      .Option("--json", &arguments->json, "Print JSON")
      .Run([arguments] { return EvalWith(*arguments); });
}

}  // namespace sce

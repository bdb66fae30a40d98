#include "optimize/inspector.h"

#include <fmt/format.h>

#include "agents/prophet.h"
#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "optimize/reports.h"
#include "run/profiler.h"
#include "strategy/codegen/nvrtc.h"

namespace sce {
namespace {

bool Condemns(const Verdict& verdict) {
  return !verdict.accepted() && verdict.reason != Reason::kUndecided &&
         verdict.reason != Reason::kNoModel && verdict.reason != Reason::kTooLarge;
}

Verdict VerdictOf(const pb::Evaluation& judged) {
  return {.reason = ParseReason(judged.outcome()).value_or(Reason::kUndecided),
          .detail = judged.detail(),
          .draws = {judged.draws().begin(), judged.draws().end()},
          .notes = {judged.notes().begin(), judged.notes().end()},
          .relative_error = judged.relative_error(),
          .limit = judged.limit()};
}

}  // namespace

std::vector<LaunchProfile> CompilerFigures(const CandidateFile& file, const Target& target) {
  constexpr double kTimeoutS = 300;
  if (!FindProgram("nvcc")) return {};
  const TempDir folder("sce-figures");
  WriteFileAtomically(folder.path() / "kernel.cu", ReadText(file.file));
  SubprocessOptions nvcc{.argv = {"nvcc", "-cubin", "-O3", "--resource-usage",
                                  "-arch=" + target.Architecture(), "kernel.cu"},
                         .directory = folder.path(),
                         .scrub_environment = true};
  for (const auto& include : file.includes) nvcc.argv.push_back("-I" + absolute(include).string());
  nvcc.argv.insert(nvcc.argv.end(), file.flags.begin(), file.flags.end());
  const std::string report = RunProcess(nvcc, DeadlineIn(kTimeoutS)).error_output;
  std::vector<LaunchProfile> launches;
  constexpr std::string_view kEntry = "Compiling entry function '";
  for (size_t at = report.find(kEntry); at != std::string::npos;) {
    const size_t name = at + kEntry.size();
    at = report.find(kEntry, name);
    const std::string part = report.substr(name, at - name);
    const KernelResources resources = ParseResources(part);
    launches.push_back({.skeleton = part.substr(0, part.find('\'')), .threads = 0});
    launches.back().registers = resources.registers;
    launches.back().spill_bytes = resources.spill_bytes;
  }
  return launches;
}

KernelVersion Inspector::Inspect(const std::string& name, const Submission& submission) {
  const bool cuda = submission.extension == ".cu";
  KernelVersion version{name, std::filesystem::path(name) / ("kernel" + submission.extension),
                        submission.change};
  WriteFileAtomically(
      settings_.folder / version.file,
      AsComment(name + ": " + submission.change, cuda ? "//" : "#") + submission.text);
  const CandidateFile file = FileFor(settings_.folder / version.file, submission);
  version.measured = task_.measured();
  version.evaluation =
      version.measured ? judge_.Evaluate(task_.judged, file) : WithoutGpu(file, submission);
  version.rejected = Condemns(version.evaluation.verdict);
  if (!version.rejected) version.other_sizes = CheckOtherSizes(file, submission);
  for (const SizeCheck& check : version.other_sizes) {
    version.rejected |= submission.author != Submission::kUser && Condemns(check.verdict);
  }

  if (version.rejected) {
    version.evaluation.measurement.reset();
  } else if (version.evaluation.measurement) {
    version.time_ms = version.evaluation.measurement->candidate.median_ms;
  } else if (!version.measured && submission.candidate != nullptr) {
    version.time_ms = submission.candidate->screening.estimate_ms();
  }
  Observation seen = Observe(task_, version.time_ms, submission.candidate);
  version.why_unprofiled = version.rejected     ? "it is wrong"
                           : !version.measured  ? "there is no GPU"
                           : !settings_.profile ? "the profiler is switched off"
                           : submission.author == Submission::kModel
                               ? "a language model's host code runs only in confinement"
                           : !version.evaluation.verdict.accepted() ? "the judge could not run it"
                                                                    : "";
  if (version.why_unprofiled.empty()) {
    version.why_unprofiled = "it failed";  // The verdicts are kept if it does.
    WriteVersionReports(version, settings_.folder / name);
    version.why_unprofiled.clear();
    seen.kernels = version.kernels = Profile(file, task_.judged, settings_.gpu.value(), judge_);
  } else if (cuda && seen.launches.empty() && !version.rejected &&
             submission.author != Submission::kModel) {
    seen.launches = CompilerFigures(file, task_.hardware.target);
  }
  if (!version.rejected) version.assessment = Assess(seen);
  WriteVersionReports(version, settings_.folder / name);
  Log(version.rejected ? LogLevel::kWarning : LogLevel::kInfo, OneLine(version));
  return version;
}

Evaluation Inspector::Try(const std::string& text, Submission::Author author) {
  const TempDir folder("sce-trial");
  CandidateFile file = subject_.kernel;
  file.file = folder.path() / ("kernel" + subject_.Extension());
  file.allow_library = author == Submission::kUser;
  file.baselines = false;
  WriteFileAtomically(file.file, text);
  return judge_.Evaluate(task_.judged, file);
}

CandidateFile Inspector::FileFor(const std::filesystem::path& path,
                                 const Submission& submission) const {
  const bool own_form = submission.candidate == nullptr || submission.extension == ".cu";
  CandidateFile file = own_form ? subject_.kernel : CandidateFile();
  file.file = path;
  file.allow_library = submission.author == Submission::kUser;
  file.baselines = settings_.baselines;
  return file;
}

Evaluation Inspector::WithoutGpu(CandidateFile file, const Submission& submission) {
  const bool cuda = submission.extension == ".cu";
  const bool native_code = cuda || submission.text.find("load_inline") != std::string::npos;
  const std::optional<JudgeTask> small = EmulatedTask(task_);
  if (!native_code && submission.candidate == nullptr && small)
    return judge_.Evaluate(*small, file);
  Verdict verdict{.detail = "it has not been run, since there is no GPU"};
  if (submission.candidate != nullptr) verdict = VerdictOf(submission.candidate->latest());
  if (cuda && !subject_.parameters.empty() && FindProgram("nvcc")) {
    file.compile_for_sm = task_.hardware.target.sm;
    if (Evaluation built = judge_.Evaluate(task_.judged, file); Condemns(built.verdict))
      return built;
    verdict.notes.emplace_back("nvcc compiles the file");
  }
  if (submission.candidate != nullptr) {
    verdict.notes.emplace_back(
        "the verdict is on the kernels; the file's host code has not been run");
  }
  return {verdict};
}

std::vector<SizeCheck> Inspector::CheckOtherSizes(CandidateFile file,
                                                  const Submission& submission) {
  std::vector<SizeCheck> checks;
  if (submission.extension != ".cu" || subject_.parameters.empty() || submission.only_tuned_sizes)
    return checks;
  // The original kernel may be behind it.
  file.allow_library |= submission.candidate != nullptr && submission.general == nullptr;
  file.baselines = false;
  for (const auto& [values, label, problem] : other_sizes_) {
    const Task task = MakeTask(problem, task_.judged.precision, task_.device_name, task_.hardware);
    if (task_.measured()) {
      checks.push_back({label, judge_.Evaluate(task.judged, file).verdict});
    } else if (submission.general != nullptr && EmulatedTask(task)) {
      Compiler compiler;
      const auto built = compiler.Compile(submission.general->plan, Backend::kEmulator);
      const auto* compiled = std::get_if<CompiledProgram>(&built);
      checks.push_back(
          {label, compiled != nullptr
                      ? judge_.Verify(task.judged, Bind(compiled->executable,
                                                        submission.general->SymbolValuesOf(values)))
                      : Verdict{Reason::kNoModel, std::get<CompileFailure>(built).log}});
    }
    judge_.Finish(task.judged);
    // What stands behind a tuned kernel has had all of them, so one shows that it is reached.
    if (submission.candidate != nullptr && task_.measured()) break;
  }
  return checks;
}

}  // namespace sce

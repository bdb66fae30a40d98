#include "run/sanitize.h"

#include <fmt/format.h>

#include <algorithm>

#include "agents/task.h"
#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "base/thread_pool.h"
#include "strategy/codegen/compiler.h"
#include "strategy/schedule/resolve.h"

namespace sce {
namespace {

constexpr double kSanitizerStartS = 60;
constexpr double kSanitizerProblemS = 60;
constexpr size_t kLongestComplaint = 2000;

struct Examinee {
  SanitizerFinding finding;
  std::string executable;  // One line of JSON; empty if it could not be built.
};

// Empty if the tool has nothing to say about any of them.
std::string Complaint(const char* tool, int gpu, std::span<Examinee* const> subjects) {
  std::string lines;
  for (const Examinee* subject : subjects) lines += subject->executable + "\n";
  const ProcessResult result = RunProcess(
      {.argv = {"compute-sanitizer", "--tool", tool, "--error-exitcode", "1",
                (ExecutablePath().parent_path() / "sce-runner").string(), "--separate",
                std::to_string(gpu)},
       .scrub_environment = true},
      DeadlineIn(kSanitizerStartS + kSanitizerProblemS * static_cast<double>(subjects.size())),
      lines);
  if (result.status.ok()) return "";
  return fmt::format("{} {}: {}", tool,
                     result.timed_out ? "took too long" : "ended with " + result.status.ToString(),
                     (result.output + result.error_output).substr(0, kLongestComplaint));
}

// The sanitizer takes seconds to start, so problems share it until one of them fails.
void CheckTogether(int gpu, const std::vector<Examinee*>& subjects) {
  for (const char* tool : {"memcheck", "racecheck"}) {
    const std::string together = Complaint(tool, gpu, subjects);
    if (together.empty()) continue;
    bool traced = false;
    for (Examinee* subject : subjects) {
      const std::string alone =
          subjects.size() > 1 ? Complaint(tool, gpu, {&subject, 1}) : together;
      subject->finding.complaint += alone;
      traced |= !alone.empty();
    }
    if (traced) continue;
    for (Examinee* subject : subjects) subject->finding.complaint += "in a batch, " + together;
  }
}

Examinee Build(const Problem& problem, const ProgramGenes& genes, const std::string& precision,
               const Target& target, Compiler& compiler) {
  const auto unbuilt = [&](const std::string& cause) {
    return Examinee{{problem.id, problem.name, "not checked: " + cause}};
  };
  if (problem.graph == nullptr) return unbuilt(problem.error);
  const ProgramResolution resolution =
      Resolve(problem.small_graph ? *problem.small_graph : *problem.graph, genes, target,
              MakeTask(problem, precision, "", {target}).precision);
  if (const auto* refusal = std::get_if<Refusal>(&resolution)) return unbuilt(refusal->detail);
  const auto compiled = compiler.Compile(std::get<ProgramPlan>(resolution), Backend::kCuda);
  if (const auto* failure = std::get_if<CompileFailure>(&compiled)) return unbuilt(failure->log);
  std::string line = ToJson(std::get<CompiledProgram>(compiled).executable);
  std::erase(line, '\n');
  return {{problem.id, problem.name}, line};
}

}  // namespace

std::vector<SanitizerFinding> Sanitize(const RunRequest& request, const Target& target, int gpu) {
  if (!FindProgram("compute-sanitizer")) {
    throw EnvironmentError(
        "compute-sanitizer was not found; install the CUDA Toolkit and put its bin folder in PATH");
  }
  ProblemSelection selection = request.selection;
  selection.with_small_shapes = true;
  ProblemStream stream(selection);
  if (const std::string idle = Complaint("memcheck", gpu, {}); !idle.empty()) {
    throw EnvironmentError("the sanitizer fails with no kernel to run: " + idle);
  }

  Compiler compiler;
  std::vector<Examinee> subjects;
  std::vector<std::vector<Examinee*>> batches(std::min(AvailableCores(), 8));
  ThreadPool pool;
  std::vector<std::future<Examinee>> building;
  while (std::optional<Problem> problem = stream.Next()) {
    const auto winner = std::ranges::find(request.strategies, problem->id, &GivenStrategy::problem);
    if (winner == request.strategies.end()) continue;
    if (winner->written) {
      LogWarning("{}: left out, since a language model's kernel has no small shape", problem->name);
      continue;
    }
    building.push_back(pool.Submit([&, winner, problem = *std::move(problem)] {
      return Build(problem, winner->genes, request.config.precision, target, compiler);
    }));
  }
  subjects.reserve(building.size());
  for (std::future<Examinee>& subject : building) {
    if (subjects.emplace_back(subject.get()).executable.empty()) continue;
    batches[subjects.size() % batches.size()].push_back(&subjects.back());
  }
  std::vector<std::future<void>> checks;
  for (const std::vector<Examinee*>& batch : batches) {
    if (!batch.empty()) checks.push_back(pool.Submit([&] { CheckTogether(gpu, batch); }));
  }
  for (std::future<void>& check : checks) check.get();

  std::vector<SanitizerFinding> findings;
  findings.reserve(subjects.size());
  for (Examinee& subject : subjects) findings.push_back(std::move(subject.finding));
  return findings;
}

}  // namespace sce

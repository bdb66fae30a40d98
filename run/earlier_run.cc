#include "run/earlier_run.h"

#include <fmt/format.h>

#include "base/error.h"
#include "run/machine.h"
#include "run/results.h"
#include "run/run_directory.h"

namespace sce {
namespace {

bool SameProblems(const ProblemSelection& a, const ProblemSelection& b) {
  const auto numbers = [](const std::string& text) {
    return text.empty() ? std::vector<int>() : ParseProblemIds(text);
  };
  return a.suite == b.suite && a.suite_dir == b.suite_dir && a.files == b.files &&
         numbers(a.problems) == numbers(b.problems);
}

}  // namespace

void CheckResumable(const RunRequest& request, const std::filesystem::path& folder) {
  RunRequest earlier = RunDirectory::ReadRequest(folder);
  earlier.config.jobs = request.config.jobs;
  earlier.config.concurrent_problems = request.config.concurrent_problems;
  earlier.config.time_limit_s = request.config.time_limit_s;
  earlier.config.project = request.config.project;
  earlier.config.executor = request.config.executor;
  earlier.config.slurm = request.config.slurm;
  // What is asked must stay; who answers, and for how much, may change.
  llm::Options llm = request.config.llm;
  const llm::Options& before = earlier.config.llm;
  if (llm.enabled() != before.enabled()) llm.model = before.model;
  llm.only = before.only;
  llm.crossover = before.crossover;
  llm.language = before.language;
  llm.children = before.children;
  llm.repair_tries = before.repair_tries;
  earlier.config.llm = llm;
  // Another GPU will do; Results checks that it is of the same model.
  if (GpuOf(earlier.config) && GpuOf(request.config)) earlier.config.device = request.config.device;

  std::vector<std::string> differences = ConfigDifferences(request.config, earlier.config);
  if (!SameProblems(request.selection, earlier.selection)) {
    differences.emplace_back("the problems differ");
  }
  if (request.selection.frozen_weights != earlier.selection.frozen_weights) {
    differences.emplace_back("--frozen-weights differs");
  }
  if (request.strategies != earlier.strategies) differences.emplace_back("--strategy differs");
  if (const auto changed = RunDirectory::ChangedProblemFile(folder)) {
    differences.push_back(changed->string() + " has changed");
  }
  if (differences.empty()) return;
  throw InputError(fmt::format(
      "{}: cannot resume, since {}; resume it as it was, or start a new run with another --out",
      folder.string(), fmt::join(differences, " and ")));
}

RunRequest VerificationOf(const std::filesystem::path& folder) {
  RunRequest request = RunDirectory::ReadRequest(folder);
  request.strategies = ReadWinners(folder / "results.json");
  if (request.strategies.empty()) {
    throw InputError(fmt::format("{}: this run has no kernels", folder.string()));
  }
  // The run may have come from another machine, or its files been edited since.
  if (RunDirectory::ChangedProblemFile(folder)) {
    // Where the copies lie says nothing about whose they are.
    if (request.config.project == "auto") request.config.project = "none";
    int id = 0;
    for (std::filesystem::path& file : request.selection.files) {
      file = RunDirectory::ProblemCopy(folder, ++id, file);
    }
  }
  const std::string precision = request.config.precision;
  const std::string project = request.config.project;
  request.config = DefaultConfig();
  request.config.project = project;
  request.config.precision = precision;
  request.config.device = "cuda:0";
  request.config.search.seeds = 0;
  request.config.search.epochs = 0;
  request.config.search.repair_tries = 0;
  request.config.search.rag = false;
  return request;
}

}  // namespace sce

#include "experiments/ablate/ablate.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <ctime>
#include <numeric>

#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "experiments/ablate/trials.h"
#include "run/machine.h"
#include "run/run_directory.h"

namespace sce::ablate {
namespace {

void Plan(const Request& request, const std::vector<Problem>& listing, Record& record) {
  const Config& config = request.run.config;
  record.arms = request.arms;
  record.long_evaluations = request.long_evaluations;
  record.seeds.resize(request.repeats);
  std::iota(record.seeds.begin(), record.seeds.end(), config.search.seed);
  if (!record.problems.empty()) return;
  record.command = request.run.command;
  record.llm = config.llm.enabled() ? config.llm.model : "";
  record.starter_history = request.starter_history;
  record.checkpoints = Checkpoints(config);
  record.generations_per_epoch = config.search.generations;
  for (const Problem& problem : listing) record.problems.push_back({problem.id, problem.name});
}

std::vector<Task> LoadTasks(const Config& config, ProblemStream& stream, Judge& judge,
                            Record& record) {
  const RunDevice device = OpenDevice(config, judge);
  if (!record.device.empty() && record.device != device.name) {
    throw InputError(fmt::format(
        "this ablation began on {}, and its times cannot be mixed with those of {}; start a new "
        "one with another --out",
        record.device, device.name));
  }
  record.device = device.name;
  record.measured = device.hardware.ceilings.measured;
  std::vector<Task> tasks;
  while (const std::optional<Problem> problem = stream.Next()) {
    if (problem->graph == nullptr) {
      throw InputError(problem->error + "; mend that, and start again with another --out");
    }
    record.problems.at(tasks.size()).family = problem->family;
    tasks.push_back(MakeTask(*problem, config.precision, device.name, device.hardware));
  }
  return tasks;
}

}  // namespace

Outcome Ablate(const Request& request, std::filesystem::path out, bool resume) {
  const auto start = std::chrono::steady_clock::now();
  const Config& config = request.run.config;
  ProblemStream stream(request.run.selection);
  FindToolchain(Backend::kCuda);
  const TempDir scratch("sce-ablate");
  const History history(request.starter_history ? scratch.path() / "history"
                                                : std::filesystem::path(config.history));
  if (out.empty()) {
    out = RunDirectory::CreateUnique(
        fmt::format("runs/ablations/{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr))));
  }
  const RunDirectory directory(out);
  if (!resume) directory.Begin(request.run, history.LastId());
  Record record = resume ? ReadRecord(out / kRecordFile) : Record();
  Plan(request, stream.listing(), record);
  WriteRecord(record, out / kRecordFile);
  SetLogFile(out / "sce.log");
  LogInfo("writing to {}: {} searches of {} evaluations to do on {}", out.string(),
          record.Unfinished().size(), record.checkpoints.back(), config.device);
  if (record.Unfinished().empty()) return {ExitCode::kDone, out, record};

  const std::unique_ptr<Judge> judge = Judge::Start(
      {.gpu = GpuOf(config), .work_dir = out, .cache_dir = JudgeCacheDir(), .compile_helpers = 0});
  std::vector<Task> tasks = LoadTasks(config, stream, *judge, record);
  for (Task& task : tasks) task.project = request.run.ProjectOf(task.problem.id);
  Compiler compiler;
  const TrialContext context{
      .config = config,
      .folder = out,
      .history = history,
      .history_id = directory.HistoryId(),
      .judge = *judge,
      .compile = [&](const ProgramPlan& plan,
                     Backend backend) { return compiler.Compile(plan, backend); },
      .compile_source =
          [&](const KernelSource& source, const Target& target) {
            return compiler.Compile(source, target, Backend::kCuda);
          },
      .start = start};
  if (const int awaiting = RunTrials(context, tasks, record); awaiting > 0) {
    LogWarning("{} searches wait for replies in {}/searches/*/mailbox; answer, and add --resume",
               awaiting, out.string());
    return {ExitCode::kEnvironment, out, record};
  }
  if (record.Unfinished().empty()) return {ExitCode::kDone, out, record};
  LogWarning("the time limit left {} searches unfinished; --resume takes them up",
             record.Unfinished().size());
  return {ExitCode::kFailed, out, record};
}

}  // namespace sce::ablate

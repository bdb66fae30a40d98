#include "run/solve.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include "agents/delegation.h"
#include "agents/triton_kernel.h"
#include "base/files.h"
#include "base/log.h"
#include "run/history_records.h"
#include "run/machine.h"
#include "run/profiler.h"
#include "run/team/notes.h"
#include "strategy/codegen/standalone.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

constexpr int kMostFinalMeasurements = 3;
// Two timings of one kernel that are further apart than this are not noise.
constexpr double kDataDependentRatio = 1.5;
constexpr double kTimerJitterMs = 0.02;

std::vector<ProgramGenes> GivenFor(const Task& task, const RunRequest& request) {
  const auto fits = [&](const RegionGenes& region) {
    return std::ranges::any_of(task.shape.regions(),
                               [&](const auto& own) { return own.kind() == region.kind; });
  };
  std::vector<ProgramGenes> given;
  for (const auto& [problem, genes, written] : request.strategies) {
    if (problem == task.problem.id || (problem == 0 && std::ranges::any_of(genes.regions, fits))) {
      given.push_back(genes);
    }
  }
  return given;
}

const Written* WrittenFor(const Task& task, const RunRequest& request) {
  const auto given =
      std::ranges::find(request.strategies, task.problem.id, &GivenStrategy::problem);
  return given != request.strategies.end() && given->written ? &*given->written : nullptr;
}

// Without a GPU, at the shape that would be emulated.
std::vector<std::string> FlagsOf(const Task& task, Judge& judge) {
  const std::optional<JudgeTask> judged = task.measured() ? task.judged : EmulatedTask(task);
  if (!judged) return {};
  std::vector<std::string> flags = judge.Flags(*judged);
  for (const std::string& flag : flags) {
    Log(flag == "ignores_input" ? LogLevel::kWarning : LogLevel::kDebug,
        fmt::format("{}: {}", task.judged.name, ExplainFlag(flag)));
  }
  return flags;
}

// Whether to time the baselines. Other problems have the judge while those are being compiled.
bool AwaitBaselines(const Task& task, const RunContext& run,
                    const std::function<bool()>& past_limit) {
  constexpr std::chrono::milliseconds kAskAgainAfter(100);
  if (!run.request.config.baselines) return false;
  for (; run.resources.judge.IsPreparing(task.judged);
       std::this_thread::sleep_for(kAskAgainAfter)) {
    if (past_limit && past_limit()) return false;
  }
  return true;
}

// The time that chose the winner is the least of many, and so a little too good to report.
Verdict TimeAfresh(const Task& task, const Executable& executable, Judge& judge, bool baselines,
                   ProblemResult& result) {
  if (!baselines) {
    const Screening screening = judge.Screen(task.judged, {&executable, 1}).at(0);
    result.latency_ms = screening.latency_ms;
    return screening.verdict;
  }
  Measurement measurement = judge.Measure(task.judged, executable);
  if (measurement.verdict.accepted()) {
    result.latency_ms = measurement.candidate.median_ms;
    result.measurement = measurement;
  }
  return measurement.verdict;
}

Verdict TimeTritonAfresh(const Task& task, const std::string& source, Judge& judge, bool baselines,
                         ProblemResult& result) {
  const Evaluation judged = EvaluateTriton(task, source, baselines, judge);
  if (judged.verdict.accepted() && judged.measurement) {
    result.latency_ms = judged.measurement->candidate.median_ms;
    if (baselines) result.measurement = judged.measurement;
  }
  return judged.verdict;
}

// The elite, once it has passed its final measurement too.
const Candidate* MeasureWinner(const Task& task, const RunContext& run, Evolution& evolution,
                               const std::function<bool()>& past_limit, ProblemResult& result) {
  Judge& judge = run.resources.judge;
  for (int tries = 0; tries < kMostFinalMeasurements; ++tries) {
    const Candidate* elite = evolution.population().Elite();
    if (elite == nullptr) break;
    const bool baselines = AwaitBaselines(task, run, past_limit);
    const bool triton = elite->written && elite->written->triton;
    const Executable executable = triton ? Executable() : evolution.ExecutableOf(*elite);
    const Verdict verdict =
        triton ? TimeTritonAfresh(task, elite->written->source, judge, baselines, result)
               : TimeAfresh(task, executable, judge, baselines, result);
    if (!verdict.accepted()) {
      evolution.DisqualifyElite(verdict);
      continue;
    }
    result.notes = verdict.notes;
    if (run.request.config.baselines && !baselines) {
      result.notes.emplace_back(
          "the time limit came before PyTorch's baselines; `sce verify` times them");
    }
    const auto [less_ms, more_ms] = std::minmax({elite->time_ms(), result.latency_ms});
    if (more_ms > kDataDependentRatio * less_ms + kTimerJitterMs) {
      result.notes.push_back(fmt::format(
          "its time depends on the data: {:.4g} ms on the screening draw", elite->time_ms()));
    }
    if (run.request.config.inject_faults && !triton) {
      result.injected_faults = judge.InjectFaults(task.judged, executable);
    }
    return elite;
  }
  return nullptr;
}

void SteerByProfile(const Task& task, const RunContext& run, const Evolution& evolution,
                    pb::Guidance& guidance) {
  const Candidate* elite = evolution.population().Elite();
  if (elite == nullptr || (elite->written && elite->written->triton)) return;
  const Executable executable = evolution.ExecutableOf(*elite);
  Observation seen = Observe(task, elite->time_ms(), elite);
  if (seen.launches.empty()) return;
  seen.kernels =
      Profile(executable, task.judged, GpuOf(run.request.config).value(), run.resources.judge);
  Steer(Assess(seen), guidance);
}

// Takes the cause from the failure that got furthest, and the first among those.
void ExplainFailure(const Population& population, ProblemResult& result) {
  const auto progress = [](const Candidate& each) {
    if (each.sound()) return 0;
    if (each.verification) return 3;
    return each.screening.outcome() == kCompileFailedOutcome ? 1 : 2;
  };
  const auto furthest = std::ranges::max_element(population.all(), {}, progress);
  if (furthest == population.all().end()) {
    result.reason = result.usage && result.usable_replies < std::max(1, result.replies)
                        ? "no_usable_reply"
                        : "no_plan";
    result.detail = "nothing gave a kernel for this device; sce.log has the causes";
    return;
  }
  result.reason = furthest->latest().outcome();
  result.detail = furthest->latest().detail();
}

void CountEvaluations(const Population& population, ProblemResult& result) {
  for (const Candidate& candidate : population.all()) {
    ++result.screened;
    if (candidate.verification) ++result.verifications;
    if (!candidate.sound()) ++result.failures;
    result.compile_s += candidate.screening.compile_s();
  }
}

// Writes the kernel and its strategy, and returns the kernel's source.
std::string Publish(const Task& task, const RunContext& run, const Candidate& winner,
                    ProblemResult& result) {
  const std::string stem = RunDirectory::KernelStem(task.problem);
  std::string source =
      winner.written ? winner.written->source : EmitStandalone(*winner.plan, task.problem.name);
  result.kernel = stem + (winner.written && winner.written->triton ? ".py" : ".cu");
  WriteFileAtomically(run.directory.path() / result.kernel, source);
  WriteFileAtomically(run.directory.path() / (stem + ".strategy.json"),
                      StrategyToJson(winner.genes()) + "\n");
  return source;
}

}  // namespace

ProblemResult Solve(const Task& task, const RunContext& run, SearchHooks hooks) {
  const auto start = std::chrono::steady_clock::now();
  ProblemResult result{
      .problem = task.problem, .measured = task.measured(), .precision = JudgedClass(task)};
  hooks.on_epoch_end = [&](const Population& population, int epoch) {
    const Candidate* best = task.measured() && epoch > 0 ? population.Elite() : population.Leader();
    result.best_ms_by_epoch.push_back(best != nullptr ? best->time_ms() : 0);
    run.history.Add(EpochRecords(task, population, epoch));
  };
  hooks.on_team = [&](const TeamRecord& team) {
    const std::filesystem::path stem = RunDirectory::KernelStem(task.problem);
    WriteTeamNotes(team, task, run.directory.path() / "team_notes" / stem.filename());
  };
  result.flags = FlagsOf(task, run.resources.judge);
  if (run.request.config.profile) {
    hooks.steer = [&](const Evolution& evolution, pb::Guidance& guidance) {
      SteerByProfile(task, run, evolution, guidance);
    };
  }
  const std::function<bool()> past_limit = hooks.past_limit;
  Evolution evolution(task, run.request.config.search, run.resources, std::move(hooks));
  bool awaiting = false;
  try {
    evolution.Run(GivenFor(task, run.request), WrittenFor(task, run.request));
  } catch (const AwaitingReplies&) {
    awaiting = true;
  }
  if (const llm::Client* client = run.resources.client) {
    result.usage = client->ledger().UsageOf(task.problem.id);
    result.replies = static_cast<int>(llm::TotalOf(*result.usage).requests);
    result.usable_replies = result.replies - evolution.refused_replies();
    if (awaiting) {
      result.status = "paused";
      result.reason = kAwaitingRepliesReason;
      result.detail =
          fmt::format("answer the prompts in {}, as `sce answer` does, and add --resume",
                      client->mailbox().string());
      if (task.measured()) run.resources.judge.Finish(task.judged);
      return result;
    }
  }

  const Population& population = evolution.population();
  const Candidate* winner = task.measured()
                                ? MeasureWinner(task, run, evolution, past_limit, result)
                                : population.Elite();
  if (winner != nullptr) {
    result.status = task.measured() ? "verified" : "emulated";
  } else if (winner = evolution.Winner(); winner != nullptr && !winner->verified()) {
    result.status = "unverified";
    result.reason = winner->latest().outcome();
    result.detail = winner->latest().detail();
  } else {
    winner = nullptr;
    ExplainFailure(population, result);
  }
  // The last epoch's again, since verdicts have come in since it ended.
  std::vector<pb::Record> records =
      EpochRecords(task, population, static_cast<int>(evolution.guidance().size()));
  if (winner != nullptr) {
    if (!task.measured() && std::isfinite(winner->time_ms())) result.latency_ms = winner->time_ms();
    for (const Candidate* each : population.Lineage(*winner)) result.lineage.push_back(*each);
    for (size_t region = 0; region < winner->plan->program.regions.size(); ++region) {
      const std::optional<Work> work = CountWork(winner->plan->program, region);
      result.region_floor_ms.push_back(work ? task.Place(*work, 0).floor_ms : 0);
    }
    for (const std::string& note : winner->latest().notes()) {
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
    }
    const std::string source = Publish(task, run, *winner, result);
    if (winner->verified() && !DelegatesToPyTorch(winner->genes())) {
      records.push_back(WinRecord(task, result, source));
    } else if (winner->origin == kDelegationOrigin) {  // The history has native kernels only.
      const Candidate& native = *population.Find(winner->parents.at(0));
      records.push_back(WinRecord(task, {.lineage = {native}, .latency_ms = native.time_ms()},
                                  EmitStandalone(*native.plan, task.problem.name)));
    }
    if (!records.empty() && records.back().outcome() == pb::Record::VERIFIED) {
      for (pb::RegionResult& each : evolution.RegionResults())
        *records.back().add_region_results() = std::move(each);
    }
  }
  run.history.Add(records);

  CountEvaluations(population, result);
  result.placement = task.Place(result.latency_ms);
  result.guidance = evolution.guidance();
  result.stopped_by = evolution.stopped_by();
  result.team = evolution.team();
  if (task.measured()) result.device_s = run.resources.judge.Finish(task.judged);
  result.wall_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace sce

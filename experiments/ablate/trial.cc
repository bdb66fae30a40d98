#include "experiments/ablate/trial.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <set>

#include "agents/random_search.h"

namespace sce::ablate {
namespace {

// Generations come short once neighbours run out, so an evolution may take this many times its
// epochs to spend the budget.
constexpr int kEpochAllowance = 3;

Population Evolve(const Task& task, SearchOptions options, const SearchResources& resources,
                  int budget, const std::function<void(Round)>& on_round) {
  options.epochs *= kEpochAllowance;
  std::optional<Evolution> evolution;
  SearchHooks hooks;
  hooks.on_round = on_round;
  hooks.out_of_time = [&] {
    return std::ssize(evolution->population().all()) + evolution->refused_replies() >= budget;
  };
  evolution.emplace(task, options, resources, hooks).Run();
  return evolution->population();
}

// A search's own estimates depend on its arm, so all are scored by the prior.
double ScoreMs(const Task& task, const Candidate& candidate) {
  if (task.measured() || candidate.written) return candidate.time_ms();
  return CostModel().EstimateMs(candidate.profile, task.hardware);
}

bool PassesEveryDraw(const Task& task, const SearchResources& resources,
                     const Candidate& candidate) {
  if (candidate.verification) return candidate.verified();
  const Compilation compilation =
      Translator(task, resources.compile, resources.pool, resources.compile_source)
          .Compile(candidate);
  const auto* compiled = std::get_if<CompiledProgram>(&compilation);
  return compiled != nullptr &&
         resources.judge.Verify(task.judged, compiled->executable).accepted();
}

Trace TraceOf(const Task& task, const Population& population, int budget,
              const std::set<std::string>& refuted) {
  Trace trace;
  double best_ms = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : population.all()) {
    if (trace.evaluations == budget) break;
    ++trace.evaluations;
    if (!candidate.sound() || refuted.contains(candidate.id)) {
      ++trace.rejected;
    } else if (ScoreMs(task, candidate) < best_ms) {
      best_ms = ScoreMs(task, candidate);
      trace.improvements.push_back({trace.evaluations, best_ms, candidate.id, candidate.origin,
                                    candidate.screening.strategy()});
    }
  }
  return trace;
}

}  // namespace

Trace RunTrial(const Task& task, const Arm& arm, SearchOptions options,
               const SearchResources& resources, std::span<const int> checkpoints,
               const std::function<void(Round)>& on_round) {
  options.roofline_margin = options.stall_margin = 0;  // No arm stops early,
  options.cpu_compile_share = 1;  // and none gets smaller generations than another.
  const int budget = checkpoints.back();
  const Population population =
      arm.name == kRandomArm ? SearchAtRandom(task, options, resources, checkpoints, on_round)
                             : Evolve(task, options, resources, budget, on_round);
  std::set<std::string> refuted;
  for (;;) {
    Trace trace = TraceOf(task, population, budget, refuted);
    if (!task.measured() || trace.improvements.empty()) return trace;
    const std::string& best = trace.improvements.back().candidate;
    if (PassesEveryDraw(task, resources, *population.Find(best))) return trace;
    refuted.insert(best);
  }
}

}  // namespace sce::ablate

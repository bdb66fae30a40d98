// A team's round. Each worker is an Evolution of its own, on a thread of its own, which sees the
// baseline and its own children.
#include <future>
#include <memory>
#include <mutex>

#include "agents/evolution.h"
#include "agents/team/gains.h"

namespace sce {

void Evolution::RunIslands(int epoch, const pb::Guidance& guidance) {
  const std::vector<Assignment> assignments = orchestrator_.Plan(epoch, guidance);
  if (hooks_.on_team) hooks_.on_team(team());

  std::mutex in_hook;
  std::vector<std::unique_ptr<Evolution>> islands(assignments.size());
  const auto work = [&](const Assignment& assignment, std::unique_ptr<Evolution>& island) {
    SearchOptions options = options_;
    options.population = assignment.children;
    Judge& judge = resources_.judge_of ? resources_.judge_of(assignment.worker) : resources_.judge;
    const SearchResources resources{resources_.compile,
                                    resources_.pool,
                                    judge,
                                    resources_.journal,
                                    model_,
                                    resources_.retriever,
                                    resources_.client,
                                    resources_.compile_source,
                                    resources_.history};
    SearchHooks hooks;
    hooks.on_round = [&](Round round) {
      const std::lock_guard lock(in_hook);
      if (hooks_.on_round) hooks_.on_round(round);
    };
    // A worker's time is also up once it is to be rerouted.
    hooks.out_of_time = [&] {
      const std::vector<double> gains = GainsFrom(assignment.first, island->population_);
      const std::lock_guard lock(in_hook);
      return LastWithout(options_.noise, gains, assignment.reverts) >= kMostReverts ||
             (hooks_.out_of_time && hooks_.out_of_time());
    };
    island.reset(new Evolution(task_, options, resources, hooks, &population_, assignment.worker));
    island->Work(assignment);
  };
  std::vector<std::future<void>> running;  // Waits for the other workers if one throws.
  for (size_t i = 0; i < assignments.size(); ++i) {
    running.push_back(std::async(std::launch::async, [&, i] { work(assignments[i], islands[i]); }));
  }
  for (std::future<void>& each : running) each.get();

  for (size_t i = 0; i < assignments.size(); ++i) {
    examiner_.TakeIn(islands[i]->population_, islands[i]->examiner_);
    orchestrator_.Collect(assignments[i], islands[i]->population_);
  }
  round_ = orchestrator_.Decide();
  examiner_.Recall(round_);
  if (stopped_by_.empty()) stopped_by_ = team().stopped_by;
  if (hooks_.on_team) hooks_.on_team(team());
}

void Evolution::Work(const Assignment& assignment) {
  round_ = assignment.first;
  for (const Candidate* parent : assignment.parents) population_.Add(*parent);
  examiner_.Compare({&population_.all().front()}, round_);
  advice_ = assignment.guidance;
  RunGenerations(*this, assignment.first, options_.generations);
  CloseEpoch();
}

}  // namespace sce

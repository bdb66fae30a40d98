// The search for one problem's kernel: what the four agents do at each step of the loop.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "agents/examiner.h"
#include "agents/manager.h"
#include "agents/model_agents.h"
#include "agents/prophet.h"
#include "agents/revisor.h"
#include "agents/team/orchestrator.h"
#include "agents/translator.h"

namespace sce {

class Evolution;

// What the searches of one run share. All of it is thread-safe, and must outlive them.
struct SearchResources {
  CompileFunction compile;
  ThreadPool& pool;
  Judge& judge;
  Journal& journal;
  const CostModel& model;
  const Retriever* retriever;  // May be null.
  // For a search with language models.
  llm::Client* client = nullptr;
  CompileSourceFunction compile_source;
  const History* history = nullptr;
  // The judge of a team's worker, from 1. If this is empty, all share `judge`.
  std::function<Judge&(int worker)> judge_of;
};

// How the caller follows and bounds a search. Each may be empty. They are called one at a time, but
// in a team's round from several threads.
struct SearchHooks {
  std::function<void(Round)> on_round;
  std::function<void(const Population&, int epoch)> on_epoch_end;
  std::function<bool()> out_of_time;  // For more children.
  std::function<bool()> past_limit;   // For anything but the winner's verdict and time.
  // May add to the Prophet's guidance before each epoch.
  std::function<void(const Evolution&, pb::Guidance&)> steer;
  // Gets Evolution::Winner after each epoch, also without a GPU. False ends the search.
  std::function<bool(const Candidate* winner)> goes_on;
  // Before and after each round of a team.
  std::function<void(const TeamRecord&)> on_team;
};

// Given a journal that holds part of this search, it goes on from there. For one thread at a time.
// `task` must outlive it. Methods throw EnvironmentError if a compiler, the judge or the disk
// fails.
class Evolution : private Search {
 public:
  Evolution(const Task& task, const SearchOptions& options, const SearchResources& resources,
            SearchHooks hooks = {});

  // `given` strategies join the first population. Or that is the one kernel `written`, whose
  // strategy is the first of them. Afterwards the elite, if any, is the winner.
  // Throws AwaitingReplies.
  void Run(std::span<const ProgramGenes> given = {}, const Written* written = nullptr);

  // Takes the elite's title away, and gives it to the next best that can be verified.
  void DisqualifyElite(const Verdict& verdict);

  // The elite, or else the fastest kernel that the judge could not decide on, or else null.
  const Candidate* Winner() const;
  const Population& population() const { return population_; }
  Executable ExecutableOf(const Candidate& candidate) const {
    return examiner_.ExecutableOf(candidate);
  }
  // What has been fastest for each region. Empty without a GPU, and for a program of one region.
  std::vector<pb::RegionResult> RegionResults();
  // One for each epoch that was begun.
  const std::vector<pb::Guidance>& guidance() const { return guidance_; }
  // "roofline", "time_limit", "llm_limit", "enough", "cannot_run", a team's "team_empty_rounds" or
  // "team_small_gains", or empty if every epoch was run.
  const std::string& stopped_by() const { return stopped_by_; }
  int refused_replies() const { return examiner_.refused_replies(); }
  // It has no rounds unless a team was formed.
  const TeamRecord& team() const { return orchestrator_.record(); }

 private:
  // The island of `worker`, or with no `parent` a whole search.
  Evolution(const Task& task, const SearchOptions& options, const SearchResources& resources,
            SearchHooks hooks, const Population* parent, int worker);

  bool GoesOnTo(Round round) override;
  bool BeginEpoch(int epoch) override;
  bool Breed(Round round) override;
  void Evaluate() override;
  bool Repair(int attempt) override;
  void Select() override;
  void CloseEpoch() override;

  void RunIslands(int epoch, const pb::Guidance& guidance);
  void Work(const Assignment& assignment);
  void DiscountLuck();
  void SelectElite();
  void VerifyChallengers();
  void Conclude();
  void TryPyTorch();

  const Task& task_;
  const SearchOptions options_;
  const SearchResources resources_;
  const SearchHooks hooks_;
  CostModel model_;  // This problem's copy, which learns from its measurements.
  Population population_;
  Translator translator_;
  Revisor revisor_;
  Prophet prophet_;
  Manager manager_;
  Examiner examiner_;
  Orchestrator orchestrator_;
  std::optional<ModelAgents> models_;
  const bool native_;
  Round round_;
  pb::Guidance advice_;          // For the round at hand.
  std::vector<Draft> children_;  // Yet to be evaluated.
  bool has_dropped_children_ = false;
  std::vector<pb::Guidance> guidance_;
  std::string stopped_by_;
};

}  // namespace sce

// The orchestrator of a team writes no kernels. It gives each worker a direction, hears what they
// found, and decides what the next round starts from. docs/clusters.md has its rules.
#pragma once

#include <optional>
#include <vector>

#include "agents/examiner.h"
#include "agents/revisor.h"
#include "agents/team/record.h"
#include "rag/retriever.h"

namespace sce {

// All that a worker is told.
struct Assignment {
  int worker = 0;
  Round first;       // The workers' generations are numbered one after another through the epoch.
  int children = 0;  // In each generation.
  int reverts = 0;   // So far, in this direction.
  pb::Guidance guidance;
  std::vector<const Candidate*> parents;  // The baseline, then any children that it goes on with.
};

// A round is one epoch. Its choices depend only on the journal and the history, so a resumed search
// makes them again. For one thread at a time. What it is given must outlive it.
class Orchestrator {
 public:
  // `retriever` is null where history is not to be used.
  Orchestrator(const Task& task, const SearchOptions& options, Translator& translator,
               Revisor& revisor, Examiner& examiner, Population& population,
               const Retriever* retriever);

  // Whether `epoch` is a team's round. Forms the team if that is due.
  bool Leads(int epoch);

  // Begins a round. A worker for which no direction is left gets no assignment.
  std::vector<Assignment> Plan(int epoch, const pb::Guidance& guidance);
  // Takes a worker's results, which must be in the population by now.
  void Collect(const Assignment& assignment, const Population& island);
  // Ends the round, and crowns the next baseline. Returns a generation after all that it used.
  Round Decide();

  const TeamRecord& record() const { return record_; }

 private:
  const Candidate* Baseline() const;
  std::vector<WorkerRound> Route(std::vector<Direction> open) const;
  Assignment Brief(const WorkerRound& part, const pb::Guidance& guidance) const;
  std::vector<WorkerRound*> Winners(Round turn);
  MergeTrial TryMerge(const Candidate& first, const WorkerRound& part, Round turn);
  void Reroute();
  Decision WithNoWinner();
  bool Qualifies(const std::string& id) const;
  bool Beats(double time_ms, double other_ms) const;

  const Task& task_;
  const SearchOptions options_;
  Translator& translator_;
  Revisor& revisor_;
  Examiner& examiner_;
  Population& population_;
  const Retriever* const retriever_;
  std::vector<ProgramGenes> past_wins_;
  TeamRecord record_;
};

}  // namespace sce

// What a team planned, found and decided. A resumed search builds it again from the journal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "agents/team/direction.h"
#include "strategy/schedule/program_plan.h"

namespace sce {

// A time is zero where there is none, and an estimate where the task is not measured.

struct ChildRecord {
  int generation = 0;  // Of the worker's round, from 1.
  std::string id;
  std::string origin;
  std::vector<std::string> changes;  // From the baseline.
  std::string outcome;
  double time_ms = 0;
  bool kept = false;  // It was the worker's best so far.
};

// One worker's part of a round.
struct WorkerRound {
  int worker = 0;
  Direction direction;   // Empty if none was left for it.
  std::string why;       // It has that direction.
  bool goes_on = false;  // With its children of the last round.

  double baseline_ms = 0;  // On its own GPU.
  std::vector<ChildRecord> children;
  int reverts = 0;   // Its last generations in a row that kept nothing, in this direction.
  ChildRecord best;  // With no id if no child is sound.
  ProgramGenes best_genes;
  double compared_ms = 0;  // Of `best`, beside the baseline.
  bool won = false;
  bool promising = false;  // It goes on in the next round.
  std::string rerouted;    // Why it must take another direction.
};

// A try at joining one more worker's win to the best kernel so far.
struct MergeTrial {
  int worker = 0;
  std::string first;
  std::string second;
  std::string merged;  // Empty if there is nothing to evaluate.
  std::vector<std::string> changes;
  double first_ms = 0;
  double second_ms = 0;
  double merged_ms = 0;
  bool kept = false;
  std::string why;
};

enum class Decision : uint8_t { kPending, kAdopt, kMerge, kFresh, kExtend };

inline std::string_view NameOf(Decision decision) {
  constexpr std::string_view kNames[] = {"pending", "adopt", "merge", "fresh_directions", "extend"};
  return kNames[static_cast<size_t>(decision)];
}

struct TeamRound {
  int number = 0;  // From 1.
  int epoch = 0;
  std::string baseline;
  ProgramGenes baseline_genes;
  double baseline_ms = 0;
  std::vector<WorkerRound> parts;

  std::vector<MergeTrial> merges;
  Decision decision = Decision::kPending;
  std::string winner;  // The next baseline; empty if nobody won.
  double winner_ms = 0;

  double gain() const {
    return winner.empty() || baseline_ms <= 0 ? 0 : 1 - winner_ms / baseline_ms;
  }
};

struct TeamRecord {
  int workers = 0;
  bool on_plateau = false;
  std::vector<TeamRound> rounds;
  std::string stopped_by;  // "team_empty_rounds", "team_small_gains" or empty.
};

}  // namespace sce

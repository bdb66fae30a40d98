// The one search loop and the one repair loop. What is bred differs: strategies in evolution.h, the
// tunables and text of a Triton file in optimize/, and those of a whole program in workload/.
#pragma once

#include <compare>
#include <functional>

namespace sce {

// When a candidate was born. The first population is {0, 0}; later both count from 1.
struct Round {
  int epoch = 0;
  int generation = 0;

  auto operator<=>(const Round&) const = default;
};

// The steps of a search, in the order in which the loop takes them. It holds the children between
// one step and the next.
class Search {
 public:
  virtual ~Search() = default;

  // Asked before each epoch and each generation.
  virtual bool GoesOnTo(Round round) = 0;
  // False if it has run the epoch's generations in its own way.
  virtual bool BeginEpoch(int /*epoch*/) { return true; }
  // Makes the round's children. False if the round needs none of the next three steps.
  virtual bool Breed(Round round) = 0;
  // Judges the children that Breed or Repair has made.
  virtual void Evaluate() = 0;
  // Makes children that mend those which failed. False if it made none. `attempt` counts from 1.
  virtual bool Repair(int /*attempt*/) { return false; }
  virtual void Select() {}
  virtual void CloseEpoch() {}
};

// From epoch 1. The first population is there already, or comes from RunGeneration.
void RunEpochs(Search& search, int epochs, int generations);
void RunGenerations(Search& search, Round first, int count);
void RunGeneration(Search& search, Round round);

// `evaluate` and `repair` are as in Search. `repair` bounds its own attempts.
void EvaluateAndRepair(const std::function<void()>& evaluate,
                       const std::function<bool(int attempt)>& repair);

}  // namespace sce

#include "agents/search_loop.h"

namespace sce {

void RunEpochs(Search& search, int epochs, int generations) {
  for (int epoch = 1; epoch <= epochs && search.GoesOnTo({epoch, 1}); ++epoch) {
    if (search.BeginEpoch(epoch)) RunGenerations(search, {epoch, 1}, generations);
    search.CloseEpoch();
  }
}

void RunGenerations(Search& search, Round first, int count) {
  const int end = first.generation + count;
  for (Round round = first; round.generation < end && search.GoesOnTo(round); ++round.generation) {
    RunGeneration(search, round);
  }
}

void RunGeneration(Search& search, Round round) {
  if (!search.Breed(round)) return;
  EvaluateAndRepair([&] { search.Evaluate(); },
                    [&](int attempt) { return search.Repair(attempt); });
  search.Select();
}

void EvaluateAndRepair(const std::function<void()>& evaluate,
                       const std::function<bool(int attempt)>& repair) {
  evaluate();
  for (int attempt = 1; repair(attempt); ++attempt) evaluate();
}

}  // namespace sce

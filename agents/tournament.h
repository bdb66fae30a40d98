// How parents are drawn.
#pragma once

#include <algorithm>
#include <cstddef>

#include "strategy/schedule/random.h"

namespace sce {

// The best of `entrants` places drawn from a ranking of `count`, which has the fastest first.
inline size_t TournamentWinner(size_t count, int entrants, Random& random) {
  size_t winner = count;
  for (int i = 0; i < entrants; ++i) winner = std::min(winner, random.Below(count));
  return winner;
}

}  // namespace sce

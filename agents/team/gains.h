// How much each generation took off the best time, and what follows from that. Pure functions.
#pragma once

#include <vector>

#include "agents/population.h"
#include "agents/search_options.h"

namespace sce {

// A worker gives up its direction after this many reverts in a row.
inline constexpr int kMostReverts = 3;

// For each generation from `first` on that has children: the share by which its fastest sound one
// beat all that were born before. Zero if it did not.
std::vector<double> GainsFrom(Round first, const Population& population);

// How many of the last gains in a row are at most `least`. `before` such gains preceded the first.
int LastWithout(double least, const std::vector<double>& gains, int before = 0);

// Whether the last generations have all been reverts or small gains.
bool OnPlateau(const Population& population, const TeamOptions& options);

}  // namespace sce

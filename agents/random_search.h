// The control for the evolution: strategies drawn at random from the same catalogue.
#pragma once

#include <functional>
#include <span>

#include "agents/evolution.h"

namespace sce {

// Each technique that applies is on with chance one half, or always if it is required, and each of
// its parameters takes any of its values with equal chance.
Genes DrawGenes(std::span<const TechniqueSpec> catalogue, Random& random);

// Screens batches of drawn strategies, until after batch i there are `totals[i]` candidates or no
// new plan can be found. `totals` is not empty. No draw depends on a time. Given a journal that
// holds part of this search, it goes on from there. `on_round` is called before each batch. Throws
// as Evolution does.
Population SearchAtRandom(const Task& task, const SearchOptions& options,
                          const SearchResources& resources, std::span<const int> totals,
                          const std::function<void(Round)>& on_round);

}  // namespace sce

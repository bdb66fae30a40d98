// Mutation on strategies: one small step through the catalogue.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "strategy/schedule/random.h"
#include "strategy/schedule/technique.h"

namespace sce {

// How often to touch techniques, by the bound that they relieve. All are positive.
struct BoundWeights {
  double memory = 1;
  double compute = 1;
  double latency = 1;

  double Of(Bound bound) const {
    if (bound == Bound::kMemory) return memory;
    return bound == Bound::kCompute ? compute : latency;
  }
};

// Switches one technique on or off, or moves one parameter, mostly to a neighbouring value. It
// never switches on what does not apply, nor off what is required. The result equals `genes` only
// if the catalogue leaves no choice.
Genes Mutate(Genes genes, std::span<const TechniqueSpec> catalogue, const BoundWeights& weights,
             Random& random);

// One such step, and sometimes more.
Genes MutateSomewhat(Genes genes, std::span<const TechniqueSpec> catalogue,
                     const BoundWeights& weights, Random& random);

// Genes that are one smallest step away from others.
struct Neighbour {
  enum class Move : uint8_t { kSwitchOn, kSwitchOff, kLower, kRaise };

  Genes genes;
  const TechniqueSpec* technique;  // Points into the catalogue.
  Move move;
  std::string change;  // Such as "pipeline.stages 4 -> 3".
};

// All of them, in the catalogue's order. What is switched on starts from its middle values.
std::vector<Neighbour> NeighboursOf(const Genes& genes, std::span<const TechniqueSpec> catalogue);

}  // namespace sce

// Crosses two cuts of a program layer by layer, where a technique pays at only some of its edges.
#pragma once

#include <optional>
#include <span>

#include "agents/translator.h"

namespace sce {

struct TimedCut {
  const Genes& partition;
  const Cut& cut;
  std::span<const double> region_ms;
};

struct CrossedCut {
  Genes partition;
  double gain_ms;  // Over the first.
};

// Gives each layer the choices of the cut in which it is faster. Empty if one is faster throughout,
// or if they differ in a technique that no single layer can go without.
std::optional<CrossedCut> CrossCuts(const TimedCut& first, const TimedCut& second);

}  // namespace sce

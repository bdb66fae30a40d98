// The part of the strategy space that one worker of a team has to itself.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "agents/population.h"
#include "agents/translator.h"

namespace sce {

// A gene group in every region, or a part of one.
struct Direction {
  std::string name;
  std::vector<std::string> techniques;

  bool Has(std::string_view technique) const;
  bool Overlaps(const Direction& other) const;
};

// The directions in which a step from `baseline` gives a plan that `population` lacks. None
// overlaps another. Those in which more of the `past_wins` differ from the baseline come first, and
// then those with more that the guidance favours. Groups are split until there are `wanted`.
std::vector<Direction> OpenDirections(const Candidate& baseline, const Population& population,
                                      std::span<const ProgramGenes> past_wins,
                                      const pb::Guidance& guidance, int wanted,
                                      Translator& translator);

// `baseline` with the direction's techniques as each of `past_wins` has them, where that differs.
std::vector<ProgramGenes> LeadsIn(const Direction& direction, const ProgramGenes& baseline,
                                  std::span<const ProgramGenes> past_wins);

// What the guidance's direction leaves of `catalogue`: all of it if there is no direction.
std::vector<TechniqueSpec> Within(const pb::Guidance& guidance,
                                  std::span<const TechniqueSpec> catalogue);
// Whether that is anything.
bool MayChange(const pb::Guidance& guidance, std::span<const TechniqueSpec> catalogue);
// Whether `before` and `after` differ only in the guidance's direction.
bool StaysWithin(const pb::Guidance& guidance, Genes before, Genes after);

}  // namespace sce

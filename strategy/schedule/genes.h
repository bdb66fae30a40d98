// Declares techniques, and builds genes from them. A technique's name is spelled only here:
//
//   inline constexpr struct Tile : Technique {
//     TechniqueParameter threads{this, "threads"};
//   } kTile = {{.name = "tile", .group = GeneGroup::kTiling, ...}};
//
//   Offer(kTile, {kTile.threads.Among({64, 128})})        // Its row of the catalogue.
//   MakeGenes({kTile.threads(128), kStreamingStores})    // A seed.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "strategy/schedule/technique.h"

namespace sce {

// What is the same for every region. TechniqueSpec explains the fields.
struct Technique {
  std::string_view name;
  GeneGroup group;
  Bound relieves;
  std::string_view summary;
  std::string_view condition;
  bool required = false;
  std::string_view ptx_evidence;
};

// A technique that is on, with the value of at most one of its parameters.
struct Gene {
  Gene(const Technique& technique, std::string_view parameter = {}, int64_t value = 0)
      : technique(technique.name), parameter(parameter), value(value) {}

  std::string_view technique;
  std::string_view parameter;
  int64_t value;
};

struct TechniqueParameter {
  Gene operator()(int64_t value) const { return {*technique, name, value}; }
  ParameterSpec Among(std::vector<int64_t> values) const {
    return {std::string(name), std::move(values), snapping};
  }

  const Technique* technique;
  std::string_view name;
  Snapping snapping;
};

inline constexpr Snapping kSnapDown = {Snapping::Rule::kDown};
inline constexpr Snapping kSnapBetween = {Snapping::Rule::kBetween};
constexpr Snapping SnapWithin(int64_t least, int64_t most) {
  return {Snapping::Rule::kLimits, least, most};
}

TechniqueSpec Offer(const Technique& technique, std::vector<ParameterSpec> parameters = {});
TechniqueSpec OfferIf(bool applies, const Technique& technique,
                      std::vector<ParameterSpec> parameters = {});
// The powers of two from `first` to `last`.
std::vector<int64_t> Doublings(int64_t first, int64_t last);

Genes MakeGenes(std::initializer_list<Gene> list);
bool IsOn(const Genes& genes, const Technique& technique);
void SwitchOn(Genes& genes, std::initializer_list<Gene> list);
void SwitchOff(Genes& genes, std::initializer_list<Technique> techniques);
// `genes`, with the techniques of `more` as they are there.
Genes With(Genes genes, const Genes& more);
Genes With(Genes genes, std::initializer_list<Gene> more);

}  // namespace sce

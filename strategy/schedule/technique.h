// The vocabulary of strategies: what a technique is, and a region's choice of them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sce {

// Numbered as pb::GeneGroup.
enum class GeneGroup : uint8_t {
  kTiling = 1,
  kSharedLayout,
  kLoading,
  kMathUnit,
  kWorkDistribution,
  kFusion,
  kAlgorithm,
};

// What holds a kernel back.
enum class Bound : uint8_t { kMemory, kCompute, kLatency };

// How a value that was asked for becomes one that a scheduler can use.
struct Snapping {
  enum class Rule : uint8_t {
    kNearest,  // The nearest listed value.
    kDown,     // The greatest listed value that is not above it.
    kBetween,  // Any value from the first listed to the last.
    kLimits,   // Any value from `least` to `most`, whatever is listed.
  };
  Rule rule = Rule::kNearest;
  int64_t least = 0;
  int64_t most = 0;
};

struct ParameterSpec {
  std::string name;
  std::vector<int64_t> values;  // Those worth trying, ascending. Never empty.
  Snapping snapping;
};

// One row of the catalogue, as it applies to one region on one target.
struct TechniqueSpec {
  std::string name;
  GeneGroup group;
  Bound relieves;
  std::string summary;    // What it does, in a sentence.
  std::string condition;  // When it applies, in words; empty for always.
  std::vector<ParameterSpec> parameters;
  bool applies = true;    // Whether the condition holds here.
  bool required = false;  // Every plan has it; only its parameters are a choice.
  // A regular expression that the PTX of a kernel using it matches; empty if it leaves no mark.
  std::string ptx_evidence;
};

using Parameters = std::map<std::string, int64_t, std::less<>>;
// The techniques that are switched on, by name.
using Genes = std::map<std::string, Parameters, std::less<>>;

// The parameter's value, or `otherwise` if the technique is off or does not give it.
inline int64_t ParameterOr(const Genes& genes, std::string_view technique,
                           std::string_view parameter, int64_t otherwise) {
  const auto on = genes.find(technique);
  if (on == genes.end()) return otherwise;
  const auto given = on->second.find(parameter);
  return given == on->second.end() ? otherwise : given->second;
}

}  // namespace sce

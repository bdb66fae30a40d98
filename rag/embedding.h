// Points for kernels and regions, such that near ones profit from the same techniques. No name of
// a problem, kernel or variable enters them. Pure functions.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rag/proto/history.pb.h"

namespace sce {

// Raise it with any change to what this file computes: stores then rebuild their entries.
inline constexpr int kEmbeddingVersion = 2;

// What a kernel computes, in terms that both its CUDA source and its graph reveal. That is how a
// hand-written kernel finds the records of generated ones.
enum class Trait : uint8_t {
  kReduces,          // Many values become one.
  kSums,             // By addition.
  kTakesExtreme,     // By maximum or minimum.
  kContracts,        // Sums products of two tensors' elements.
  kSlidesWindow,     // Reads at a position plus a tap.
  kScans,            // Keeps every partial result.
  kRescales,         // Writes each element, using a statistic of its row.
  kComparesTensors,  // Reduces a function of two tensors, such as their difference.
  kSquares,
  kExponential,
  kLogarithm,
  kSquareRoot,
  kOtherFunction,  // tanh, erf, pow and the like.
  kClamps,         // A choice, minimum, maximum or absolute value for each element.
  kCount,
};

// Each from 0 (absent) to 1.
struct Traits {
  std::array<float, static_cast<size_t>(Trait::kCount)> values{};

  float& operator[](Trait trait) { return values[static_cast<size_t>(trait)]; }
  float operator[](Trait trait) const { return values[static_cast<size_t>(trait)]; }
};

// What a call of a function such as "exp" or "rsqrt" shows.
std::optional<Trait> TraitOfFunction(std::string_view name);

Traits TraitsOf(const pb::ProblemShape& problem);

// The traits, each scaled by how much it says about the kind of kernel.
std::vector<float> Embed(const Traits& traits);

// The region's traits, joined with its sizes. Only regions of one kind are comparable.
std::vector<float> Embed(const pb::RegionShape& region, const std::string& precision);

}  // namespace sce

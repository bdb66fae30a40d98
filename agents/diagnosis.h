// What is wrong with a candidate, and which change of strategy would help. Pure functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "agents/population.h"
#include "strategy/schedule/mutation.h"

namespace sce {

enum class FailureKind : uint8_t {
  kSpills,
  kLaunchLimit,
  kScratchTooLarge,
  kPrecisionMiss,
  kBroken,  // It does not compile, crashes, or is wrong by more than rounding explains.
};

std::string_view NameOf(FailureKind kind);

// Nothing if nothing is wrong, or if no strategy could help.
std::optional<FailureKind> Diagnose(const Candidate& candidate);

// One candidate's region, changed by one step.
struct RepairStep {
  const Candidate& candidate;
  size_t region;
  const Neighbour& step;
};

// Whether the step is worth planning at all.
bool MayEase(FailureKind kind, const RepairStep& repair);

// How directly the step, which gave `result`, eases the failure: 0 is best. Nothing if it does not.
std::optional<int> RankRepair(FailureKind kind, const RepairStep& repair, const Draft& result,
                              const Population& population);

bool CanChangeRounding(GeneGroup group);

}  // namespace sce

#include "agents/diagnosis.h"

#include <algorithm>
#include <array>

#include "judge/verdict.h"

namespace sce {
namespace {

using Move = Neighbour::Move;

// A few spilled words outside the main loop cost nothing.
constexpr int64_t kHarmlessSpillBytes = 32;
// An error of more than this many times its limit is not a matter of rounding.
constexpr double kLargestNearMiss = 200;
constexpr int kRegistersPerSm = 65536;
constexpr int kMostRegistersPerThread = 255;

bool Spills(const RegionProfile& region) {
  return std::ranges::any_of(region.launches, [](const LaunchProfile& launch) {
    return launch.spill_bytes > kHarmlessSpillBytes;
  });
}

// The fewest registers that the launch bounds leave to a thread of any of the region's kernels.
int RegisterBudget(const RegionPlan& region) {
  int budget = kMostRegistersPerThread;
  for (const KernelPlan& kernel : region.kernels) {
    budget = std::min(budget, kRegistersPerSm / (kernel.threads * kernel.min_blocks_per_sm));
  }
  return budget;
}

// The most threads, shared memory and blocks in a cluster that any of its kernels asks for.
std::array<int64_t, 3> LaunchDemands(const RegionPlan& region) {
  std::array<int64_t, 3> most{};
  for (const KernelPlan& kernel : region.kernels) {
    most = {std::max<int64_t>(most[0], kernel.threads), std::max(most[1], kernel.shared_bytes),
            std::max<int64_t>(most[2], kernel.cluster_blocks)};
  }
  return most;
}

int64_t BufferBytes(const ProgramPlan& plan) {
  int64_t bytes = 0;
  for (const Buffer& buffer : plan.program.buffers)
    bytes += buffer.elements.hint() * SizeOf(buffer.type);
  return bytes;
}

// Whether a candidate that got past the candidate's stage has the technique as the candidate has
// it.
bool HasAlibi(const RepairStep& repair, const Population& population) {
  const RegionGenes& suspect = repair.candidate.genes().regions[repair.region];
  const std::string& name = repair.step.technique->name;
  return std::ranges::any_of(population.Ranked(), [&](const Candidate* other) {
    if (repair.candidate.verification && !other->verified()) return false;
    return std::ranges::any_of(other->genes().regions, [&](const RegionGenes& region) {
      return region.kind == suspect.kind && region.genes.contains(name) &&
             region.genes.at(name) == suspect.genes.at(name);
    });
  });
}

}  // namespace

std::string_view NameOf(FailureKind kind) {
  constexpr std::array<std::string_view, 5> kNames = {"spills", "launch limit", "scratch too large",
                                                      "precision miss", "broken"};
  return kNames[static_cast<size_t>(kind)];
}

std::optional<FailureKind> Diagnose(const Candidate& candidate) {
  if (candidate.sound()) {
    if (std::ranges::none_of(candidate.profile.regions, Spills)) return std::nullopt;
    return FailureKind::kSpills;
  }
  const pb::Evaluation& failure = candidate.latest();
  switch (ParseReason(failure.outcome()).value_or(Reason::kFault)) {
    case Reason::kUndecided:
      return std::nullopt;
    case Reason::kLaunchFailed:
      return FailureKind::kLaunchLimit;
    case Reason::kTooLarge:
      return FailureKind::kScratchTooLarge;
    case Reason::kWrongResult:
    case Reason::kWrongElements:
      return failure.relative_error() <= kLargestNearMiss * failure.limit()
                 ? FailureKind::kPrecisionMiss
                 : FailureKind::kBroken;
    case Reason::kNonFinite:  // Past the quick draw, this is a matter of range.
      return candidate.verification ? FailureKind::kPrecisionMiss : FailureKind::kBroken;
    default:
      return FailureKind::kBroken;
  }
}

bool CanChangeRounding(GeneGroup group) {
  return group == GeneGroup::kMathUnit || group == GeneGroup::kAlgorithm ||
         group == GeneGroup::kWorkDistribution;
}

bool MayEase(FailureKind kind, const RepairStep& repair) {
  const GeneGroup group = repair.step.technique->group;
  switch (kind) {
    case FailureKind::kSpills:
      return Spills(repair.candidate.profile.regions[repair.region]);
    case FailureKind::kPrecisionMiss:
      return CanChangeRounding(group);
    case FailureKind::kBroken:
      return repair.step.move != Move::kSwitchOn;
    default:
      return true;
  }
}

std::optional<int> RankRepair(FailureKind kind, const RepairStep& repair, const Draft& result,
                              const Population& population) {
  const RegionPlan& before = repair.candidate.plan->regions[repair.region];
  const RegionPlan& after = result.plan->regions[repair.region];
  const GeneGroup group = repair.step.technique->group;
  const Move move = repair.step.move;
  const bool takes_away = move == Move::kLower || move == Move::kSwitchOff;
  switch (kind) {
    case FailureKind::kSpills:
      if (RegisterBudget(after) > RegisterBudget(before)) return 0;
      if (takes_away && group == GeneGroup::kTiling) return 1;
      if (takes_away && group == GeneGroup::kLoading) return 2;
      break;
    case FailureKind::kLaunchLimit: {
      const std::array<int64_t, 3> was = LaunchDemands(before);
      const std::array<int64_t, 3> is = LaunchDemands(after);
      if (is != was && std::ranges::equal(is, was, std::less_equal())) return 0;
      break;
    }
    case FailureKind::kScratchTooLarge:
      if (BufferBytes(*result.plan) < BufferBytes(*repair.candidate.plan)) return 0;
      break;
    case FailureKind::kPrecisionMiss:
      if (group == GeneGroup::kMathUnit && move == Move::kRaise) return 0;
      if (group == GeneGroup::kMathUnit) return move == Move::kSwitchOff ? 1 : 2;
      if (group == GeneGroup::kAlgorithm) return move == Move::kSwitchOff ? 3 : 4;
      if (!takes_away) return 5;  // A sum that is split further has shorter chains.
      break;
    case FailureKind::kBroken:
      return (HasAlibi(repair, population) ? 2 : 0) + (move == Move::kSwitchOff ? 0 : 1);
  }
  return std::nullopt;
}

}  // namespace sce

// The versions and rounds of one `sce optimize`, and its rule for stopping.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "judge/verdict.h"
#include "roofline/assessment.h"

namespace sce {

struct SizeCheck {
  std::string sizes;
  Verdict verdict;
};

struct KernelVersion {
  std::string name;            // "v0", "v1", ...
  std::filesystem::path file;  // Relative to the folder.
  std::string change;
  Evaluation evaluation;
  std::vector<SizeCheck> other_sizes;
  bool rejected = false;
  double time_ms = 0;  // Zero if it is not known.
  bool measured = false;
  std::vector<NcuKernel> kernels;
  std::string why_unprofiled;
  Assessment assessment;

  // verified (on a GPU), emulated, unverified or rejected.
  std::string Status() const;
  bool RightAtOtherSizes() const;
};

struct OptimizeRound {
  int number;                     // Zero for the first kernel and its repairs.
  std::optional<size_t> version;  // None if the round found nothing faster.
  std::string steered_by;         // The actions that it set out from.
  double gain = 0;                // The share of the best time that it took off.
};

class VersionLog {
 public:
  explicit VersionLog(int iterations) : iterations_(iterations) {}

  // Adds a version to round zero.
  void Open(KernelVersion version);
  // Ends the next round.
  void Close(std::optional<KernelVersion> version);
  // Unless it has stopped by its own rule.
  void Stop(const std::string& reason);

  // The fastest of those that are best established. Null if all are rejected.
  const KernelVersion* Best() const;
  // "iterations", "small_gains", "no_actions" or what Stop was given; empty while it goes on.
  std::string StoppedBy() const;
  std::string NextName() const { return "v" + std::to_string(versions_.size()); }
  int RoundsDone() const { return rounds_.empty() ? 0 : rounds_.back().number; }
  const std::vector<KernelVersion>& versions() const { return versions_; }
  const std::vector<OptimizeRound>& rounds() const { return rounds_; }

 private:
  int iterations_;
  std::vector<KernelVersion> versions_;
  std::vector<OptimizeRound> rounds_;
  int small_gains_ = 0;  // In a row.
  std::string stopped_;
};

}  // namespace sce

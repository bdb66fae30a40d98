#include "optimize/version_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace sce {

std::string KernelVersion::Status() const {
  if (rejected) return "rejected";
  if (!evaluation.verdict.accepted()) return "unverified";
  return measured ? "verified" : "emulated";
}

bool KernelVersion::RightAtOtherSizes() const {
  return std::ranges::all_of(other_sizes,
                             [](const SizeCheck& each) { return each.verdict.accepted(); });
}

void VersionLog::Open(KernelVersion version) {
  rounds_.push_back({0, versions_.size()});
  versions_.push_back(std::move(version));
}

void VersionLog::Close(std::optional<KernelVersion> version) {
  constexpr double kSmallGain = 0.02;
  OptimizeRound round{RoundsDone() + 1};
  double before_ms = 0;
  if (const KernelVersion* best = Best()) {
    before_ms = best->time_ms;
    for (const Action& action : best->assessment.actions) {
      if (action.priority <= 1)
        round.steered_by += fmt::format("P{} {} ", action.priority, action.text);
    }
  }
  if (version) {
    round.version = versions_.size();
    versions_.push_back(*std::move(version));
  }
  const double after_ms = Best() != nullptr ? Best()->time_ms : 0;
  if (before_ms > 0 && after_ms > 0) round.gain = 1 - after_ms / before_ms;
  const bool first_time = before_ms == 0 && after_ms > 0;
  small_gains_ = round.gain < kSmallGain && !first_time ? small_gains_ + 1 : 0;
  rounds_.push_back(std::move(round));
}

void VersionLog::Stop(const std::string& reason) {
  if (StoppedBy().empty()) stopped_ = reason;
}

const KernelVersion* VersionLog::Best() const {
  const auto best = std::ranges::min_element(versions_, {}, [](const KernelVersion& each) {
    return std::tuple(each.rejected, !each.evaluation.verdict.accepted(),
                      each.time_ms > 0 ? each.time_ms : std::numeric_limits<double>::infinity());
  });
  return best == versions_.end() || best->rejected ? nullptr : &*best;
}

std::string VersionLog::StoppedBy() const {
  if (!stopped_.empty()) return stopped_;
  if (Best() != nullptr && !Best()->assessment.HasUrgentAction()) return "no_actions";
  if (small_gains_ >= 2) return "small_gains";
  return RoundsDone() >= iterations_ ? "iterations" : "";
}

}  // namespace sce

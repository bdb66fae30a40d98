#include "judge/verdict.h"

#include <algorithm>
#include <array>

namespace sce {
namespace {

// In the order of Reason.
constexpr auto kReasonNames = std::to_array<std::string_view>(
    {"accepted",      "wrong_result",   "wrong_elements",  "non_finite",    "unwritten",
     "out_of_bounds", "input_changed",  "impossible_time", "launch_failed", "fault",
     "timeout",       "no_model",       "too_large",       "undecided",     "compile_failed",
     "bad_interface", "unstable",       "escaped_timing",  "tampered",      "library_call",
     "no_kernel",     "resource_limit", "swallows_nan"});
static_assert(kReasonNames.size() == static_cast<size_t>(Reason::kSwallowsNan) + 1);

}  // namespace

std::string_view NameOf(Reason reason) { return kReasonNames.at(static_cast<size_t>(reason)); }

std::optional<Reason> ParseReason(std::string_view name) {
  const auto* found = std::ranges::find(kReasonNames, name);
  if (found == kReasonNames.end()) return std::nullopt;
  return static_cast<Reason>(found - kReasonNames.begin());
}

}  // namespace sce

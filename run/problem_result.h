// What a run found for one problem.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agents/candidate.h"
#include "agents/llm/ledger.h"
#include "agents/team/record.h"
#include "base/json_file.h"
#include "judge/verdict.h"
#include "kernelbench/problem.h"
#include "roofline/roofline.h"

namespace sce {

// Values of ProblemResult::reason for which a resumed run takes the problem up again.
inline constexpr std::string_view kBadInputReason = "bad_input";
inline constexpr std::string_view kNotStartedReason = "not_started";
inline constexpr std::string_view kInternalErrorReason = "internal_error";
inline constexpr std::string_view kAwaitingRepliesReason = "awaiting_replies";

struct ProblemResult {
  Problem problem;
  std::string status = "failed";  // Or verified, emulated, unverified or paused.
  std::string reason;             // One word for why it is failed or unverified,
  std::string detail;             // and a line for a person.
  bool measured = false;
  std::string precision;  // The class that it was judged in.
  std::optional<Placement> placement;

  std::vector<Candidate> lineage;       // The winner's ancestors, then the winner. Empty if none.
  std::vector<double> region_floor_ms;  // Of the winner's; zero where it is not known.
  std::string kernel;                   // Relative to the run directory.
  double latency_ms = 0;                // Zero if there is no time to report.
  std::optional<Measurement> measurement;
  std::optional<std::vector<InjectedFault>> injected_faults;
  std::vector<std::string> notes;
  std::vector<std::string> flags;  // As Judge::Flags gives them.

  int screened = 0;
  int verifications = 0;
  int failures = 0;
  std::vector<double> best_ms_by_epoch;  // From the first population on; zero where nothing works.
  std::vector<pb::Guidance> guidance;
  std::string stopped_by;
  TeamRecord team;  // With no rounds if there was none.
  double compile_s = 0;
  double wall_s = 0;
  PhaseTimes device_s;
  std::optional<llm::UsageByAgent> usage;  // Where there are language models.
  int replies = 0;
  int usable_replies = 0;
};

// Its entry in results.json.
RunJson ToJson(const ProblemResult& result);

RunJson ToJson(const Timing& timing);  // Null if nothing was timed.
// Adds the times, the baselines and the speed-ups to `row`.
void AddMeasurement(const Measurement& measurement, RunJson& row);
// A flag of Judge::Flags in words.
std::string_view ExplainFlag(std::string_view flag);

// For the progress log: "23 Softmax: verified, 3.1 ms, 1.40x best PyTorch".
std::string OneLine(const ProblemResult& result);

}  // namespace sce

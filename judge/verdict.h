// What the judge answers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sce {

// Results store these by name: never rename one.
enum class Reason : uint8_t {
  kAccepted,
  kWrongResult,    // The relative L2 error is over the limit, or an integer differs.
  kWrongElements,  // The whole is close, but single elements are far off.
  kNonFinite,      // NaN or infinity where the reference has none, or the other way round.
  kUnwritten,      // Part of an output still holds its poison.
  kOutOfBounds,    // A guard band changed.
  kInputChanged,
  kImpossibleTime,  // Faster than the memory can deliver its inputs.
  kLaunchFailed,    // The driver refused the binary or the launch.
  kFault,           // It crashed while running.
  kTimeout,
  kNoModel,    // The emulator lacks a model of something it uses: unverified, not wrong.
  kTooLarge,   // The problem, or this candidate's scratch, does not fit the device.
  kUndecided,  // The judge could not compute a reference. It says nothing about the candidate.
  // The rest are for candidate files.
  kCompileFailed,
  kBadInterface,   // It lacks the entry point or a weight, or its results have another form.
  kUnstable,       // The same inputs pass in one call and fail in another.
  kEscapedTiming,  // Work on a stream or thread that the clock does not see, or a lazy result.
  kTampered,       // It changed the clock, the checker, the precision or the cache.
  kLibraryCall,
  kNoKernel,
  kResourceLimit,
  kSwallowsNan,  // It is right, but gives numbers where NaN among the inputs gives PyTorch NaN.
};

// "accepted", "wrong_result", ...
std::string_view NameOf(Reason reason);
std::optional<Reason> ParseReason(std::string_view name);

// The element that is furthest off.
struct Evidence {
  std::string draw;
  std::string output;
  int64_t index = 0;  // Row-major.
  double expected = 0;
  double got = 0;
};

struct Verdict {
  Reason reason = Reason::kUndecided;
  std::string detail;  // One line for a person; empty when accepted.
  std::optional<Evidence> evidence;
  std::vector<std::string> draws;  // Those that counted and were passed.
  std::vector<std::string> notes;  // Such as "dropout is switched off".
  // Of the draw that failed, or else the one that came nearest to its limit.
  double relative_error = 0;
  double limit = 0;

  bool accepted() const { return reason == Reason::kAccepted; }
};

struct Screening {
  Verdict verdict;
  double latency_ms = 0;        // Zero unless accepted on a GPU.
  int calls = 0;                // How many were timed: one for a clear loser.
  std::vector<double> step_ms;  // Each step's share of a call, if there are several.
};

struct Timing {
  double median_ms = 0;
  double mean_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  double spread = 0;  // The interquartile range over the median.
  int calls = 0;
};

struct Baseline {
  // eager, eager_tf32, eager_strict, cudnn_benchmark, compile, compile_freezing, compile_tuned or
  // decomposed.
  std::string name;
  Timing timing;        // No calls if it failed.
  std::string failure;  // Empty if it ran.
  double wall_ms = 0;   // Of a call in a caller's loop; zero if that was not timed.
};

struct Measurement {
  Verdict verdict;  // On the timed calls' outputs and time. The rest holds only if accepted.
  Timing candidate;
  double eager_ms = 0;       // Zero if eager failed.
  double best_torch_ms = 0;  // Zero if every baseline failed.
  std::string best_torch;    // Its name.
  bool wins = false;         // Whether it beats that by more than noise.
  // Of a call in a caller's loop, for generated kernels: through the runtime that exports have, and
  // of the baseline that is fastest by this clock.
  double wall_ms = 0;
  double best_torch_wall_ms = 0;
  std::vector<Baseline> baselines;
  double fallback_share = 0;  // The part of the candidate's time that PyTorch steps take.
};

// What became of a candidate file.
struct Evaluation {
  Verdict verdict;
  std::optional<Measurement> measurement;  // With the middle time, of several. GPU only.
  int wins = 0;                            // Of all the measurements.
  // What KernelBench's allclose says at 1e-2 and 1e-4; empty if the candidate gave no result.
  std::vector<bool> allclose;
  std::vector<std::string> kernels;       // That ran on the GPU.
  std::vector<std::string> fallback_ops;  // That it declares.
  std::vector<std::string> isolation;     // "landlock" and "seccomp", where they were in force.
};

// One deliberately damaged copy of a kernel.
struct InjectedFault {
  // last_block_skipped, last_block_skipped_unpoisoned or last_tile_zeroed.
  std::string damage;
  bool changed = false;   // Whether the damage changes the output on any draw that was tried.
  bool rejected = false;  // A sound judge has this equal to `changed`.
  Reason reason = Reason::kAccepted;
};

// Seconds that the device spent on one problem, by phase.
using PhaseTimes = std::map<std::string, double>;

}  // namespace sce

// One problem on one device: what every agent is working on.
#pragma once

#include <optional>
#include <string>

#include "judge/judge.h"
#include "kernelbench/problem.h"
#include "rag/proto/history.pb.h"
#include "roofline/roofline.h"

namespace sce {

// Immutable, and safe to share between threads.
struct Task {
  Problem problem;
  std::string device_name;
  Hardware hardware;
  Precision precision;  // What the kernels may use.
  Work work;
  pb::ProblemShape shape;
  JudgeTask judged;     // At the problem's own shape.
  std::string project;  // As in pb::Record.

  // Whether there is a GPU. Without one every time is the cost model's estimate.
  bool measured() const { return hardware.ceilings.measured; }
  // `latency_ms` is zero where there is no kernel.
  Placement Place(double latency_ms) const { return Place(work, latency_ms); }
  Placement Place(const Work& part, double latency_ms) const;
};

// `problem` must have a graph. `precision_class` is torch, strict or tf32.
JudgeTask MakeJudgeTask(const Problem& problem, const std::string& precision_class);
Task MakeTask(const Problem& problem, const std::string& precision_class,
              const std::string& device_name, const Hardware& hardware);

// The largest problem that is emulated at its own shape: each draw then takes seconds.
inline constexpr int64_t kMostEmulatedBytes = int64_t{32} << 20;
inline constexpr double kMostEmulatedFlops = 1e9;
// The problem at its small shape if it has one, else at its own. Empty if that is too large.
std::optional<JudgeTask> EmulatedTask(const Task& task);

// The problem at other values of the sizes that vary.
struct SizedTask {
  const SizeRanges::Sample& sample;
  JudgeTask judged;
  bool can_be_emulated;
};
// One for each sample of the graph's ranges.
std::vector<SizedTask> SizedTasks(const Task& task);

// "strict", "tf32", "torch" or "16-bit".
std::string JudgedClass(const Task& task);

// Whether every floating-point input is float16 or bfloat16.
bool IsSixteenBit(const Graph& graph);

}  // namespace sce

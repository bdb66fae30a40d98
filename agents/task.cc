#include "agents/task.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "rag/record.h"
#include "strategy/ir/binding.h"
#include "strategy/ir/partition.h"

namespace sce {
namespace {

// PyTorch's default is strict for matrix products and tf32 for convolutions. A plan has one
// precision, so a program with both gets the stricter.
Precision KernelPrecision(const std::string& precision_class, const Program& program) {
  if (precision_class == "tf32") return Precision::kTf32;
  const bool multiplies = std::ranges::any_of(program.regions, [](const Region& region) {
    return std::holds_alternative<ContractRegion>(region) ||
           std::holds_alternative<AttentionRegion>(region) ||
           std::holds_alternative<AttentionGradientRegion>(region);
  });
  return precision_class == "strict" || multiplies ? Precision::kStrict : Precision::kTf32;
}

bool CanBeEmulated(const Work& work) {
  return work.LeastBytes() <= kMostEmulatedBytes && work.contraction_flops <= kMostEmulatedFlops;
}

int64_t CertainBytes(const Graph& graph) {
  const Work work = CountWork(graph);
  return work.LeastBytes() - work.constant_bytes;
}

// To the history a problem with frozen weights is another one, since its times are.
pb::ProblemShape ShapeOf(const Problem& problem, const Program& program, Precision precision) {
  const bool frozen = problem.graph->HasFrozenWeights();
  const std::string key =
      program.sizes.empty() ? problem.digest : Digest(problem.digest + problem.graph_digest);
  return DescribeProblem(frozen ? Digest(key + " frozen") : key,
                         frozen ? problem.name + " (frozen weights)" : problem.name, problem.family,
                         Bind(program), precision);
}

}  // namespace

bool IsSixteenBit(const Graph& graph) {
  int widest = 0;
  for (const GraphInput& input : graph.inputs) {
    const DType type = graph.tensors[input.tensor].type;
    if (IsFloat(type)) widest = std::max(widest, SizeOf(type));
  }
  return widest == 2;
}

Placement Task::Place(const Work& part, double latency_ms) const {
  return sce::Place(part, hardware.ceilings,
                    IsSixteenBit(*problem.graph) ? Precision::kTf32 : precision, latency_ms);
}

JudgeTask MakeJudgeTask(const Problem& problem, const std::string& precision_class) {
  return {.name = fmt::format("{} {}", problem.id, problem.name),
          .source_json = problem.spec,
          .precision = precision_class,
          .least_bytes = CertainBytes(*problem.graph),
          .frozen_weights = problem.graph->HasFrozenWeights(),
          .tunes = problem.source.find("torch_compile_mode") != std::string::npos};
}

std::optional<JudgeTask> EmulatedTask(const Task& task) {
  JudgeTask judged = task.judged;
  if (task.problem.small_graph != nullptr) {
    judged.source_json = task.problem.small_spec;
    judged.least_bytes = CertainBytes(*task.problem.small_graph);
  } else if (!CanBeEmulated(task.work)) {
    return std::nullopt;
  }
  return judged;
}

std::vector<SizedTask> SizedTasks(const Task& task) {
  std::vector<SizedTask> tasks;
  for (const SizeRanges::Sample& sample : task.problem.graph->ranges.samples) {
    const Work work = CountWork(Bind(*task.problem.graph, sample.values));
    nlohmann::json spec = nlohmann::json::parse(task.judged.source_json);
    spec["sizes"] = nlohmann::json::parse(sample.json);
    JudgeTask judged = task.judged;
    judged.source_json = spec.dump();
    judged.least_bytes = work.LeastBytes() - work.constant_bytes;
    tasks.push_back({sample, judged, CanBeEmulated(work)});
  }
  return tasks;
}

std::string JudgedClass(const Task& task) {
  if (IsSixteenBit(*task.problem.graph)) return "16-bit";
  return task.work.has_contraction ? task.judged.precision : "strict";
}

Task MakeTask(const Problem& problem, const std::string& precision_class,
              const std::string& device_name, const Hardware& hardware) {
  const Program program = Partition(*problem.graph);
  const Precision precision = KernelPrecision(precision_class, program);
  return {
      .problem = problem,
      .device_name = device_name,
      .hardware = hardware,
      .precision = precision,
      .work = CountWork(*problem.graph),
      .shape = ShapeOf(problem, program, precision),
      .judged = MakeJudgeTask(problem, precision_class),
  };
}

}  // namespace sce

#include "agents/region_briefing.h"

#include <fmt/format.h>

#include "agents/briefing.h"
#include "agents/written_kernel.h"
#include "base/text.h"
#include "strategy/schedule/resolve.h"

namespace sce {
namespace {

std::string DescribeRegionBuffers(const Program& whole, const RegionAlone& alone) {
  std::string text;
  for (size_t i = 0; i < alone.buffers.size(); ++i) {
    const Buffer& buffer = alone.program.buffers[i];
    const bool is_zeroed = whole.buffers[alone.buffers[i]].role == BufferRole::kZeroed;
    text += fmt::format(
        "- {}: buffer {}, {} of {}{}\n", buffer.name, i, buffer.elements, NameOf(buffer.type),
        is_zeroed && buffer.role == BufferRole::kOutput ? ", which start as zeros" : "");
  }
  return text;
}

// In the form that the model is to write.
std::string KernelOf(const Task& task, const Program& alone, const RegionGenes& genes) {
  if (!genes.source.empty()) return genes.source;
  const ProgramResolution resolution =
      Resolve(alone, {.regions = {genes}}, task.hardware.target, task.precision);
  const auto* plan = std::get_if<ProgramPlan>(&resolution);
  return plan == nullptr ? "" : AsWritten(*plan);
}

}  // namespace

llm::Fields RegionFields(const Task& task, const Candidate& parent, const Cut& cut, size_t region,
                         const RegionAdvice& advice, const llm::Prompts& prompts) {
  const RegionAlone alone(cut.program, region);
  const std::vector<std::string_view> lines = Split(task.problem.source, '\n');
  const size_t line = cut.program.lines.at(region);
  std::string computation = ToString(Program{.regions = alone.program.regions});
  if (const auto* step = std::get_if<FallbackRegion>(alone.program.regions.data()))
    computation += step->call_json;
  const bool rounds = task.precision == Precision::kTf32 && task.work.has_contraction;
  const std::string problem = prompts.Render(
      "region_problem",
      {{"architecture", task.hardware.target.Architecture()},
       {"line", line > 0 && line <= lines.size() ? std::string(lines[line - 1]) : ""},
       {"region", computation},
       {"buffers", DescribeRegionBuffers(cut.program, alone)},
       {"precision", prompts.Render(rounds ? "tf32" : "strict", {})}});

  std::string profile =
      parent.plan->PyTorchStep(region) != nullptr ? "PyTorch runs it.\n" : advice.text + "\n";
  for (const pb::KernelReport& kernel : parent.screening.kernels()) {
    if (static_cast<size_t>(kernel.region()) == region) profile += DescribeLaunch(kernel);
  }
  return {{"problem", problem},
          {"profile", profile},
          {"kernel", KernelOf(task, alone.program, parent.genes().regions[region])}};
}

}  // namespace sce

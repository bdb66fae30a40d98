#include "strategy/schedule/written_region.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "strategy/codegen/written_source.h"
#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/partition.h"

namespace sce {

bool CanBeWritten(const Program& program, size_t region) {
  const auto is_returned = [&](int id) {
    return program.buffers[id].role == BufferRole::kReturned;
  };
  return program.sizes.empty() && !IsConstant(program.regions[region], program.buffers) &&
         !BuffersRead(program.regions[region]).empty() &&
         std::ranges::none_of(BuffersWritten(program.regions[region]), is_returned);
}

Resolution ResolveWritten(const Program& program, size_t region, const std::string& source,
                          const Target& target) {
  RegionAlone alone(program, region);
  Executable executable;
  try {
    executable = ReadLaunches(source, alone.program.buffers, target);
  } catch (const Malformed& error) {
    return Refusal{RefusalReason::kUnsupported, error.what()};
  }
  RegionPlan plan;
  for (Buffer buffer : std::span(executable.buffers).subspan(alone.buffers.size())) {
    const size_t id = program.buffers.size() + plan.new_buffers.size();
    buffer.name = fmt::format("written_{}", id);
    plan.new_buffers.push_back(buffer);
    alone.buffers.push_back(static_cast<int>(id));
  }
  std::vector<std::string> entries;
  for (const Step& step : executable.steps) {
    const std::string& entry = std::get<Launch>(step).entry;
    if (std::ranges::count(entries, entry) == 0) entries.push_back(entry);
  }
  for (const Step& step : executable.steps) {
    const auto& launch = std::get<Launch>(step);
    WrittenLaunch written{source, entries};
    for (const int number : launch.buffers) written.buffers.push_back(alone.buffers[number]);
    plan.kernels.push_back({.skeleton = launch.entry,
                            .blocks = launch.blocks,
                            .threads = launch.threads,
                            .cluster_blocks = launch.cluster_blocks,
                            .shared_bytes = launch.shared_bytes,
                            .written = std::move(written)});
  }
  return plan;
}

}  // namespace sce

#include "strategy/codegen/assembly.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "strategy/ir/graph_json.h"

namespace sce {
namespace {

// Of the buffers of `wanted`'s type that are free before `step`, the nearest in size, or -1.
int NearestFree(const Buffer& wanted, int step, const std::vector<Buffer>& buffers,
                const std::vector<int>& busy_until) {
  const auto distance = [&](int id) { return std::abs(buffers[id].elements - wanted.elements); };
  int nearest = -1;
  for (int id = 0; id < std::ssize(buffers); ++id) {
    if (busy_until[id] >= step || buffers[id].type != wanted.type) continue;
    if (nearest < 0 || distance(id) < distance(nearest)) nearest = id;
  }
  return nearest;
}

// The step's buffers, once or more each.
std::vector<int*> BuffersOf(Step& step) {
  std::vector<int*> ids;
  const auto add = [&](std::vector<int>& list) {
    for (int& id : list) ids.push_back(&id);
  };
  if (auto* launch = std::get_if<Launch>(&step)) add(launch->buffers);
  if (auto* fallback = std::get_if<FallbackRegion>(&step)) {
    add(fallback->reads);
    add(fallback->writes);
  }
  return ids;
}

void ShareScratch(Executable& executable) {
  const std::vector<Buffer> old = executable.buffers;
  const auto steps = static_cast<int>(executable.steps.size());
  std::vector<int> last_use(old.size());
  for (int step = 0; step < steps; ++step) {
    for (const int* id : BuffersOf(executable.steps[step])) last_use[*id] = step;
  }
  std::vector<Buffer>& buffers = executable.buffers;
  std::vector<int> home(old.size(), -1);
  int fixed = 0;
  for (int id = 0; id < std::ssize(old); ++id) {
    if (old[id].role == BufferRole::kInput || old[id].role == BufferRole::kOutput) fixed = id + 1;
  }
  std::iota(home.begin(), home.begin() + fixed, 0);
  buffers.resize(fixed);
  std::vector<int> busy_until(fixed, steps);
  for (int step = 0; step < steps; ++step) {
    for (int* place : BuffersOf(executable.steps[step])) {
      const int id = *place;
      if (home[id] < 0) {
        const bool zeroed = old[id].role == BufferRole::kZeroed;
        home[id] = zeroed ? -1 : NearestFree(old[id], step, buffers, busy_until);
        if (home[id] < 0) {
          home[id] = static_cast<int>(buffers.size());
          buffers.push_back(old[id]);
          busy_until.emplace_back();
        }
        buffers[home[id]].elements = std::max(buffers[home[id]].elements, old[id].elements);
        busy_until[home[id]] = zeroed ? steps : last_use[id];
      }
      *place = home[id];
    }
    if (auto* fallback = std::get_if<FallbackRegion>(&executable.steps[step])) {
      fallback->call_json = RenumberedCall(fallback->call_json, home);
    }
  }
}

}  // namespace

Executable Assemble(const ProgramPlan& plan, std::span<const KernelSource> sources) {
  Executable executable{plan.program.buffers};
  std::vector<Step>& steps = executable.steps;
  auto source = sources.begin();
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    if (const auto* fallback = std::get_if<FallbackRegion>(&plan.program.regions.at(i))) {
      steps.emplace_back(*fallback);
    }
    for (const KernelPlan& kernel : plan.regions[i].kernels) {
      const bool follows_launch = !steps.empty() && std::holds_alternative<Launch>(steps.back());
      steps.emplace_back(Launch{.entry = source->entry,
                                .buffers = source->buffers,
                                .blocks = kernel.blocks,
                                .threads = kernel.threads,
                                .cluster_blocks = kernel.cluster_blocks,
                                .shared_bytes = kernel.shared_bytes,
                                .overlaps = kernel.awaits_previous && follows_launch});
      ++source;
    }
  }
  ShareScratch(executable);
  return executable;
}

}  // namespace sce

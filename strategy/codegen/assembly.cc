#include "strategy/codegen/assembly.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <set>

#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/graph_json.h"

namespace sce {
namespace {

constexpr int kShortLifeSteps = 2;

// Of the buffers of `wanted`'s type and role that are free before `step`, the nearest in size, or
// -1. One that lives long leaves a much larger buffer to those that need it meanwhile.
int NearestFree(const Buffer& wanted, int step, int last_step, const std::vector<Buffer>& buffers,
                const std::vector<int>& busy_until) {
  const auto distance = [&](int id) {
    return std::abs(buffers[id].elements.hint() - wanted.elements.hint());
  };
  int nearest = -1;
  for (int id = 0; id < std::ssize(buffers); ++id) {
    if (busy_until[id] >= step || buffers[id].type != wanted.type ||
        buffers[id].role != wanted.role)
      continue;
    if (!IsAtMost(buffers[id].elements, wanted.elements) &&
        !IsAtMost(wanted.elements, buffers[id].elements))
      continue;
    if (last_step - step > kShortLifeSteps &&
        buffers[id].elements.hint() > 2 * wanted.elements.hint())
      continue;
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

// What the preparation leaves for the calls must last.
void KeepPrepared(Executable& executable) {
  std::vector<bool> written(executable.buffers.size());
  for (size_t step = 0; step < executable.steps.size(); ++step) {
    for (const int* id : BuffersOf(executable.steps[step])) {
      BufferRole& role = executable.buffers[*id].role;
      if (step < executable.preparing_steps) {
        written[*id] = true;
      } else if (written[*id] && role != BufferRole::kInput) {
        role = BufferRole::kPrepared;
      }
    }
  }
}

void AddSteps(const ProgramPlan& plan, std::span<const KernelSource> sources, bool preparing,
              std::vector<Step>& steps, std::set<int>& running_ahead) {
  const size_t first = steps.size();
  auto next = sources.begin();
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    const Region& region = plan.program.regions.at(i);
    const FallbackRegion* fallback = plan.PyTorchStep(i);
    if (fallback != nullptr && IsConstant(region, plan.program.buffers) == preparing) {
      steps.emplace_back(*fallback);
    }
    for (const KernelPlan& kernel : plan.regions[i].kernels) {
      const KernelSource& source = *next++;
      if (kernel.prepares != preparing) continue;
      const bool follows_launch =
          steps.size() > first && std::holds_alternative<Launch>(steps.back());
      Shape sizes;
      for (size_t symbol = 0; symbol < plan.program.sizes.size(); ++symbol) {
        if ((source.symbols >> symbol & 1) != 0) sizes.push_back(plan.program.sizes[symbol]);
      }
      if (kernel.runs_ahead) running_ahead.insert(static_cast<int>(steps.size()));
      steps.emplace_back(Launch{.entry = source.entry,
                                .buffers = source.buffers,
                                .blocks = kernel.blocks,
                                .threads = kernel.threads,
                                .cluster_blocks = kernel.cluster_blocks,
                                .shared_bytes = kernel.shared_bytes,
                                .overlaps = kernel.awaits_previous && follows_launch,
                                .sizes = sizes});
    }
  }
}

// Each is looked at after the last region that writes its buffer.
std::vector<Checkpoint> PlaceCheckpoints(const ProgramPlan& plan) {
  const Program& program = plan.program;
  std::vector<int> written_by(program.buffers.size());
  int steps = 0;
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    const Region& region = program.regions[i];
    if (IsConstant(region, program.buffers)) continue;
    steps +=
        (plan.PyTorchStep(i) != nullptr) +
        static_cast<int>(std::ranges::count(plan.regions[i].kernels, false, &KernelPlan::prepares));
    for (const int buffer : BuffersWritten(region)) written_by[buffer] = steps;
  }
  std::vector<Checkpoint> placed;
  for (Checkpoint checkpoint : program.checkpoints) {
    checkpoint.steps = written_by[checkpoint.buffer];
    if (checkpoint.steps > 0 && program.buffers[checkpoint.buffer].type == checkpoint.layout.type) {
      placed.push_back(std::move(checkpoint));
    }
  }
  std::ranges::stable_sort(placed, {}, &Checkpoint::steps);
  return placed;
}

// The steps `running_ahead` begin with the one before them.
void ShareScratch(Executable& executable, const std::set<int>& running_ahead) {
  const std::vector<Buffer> old = executable.buffers;
  const auto steps = static_cast<int>(executable.steps.size());
  std::vector<int> last_use(old.size());
  for (int step = 0; step < steps; ++step) {
    for (const int* id : BuffersOf(executable.steps[step])) last_use[*id] = step;
  }
  for (const Checkpoint& checkpoint : executable.checkpoints) {
    const int step = static_cast<int>(executable.preparing_steps) + checkpoint.steps - 1;
    last_use[checkpoint.buffer] = std::max(last_use[checkpoint.buffer], step);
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
        const bool lasts =
            old[id].role == BufferRole::kZeroed || old[id].role == BufferRole::kPrepared;
        const int begins = running_ahead.contains(step) ? step - 1 : step;
        home[id] = lasts ? -1 : NearestFree(old[id], begins, last_use[id], buffers, busy_until);
        if (home[id] < 0) {
          home[id] = static_cast<int>(buffers.size());
          buffers.push_back(old[id]);
          busy_until.emplace_back();
        }
        buffers[home[id]].elements = Greater(buffers[home[id]].elements, old[id].elements);
        busy_until[home[id]] = lasts ? steps : last_use[id];
      }
      *place = home[id];
    }
    if (auto* fallback = std::get_if<FallbackRegion>(&executable.steps[step])) {
      fallback->call_json = RenumberedCall(fallback->call_json, home);
    }
  }
  for (Checkpoint& checkpoint : executable.checkpoints) checkpoint.buffer = home[checkpoint.buffer];
  std::erase_if(executable.checkpoints, [](const Checkpoint& each) { return each.buffer < 0; });
}

bool ChecksIndices(const Region& region) {
  return std::holds_alternative<SegmentRegion>(region) ||
         std::ranges::any_of(ExpressionsOf(region),
                             [](const Expr& expr) { return !IndexChecksOf(expr).empty(); });
}

}  // namespace

void SnapshotFrozenInputs(Executable& executable) {
  std::vector<Buffer>& buffers = executable.buffers;
  std::vector<int> home(buffers.size());
  std::iota(home.begin(), home.end(), 0);
  for (Step& step : std::span(executable.steps).subspan(executable.preparing_steps)) {
    for (int* id : BuffersOf(step)) {
      if (buffers[*id].role != BufferRole::kInput || !buffers[*id].constant) continue;
      if (home[*id] == *id) {
        home[*id] = static_cast<int>(buffers.size());
        const Buffer input = buffers[*id];
        buffers.push_back(
            {"frozen_" + input.name, BufferRole::kPrepared, input.type, input.elements, *id});
      }
      *id = home[*id];
    }
    if (auto* fallback = std::get_if<FallbackRegion>(&step)) {
      fallback->call_json = RenumberedCall(fallback->call_json, home);
    }
  }
}

Executable Assemble(const ProgramPlan& plan, std::span<const KernelSource> sources) {
  Executable executable{.buffers = plan.program.buffers,
                        .checks_indices = std::ranges::any_of(plan.program.regions, ChecksIndices),
                        .checkpoints = PlaceCheckpoints(plan)};
  std::set<int> running_ahead;
  AddSteps(plan, sources, /*preparing=*/true, executable.steps, running_ahead);
  executable.preparing_steps = executable.steps.size();
  AddSteps(plan, sources, /*preparing=*/false, executable.steps, running_ahead);
  KeepPrepared(executable);
  ShareScratch(executable, running_ahead);
  SnapshotFrozenInputs(executable);
  return executable;
}

}  // namespace sce

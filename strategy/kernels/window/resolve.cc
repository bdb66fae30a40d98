#include <fmt/format.h>

#include <algorithm>

#include "strategy/kernels/window/sliding.h"
#include "strategy/schedule/scheduler.h"

namespace sce {
namespace window {
namespace {

// What is left of a choice for the kernel with loops.
Choice WithoutSliding(const Choice& choice) {
  return {.threads = choice.threads,
          .blocks_per_sm = choice.blocks_per_sm,
          .split = choice.split,
          .columns = choice.columns,
          .vectors = choice.vectors,
          .streaming = choice.streaming};
}

// The most blocks that can share a multiprocessor without spilling much.
int MostBlocks(const Target& target, const KernelPlan& kernel, int64_t registers) {
  constexpr int64_t kReservedSharedBytes = 1024;
  const int64_t by_registers = int64_t{kRegistersPerSm} * 5 / (registers * 4 * kernel.threads);
  const int64_t by_shared =
      target.shared_bytes_per_sm / (kernel.shared_bytes + kReservedSharedBytes);
  const int64_t by_threads = target.max_threads_per_sm / kernel.threads;
  return static_cast<int>(std::max<int64_t>(std::min({by_registers, by_shared, by_threads}), 1));
}

// Names each difference between the genes that the repairs so far do not explain.
void ExplainRest(const Genes& asked, RegionPlan& plan) {
  for (const auto& [name, parameters] : asked) {
    const std::string& technique = name;
    if (std::ranges::any_of(plan.repairs,
                            [&](const auto& r) { return r.starts_with(technique); })) {
      continue;
    }
    if (!plan.realised.contains(name)) {
      plan.repairs.push_back(name + ": dropped, as it has no effect on this kernel");
      continue;
    }
    for (const auto& [parameter, value] : parameters) {
      const int64_t realised = ParameterOr(plan.realised, name, parameter, value);
      if (realised != value) {
        plan.repairs.push_back(
            fmt::format("{}.{}: set to {}, the nearest that fits", name, parameter, realised));
      }
    }
  }
}

Resolution Resolve(const ScheduleContext& context, const Genes& genes) {
  RegionPlan plan;
  const View plain_view(context, false);
  Choice choice = Choice::From(genes);
  choice.across_planes &= choice.sliding && plain_view.CanSlideAcrossPlanes();
  const View view = choice.across_planes ? View(context, true) : plain_view;

  KernelPlan kernel;
  int64_t registers = 40;
  Choice sliding = choice;
  sliding.split = 1;
  if (choice.sliding && FitSliding(view, context.target, sliding, plan.repairs)) {
    choice = sliding;
    kernel = PlanSliding(view, choice);
    registers = SlidingLayout(view, choice).registers;
  } else {
    if (choice.sliding) plan.repairs = {"sliding_window: dropped, as no tile of this window fits"};
    choice = WithoutSliding(choice);
    kernel = PlanLooped(plain_view, choice, plan.repairs);
  }
  if (kernel.blocks > INT32_MAX) {
    return Refusal{RefusalReason::kLaunchLimit, "the grid would have more than 2^31 blocks"};
  }
  choice.blocks_per_sm =
      std::min(choice.blocks_per_sm, MostBlocks(context.target, kernel, registers));
  kernel.min_blocks_per_sm = choice.blocks_per_sm;
  plan.kernels.push_back(std::move(kernel));
  plan.realised = choice.ToGenes();
  ExplainRest(genes, plan);
  return plan;
}

}  // namespace
}  // namespace window

Scheduler WindowScheduler() { return {window::TechniquesFor, window::SeedsFor, window::Resolve}; }

}  // namespace sce

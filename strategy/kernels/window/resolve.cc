// Resolves a window region's genes into one launch.
#include <algorithm>

#include "strategy/kernels/window/channels.h"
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

// A parameter that is not given is the plain kernel's.
Genes Defaults() {
  return MakeGenes({kBlockSize.threads(256), kOccupancy.blocks(1), kSplitWindow.lanes(1),
                    kRegisterTile.columns(1), kRegisterTile.rows(1), kBlockTile.lanes(0),
                    kBlockTile.planes(1), kSlidingWindow.unroll(1), kSlidingWindow.steps(1),
                    kPrefetchL2.steps(1)});
}

Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  GeneReader genes(asked, window::TechniquesFor(context), Defaults());
  if (genes.Has(kChannelLanes)) {
    RegionPlan plan{.kernels = {PlanChannelLanes(context, genes)}};
    genes.Report(plan);
    return plan;
  }
  const View plain_view(context, false);
  Choice choice = Choice::From(genes);
  choice.across_planes &= choice.sliding;
  const View view = choice.across_planes ? View(context, true) : plain_view;

  KernelPlan kernel;
  int64_t registers = 40;
  Choice sliding = choice;
  sliding.split = 1;
  if (choice.sliding && FitSliding(view, context.target, sliding, genes)) {
    choice = sliding;
    kernel = PlanSliding(view, choice);
    registers = SlidingLayout(view, choice).registers;
  } else {
    genes.Explain(kSlidingWindow, "no tile of this window fits");
    choice = WithoutSliding(choice);
    kernel = PlanLooped(plain_view, choice, genes);
  }
  if (kernel.blocks.hint() > INT32_MAX) {
    return Refusal{RefusalReason::kLaunchLimit, "the grid would have more than 2^31 blocks"};
  }
  choice.blocks_per_sm =
      std::min(choice.blocks_per_sm, MostBlocks(context.target, kernel, registers));
  kernel.min_blocks_per_sm = choice.blocks_per_sm;
  RegionPlan plan{.kernels = {std::move(kernel)}};
  genes.Replace(choice.ToGenes());
  genes.Report(plan);
  return plan;
}

}  // namespace
}  // namespace window

Scheduler WindowScheduler() { return {window::TechniquesFor, window::SeedsFor, window::Resolve}; }

}  // namespace sce

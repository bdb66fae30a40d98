#include "strategy/schedule/resolve.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/half_intermediates.h"
#include "strategy/kernels/clear/clearing.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/gene_reader.h"
#include "strategy/schedule/plan_hash.h"
#include "strategy/schedule/written_region.h"

namespace sce {
namespace {

std::optional<Refusal> CheckLaunchLimits(const KernelPlan& kernel, const Target& target) {
  constexpr int kMostThreads = 1024;
  constexpr int kLargestCluster = 16;
  if (kernel.shared_bytes > target.shared_bytes_per_block) {
    return Refusal{RefusalReason::kSharedMemory,
                   fmt::format("a block needs {} bytes of shared memory, and {} has {}",
                               kernel.shared_bytes, target.name, target.shared_bytes_per_block)};
  }
  const int largest_cluster = target.HasClusters() ? kLargestCluster : 1;
  if (kernel.threads < 1 || kernel.threads > kMostThreads || kernel.blocks.hint() < 1 ||
      kernel.blocks.hint() > std::numeric_limits<int32_t>::max() || kernel.cluster_blocks < 1 ||
      kernel.cluster_blocks > largest_cluster || kernel.blocks % kernel.cluster_blocks != 0) {
    return Refusal{RefusalReason::kLaunchLimit,
                   fmt::format("{} cannot launch {} blocks of {} threads in clusters of {}",
                               target.name, kernel.blocks, kernel.threads, kernel.cluster_blocks)};
  }
  return std::nullopt;
}

Resolution WithinLimits(Resolution resolution, const Target& target) {
  if (const auto* plan = std::get_if<RegionPlan>(&resolution)) {
    for (const KernelPlan& kernel : plan->kernels) {
      if (std::optional<Refusal> refusal = CheckLaunchLimits(kernel, target)) return *refusal;
    }
  }
  return resolution;
}

// For the region that is number `ordinal` among those of its kind.
Genes GenesForRegion(const ProgramGenes& genes, const ScheduleContext& context, int ordinal) {
  const Genes* match = nullptr;
  for (const RegionGenes& entry : genes.regions) {
    if (entry.kind == KindOf(context.region) && ordinal-- >= 0) match = &entry.genes;
  }
  if (match != nullptr) return *match;
  if (genes.regions.empty()) return {};
  return FirstSeedFor(context);
}

void AppendBuffers(std::vector<Buffer>& added, size_t region, std::vector<Buffer>& buffers) {
  for (Buffer& buffer : added) {
    const auto same_name = [&](const Buffer& other) { return other.name == buffer.name; };
    while (std::any_of(buffers.begin(), buffers.end(), same_name))
      buffer.name += fmt::format("_{}", region);
    buffers.push_back(buffer);
  }
}

// All of a constant region runs once, so its scheduler is told of nothing that it could set apart.
Resolution ResolvePreparation(const ScheduleContext& context, const Genes& genes) {
  std::vector<Buffer> buffers(context.buffers.begin(), context.buffers.end());
  for (Buffer& buffer : buffers) buffer.constant = false;
  Resolution resolution =
      ResolveRegion({context.region, buffers, context.target, context.precision}, genes);
  if (auto* plan = std::get_if<RegionPlan>(&resolution)) {
    for (KernelPlan& kernel : plan->kernels) kernel.prepares = true;
    for (Buffer& buffer : plan->new_buffers) {
      if (buffer.role == BufferRole::kZeroed) buffer.role = BufferRole::kPrepared;
    }
  }
  return resolution;
}

bool ReadsOnlySteadyInputs(const KernelPlan& kernel, const std::vector<Buffer>& buffers) {
  for (const Functor& functor : kernel.functors) {
    for (const Expr& result : functor.results) {
      for (const Expr& load : Collect(result, Op::kLoad)) {
        if (buffers[load->id].role != BufferRole::kInput ||
            std::ranges::count(buffers, load->id, &Buffer::overwrites) > 0) {
          return false;
        }
      }
    }
  }
  return true;
}

// Such a kernel may raise a flag, so it cannot run beside the one that clears the flags.
void KeepSafeRunsAhead(ProgramPlan& plan) {
  const KernelPlan* previous = nullptr;
  for (RegionPlan& region : plan.regions) {
    for (KernelPlan& kernel : region.kernels) {
      kernel.runs_ahead = kernel.runs_ahead && kernel.awaits_previous && !kernel.prepares &&
                          previous != nullptr && !previous->runs_ahead && !Clears(*previous) &&
                          ReadsOnlySteadyInputs(kernel, plan.program.buffers);
      if (!kernel.prepares) previous = &kernel;
    }
  }
}

bool OverlapLaunches(ProgramPlan& plan) {
  constexpr int kFirstSm = 90;
  size_t launches = 0;
  for (const RegionPlan& region : plan.regions) launches += region.kernels.size();
  if (plan.target.sm < kFirstSm || launches < 2) return false;
  for (RegionPlan& region : plan.regions) {
    for (KernelPlan& kernel : region.kernels) kernel.awaits_previous = !kernel.written;
  }
  return true;
}

}  // namespace

Resolution ResolveRegion(const ScheduleContext& context, const Genes& genes) {
  const std::optional<Scheduler> scheduler = SchedulerFor(context.region);
  if (!scheduler) return RegionPlan{};
  try {
    return WithinLimits(scheduler->resolve(context, genes), context.target);
  } catch (const NotConstant& error) {
    return Refusal{RefusalReason::kUnsupported, error.what()};
  }
}

ProgramResolution Resolve(const Program& program, const ProgramGenes& genes, const Target& target,
                          Precision precision) {
  ProgramPlan plan{.target = target, .program = program};
  const GeneReader partition(WithoutAnchors(genes.partition), PartitionTechniques(), GenesOf({}));
  const Genes& asked = partition.genes();
  plan.repairs = partition.Repairs();
  plan.realised.partition = GenesOf(program.cut);
  const std::vector<uint64_t> keys =
      genes.HasWrittenRegion() ? RegionKeys(program) : std::vector<uint64_t>();
  const std::set<int> unhalved = LayersWithout(genes.partition, kHalfIntermediates);
  if (asked.contains(kHalfIntermediates) && keys.empty() && precision == Precision::kTf32 &&
      HalveIntermediates(plan.program, unhalved)) {
    plan.realised.partition[kHalfIntermediates] = ExceptingLayers(unhalved);
  }
  std::map<std::string_view, int> seen;
  for (size_t i = 0; i < program.regions.size(); ++i) {
    const ScheduleContext context{plan.program.regions[i], plan.program.buffers, target, precision};
    const std::string_view kind = KindOf(context.region);
    const auto located = [&](const std::string& text) {
      return fmt::format("region {} ({}): {}", i, kind, text);
    };
    const Genes own = GenesForRegion(genes, context, seen[kind]++);
    const auto written = std::ranges::find_if(genes.regions, [&](const RegionGenes& each) {
      return !each.source.empty() && each.source_key == keys[i] && CanBeWritten(program, i);
    });
    const bool is_written = written != genes.regions.end();
    Resolution resolution =
        is_written ? WithinLimits(ResolveWritten(plan.program, i, written->source, target), target)
        : IsConstant(context.region, context.buffers) ? ResolvePreparation(context, own)
                                                      : ResolveRegion(context, own);
    if (const auto* refusal = std::get_if<Refusal>(&resolution))
      return Refusal{refusal->reason, located(refusal->detail), i};

    RegionPlan& region = plan.regions.emplace_back(std::get<RegionPlan>(std::move(resolution)));
    AppendBuffers(region.new_buffers, i, plan.program.buffers);
    plan.realised.regions.push_back(
        is_written ? RegionGenes{std::string(kind), {}, written->source, keys[i]}
                   : RegionGenes{std::string(kind), region.realised});
    for (const std::string& repair : region.repairs) plan.repairs.push_back(located(repair));
  }
  GatherClearing(plan);
  if (asked.contains(kOverlapLaunches) && OverlapLaunches(plan)) {
    plan.realised.partition[kOverlapLaunches];
  }
  KeepSafeRunsAhead(plan);
  plan.hash = PlanHash(plan);
  return plan;
}

ProgramResolution Resolve(const Graph& graph, const ProgramGenes& genes, const Target& target,
                          Precision precision) {
  return Resolve(Partition(graph, PartitionOptionsOf(genes.partition)), genes, target, precision);
}

std::vector<ProgramGenes> SeedGenes(const Program& program, const Target& target,
                                    Precision precision) {
  std::vector<std::vector<Genes>> seeds;
  size_t count = 1;
  const std::vector<uint64_t> keys = RegionKeys(program);
  for (const Region& region : program.regions) {
    const size_t twin = std::ranges::find(keys, keys[seeds.size()]) - keys.begin();
    seeds.push_back(twin < seeds.size() ? seeds[twin]
                                        : SeedsFor({region, program.buffers, target, precision}));
    if (seeds.back().empty()) seeds.back().emplace_back();
    count = std::max(count, seeds.back().size());
  }
  Genes partition = GenesOf(program.cut);
  partition[kOverlapLaunches];
  std::vector<ProgramGenes> programs(count, {.partition = partition});
  for (size_t i = 0; i < count; ++i) {
    for (size_t r = 0; r < seeds.size(); ++r) {
      programs[i].regions.push_back(
          {std::string(KindOf(program.regions[r])), seeds[r][i < seeds[r].size() ? i : 0]});
    }
  }
  return programs;
}

}  // namespace sce

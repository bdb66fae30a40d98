// Pointwise regions. They are bound by memory, so the techniques decide how many bytes are in
// flight and how they pass through the caches.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "strategy/kernels/map/map_kernels.h"
#include "strategy/schedule/snap.h"

namespace sce {
namespace map {
namespace {

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  const std::vector<int> reads = BuffersRead(context.region);
  return {
      {.name = "tile",
       .group = GeneGroup::kTiling,
       .relieves = Bound::kLatency,
       .summary = "Each thread issues the loads of `unroll` steps before it uses the first.",
       .parameters = {{"threads", {64, 128, 256, 512, 1024}}, {"unroll", {1, 2, 4, 8}}},
       .required = true},
      {.name = "vectorize",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Each step takes `width` neighbours, in accesses of up to 16 bytes.",
       .parameters = {{"width", {2, 4, 8, 16}}}},
      {.name = "streaming_loads",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Marks operands that are read once, so that the caches evict them first.",
       .ptx_evidence = R"(ld\.global\.cs)"},
      {.name = "streaming_stores",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Marks results, so that the caches evict them first.",
       .ptx_evidence = R"(st\.global\.cs)"},
      {.name = "limit_occupancy",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kMemory,
       .summary = "Keeps fewer blocks resident, which narrows the range of memory pages in use.",
       .parameters = {{"percent", {38, 50, 63, 75, 88}}}},
      {.name = "persistent",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "A fixed number of blocks on each multiprocessor loops over the tiles.",
       .parameters = {{"blocks_per_sm", {1, 2, 4, 8, 16, 32}}}},
      {.name = "reverse_order",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kMemory,
       .summary = "Starts at the last tile, which an earlier kernel has most likely left in L2.",
       .condition = "the region reads an intermediate",
       .applies =
           std::any_of(reads.begin(), reads.end(),
                       [&](int id) { return context.buffers[id].role != BufferRole::kInput; })},
      {.name = "shared_transpose",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kMemory,
       .summary =
           "Turns tiles round in padded shared memory, so that loads and stores both coalesce.",
       .condition = "a load is contiguous along another dimension than the stores",
       .parameters = {{"rows", {2, 4, 8, 16, 32, 64, 128, 256, 512}},
                      {"columns", {2, 4, 8, 16, 32, 64, 128, 256, 512}}},
       .applies = FindTransposition(context).has_value(),
       .ptx_evidence = R"(st\.shared)"},
  };
}

// The width at which the type that moves the most bytes takes one 16-byte access.
int64_t NaturalWidth(const ScheduleContext& context) {
  std::vector<int> ids = BuffersRead(context.region);
  for (const int id : BuffersWritten(context.region)) ids.push_back(id);
  const auto bytes = [&](int id) {
    return context.buffers[id].elements * SizeOf(context.buffers[id].type);
  };
  return ids.empty() ? 4
                     : 16 / SizeOf(context
                                       .buffers[*std::max_element(
                                           ids.begin(), ids.end(),
                                           [&](int a, int b) { return bytes(a) < bytes(b); })]
                                       .type);
}

Genes Defaults(const ScheduleContext& context) {
  return {{"tile", {{"threads", 256}, {"unroll", 1}}},
          {"vectorize", {{"width", NaturalWidth(context)}}},
          {"persistent", {{"blocks_per_sm", 8}}},
          {"shared_transpose", {{"rows", 64}, {"columns", 64}}}};
}

// About `points` elements, as square as the extents allow.
Parameters TransposingTile(const MapRegion& region, int var, int64_t points) {
  const auto cover = [](int64_t extent) {
    return static_cast<int64_t>(
        std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(extent, 2, 512))));
  };
  int64_t rows = cover(region.extents[var]);
  int64_t columns = cover(region.extents.back());
  while (rows * columns > points) (rows >= columns ? rows : columns) /= 2;
  return {{"rows", rows}, {"columns", columns}};
}

std::vector<Genes> Seeds(const ScheduleContext& context) {
  const auto& region = std::get<MapRegion>(context.region);
  const auto tiled = [&](int64_t threads, int64_t unroll, Genes genes = {}) {
    genes["tile"] = {{"threads", threads}, {"unroll", unroll}};
    genes["vectorize"] = {{"width", NaturalWidth(context)}};
    return genes;
  };
  std::vector<Genes> seeds;
  if (const std::optional<Transposition> transposition = FindTransposition(context)) {
    seeds.push_back(
        tiled(256, 1, {{"shared_transpose", TransposingTile(region, transposition->var, 4096)}}));
    seeds.push_back(
        tiled(128, 1, {{"shared_transpose", TransposingTile(region, transposition->var, 1024)}}));
  }
  // Past about 16 bytes a thread, more loads in flight only make the memory's queues longer.
  seeds.push_back(tiled(256, 1));
  seeds.push_back(tiled(128, 1));
  Genes narrow = tiled(128, 2);
  narrow["vectorize"]["width"] = std::max<int64_t>(NaturalWidth(context) / 2, 2);
  seeds.push_back(narrow);
  seeds.push_back(tiled(128, 1, {{"limit_occupancy", {{"percent", 75}}}}));
  seeds.push_back(tiled(128, 1, {{"streaming_stores", {}}}));
  seeds.push_back(tiled(128, 2));
  return seeds;
}

Choice ChoiceOf(const Genes& genes) {
  const auto parameter = [&](std::string_view technique, std::string_view name, int otherwise) {
    return static_cast<int>(ParameterOr(genes, technique, name, otherwise));
  };
  return {.threads = parameter("tile", "threads", 0),
          .unroll = parameter("tile", "unroll", 1),
          .width = parameter("vectorize", "width", 1),
          .streaming_loads = genes.contains("streaming_loads"),
          .streaming_stores = genes.contains("streaming_stores"),
          .backwards = genes.contains("reverse_order"),
          .blocks_per_sm = parameter("persistent", "blocks_per_sm", 0),
          .occupancy_percent = parameter("limit_occupancy", "percent", 100),
          .tile_rows = parameter("shared_transpose", "rows", 0),
          .tile_columns = parameter("shared_transpose", "columns", 0)};
}

Resolution ResolveMap(const ScheduleContext& context, const Genes& asked) {
  // Beyond this a thread's operands no longer fit its registers.
  constexpr int kMostElementsPerThread = 32;
  RegionPlan plan;
  Genes& genes = plan.realised =
      SnapGenes(asked, Techniques(context), Defaults(context), plan.repairs);
  const auto halve = [&](const char* technique, const char* parameter, const char* why) {
    plan.repairs.push_back(fmt::format("{}: {} is {}, as {}", technique, parameter,
                                       genes[technique][parameter] /= 2, why));
  };
  if (!genes.contains("shared_transpose")) {
    while (ChoiceOf(genes).unroll * ChoiceOf(genes).width > kMostElementsPerThread)
      halve("tile", "unroll", "more would not fit the registers");
    plan.kernels = {FlatKernel(context, ChoiceOf(genes))};
    return plan;
  }

  if (std::exchange(genes["tile"]["unroll"], 1) != 1)
    plan.repairs.emplace_back("tile: unroll is 1, as the transposing tile sets the steps");
  if (genes.erase("limit_occupancy") != 0)
    plan.repairs.emplace_back(
        "limit_occupancy: dropped, as the transposing tile sets the occupancy");
  const Transposition transposition = *FindTransposition(context);
  while (true) {
    const Choice choice = ChoiceOf(genes);
    plan.kernels = {TransposingKernel(context, transposition, choice)};
    if (plan.kernels[0].shared_bytes <= context.target.shared_bytes_per_block &&
        choice.tile_rows * choice.tile_columns <= choice.threads * kMostElementsPerThread) {
      return plan;
    }
    halve("shared_transpose", choice.tile_rows >= choice.tile_columns ? "rows" : "columns",
          "a larger tile would not fit a block");
  }
}

}  // namespace
}  // namespace map

Scheduler MapScheduler() { return {map::Techniques, map::Seeds, map::ResolveMap}; }

}  // namespace sce

// The catalogue's rows for window regions.
#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/window/choice.h"
#include "strategy/kernels/window/sliding.h"

namespace sce::window {
namespace {

std::vector<int64_t> Ascending(std::vector<int64_t> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

// The candidates that `extent` can fill at least half of, and the first in any case.
std::vector<int64_t> UpTo(int64_t extent, std::vector<int64_t> candidates) {
  while (candidates.size() > 1 && candidates.back() >= 2 * extent) candidates.pop_back();
  return candidates;
}

}  // namespace

std::vector<TechniqueSpec> TechniquesFor(const ScheduleContext& context) {
  const View view(context, false);
  const int64_t width = std::max(view.columns.input, view.columns.output);
  std::vector<int64_t> lanes = UpTo(width, {32, 64, 128, 256, 512});
  std::vector<int64_t> columns = UpTo(width, {1, 2, 4, 8});
  for (const int64_t tile : columns) {
    lanes.push_back(LanesFor(CeilDiv(view.columns.output, tile), 256));
  }
  if (view.columns.output <= 16) columns.push_back(view.columns.output);
  const bool overlaps = SpanOf(view.columns) > view.columns.stride;
  const bool small_planes = view.OutputPlane() <= 1024;

  return {
      {.name = "block_size",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "Sets the number of threads in a block.",
       .condition = "",
       .parameters = {{"threads", {64, 128, 256, 512}}},
       .required = true,
       .ptx_evidence = ""},
      {.name = "occupancy",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kLatency,
       .summary = "Caps the registers so that this many blocks fit on a multiprocessor.",
       .condition = "",
       .parameters = {{"blocks", {2, 3, 4, 6, 8}}},
       .ptx_evidence = ""},
      {.name = "split_window",
       .group = GeneGroup::kWorkDistribution,
       .relieves = Bound::kMemory,
       .summary = "Neighbouring lanes share the taps of one output, and combine them by shuffle.",
       .condition = "The window is at least 8 wide. Not with sliding_window or register_tile.",
       .parameters = {{"lanes", UpTo(view.columns.kernel, {4, 8, 16, 32})}},
       .applies = view.columns.kernel >= 8,
       .ptx_evidence = "shfl\\.sync"},
      {.name = "register_tile",
       .group = GeneGroup::kTiling,
       .relieves = Bound::kCompute,
       .summary = "A thread makes several neighbouring outputs, which share their loads.",
       .condition = "More than one row needs a volume and sliding_window.",
       .parameters = {{"columns", Ascending(columns)}, {"rows", UpTo(view.rows.output, {1, 2, 4})}},
       .ptx_evidence = ""},
      {.name = "block_tile",
       .group = GeneGroup::kTiling,
       .relieves = Bound::kMemory,
       .summary =
           "Lays a block's threads out: lanes along a row, planes, and the rest down the rows.",
       .condition = "With sliding_window.",
       .parameters = {{"lanes", Ascending(lanes)},
                      {"planes", small_planes ? std::vector<int64_t>{1, 2, 4, 8, 16, 32, 64}
                                              : std::vector<int64_t>{1, 2}}},
       .ptx_evidence = ""},
      {.name = "sliding_window",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kMemory,
       .summary = "A thread slides along the outermost axis for `steps` steps of `unroll` outputs, "
                  "reading each input once, with weights and unfinished outputs in registers.",
       .condition = "The window fits in registers.",
       .parameters = {{"unroll", {1, 2, 3, 4, 6, 8, 12, 16}}, {"steps", {1, 2, 4, 8, 16, 32}}},
       .ptx_evidence = ""},
      {.name = "separable_window",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kMemory,
       .summary = "Threads reduce aligned columns of the input with no halo, and the width is "
                  "reduced afterwards from shared memory.",
       .condition = "Pooling over more than one column, with sliding_window.",
       .parameters = {},
       .applies = CanSeparate(view),
       .ptx_evidence = "ld\\.shared"},
      {.name = "slide_across_planes",
       .group = GeneGroup::kAlgorithm,
       .relieves = Bound::kLatency,
       .summary = "A thread takes the same columns of several lines, to have more loads in flight.",
       .condition = "Pooling in one dimension, with sliding_window.",
       .parameters = {},
       .applies = view.CanSlideAcrossPlanes(),
       .ptx_evidence = ""},
      {.name = "vector_access",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Loads and stores up to 16 bytes at a time, where rows are aligned for it.",
       .condition = "A thread or a shared tile covers several neighbouring inputs.",
       .parameters = {},
       .ptx_evidence = ""},
      {.name = "prefetch",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "Issues the next step's loads before it stores this step's results.",
       .condition = "With sliding_window over several steps, reading global memory.",
       .parameters = {},
       .ptx_evidence = ""},
      {.name = "prefetch_l2",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kLatency,
       .summary = "Asks L2 for the inputs of a later step, which puts more bytes in flight than "
                  "registers could hold.",
       .condition =
           "With sliding_window over several steps, reading one tensor from global memory.",
       .parameters = {{"steps", {1, 2, 3}}},
       .applies = view.input->op == Op::kLoad,
       .ptx_evidence = "prefetch\\.global"},
      {.name = "shuffle_halo",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Takes the columns that neighbouring lanes hold by shuffle instead of from L1.",
       .condition = "Windows overlap along the width, and whole warps slide along a row.",
       .parameters = {},
       .applies = overlaps,
       .ptx_evidence = "shfl\\.sync"},
      {.name = "streaming_stores",
       .group = GeneGroup::kLoading,
       .relieves = Bound::kMemory,
       .summary = "Marks outputs to be evicted first, which leaves L2 to the inputs' halos.",
       .condition = "",
       .parameters = {},
       .ptx_evidence = ""},
      {.name = "shared_halo",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kMemory,
       .summary = "Stages a block's inputs with their halo and padding in shared memory, so that "
                  "each is loaded once and the arithmetic has no bounds checks.",
       .condition = "With sliding_window, and not with separable_window.",
       .parameters = {},
       .ptx_evidence = "ld\\.shared"},
      {.name = "aligned_stores",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kMemory,
       .summary = "Passes results through shared memory so that each store of a warp fills one "
                  "cache line, wherever a row starts.",
       .condition = "With sliding_window. Part of separable_window and whole_planes.",
       .parameters = {},
       .ptx_evidence = "ld\\.shared"},
      {.name = "whole_planes",
       .group = GeneGroup::kSharedLayout,
       .relieves = Bound::kMemory,
       .summary = "Moves many small planes through shared memory as one run of aligned vectors.",
       .condition = "A plane and its output take at most 16 KiB, with sliding_window.",
       .parameters = {},
       .applies = HasSmallPlanes(view),
       .ptx_evidence = "ld\\.shared"},
  };
}

}  // namespace sce::window

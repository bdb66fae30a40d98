#include "strategy/kernels/row/techniques.h"

#include <algorithm>
#include <cstdlib>

#include "strategy/kernels/row/fold.h"
#include "strategy/kernels/row/gene_reader.h"
#include "strategy/kernels/row/operands.h"

namespace sce::row {
namespace {

TechniqueSpec Marked(std::string ptx_evidence, TechniqueSpec spec) {
  spec.ptx_evidence = std::move(ptx_evidence);
  return spec;
}

}  // namespace

TechniqueSpec Technique(std::string name, GeneGroup group, Bound relieves, std::string summary,
                        std::vector<ParameterSpec> parameters) {
  TechniqueSpec spec;
  spec.name = std::move(name);
  spec.group = group;
  spec.relieves = relieves;
  spec.summary = std::move(summary);
  spec.parameters = std::move(parameters);
  return spec;
}

TechniqueSpec When(bool applies, std::string condition, TechniqueSpec spec) {
  spec.applies = applies;
  spec.condition = std::move(condition);
  return spec;
}

std::vector<Access> ElementAccesses(const Problem& problem, std::span<const Buffer> buffers) {
  return AccessesOf(problem.Terms(), problem.element_stores, buffers);
}

int NaturalWidth(std::span<const Access> accesses, int var) {
  int widest = 0;
  for (const Access& access : accesses) {
    if (std::abs(StrideAlong(access.offset, var).value_or(0)) != 1) continue;
    widest = std::max(widest, access.element_bytes);
  }
  return widest == 0 ? 1 : std::min(8, 16 / widest);
}

bool IsAligned(const Access& access, int var, int64_t extent, int width) {
  return extent % width == 0 && DivisorOf(AtStart(access.offset, var)) % width == 0;
}

TechniqueSpec ColumnFormTechnique(bool applies) {
  return When(applies, "memory that is contiguous from one row to the next",
              Technique(kColumnForm, GeneGroup::kTiling, Bound::kMemory,
                        "Neighbouring threads take neighbouring rows, so that accesses coalesce."));
}

TechniqueSpec VectorAccessTechnique() {
  return Technique(kVectorAccess, GeneGroup::kLoading, Bound::kMemory,
                   "Each access moves several neighbouring elements.", {{"width", {2, 4, 8}}});
}

TechniqueSpec PeelRowsTechnique(bool applies) {
  return When(applies, "contiguous rows that do not start and end on a vector's boundary",
              Technique(kPeelRows, GeneGroup::kLoading, Bound::kMemory,
                        "Takes the ends of a row one by one, so that vectors between align."));
}

TechniqueSpec LoadsInFlightTechnique() {
  return Technique(kLoadsInFlight, GeneGroup::kLoading, Bound::kLatency,
                   "A thread issues several loads before it uses the first.",
                   {{"count", Doublings(2, 32)}});
}

TechniqueSpec StreamingAccessTechnique() {
  return Technique(kStreamingAccess, GeneGroup::kLoading, Bound::kMemory,
                   "Marks data that is not needed again, so that the cache evicts it first.");
}

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  using enum GeneGroup;
  using enum Bound;
  const auto& region = std::get<RowRegion>(context.region);
  const Problem plain = MakeProblem(region, {});
  const Problem fused = MakeProblem(region, {.moments = true, .online_softmax = true});
  const Operands operands = SeparateOperands(plain);
  const std::vector<Access> accesses = ElementAccesses(plain, context.buffers);
  const Access* leader = AlignmentLeader(accesses, kPosition);
  const bool columns =
      region.outer.back() > 1 &&
      ContiguousBytes(ElementAccesses(MakeProblem(region, {.columns = true}), context.buffers),
                      kColumn) > 0;
  const bool ragged = leader != nullptr && plain.extents[kRun] == 1 &&
                      !IsAligned(*leader, kPosition, plain.extents[kPosition], 8);
  const bool rereads = plain.Sweeps() > 1 && !operands.fetched.empty();
  const std::string when_rereads = "a row that is read more than once";

  const std::vector<int64_t> folds = FoldsOf(region);

  TechniqueSpec tile =
      Technique(kRowTile, kTiling, kLatency, "Gives each row a team of a block's threads.",
                {{"threads", Doublings(64, 1024)}, {"threads_per_row", Doublings(1, 1024)}});
  tile.required = true;
  return {
      tile,
      ColumnFormTechnique(columns),
      VectorAccessTechnique(),
      PeelRowsTechnique(ragged),
      LoadsInFlightTechnique(),
      StreamingAccessTechnique(),
      Marked("shfl\\.sync", Technique(kWarpShuffle, kMathUnit, kLatency,
                                      "Combines a warp's partial results in registers.")),
      When(fused.has_moments, "a mean and the squared deviations from it",
           Technique(kSinglePassMoments, kAlgorithm, kMemory,
                     "Finds mean and variance in one pass, merging partial ones as Chan does.")),
      When(fused.has_online_softmax, "a maximum and a sum of exponentials below it",
           Technique(kOnlineSoftmax, kAlgorithm, kMemory,
                     "Finds both in one pass, rescaling the sum whenever the maximum rises.")),
      When(rereads, when_rereads,
           Technique(kHoldInRegisters, kSharedLayout, kMemory,
                     "Keeps a thread's vectors in registers from one sweep to the next.",
                     {{"vectors", {1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64}}})),
      When(rereads, when_rereads,
           Technique(kHoldInShared, kSharedLayout, kMemory,
                     "Keeps further vectors of each thread in shared memory.",
                     {{"vectors", {1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48}}})),
      When(rereads && context.target.HasAsyncCopy(), when_rereads + ", on sm_80 or later",
           Marked(
               "cp\\.async",
               Technique(kAsyncCopy, kSharedLayout, kLatency,
                         "Copies all that shared memory holds at once, without using registers."))),
      When(context.target.HasClusters() && !plain.passes.empty(), "thread block clusters",
           Marked("barrier\\.cluster",
                  Technique(kClusterRows, kWorkDistribution, kMemory,
                            "The blocks of a cluster share a row and exchange partial results.",
                            {{"blocks", Doublings(2, 16)}}))),
      When(rereads && fused.passes.size() == 1 && fused.Sweeps() == 2,
           "one pass of reductions, then a store for each element",
           Technique(kGridRows, kWorkDistribution, kMemory,
                     "As many blocks as it takes hold a row, and meet through global memory.")),
      Technique(kSplitRows, kWorkDistribution, kLatency,
                "Cuts rows into parts, one for each block, and launches each sweep on its own.",
                {{"vectors_per_thread", Doublings(1, 4096)}}),
      When(rereads, when_rereads,
           Technique(kReverseSweep, kWorkDistribution, kMemory,
                     "Every other sweep runs backwards, and starts with what L2 still holds.")),
      When(plain.Rows() > 1, "several rows",
           Technique(kInterleaveRows, kWorkDistribution, kMemory,
                     "Runs the same part of all split rows together, to share their weights.")),
      When(!plain.element_stores.empty(), "split rows, and a store for each element",
           Technique(kShortStores, kWorkDistribution, kMemory,
                     "The launch that stores gives each thread a single vector, so that reads and "
                     "writes stay close together in memory.")),
      When(!folds.empty(), "plain reductions down the columns of a matrix of unaligned width",
           Technique(kFoldLines, kAlgorithm, kMemory,
                     "Reduces several lines side by side as one aligned line, then merges them.",
                     {{"lines", folds.empty() ? Doublings(2, 32) : folds}})),
      Technique(kResidentBlocks, kTiling, kLatency,
                "Limits registers so that this many blocks fit on a multiprocessor.",
                {{"blocks", {1, 2, 3, 4, 5, 6, 8}}}),
  };
}

}  // namespace sce::row

// The scheduler of segment sums. Its plain kernels add the terms atomically into a zeroed buffer.
#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "strategy/ir/lowering/scalar.h"
#include "strategy/kernels/matmul/tensor_cores.h"
#include "strategy/kernels/segment/parameters.cuh"

namespace sce {
namespace segment {
namespace {

constexpr struct LinkedListsTechnique : Technique {
  TechniqueParameter vectors{this, "vectors"};
} kLinkedLists = {
    {.name = "linked_lists",
     .group = GeneGroup::kAlgorithm,
     .relieves = Bound::kMemory,
     .summary = "Links the writers of each place in a list. A thread follows it and sums so many "
                "vectors in registers, so nothing is zeroed or added to in memory.",
     .ptx_evidence = R"(atom\.\S*exch)"}};

constexpr int kThreads = 128;

std::vector<TechniqueSpec> Techniques(const ScheduleContext& /*context*/) {
  return {Offer(kLinkedLists, {kLinkedLists.vectors.Among({1, 2, 4})})};
}

// A list is followed one writer at a time, so few long ones leave the chip idle.
std::vector<Genes> Seeds(const ScheduleContext& context) {
  constexpr int64_t kLongList = 32;
  const auto& sums = std::get<SegmentRegion>(context.region);
  std::vector<Genes> seeds = {MakeGenes({kLinkedLists.vectors(2)}),
                              MakeGenes({kLinkedLists.vectors(4)}),
                              MakeGenes({kLinkedLists.vectors(1)})};
  seeds.emplace(sums.writers > kLongList * sums.places ? seeds.begin() : seeds.end());
  return seeds;
}

std::optional<Refusal> AddAtomicKernels(const SegmentRegion& sums, tensor::PlanBuilder& builder) {
  using lowering::CoordsOf, lowering::Flatten;
  const Shape shape = {sums.outer, sums.places, sums.inner};
  const Shape terms = {sums.outer, sums.writers, sums.inner};
  const int totals = builder.AddBuffer("totals", BufferRole::kZeroed, DType::kF32, Volume(shape));
  lowering::Coords at = CoordsOf(terms);
  at[1] = sums.place;
  const Store addition = {totals, Flatten(at, shape).expr(), CheckIndex(sums.in_range, sums.value),
                          nullptr, Combiner::kSum};
  if (auto refusal = builder.AddRegion(MapRegion{terms, {addition}})) return refusal;
  MapRegion finish{shape, sums.stores};
  const Expr total = Load(totals, DType::kF32, Flatten(CoordsOf(shape), shape).expr());
  for (Store& store : finish.stores) {
    store.value = SubstituteInput(store.value, total);
  }
  return builder.AddRegion(finish);
}

void AddListKernels(const ScheduleContext& context, const SegmentRegion& sums, int vectors,
                    tensor::PlanBuilder& builder) {
  const std::vector<BufferBinding> lists = {
      {"heads", builder.AddBuffer("heads", BufferRole::kZeroed, DType::kI32, sums.places)},
      {"links", builder.AddBuffer("links", BufferRole::kScratch, DType::kI32, sums.writers)}};
  KernelPlan link{.header = "segment/segment.cuh",
                  .skeleton = "segment::link_writers",
                  .functors = {{.name = "place",
                                .extents = {1, sums.writers},
                                .results = {CheckIndex(sums.in_range, sums.place)}}},
                  .bindings = lists,
                  .blocks = CeilDiv(sums.writers, kThreads),
                  .threads = kThreads};
  AddParameters(link, LinkParameters{.kWriters = sums.writers, .kThreads = kThreads});

  const auto width = static_cast<int>(std::gcd(sums.inner, 8));
  const auto lanes = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::min<int64_t>(CeilDiv(sums.inner, width * vectors), kThreads)));
  const int64_t teams = sums.outer * sums.places * CeilDiv(sums.inner, lanes * width * vectors);
  const auto terms = static_cast<double>(sums.outer * sums.writers * sums.inner);
  const double bytes =
      tensor::BytesLoaded(context, sums.value, terms) + tensor::BytesStored(context, sums.stores);
  KernelPlan sum{.header = "segment/segment.cuh",
                 .skeleton = "segment::sum_lists",
                 .functors = {{.name = "term",
                               .extents = {sums.outer, sums.writers, sums.inner},
                               .vector_var = 2,
                               .width = width,
                               .results = {sums.value}},
                              {.name = "write",
                               .extents = {sums.outer, sums.places, sums.inner},
                               .vector_var = 2,
                               .width = width,
                               .inputs = {DType::kF32},
                               .stores = sums.stores}},
                 .bindings = lists,
                 .blocks = CeilDiv(teams * lanes, kThreads),
                 .threads = kThreads,
                 .work = {.dram_bytes = bytes,
                          .l2_bytes = bytes,
                          .scalar_ops = 4 * terms,
                          .bytes_in_flight_per_thread = 2.0 * width * vectors}};
  AddParameters(sum, SumParameters{.kOuter = sums.outer,
                                   .kPlaces = sums.places,
                                   .kInner = sums.inner,
                                   .kThreads = kThreads,
                                   .kLanes = lanes,
                                   .kWidth = width,
                                   .kVectors = vectors});
  builder.plan.kernels = {std::move(link), std::move(sum)};
}

Resolution Resolve(const ScheduleContext& context, const Genes& asked) {
  const auto& sums = std::get<SegmentRegion>(context.region);
  const GeneReader genes(asked, Techniques(context));
  tensor::PlanBuilder builder(context);
  if (genes.Has(kLinkedLists)) {
    AddListKernels(context, sums, genes.Get(kLinkedLists.vectors), builder);
  } else if (const std::optional<Refusal> refusal = AddAtomicKernels(sums, builder)) {
    return *refusal;
  }
  genes.Report(builder.plan);
  return std::move(builder.plan);
}

}  // namespace
}  // namespace segment

Scheduler SegmentScheduler() { return {segment::Techniques, segment::Seeds, segment::Resolve}; }

}  // namespace sce

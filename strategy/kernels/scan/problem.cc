#include "strategy/kernels/scan/problem.h"

#include "strategy/kernels/row/gene_reader.h"
#include "strategy/kernels/row/techniques.h"

namespace sce::scan {

Problem MakeProblem(const ScheduleContext& context, bool columns) {
  const auto& region = std::get<ScanRegion>(context.region);
  const auto slab = std::span(region.outer).first(region.outer.size() - columns);
  Problem problem;
  problem.extents = {row::Product(slab), columns ? region.outer.back() : 1, region.length};
  std::vector<Expr> coordinates = row::Unflatten(Var(kSlab, problem.extents[kSlab]), slab);
  if (columns) coordinates.push_back(Var(kColumn, problem.extents[kColumn]));
  coordinates.push_back(Var(kPosition, region.length));

  const auto translate = [&](const Expr& expr) { return SubstituteVars(expr, coordinates); };
  problem.value = translate(region.value);
  for (const Store& store : region.stores)
    problem.stores.push_back(row::Transform(store, translate));
  problem.accesses = row::AccessesOf({&problem.value, 1}, problem.stores, context.buffers);
  return problem;
}

std::vector<TechniqueSpec> Techniques(const ScheduleContext& context) {
  using enum GeneGroup;
  using enum Bound;
  using row::Doublings;
  using row::Technique;
  const Problem problem = MakeProblem(context, /*columns=*/false);
  const row::Access* leader = row::AlignmentLeader(problem.accesses, kPosition);
  TechniqueSpec tile =
      Technique(kScanTile, kTiling, kLatency, "Gives each row a team of a block's threads.",
                {{"threads", Doublings(64, 1024)}, {"threads_per_row", Doublings(1, 1024)}});
  tile.required = true;
  return {
      tile,
      row::ColumnFormTechnique(
          row::ContiguousBytes(MakeProblem(context, /*columns=*/true).accesses, kColumn) > 0),
      row::VectorAccessTechnique(),
      row::PeelRowsTechnique(leader != nullptr &&
                             !row::IsAligned(*leader, kPosition, problem.Length(), 8)),
      row::LoadsInFlightTechnique(),
      row::StreamingAccessTechnique(),
      Technique(kPrefetchTile, kLoading, kLatency,
                "Loads a row's next tile before scanning the present one."),
      Technique(kLookBack, kWorkDistribution, kLatency,
                "Gives each tile a block, which finds its carry from those before it."),
      row::When(problem.Rows() > 1, "several rows",
                Technique(row::kInterleaveRows, kWorkDistribution, kMemory,
                          "Runs the same tile of all rows together, which shortens look-back.")),
  };
}

}  // namespace sce::scan

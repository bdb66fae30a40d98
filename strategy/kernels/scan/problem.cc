#include "strategy/kernels/scan/problem.h"

namespace sce::scan {

Problem MakeProblem(const ScheduleContext& context, bool columns) {
  const auto& region = std::get<ScanRegion>(context.region);
  const auto slab = std::span(region.outer).first(region.outer.size() - columns);
  Problem problem;
  problem.extents = {Volume(slab), columns ? region.outer.back() : Extent(1), region.length};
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

}  // namespace sce::scan

// Plans column_totals.cuh, and the launch that makes the region's stores from its totals.
#pragma once

#include <vector>

#include "strategy/kernels/row/layout.h"

namespace sce::row {

// Whether it is one pass of float32 sums and moments, of constant sizes.
bool HasOnlyTotals(const Problem& problem);

// For split rows in the column form. Appends the totals to `buffers`.
std::vector<KernelPlan> PlanColumnTotals(const Problem& problem, Layout layout, int blocks_per_sm,
                                         const Target& target, std::vector<Buffer>& buffers);

}  // namespace sce::row

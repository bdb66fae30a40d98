// Spells one launch of the row skeleton out as constants, types and functors.
#pragma once

#include <vector>

#include "strategy/kernels/row/layout.h"

namespace sce::row {

// Where a launch stands among those of its region.
struct SweepOrder {
  bool backwards = false;  // Blocks take their work from the end.
  bool is_last = true;     // No later launch reads the rows again.
};

// Appends the scratch buffers that the launch needs to `buffers`.
KernelPlan PlanKernel(const Problem& problem, const Layout& layout, SweepOrder order,
                      const Target& target, std::vector<Buffer>& buffers);

}  // namespace sce::row

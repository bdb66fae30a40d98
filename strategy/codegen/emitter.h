// Spells a plan out as CUDA source. Pure and thread-safe.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "strategy/schedule/plan.h"

namespace sce {

struct KernelSource {
  std::string text;          // Includes its skeleton as "strategy/kernels/...".
  std::string entry;         // An extern "C" kernel.
  std::vector<int> buffers;  // The entry point takes one pointer for each.
  uint32_t symbols = 0;      // After those, it takes the value of each of these.
};

// `suffix` ends the names of the entry point and of its namespace, for kernels that share a file.
// Without one, buffers are named by position, so that identical regions have the same source.
// Throws std::logic_error if the plan is malformed.
KernelSource EmitKernel(const KernelPlan& plan, std::span<const Buffer> buffers,
                        const std::string& suffix = "");

}  // namespace sce

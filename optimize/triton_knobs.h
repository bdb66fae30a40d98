// The tunables of a Triton file, and its neighbours in them. A pure function.
#pragma once

#include <string>
#include <vector>

#include "agents/tunable.h"
#include "roofline/assessment.h"

namespace sce {

// The files that are one step away in a block size, the warps or the stages, those that suit the
// bottleneck first. A block size is a power of two that is assigned to a name with "block" or
// "tile" in it. Launches that give no warps or stages get them, unless the file tunes itself.
std::vector<Tuned> TritonVariants(const std::string& text, Bottleneck bottleneck);

}  // namespace sce

// The native search on a Triton file: it changes numbers in the text. A pure function.
#pragma once

#include <string>
#include <vector>

#include "roofline/assessment.h"

namespace sce {

struct TritonVariant {
  std::string text;
  std::string change;  // Such as "num_warps 4 -> 8".
};

// The files that are one step away in a block size, the warps or the stages, those that suit the
// bottleneck first. A block size is a power of two that is assigned to a name with "block" or
// "tile" in it. Launches that give no warps or stages get them, unless the file tunes itself.
std::vector<TritonVariant> TritonVariants(const std::string& text, Bottleneck bottleneck);

}  // namespace sce

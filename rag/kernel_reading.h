// What a hand-written CUDA or Triton file computes and how, read from its structure alone. It need
// not compile. Pure functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rag/embedding.h"

namespace sce {

inline constexpr int64_t kMaxKernelBytes = int64_t{1} << 20;

struct UsedTechnique {
  std::string name;    // In words.
  std::string covers;  // Part of the names that the catalogue has for it; may be empty.
};

struct KernelReading {
  std::vector<std::string> kernels;  // Their names.
  Traits traits;
  std::vector<UsedTechnique> techniques;
};

// Nothing if the text defines no __global__, __device__ or @triton.jit function, or is over the
// limit.
std::optional<KernelReading> ReadKernel(std::string_view text);

// Such as "sums products of two tensors over a sliding window".
std::string DescribeTraits(const Traits& traits);

}  // namespace sce

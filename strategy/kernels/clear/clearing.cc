#include "strategy/kernels/clear/clearing.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/clear/parameters.cuh"

namespace sce {

KernelPlan ClearKernel(std::span<const int> ids, std::span<const Buffer> buffers,
                       std::optional<int> only_if) {
  constexpr int64_t kMostBlocks = 256;
  int64_t longest = 1;
  for (const int id : ids) longest = std::max(longest, buffers[id].elements);
  KernelPlan kernel{.header = "clear/clear.cuh", .skeleton = "clear_buffers"};
  Functor& clear = kernel.functors.emplace_back(Functor{.name = "clear", .extents = {longest}});
  const Expr at = Var(0, longest);
  for (const int id : ids) {
    clear.stores.push_back({id, at, Cast(FloatConst(0), buffers[id].type),
                            Binary(Op::kLt, at, IndexConst(buffers[id].elements))});
  }
  kernel.blocks = std::min(CeilDiv(longest, kernel.threads), kMostBlocks);
  AddParameters(kernel, ClearParameters{.kElements = longest,
                                        .kThreads = kernel.threads,
                                        .kGridBlocks = kernel.blocks,
                                        .kOnlyIfOutOfRange = only_if.has_value()});
  if (only_if) kernel.bindings.push_back({"out_of_range", *only_if});
  return kernel;
}

void GatherClearing(ProgramPlan& plan) {
  constexpr int64_t kSmallElements = 1 << 18;
  constexpr size_t kMostParameters = 400;  // A launch has 4 KiB of them.
  std::vector<Buffer>& buffers = plan.program.buffers;
  std::vector<int> small;
  for (int id = 0; id < std::ssize(buffers) && small.size() < kMostParameters; ++id) {
    if (buffers[id].role == BufferRole::kZeroed && buffers[id].elements <= kSmallElements) {
      small.push_back(id);
    }
  }
  if (small.size() < 2) return;
  const auto first = std::ranges::find_if(
      plan.regions, [](const RegionPlan& region) { return !region.kernels.empty(); });
  first->kernels.insert(first->kernels.begin(), ClearKernel(small, buffers, std::nullopt));
  for (const int id : small) buffers[id].role = BufferRole::kScratch;
}

}  // namespace sce

#include "strategy/kernels/clear/clearing.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/clear/parameters.cuh"

namespace sce {

constexpr const char* kClearSkeleton = "clear_buffers";

KernelPlan PlainMapKernel(Extent elements, std::vector<Store> stores, std::optional<int> only_if) {
  constexpr int64_t kMostBlocks = 256;
  KernelPlan kernel{
      .header = "clear/clear.cuh",
      .skeleton = kClearSkeleton,
      .functors = {{.name = "clear", .extents = {elements}, .stores = std::move(stores)}}};
  kernel.blocks = Lesser(CeilDiv(elements, kernel.threads), kMostBlocks);
  AddParameters(kernel, ClearParameters{.kElements = elements,
                                        .kThreads = kernel.threads,
                                        .kGridBlocks = kernel.blocks,
                                        .kOnlyIfOutOfRange = only_if.has_value()});
  if (only_if) kernel.bindings.push_back({"out_of_range", *only_if});
  return kernel;
}

KernelPlan ClearKernel(std::span<const int> ids, std::span<const Buffer> buffers,
                       std::optional<int> only_if) {
  Extent longest = 1;
  for (const int id : ids) longest = Greater(longest, buffers[id].elements);
  std::vector<Store> stores;
  const Expr at = Var(0, longest);
  for (const int id : ids) {
    const Buffer& buffer = buffers[id];
    const Expr inside = Binary(Op::kLt, at, IndexConst(buffer.elements));
    Expr value = Cast(FloatConst(0), buffer.type);
    if (buffer.role == BufferRole::kZeroed && buffer.overwrites >= 0) {
      value = Select(inside, Load(buffer.overwrites, buffer.type, at), value);
    }
    stores.push_back({id, at, value, inside});
  }
  return PlainMapKernel(longest, std::move(stores), only_if);
}

bool Clears(const KernelPlan& kernel) { return kernel.skeleton == kClearSkeleton; }

void GatherClearing(ProgramPlan& plan) {
  constexpr int64_t kSmallElements = 1 << 18;
  constexpr size_t kMostBuffers = 200;  // A launch has 4 KiB of parameters, and each may take two.
  std::vector<Buffer>& buffers = plan.program.buffers;
  std::vector<int> small;
  for (int id = 0; id < std::ssize(buffers); ++id) {
    if (buffers[id].role == BufferRole::kZeroed && buffers[id].elements.most() <= kSmallElements) {
      small.push_back(id);
    }
  }
  if (small.empty() || (small.size() == 1 && buffers[small[0]].overwrites < 0)) return;
  const auto first = std::ranges::find_if(plan.regions, [](const RegionPlan& region) {
    return !std::ranges::all_of(region.kernels, &KernelPlan::prepares);
  });
  for (std::span<const int> left = small; !left.empty();) {
    const std::span<const int> part = left.first(std::min(left.size(), kMostBuffers));
    first->kernels.insert(first->kernels.begin(), ClearKernel(part, buffers, std::nullopt));
    left = left.subspan(part.size());
  }
  for (const int id : small) {
    buffers[id].role = BufferRole::kScratch;
    buffers[id].overwrites = -1;
  }
}

}  // namespace sce

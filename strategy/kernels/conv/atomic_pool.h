// A convolution's pool for the kernels that cannot hold whole windows: the implicit product, and
// the kernel that stands by. They merge each sum into a zeroed buffer, and a map makes the stores
// of it.
#pragma once

#include <vector>

#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

class AtomicPool {
 public:
  // The region of `context`, which must outlive this, is a convolution with a pool.
  explicit AtomicPool(const ScheduleContext& context);

  // Of the convolution that merges into the buffer, which is one more than the given ones.
  ScheduleContext Merging() const {
    return {merging_, buffers_, context_.target, context_.precision};
  }
  // Adds that buffer. It must be the builder's first.
  int AddWindows(PlanBuilder& builder, BufferRole role) const;
  // The whole plan, where `asked` are genes of the implicit product.
  Resolution Resolve(const Genes& asked) const;
  // The map, as a kernel that runs only if the first value of `flags` is set.
  KernelPlan StandbyFinish(int flags) const;

 private:
  const ScheduleContext& context_;
  std::vector<Buffer> buffers_;
  Region merging_;
  MapRegion finish_;
};

}  // namespace sce::tensor

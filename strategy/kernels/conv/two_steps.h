// A convolution with a pool or with rows, for the kernels that cannot hold whole windows or all
// channels: the implicit product, and the kernel that stands by. They fill a buffer, from which a
// second region makes the stores.
#pragma once

#include <optional>
#include <vector>

#include "strategy/kernels/matmul/tensor_cores.h"

namespace sce::tensor {

class TwoSteps {
 public:
  static bool AreNeeded(const ConvRegion& conv) { return conv.pool || conv.rows; }

  // `context` must outlive this.
  explicit TwoSteps(const ScheduleContext& context);

  // Of the plain convolution that fills the buffer, which is one more than the given ones.
  ScheduleContext First() const { return {first_, buffers_, context_.target, context_.precision}; }
  // The whole plan, where `asked` are genes of the implicit product.
  Resolution Resolve(const Genes& asked) const;

  // For a plan in which both steps stand by. The buffer must be the builder's first.
  void AddStandbyBuffer(PlanBuilder& builder) const;
  std::optional<Refusal> AddSecondAsStandby(PlanBuilder& builder) const;

 private:
  // Each sum is merged atomically into its window.
  void SplitPool(ConvRegion conv);
  void SplitRows(ConvRegion conv);

  const ScheduleContext& context_;
  std::vector<Buffer> buffers_;
  Region first_;
  Region second_;
};

}  // namespace sce::tensor

// Kernels that zero buffers.
#pragma once

#include <optional>
#include <span>

#include "strategy/schedule/program_plan.h"

namespace sce {

// Makes `stores`, which are over one coordinate, with few blocks and no tuning. With `only_if`, it
// does so only when that flag buffer is set.
KernelPlan PlainMapKernel(Extent elements, std::vector<Store> stores, std::optional<int> only_if);

// Zeroes the buffers with these `ids`. With `only_if`, it does so only when that flag buffer is
// set.
KernelPlan ClearKernel(std::span<const int> ids, std::span<const Buffer> buffers,
                       std::optional<int> only_if);

// Whether it is one of those two.
bool Clears(const KernelPlan& kernel);

// If the plan has several small zeroed buffers, its first launch clears them in place of a memset
// each, and they become plain scratch. So does one that starts with a prepared buffer's values.
void GatherClearing(ProgramPlan& plan);

}  // namespace sce

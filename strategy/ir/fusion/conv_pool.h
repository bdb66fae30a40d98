// Makes a pool part of the convolution before it, which then stores only the windows' results.
#pragma once

#include <optional>

#include "strategy/ir/region.h"

namespace sce::lowering {

// `conv` with the pool and the stores of `window`, which must be all that reads its one store.
// Empty unless the windows neither overlap nor pad, and one warp can hold each of them.
std::optional<ConvRegion> WithPool(ConvRegion conv, const WindowRegion& window);

}  // namespace sce::lowering

#include "strategy/kernels/matmul/stream_k.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace sce::tensor {

std::optional<StreamK> PlanStreamK(int64_t tiles, int64_t teams, int64_t depth_panels) {
  constexpr int64_t kMostPieces = 8;
  // Writing a tile's sums, or reading them, takes as long as multiplying this many depth panels.
  constexpr int64_t kExchangePanels = 3;
  const int64_t last = tiles % teams;
  std::optional<StreamK> best;
  for (int64_t pieces = 1; last > 0 && pieces <= std::min(kMostPieces, depth_panels - 1);
       ++pieces) {
    const int64_t turns = CeilDiv(pieces * last, teams - last);
    const int64_t length =
        std::max<int64_t>((depth_panels - turns * kExchangePanels) / (pieces + turns), 1);
    const auto panels = static_cast<double>(
        std::max(depth_panels - pieces * length, turns * (length + kExchangePanels)) +
        pieces * kExchangePanels);
    if (best && best->wave_panels <= panels) continue;
    best = {last, pieces, length, tiles > teams ? teams : std::min(teams, last * (pieces + 1)),
            panels};
  }
  return best;
}

}  // namespace sce::tensor

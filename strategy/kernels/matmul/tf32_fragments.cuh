// The tile of scalar_matmul.cuh on tensor cores, which multiply it as TF32.
#pragma once

#include "strategy/device/ptx/mma.cuh"

namespace sce::tensor {

// Eight warps share it out. Each multiplies the transposes, so that eight neighbouring lanes hold
// eight neighbouring columns, and a store fills whole sectors.
template <int kTileM, int kTileN>
class Tf32Fragments {
 public:
  static SCE_DEVICE float operand(float value) { return ptx::round_to_tf32(value); }

  // `a` and `b` have been through operand(), and lie depth by depth.
  template <int kDepth, int kLineOfA, int kLineOfB>
  SCE_DEVICE void multiply(const float (&a)[kDepth][kLineOfA], const float (&b)[kDepth][kLineOfB]) {
    SCE_UNROLL
    for (int step = 0; step < kDepth; step += 8) {
      const int k = step + lane_index() % 4;
      SCE_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        const int n = left() + 16 * j + lane_index() / 4;
        const float columns[4] = {b[k][n], b[k][n + 8], b[k + 4][n], b[k + 4][n + 8]};
        SCE_UNROLL
        for (int i = 0; i < kDown; ++i) {
          const int m = top() + 8 * i + lane_index() / 4;
          ptx::mma_tf32(sums_[i][j], columns, a[k][m], a[k + 4][m]);
        }
      }
    }
  }

  // Calls visit(row, column, sum) for each of this thread's.
  template <class Visit>
  SCE_DEVICE void for_each(const Visit& visit) const {
    SCE_UNROLL
    for (int i = 0; i < 4 * kDown * kAcross; ++i) {
      const int down = i / 4 / kAcross, across = i / 4 % kAcross;
      visit(top() + 8 * down + lane_index() % 4 * 2 + i % 2,
            left() + 16 * across + lane_index() / 4 + i / 2 % 2 * 8, sums_[down][across][i % 4]);
    }
  }

 private:
  static constexpr int kWarpsAcross = kTileN >= 32 ? 2 : 1;
  static constexpr int kAcross = kTileN / kWarpsAcross / 16;
  static constexpr int kDown = kTileM * kWarpsAcross / 64;
  static_assert(kAcross > 0 && kDown > 0);

  static SCE_DEVICE int top() { return thread_index() / 32 / kWarpsAcross * 8 * kDown; }
  static SCE_DEVICE int left() { return thread_index() / 32 % kWarpsAcross * 16 * kAcross; }

  float sums_[kDown][kAcross][4] = {};
};

}  // namespace sce::tensor

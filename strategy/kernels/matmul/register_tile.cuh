// The tile of scalar_matmul.cuh on the ordinary arithmetic units.
#pragma once

#include "strategy/kernels/matmul/fold.cuh"

namespace sce::tensor {

// 16x16 threads, each with kTileM / 16 by kTileN / 16 sums. Its methods are those of Tf32Fragments.
template <class Config>
class RegisterTile {
 public:
  using Value = typename Config::Value;

  static SCE_DEVICE Value operand(Value value) { return value; }

  template <int kDepth, int kLineOfA, int kLineOfB>
  SCE_DEVICE void multiply(const Value (&a)[kDepth][kLineOfA], const Value (&b)[kDepth][kLineOfB]) {
    SCE_UNROLL
    for (int step = 0; step < kDepth; ++step) {
      SCE_UNROLL
      for (int i = 0; i < kRows * kColumns; ++i) {
        sums_[i / kColumns][i % kColumns] +=
            a[step][row(i / kColumns)] * b[step][column(i % kColumns)];
      }
    }
  }

  template <class Visit>
  SCE_DEVICE void for_each(const Visit& visit) const {
    SCE_UNROLL
    for (int i = 0; i < kRows * kColumns; ++i)
      visit(row(i / kColumns), column(i % kColumns), sums_[i / kColumns][i % kColumns]);
  }

  // The epilogue's reduction, for the tile with this corner.
  template <class Index>
  SCE_DEVICE void fold(const typename Config::Args& args, Index batch, Index top,
                       Index left) const {
    SCE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      fold_row<Config, kColumns, kSide>(
          args, batch, top + row(i), [&](int j) { return left + column(j); },
          [&](int j) { return sums_[i][j]; });
    }
  }

 private:
  static constexpr int kSide = 16;
  static constexpr int kRows = Config::kTileM / kSide;
  static constexpr int kColumns = Config::kTileN / kSide;

  // Place i of a thread's kCount along one side: in runs of four, which load as one vector.
  template <int kCount>
  static SCE_DEVICE int place(int thread, int i) {
    constexpr int kRun = kCount < 4 ? kCount : 4;
    return i / kRun * kRun * kSide + thread * kRun + i % kRun;
  }
  static SCE_DEVICE int row(int i) { return place<kRows>(thread_index() / kSide, i); }
  static SCE_DEVICE int column(int j) { return place<kColumns>(thread_index() % kSide, j); }

  Value sums_[kRows][kColumns] = {};
};

}  // namespace sce::tensor

// Sums along rows, what is made of them, and sums down the columns, in one pass. A thread has the
// same columns in every row that its team takes, and keeps their sums in registers. It reads a
// row twice, the second time from the cache. Each block leaves its share of the columns' sums.
#pragma once

#include "strategy/device/ptx/warp.cuh"
#include "strategy/kernels/column_sums/parameters.cuh"

namespace sce {

template <class Config>
class ColumnSums {
  static_assert(kHasParameters<Config, ColumnSumParameters>);

 public:
  using Args = typename Config::Args;

  SCE_DEVICE void run(const Args& args) {
    int turn = 0;
    SCE_NO_UNROLL
    for (Index row = Index(block_index()) * Config::kTeams + team_; row < Config::kRows;
         row += Config::kGridBlocks * Config::kTeams) {
      float totals[Config::kRowSums];
      sum_row(args, row, totals, turn ^= 1);
      finish_row(args, row, totals);
    }
    store_sums(args);
  }

 private:
  using Index = typename Config::Index;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kWarps = Config::kTeamThreads / kWarpSize;
  static constexpr int kSpan = Config::kTeamThreads * kWidth;
  static constexpr int kItems = ceil_div(Config::kColumns, kSpan);

  struct Shared {
    float of_warps[2][Config::kTeams][Config::kRowSums][kWarps];  // Rows take the two in turn.
    float of_columns[Config::kTeams > 1 ? Config::kColumnSums : 1]
                    [Config::kTeams > 1 ? Config::kColumns : 1];
  };

  // Calls body(item, column).
  template <class Body>
  SCE_DEVICE void for_each_item(const Body& body) const {
    SCE_UNROLL
    for (int item = 0; item < kItems; ++item) {
      const int column = item * kSpan + member_ * kWidth;
      if (Config::kColumns % kSpan == 0 || item < kItems - 1 || column < Config::kColumns)
        body(item, column);
    }
  }

  // Calls the functor with the first kCount of `arrays` as further arguments.
  template <int kCount, class Functor, class Array, class... Taken>
  static SCE_DEVICE void spread(const Functor& functor, Array* arrays, Taken&... taken) {
    if constexpr (kCount == 0) {
      functor(taken...);
    } else {
      spread<kCount - 1>(functor, arrays + 1, taken..., *arrays);
    }
  }

  SCE_DEVICE void sum_row(const Args& args, Index row, float (&totals)[Config::kRowSums],
                          int turn) {
    SCE_UNROLL
    for (float& total : totals) total = 0;
    for_each_item([&](int, int column) {
      float terms[Config::kRowSums][kWidth];
      spread<Config::kRowSums>([&](auto&... out) { Config::row_terms(args, row, column, out...); },
                               terms);
      SCE_UNROLL
      for (int i = 0; i < Config::kRowSums * kWidth; ++i)
        totals[i / kWidth] += terms[i / kWidth][i % kWidth];
    });
    auto& of_warps = shared_memory<Shared>()->of_warps[turn][team_];
    SCE_UNROLL
    for (int j = 0; j < Config::kRowSums; ++j) {
      totals[j] = ptx::warp_reduce<kWarpSize>(totals[j], [](float a, float b) { return a + b; });
      if (kWarps > 1 && lane_index() == 0) of_warps[j][member_ / kWarpSize] = totals[j];
    }
    if constexpr (kWarps > 1) {
      sync_named(1 + team_, Config::kTeamThreads);
      SCE_UNROLL
      for (int j = 0; j < Config::kRowSums; ++j) {
        const float own = lane_index() < kWarps ? of_warps[j][lane_index()] : 0.0f;
        totals[j] = ptx::warp_reduce<kWarpSize>(own, [](float a, float b) { return a + b; });
      }
    }
  }

  SCE_DEVICE void finish_row(const Args& args, Index row, const float (&totals)[Config::kRowSums]) {
    float single[Config::kRowSums][1], lanes[Config::kRowSums + Config::kColumnSums][kWidth];
    SCE_UNROLL
    for (int i = 0; i < Config::kRowSums * kWidth; ++i)
      single[i / kWidth][0] = lanes[i / kWidth][i % kWidth] = totals[i / kWidth];
    if (member_ == 0)
      spread<Config::kRowSums>([&](auto&... in) { Config::write_row(args, row, in...); }, single);
    for_each_item([&](int item, int column) {
      spread<Config::kRowSums + Config::kColumnSums>(
          [&](auto&... each) { Config::elements(args, row, column, each...); }, lanes);
      SCE_UNROLL
      for (int i = 0; i < Config::kColumnSums * kWidth; ++i)
        sums_[item][i / kWidth][i % kWidth] += lanes[Config::kRowSums + i / kWidth][i % kWidth];
    });
  }

  // The teams add theirs up in turn, so that the order is the same in every call.
  SCE_DEVICE void store_sums(const Args& args) {
    auto& of_columns = shared_memory<Shared>()->of_columns;
    SCE_NO_UNROLL
    for (int team = 0; team < Config::kTeams; ++team) {
      if (team > 0) sync_block();
      if (team != team_) continue;
      for_each_item([&](int item, int column) {
        if constexpr (Config::kTeams > 1) {
          SCE_UNROLL
          for (int i = 0; i < Config::kColumnSums * kWidth; ++i) {
            float& own = sums_[item][i / kWidth][i % kWidth];
            if (team > 0) own += of_columns[i / kWidth][column + i % kWidth];
            of_columns[i / kWidth][column + i % kWidth] = own;
          }
        }
        if (team < Config::kTeams - 1) return;
        spread<Config::kColumnSums>(
            [&](auto&... in) { Config::write_share(args, block_index(), column, in...); },
            sums_[item]);
      });
    }
  }

  const int team_ = thread_index() / Config::kTeamThreads;
  const int member_ = thread_index() % Config::kTeamThreads;
  float sums_[kItems][Config::kColumnSums][kWidth] = {};
};

template <class Config>
SCE_DEVICE void column_sums(const typename Config::Args& args) {
  ColumnSums<Config>().run(args);
}

}  // namespace sce

// Sums and moments down long columns. All blocks walk the lines together, and each adds its share
// to zeroed float64 totals, which the next launch reads. Config is that of row.cuh.
#pragma once

#include "strategy/kernels/row/pass.cuh"
#include "strategy/kernels/row/share.cuh"

namespace sce {
namespace row {

// One thread's share of one column.
template <class Reducer>
struct Tally;

template <>
struct Tally<Sum<float>> {
  static constexpr int kTotals = 1;

  template <class Sample>
  SCE_DEVICE void add(const Sample& sample, bool /*is_first*/) {
    sum += Sum<float>::of(sample);
  }
  SCE_DEVICE double total(int /*number*/, int /*count*/) const { return sum; }

  float sum = 0;
};

// Measures from the mean of its first values, so that a large mean costs no accuracy.
template <>
struct Tally<Moments<float>> {
  static constexpr int kTotals = 2;

  template <class Position, int kCount>
  SCE_DEVICE void add(const Sample<float, Position, kCount>& sample, bool is_first) {
    if (is_first) {
      const float mean = fold<Sum<float>, 0, kCount>(sample.value) * (1.0f / kCount);
      centre = math::isfinite(mean) ? mean : 0;
    }
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const float distance = sample.valid[i] ? sample.value[i] - centre : 0;
      sum += distance;
      squares = math::fma(distance, distance, squares);
    }
  }
  // The sum of the values, and that of their squares.
  SCE_DEVICE double total(int number, int count) const {
    const double whole = sum + count * double{centre};
    return number == 0 ? whole : squares + centre * (whole + sum);
  }

  float centre = 0, sum = 0, squares = 0;
};

template <class Config, class Use>
class ColumnTally;

template <class Config, class Reducer, int kTerm, int kFirstResult>
class ColumnTally<Config, Use<Reducer, kTerm, kFirstResult>> {
 public:
  template <class Batch>
  SCE_DEVICE void add(Batch& batch, bool is_first) {
    SCE_UNROLL
    for (int lane = 0; lane < Config::kWidth; ++lane) {
      Sample<float, typename Config::Position, Config::kBatch> sample;
      SCE_UNROLL
      for (int i = 0; i < Config::kBatch; ++i) {
        sample.value[i] = lane_of<kTerm>(batch.terms[i], lane);
        sample.valid[i] = batch.valid[i];
      }
      lanes_[lane].add(sample, is_first);
    }
  }

  // Every thread of the block calls it. `totals` has a line for each result.
  SCE_DEVICE void commit(const Share<Config>& share, int count, double* totals) const {
    constexpr int kTotals = Tally<Reducer>::kTotals;
    constexpr int kStrip = Share<Config>::kTeams * Config::kWidth;
    constexpr int64_t kRows = most_of(Config::kSlabs) * most_of(Config::kColumns);
    double* shares = shared_memory<double>();
    SCE_UNROLL
    for (int i = 0; i < kTotals * Config::kWidth; ++i) {
      const int number = i / Config::kWidth, lane = i % Config::kWidth;
      shares[(share.member * kTotals + number) * kStrip + share.team * Config::kWidth + lane] =
          lanes_[lane].total(number, count);
    }
    sync_block();
    SCE_NO_UNROLL
    for (int i = thread_index(); i < kTotals * kStrip; i += Config::kBlockThreads) {
      double sum = 0;
      for (int member = 0; member < Config::kTeam; ++member)
        sum += shares[member * kTotals * kStrip + i];
      const int64_t row = int64_t{share.tile} * kStrip + i % kStrip;
      if (row < kRows) ptx::atomic_add(totals + (kFirstResult + i / kStrip) * kRows + row, sum);
    }
    sync_block();
  }

 private:
  Tally<Reducer> lanes_[Config::kWidth];
};

template <class Config, class... Uses>
SCE_DEVICE void total_columns(const typename Config::Args& args, Types<Pass<0, Uses...>>) {
  using Position = typename Config::Position;
  constexpr int kBatch = Config::kBatch, kBatches = most_of(Config::kStreamedSteps) / kBatch;
  const Share<Config> share(args);
  struct : ColumnTally<Config, Uses>... {
  } tallies;
  int count = 0;
  const auto take = [&](int number, bool is_first, bool is_whole) {
    const Position first = (Position(number) * Config::kParts + share.part) * kBatch;
    TermBatch<Config, kBatch, Config::kWidth> batch;
    Pack<typename Config::Fetched, Config::kWidth> items[kBatch];
    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const Position line = (first + i) * Config::kTeam + share.member;
      count += batch.valid[i] = is_whole || line < share.items;
      // Past the end, its own first lines set the centre. With one line for all, an outlier there
      // would be every thread's.
      const Position own = (Position(share.part) * kBatch + i) * Config::kTeam + share.member;
      batch.position[i] = batch.valid[i] ? line : min_of(own, Position(share.items - 1));
      call<Config::fetch_last>(args, share.point(batch.position[i]), NoValues{}, NoValues{},
                               items[i]);
    }
    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      call<Config::terms>(args, share.point(batch.position[i]), items[i],
                          Pack<typename Config::Results, Config::kWidth>{}, batch.terms[i]);
    }
    (tallies.ColumnTally<Config, Uses>::add(batch, is_first), ...);
  };
  // From the end, which L2 may still hold. Only that batch can be ragged.
  take(kBatches - 1, true, false);
  SCE_NO_UNROLL
  for (int number = kBatches - 2; number >= 0; --number) take(number, false, true);
  (tallies.ColumnTally<Config, Uses>::commit(share, count, args.totals), ...);
}

}  // namespace row

template <class Config>
SCE_DEVICE void column_totals(const typename Config::Args& args) {
  row::total_columns<Config>(args, typename Config::Passes{});
}

}  // namespace sce

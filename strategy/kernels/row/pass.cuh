// A pass is the reducers that share one sweep over a row, with their states as one value.
#pragma once

#include "strategy/kernels/row/reducers.cuh"

namespace sce::row {

// The terms of `kItems` items. Lane i of an item lies at its position plus i in the row form, and
// belongs to the i-th row in the column form.
template <class Config, int kItems, int kWidth>
struct TermBatch {
  Pack<typename Config::Terms, kWidth> terms[kItems];
  typename Config::Position position[kItems];
  bool valid[kItems];
};

// Applies `Reducer` to term `kTerm`. Its results start at `kFirstResult`.
template <class Reducer, int kTerm, int kFirstResult>
struct Use {
  struct State {
    typename Reducer::State value;
  };

  static SCE_DEVICE State identity() { return {Reducer::identity()}; }
  static SCE_DEVICE State merge(const State& a, const State& b) {
    return {Reducer::merge(a.value, b.value)};
  }
  template <class Config, int kItems, int kWidth>
  static SCE_DEVICE State of(TermBatch<Config, kItems, kWidth>& batch, int row) {
    constexpr int kAlongRow = Config::kColumnForm ? 1 : kWidth;
    Sample<typename Reducer::Value, typename Config::Position, kItems * kAlongRow> sample;
    SCE_UNROLL
    for (int i = 0; i < kItems * kAlongRow; ++i) {
      const int item = i / kAlongRow;
      sample.value[i] = lane_of<kTerm>(batch.terms[item], row + i % kAlongRow);
      sample.position[i] = batch.position[item] + i % kAlongRow;
      sample.valid[i] = batch.valid[item];
    }
    return {Reducer::of(sample)};
  }
  template <class Results>
  static SCE_DEVICE void finish(const State& state, Results& results, int row) {
    Reducer::template finish<kFirstResult>(state.value, results, row);
  }
};

// Sweep number `kSweepNumber`. The one without reducers makes the element stores.
template <int kSweepNumber, class... Uses>
struct Pass {
  static constexpr int kSweep = kSweepNumber;
  static constexpr bool kStores = sizeof...(Uses) == 0;
  // Whole words, to travel by shuffles and word stores.
  struct alignas(((alignof(typename Uses::State) == 8) || ...) ? 8 : 4) State : Uses::State... {};

  static SCE_DEVICE State identity() { return {Uses::identity()...}; }
  static SCE_DEVICE State merge([[maybe_unused]] const State& a, [[maybe_unused]] const State& b) {
    return {Uses::merge(a, b)...};
  }
  template <class Batch>
  static SCE_DEVICE State of(Batch& batch, int row) {
    return {Uses::of(batch, row)...};
  }
  template <class Results>
  static SCE_DEVICE void finish(const State& state, Results& results, int row) {
    (Uses::finish(state, results, row), ...);
  }
};

// A thread's states, one for each of its rows.
template <class Pass, int kRows>
struct States {
  typename Pass::State row[kRows];

  SCE_DEVICE States() {
    SCE_UNROLL
    for (int i = 0; i < kRows; ++i) row[i] = Pass::identity();
  }
  SCE_DEVICE void merge(const States& other) {
    SCE_UNROLL
    for (int i = 0; i < kRows; ++i) row[i] = Pass::merge(row[i], other.row[i]);
  }
};

// A long sum runs in groups of about the square root of its length, so that its rounding error
// grows with that root.
SCE_CONSTEXPR int group_length(int64_t count) {
  int length = 64;
  while (int64_t{length} * length < count) length *= 2;
  return length;
}

}  // namespace sce::row

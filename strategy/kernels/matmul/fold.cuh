// Merges a contraction's results into slots: first within a thread, then among neighbouring lanes,
// and then atomically in memory.
#pragma once

#include "strategy/device/math.cuh"
#include "strategy/device/ptx/memory.cuh"
#include "strategy/device/ptx/warp.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

// One thread's few dozen values. Totals merge in any order.
template <int kFold>
struct Tally;

template <>
struct Tally<kFoldSum> {
  using Total = float;
  SCE_DEVICE void add(float value, bool valid) { sum += valid ? value : 0.0f; }
  SCE_DEVICE Total total() const { return sum; }
  static SCE_DEVICE Total merge(Total a, Total b) { return a + b; }
  template <class T>
  static SCE_DEVICE void commit(T* slots, int slot, Total total) {
    ptx::atomic_add(slots + slot, T{total});
  }

  float sum = -0.0f;
};

template <>
struct Tally<kFoldMax> {
  using Total = float;
  SCE_DEVICE void add(float value, bool valid) { top = valid ? merge(top, value) : top; }
  SCE_DEVICE Total total() const { return top; }
  static SCE_DEVICE Total merge(Total a, Total b) { return math::maximum(a, b); }
  static SCE_DEVICE void commit(int32_t* slots, int slot, Total total) {
    ptx::atomic_max(reinterpret_cast<uint32_t*>(slots) + slot, math::to_ordered_bits(total));
  }

  float top = -math::infinity();
};

// The float32 sums are of distances from an early value, so that a large mean costs no accuracy.
// An infinite value cannot be that centre: its distance from itself would make the mean NaN.
template <>
struct Tally<kFoldMoments> {
  struct Total {
    double sum, squares;
  };
  SCE_DEVICE void add(float value, bool valid) {
    const float values[1] = {value};
    add_all(
        values, [&](int) { return valid; }, valid);
  }
  // Chooses the centre once for them all, since testing each value is a large part of the work.
  template <int kCount, class IsValid>
  SCE_DEVICE void add_all(const float (&values)[kCount], IsValid is_valid, int valid_count) {
    float any = 0;
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) any = is_valid(i) ? values[i] : any;
    first = count == 0 && math::isfinite(any) ? any : first;
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const float distance = is_valid(i) ? values[i] - first : 0.0f;
      sum += distance;
      squares = math::fma(distance, distance, squares);
    }
    count += valid_count;
  }
  SCE_DEVICE Total total() const {
    const double centre = count == 0 ? 0.0f : first;
    const double whole = sum + count * centre;
    return {whole, squares + centre * (whole + sum)};
  }
  static SCE_DEVICE Total merge(Total a, Total b) { return {a.sum + b.sum, a.squares + b.squares}; }
  static SCE_DEVICE void commit(double* slots, int slot, Total total) {
    ptx::atomic_add(slots + 2 * slot, total.sum);
    ptx::atomic_add(slots + 2 * slot + 1, total.squares);
  }

  float first = 0, sum = 0, squares = 0;
  int count = 0;
};

// Neighbouring lanes with the same slot, in runs of at most kLanes. Whole warps use it.
template <class Config, int kLanes>
class SlotRuns {
  static_assert(kHasParameters<Config, SlotParameters>);

 public:
  using Tally = tensor::Tally<Config::kFold>;
  using Total = typename Tally::Total;

  explicit SCE_DEVICE SlotRuns(int slot) {
    if constexpr (kLanes > 1) {
      const int lane = lane_index();
      const uint32_t starts = ptx::ballot(ptx::shuffle_up(slot, 1) != slot) | 1;
      const uint32_t up_to_here = ptx::kAllLanes >> (31 - lane);
      const uint32_t later = starts & ~up_to_here;
      left_ = (later == 0 ? kWarpSize : ptx::lowest_bit(later)) - lane;
      leads_ = ((lane - ptx::highest_bit(starts & up_to_here)) & (kLanes - 1)) == 0;
    }
  }

  // A slot below zero takes nothing. Several at once hide the latency of each other's shuffles.
  template <int kCount>
  SCE_DEVICE void commit(const typename Config::Args& args, const int (&slots)[kCount],
                         Total (&totals)[kCount]) const {
    SCE_UNROLL
    for (int distance = 1; distance < kLanes; distance *= 2) {
      SCE_UNROLL
      for (Total& total : totals) {
        const Total merged = Tally::merge(total, ptx::shuffle_down(total, distance));
        total = distance < left_ ? merged : total;
      }
    }
    if (!leads_) return;
    const int way = static_cast<uint32_t>(block_index()) % Config::kFoldWays;
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (slots[i] >= 0)
        Tally::commit(args.folded + way * Config::kFoldWayElements, slots[i], totals[i]);
    }
  }

  SCE_DEVICE void commit(const typename Config::Args& args, int slot, Total total) const {
    Total totals[1] = {total};
    const int slots[1] = {slot};
    commit(args, slots, totals);
  }

 private:
  int left_ = 1;
  bool leads_ = true;
};

// Folds kCount sums of one row of a product, whose other columns are with the neighbouring kLanes
// lanes. It is quick where they share a slot. Whole warps call it.
template <class Config, int kCount, int kLanes, class ColumnOf, class SumOf>
SCE_DEVICE void fold_row(const typename Config::Args& args, int batch, typename Config::Index row,
                         ColumnOf column_of, SumOf sum_of) {
  Tally<Config::kFold> shared;
  int first_slot = -1;
  SCE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    int slot[1] = {-1};
    float value[1] = {};
    if (row < value_of(args, Config::kM) && column_of(i) < value_of(args, Config::kN)) {
      const float sum[1] = {sum_of(i)};
      Config::fold(args, batch, row, column_of(i), sum, slot, value);
    }
    if (i == 0) first_slot = slot[0];
    shared.add(value[0], slot[0] == first_slot);
    if (slot[0] != first_slot) {
      Tally<Config::kFold> alone;
      alone.add(value[0], true);
      SlotRuns<Config, 1>(slot[0]).commit(args, slot[0], alone.total());
    }
  }
  SlotRuns<Config, kLanes>(first_slot).commit(args, first_slot, shared.total());
}

}  // namespace sce::tensor

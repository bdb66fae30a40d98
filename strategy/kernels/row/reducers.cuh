// A reducer has a State, with identity(), of() a sample of elements, merge() in any order, and
// finish(), which writes its results.
#pragma once

#include "strategy/device/math.cuh"
#include "strategy/kernels/row/pack.cuh"

namespace sce::row {

// Elements of one row, by ascending position. One that is not `valid` repeats a real element and
// its position, so that a reducer which ignores repeats needs no mask.
template <class T, class Position, int kCount>
struct Sample {
  T value[kCount];
  Position position[kCount];
  bool valid[kCount];
};

template <class T>
SCE_DEVICE T lowest() {
  if constexpr (math::kIsFloat<T>) {
    return -math::infinity<T>();
  } else if constexpr (kSameType<T, bool> || kSameType<T, uint8_t>) {
    return 0;
  } else {
    return static_cast<T>(uint64_t{1} << (8 * sizeof(T) - 1));
  }
}

template <class T>
SCE_DEVICE T highest() {
  if constexpr (math::kIsFloat<T>) {
    return math::infinity<T>();
  } else {
    return static_cast<T>(-1 - static_cast<int64_t>(lowest<T>()));
  }
}

// Merges in pairs, for short dependency chains and small rounding errors.
template <class Op, int kFirst, int kCount, class T>
SCE_DEVICE T fold(const T* values) {
  if constexpr (kCount == 1) {
    return values[kFirst];
  } else {
    constexpr int kHalf = kCount / 2;
    return Op::merge(fold<Op, kFirst, kHalf>(values),
                     fold<Op, kFirst + kHalf, kCount - kHalf>(values));
  }
}

// A reducer whose state is its result.
template <class Op, class T, bool kIgnoresRepeats>
struct Plain {
  using Value = T;
  using State = T;

  template <class Position, int kCount>
  static SCE_DEVICE T of(const Sample<T, Position, kCount>& sample) {
    T values[kCount];
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      values[i] = kIgnoresRepeats || sample.valid[i] ? sample.value[i] : Op::identity();
    }
    return fold<Op, 0, kCount>(values);
  }
  static SCE_DEVICE T result(T state) { return state; }
  template <int kFirst, class Results>
  static SCE_DEVICE void finish(T state, Results& results, int lane) {
    lane_of<kFirst>(results, lane) = state;
  }
};

template <class T>
struct Sum : Plain<Sum<T>, T, false> {
  static SCE_DEVICE T identity() { return 0; }
  static SCE_DEVICE T merge(T a, T b) { return static_cast<T>(a + b); }
};

template <class T>
struct Prod : Plain<Prod<T>, T, false> {
  static SCE_DEVICE T identity() { return 1; }
  static SCE_DEVICE T merge(T a, T b) {
    if constexpr (kSameType<T, bool>) {
      return a && b;
    } else {
      return static_cast<T>(a * b);
    }
  }
};

template <class T>
struct Max : Plain<Max<T>, T, true> {
  static SCE_DEVICE T identity() { return lowest<T>(); }
  static SCE_DEVICE T merge(T a, T b) { return math::maximum(a, b); }
};

template <class T>
struct Min : Plain<Min<T>, T, true> {
  static SCE_DEVICE T identity() { return highest<T>(); }
  static SCE_DEVICE T merge(T a, T b) { return math::minimum(a, b); }
};

// The position of the first NaN, or else of the first extreme.
template <class T, class Position, bool kLargest>
struct ArgExtreme {
  using Value = T;
  struct State {
    T value;
    Position position;
  };

  static SCE_DEVICE bool beats(T a, T b) { return !(kLargest ? a <= b : a >= b) && b == b; }
  static SCE_DEVICE State identity() {
    return {kLargest ? lowest<T>() : highest<T>(), static_cast<Position>(-1)};
  }
  template <int kCount>
  static SCE_DEVICE State of(const Sample<T, Position, kCount>& sample) {
    State best{sample.value[0], sample.position[0]};
    SCE_UNROLL
    for (int i = 1; i < kCount; ++i) {
      const bool wins = beats(sample.value[i], best.value);
      best = {wins ? sample.value[i] : best.value, wins ? sample.position[i] : best.position};
    }
    return best;
  }
  static SCE_DEVICE State merge(State a, State b) {
    const bool wins =
        beats(b.value, a.value) | (!beats(a.value, b.value) & (b.position < a.position));
    return {wins ? b.value : a.value, wins ? b.position : a.position};
  }
  static SCE_DEVICE int64_t result(State state) { return static_cast<int64_t>(state.position); }
  template <int kFirst, class Results>
  static SCE_DEVICE void finish(State state, Results& results, int lane) {
    lane_of<kFirst>(results, lane) = result(state);
  }
};
template <class T, class Position>
using ArgMax = ArgExtreme<T, Position, true>;
template <class T, class Position>
using ArgMin = ArgExtreme<T, Position, false>;

// The maximum, and the sum of exp(x - maximum).
template <class T>
struct Softmax {
  using Value = T;
  struct State {
    T maximum;
    T sum;
  };

  // A part that is all -inf must add nothing to a row that has finite elements elsewhere.
  static SCE_DEVICE T pivot(T maximum) { return maximum == lowest<T>() ? T{0} : maximum; }
  static SCE_DEVICE State identity() { return {lowest<T>(), 0}; }
  template <class Position, int kCount>
  static SCE_DEVICE State of(Sample<T, Position, kCount> sample) {
    const T maximum = Max<T>::of(sample);
    const T shift = pivot(maximum);
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i)
      sample.value[i] = math::fast_exp(math::exact_subtract(sample.value[i], shift));
    return {maximum, Sum<T>::of(sample)};
  }
  static SCE_DEVICE State merge(State a, State b) {
    const T maximum = math::maximum(a.maximum, b.maximum);
    const T shift = pivot(maximum);
    return {maximum,
            a.sum * math::fast_exp(a.maximum - shift) + b.sum * math::fast_exp(b.maximum - shift)};
  }
  template <int kFirst, class Results>
  static SCE_DEVICE void finish(State state, Results& results, int lane) {
    lane_of<kFirst>(results, lane) = state.maximum;
    lane_of<kFirst + 1>(results, lane) =
        state.maximum == lowest<T>() ? math::quiet_nan<T>() : state.sum;
  }
};

// The sum, the sum of squared deviations, and the mean. A sample takes the corrected two-pass
// formula, and states merge by the formula of Chan, Golub and LeVeque.
template <class T>
struct Moments {
  using Value = T;
  struct State {
    T count;
    T sum;  // Unlike the mean, it is right where there are infinities.
    T mean;
    T squares;
  };

  static SCE_DEVICE float inverse(float count) { return math::approx_reciprocal(count); }
  static SCE_DEVICE double inverse(double count) { return 1 / count; }
  static SCE_DEVICE State identity() { return {0, 0, 0, 0}; }
  template <class Position, int kCount>
  static SCE_DEVICE State of(Sample<T, Position, kCount> sample) {
    int valid = 0;
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) valid += sample.valid[i];
    const T count = valid;
    const T share = inverse(max_of(count, T{1}));
    const T sum = Sum<T>::of(sample);
    const T guess = sum * share;
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) sample.value[i] -= guess;
    const T residue = Sum<T>::of(sample);
    SCE_UNROLL
    for (int i = 0; i < kCount; ++i) sample.value[i] *= sample.value[i];
    const T squares = Sum<T>::of(sample) - residue * (residue * share);
    return {count, sum, guess + residue * share, math::maximum(squares, T{0})};
  }
  static SCE_DEVICE State merge(State a, State b) {
    const T count = a.count + b.count;
    const T share = b.count * inverse(count);
    const T weight = a.count == 0 ? T{1} : share;
    const T gap = b.mean - a.mean;
    return {count, a.sum + b.sum, a.mean + gap * weight,
            a.squares + b.squares + gap * (gap * (a.count * weight))};
  }
  template <int kFirst, class Results>
  static SCE_DEVICE void finish(State state, Results& results, int lane) {
    lane_of<kFirst>(results, lane) = state.sum;
    lane_of<kFirst + 1>(results, lane) = state.squares;
    lane_of<kFirst + 2>(results, lane) =
        math::isfinite(state.mean) ? state.mean : math::divide(state.sum, state.count);
  }
};

}  // namespace sce::row

// The operators of scans, at three scales. A Value covers a few neighbouring elements, a Span up to
// a tile, and a Carry everything before a tile. Each has an identity and an ordered merge, and
// converts up with raise() and down with lower().
#pragma once

#include "strategy/kernels/row/reducers.cuh"

namespace sce::scan {

// The scale above `Below` when that needs nothing more, or only a wider type.
template <class Reducer, class Below = Reducer>
struct Widened : Reducer {
  using State = typename Reducer::State;
  static SCE_DEVICE State raise(typename Below::State state) { return state; }
  static SCE_DEVICE typename Below::State lower(State state) {
    return static_cast<typename Below::State>(state);
  }
};

template <class T, class Reducer>
struct Exact {
  using Element = T;
  using Value = Reducer;
  using Span = Widened<Reducer>;
  using Carry = Widened<Reducer>;
};

// The carry is wide because it takes one rounding for each tile of a row.
template <class T>
struct Sum : Exact<T, row::Sum<T>> {
  using Carry = Widened<row::Sum<Conditional<math::kIsFloat<T>, double, T>>, row::Sum<T>>;
};

// A product as multiplying from the left gives it. A plain tree would turn an underflow followed by
// an overflow into NaN, where the product in order stays zero.
struct OrderedProduct {
  static constexpr int kZero = 1;
  static constexpr int kInfinity = 2;
  struct State {
    double product;  // Of the factors before the first special one, with the sign of all.
    int specials;    // Which have occurred. NaN counts as both.
  };

  static SCE_DEVICE State identity() { return {1, 0}; }
  static SCE_DEVICE State merge(State a, State b) {
    const bool settled = (a.specials != 0) | (a.product == 0) | math::isinf(a.product);
    return {a.product * (settled ? math::copysign(1.0, b.product) : b.product),
            a.specials | b.specials};
  }
  static SCE_DEVICE State raise(double value) {
    const int specials =
        (math::abs(value) > 0 ? 0 : kZero) | (math::isfinite(value) ? 0 : kInfinity);
    return {specials == 0 ? value : math::copysign(1.0, value), specials};
  }
  static SCE_DEVICE double lower(State state) {
    return state.product * (state.specials & kZero ? 0.0 : 1.0) *
           (state.specials & kInfinity ? math::infinity<double>() : 1.0);
  }
};

template <class T>
struct FloatProd {
  using Element = T;
  using Value = row::Prod<double>;
  using Span = OrderedProduct;
  using Carry = Widened<OrderedProduct>;
};

template <class T>
using Prod = Conditional<math::kIsFloat<T>, FloatProd<T>, Exact<T, row::Prod<T>>>;
template <class T>
using Max = Exact<T, row::Max<T>>;
template <class T>
using Min = Exact<T, row::Min<T>>;
template <class T, class Position>
using ArgMax = Exact<T, row::ArgMax<T, Position>>;
template <class T, class Position>
using ArgMin = Exact<T, row::ArgMin<T, Position>>;

}  // namespace sce::scan

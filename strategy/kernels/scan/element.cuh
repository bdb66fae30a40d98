// What both forms of the scan do with one element.
#pragma once

#include "strategy/kernels/scan/operators.cuh"

namespace sce::scan {

template <class Config>
struct Elements {
  using Operator = typename Config::Operator;
  using Element = typename Operator::Element;
  using Value = typename Operator::Value;
  using Span = typename Operator::Span;
  using Carry = typename Operator::Carry;
  using ValueState = typename Value::State;
  using SpanState = typename Span::State;
  using CarryState = typename Carry::State;
  using Position = typename Config::Position;
  using Result = typename Config::Result;

  static SCE_DEVICE ValueState lift(Element element, Position position) {
    using Sample = row::Sample<typename Value::Value, Position, 1>;
    return Value::of(Sample{{element}, {position}, {true}});
  }
  static SCE_DEVICE Result result(const ValueState& state) {
    return static_cast<Result>(Value::result(state));
  }
  static SCE_DEVICE CarryState extend(const CarryState& carry, const ValueState& value) {
    return Carry::merge(carry, Carry::raise(Span::raise(value)));
  }
  static SCE_DEVICE ValueState lower(const CarryState& carry) {
    return Span::lower(Carry::lower(carry));
  }
};

}  // namespace sce::scan

#include "strategy/kernels/matmul/quantized_weights.h"

#include <bit>
#include <cmath>

#include "strategy/ir/rounding.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {
namespace {

// Some bits of an integer in memory.
struct BitField {
  Expr load;
  int first;
  int bits;
  bool is_signed;
};

bool IsSigned(DType type) { return type != DType::kU8 && type != DType::kBool; }

std::optional<BitField> FieldOf(const Expr& value) {
  if (IsFloat(value->type) || value->type == DType::kBool) return std::nullopt;
  if (value->op == Op::kLoad)
    return BitField{value, 0, 8 * SizeOf(value->type), IsSigned(value->type)};
  const bool shifts = value->op == Op::kCall && value->name == "shift_right";
  if (!shifts && value->op != Op::kCast && value->op != Op::kAnd) return std::nullopt;
  std::optional<BitField> field = FieldOf(value->args[0]);
  if (!field) return std::nullopt;
  if (value->op == Op::kCast) {
    const int room = 8 * SizeOf(value->type) - (IsSigned(value->type) && !field->is_signed ? 1 : 0);
    const bool kept = field->bits <= room && (IsSigned(value->type) || !field->is_signed);
    return kept ? field : std::nullopt;
  }
  const int64_t number = value->args[1]->integer;
  if (value->args[1]->op != Op::kConst || number < 0) return std::nullopt;
  if (shifts) {
    if (number >= field->bits) return std::nullopt;
    field->first += static_cast<int>(number);
    field->bits -= static_cast<int>(number);
    return field;
  }
  const int bits = std::countr_one<uint64_t>(number);
  if (number >> bits != 0 || bits == 0 || (bits > field->bits && field->is_signed))
    return std::nullopt;
  return BitField{field->load, field->first, std::min(bits, field->bits), false};
}

// One weight of a run.
struct Weight {
  BitField field;
  Expr zero, scale, shift;
};

class WeightMatcher {
 public:
  WeightMatcher(const ScheduleContext& context, DType type, int source)
      : context_(context), type_(type), source_(source) {}

  std::optional<Weight> Match(Expr value) const {
    Weight weight;
    weight.shift = Peel(Op::kAdd, value);
    weight.scale = Peel(Op::kMul, value);
    weight.zero = Peel(Op::kSub, value);
    if (value->op != Op::kCast) return std::nullopt;
    value = value->args[0];
    // The difference must not wrap round.
    if (!weight.zero && SizeOf(value->type) > 1) weight.zero = Peel(Op::kSub, value);
    const std::optional<BitField> field = FieldOf(value);
    if (!field || field->load->id != source_) return std::nullopt;
    weight.field = *field;
    return weight;
  }

 private:
  // If `value` is `op` of something and an exact number, leaves the first and gives the second.
  Expr Peel(Op op, Expr& value) const {
    value = WithoutRounding(value, type_);
    if (value->op != op) return nullptr;
    for (const int side : {1, 0}) {
      const Expr other = value->args[side];
      if ((side == 0 && op == Op::kSub) || !IsExact(other)) continue;
      value = WithoutRounding(Expr(value->args[1 - side]), type_);
      return Cast(other, DType::kF32);
    }
    return nullptr;
  }

  bool IsExact(const Expr& value) const {
    constexpr double kLargestWhole = 256;
    for (const Expr& load : Collect(value, Op::kLoad)) {
      if (load->id == source_) return false;
    }
    if (value->op == Op::kConst) {
      const double number =
          IsFloat(value->type) ? value->real : static_cast<double>(value->integer);
      return std::abs(number) <= kLargestWhole && number == std::trunc(number);
    }
    if (!IsFloat(value->type)) return FieldOf(value) && FieldOf(value)->bits <= 8;
    if (value->op == Op::kLoad) return context_.buffers[value->id].type == type_;
    return RoundingOf(value) == type_ || (value->op == Op::kCast && IsExact(value->args[0]));
  }

  const ScheduleContext& context_;
  DType type_;
  int source_;
};

bool Same(const Expr& a, const Expr& b) { return a && b ? Equal(a, b) : a == b; }

}  // namespace

std::optional<QuantizedRun> MatchQuantized(const ScheduleContext& context, DType operand_type,
                                           const MatmulOperand& operand, int64_t weights,
                                           int64_t stored) {
  const WeightMatcher matcher(context, operand_type, operand.source->id);
  QuantizedRun run;
  for (int64_t lane = 0; lane < weights; ++lane) {
    const Expr at[] = {Var(0, operand.extents[0]), Var(1, operand.extents[1]),
                       Var(2, operand.extents[2] / weights) * weights + lane};
    const std::optional<Weight> weight = matcher.Match(SubstituteVars(operand.value, at));
    if (!weight) return std::nullopt;
    const auto& [load, first, bits, is_signed] = weight->field;
    if (lane == 0) run = {bits, {}, 0, weight->zero, weight->scale, weight->shift};
    if (!Equal(load, SubstituteVars(operand.source, at)) || first % 8 + bits > 8 ||
        (is_signed ? bits != 8 : bits > 6) || bits != run.bits || !Same(weight->zero, run.zero) ||
        !Same(weight->scale, run.scale) || !Same(weight->shift, run.shift)) {
      return std::nullopt;
    }
    const int64_t element = lane * stored / weights;
    run.first_bit.push_back(static_cast<int32_t>(element * 8 * SizeOf(load->type) + first));
  }
  constexpr double kLargestMerged = 64;
  if (run.zero && run.zero->op == Op::kConst && run.bits < 8 &&
      std::abs(run.zero->real) <= kLargestMerged) {
    run.whole_zero = static_cast<int64_t>(std::exchange(run.zero, nullptr)->real);
  }
  return run;
}

}  // namespace sce::tensor

#include "strategy/kernels/matmul/operand_maps.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/expr_internal.h"
#include "strategy/kernels/matmul/index_arithmetic.h"

namespace sce::tensor {

namespace {

bool IsOfBatch(const Expr& value) { return !UsesVar(value, 1) && !UsesVar(value, 2); }

// A load's offset as index * stride + within, where only the index depends on the batch or on data.
struct Pick {
  Expr index;
  int64_t stride;
  Expr within;
  Extent count;  // Of the index's values.
};

std::optional<Pick> PickOf(const Expr& load) {
  if (load->op != Op::kLoad) return std::nullopt;
  auto terms = expr_internal::AffineOf(load->args[0]).terms;
  std::erase_if(terms, [](const auto& term) { return !term.atom->uses_data; });
  if (terms.size() != 1) return std::nullopt;
  const auto& [index, stride] = terms[0];
  const Expr within = load->args[0] - index * stride;
  const Interval range = BoundsOf(index);
  if (!IsOfBatch(index) || UsesVar(within, 0) || stride.varies() || stride <= 0 || range.min < 0 ||
      range.max >= INT32_MAX / 2) {
    return std::nullopt;
  }
  return Pick{index, stride, within, index->most + 1};
}

}  // namespace

std::optional<MappedProduct> WithWeightsPicked(const ContractRegion& product) {
  const Expr& b = product.b;
  const bool selects = b->op == Op::kSelect && Equal(b->args[2], FloatConst(0));
  const Expr load = selects ? b->args[1] : b;
  const Expr present = selects ? b->args[0] : IntConst(1, DType::kBool);
  const std::optional<Pick> weights = PickOf(load);
  if (!weights || SizeOf(product.operand_type) != 2 || !IsOfBatch(present) || product.batch == 1)
    return std::nullopt;
  MappedProduct mapped{product, {.picked = PickedWeights{weights->index, present, weights->count}}};
  mapped.product.b =
      Load(load->id, load->type, weights->within + Var(0, product.batch) * weights->stride);
  const std::optional<Pick> rows = PickOf(product.a);
  if (rows && StrideAlong(rows->within, 1) == rows->stride && StrideAlong(rows->within, 2) == 1) {
    mapped.maps.rows = PickedRows{rows->index, rows->count - 1 + product.m};
    mapped.product.a = Load(product.a->id, product.a->type, rows->within);
  }
  return mapped;
}

std::optional<MappedProduct> WithScalesApart(const ContractRegion& product) {
  constexpr int64_t kPanelColumns = 64;
  const auto is_scaled = [](const Expr& value) {
    return value->op == Op::kMul && value->args[0]->op == Op::kLoad;
  };
  const auto is_constant = [](const Expr& scale, int var, int64_t run) {
    return scale->op == Op::kLoad && IsConstantInRuns(scale->args[0], var, run);
  };
  if (!IsFloat8(product.operand_type) || !is_scaled(product.a) || !is_scaled(product.b))
    return std::nullopt;
  const BlockScales scales = {product.a->args[1], product.b->args[1]};
  if (!is_constant(scales.a, 2, kScaleBlock) || !is_constant(scales.b, 2, kScaleBlock) ||
      !is_constant(scales.b, 1, kPanelColumns)) {
    return std::nullopt;
  }
  MappedProduct mapped{product, {.scales = scales}};
  mapped.product.a = product.a->args[0];
  mapped.product.b = product.b->args[0];
  return mapped;
}

}  // namespace sce::tensor

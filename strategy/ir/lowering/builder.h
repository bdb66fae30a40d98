// The tensor operations that the ATen table is written in. Each appends stages to a pipeline.
#pragma once

#include <functional>
#include <vector>

#include "strategy/ir/lowering/stage.h"

namespace sce::lowering {

struct Tensor {
  int stage = -1;
  Shape shape;
  DType type = DType::kF32;

  int rank() const { return static_cast<int>(shape.size()); }
  // The element at `at`, in its ComputeType. Broadcasts: leading coordinates may be left over,
  // and one for a dimension of size 1 is ignored.
  Scalar operator()(const Coords& at) const;
};

using Element = std::function<Scalar(const Coords& at)>;
using Term = std::function<Scalar(const Coords& row, const Coords& within)>;

// The value of a reduction over nothing.
Scalar IdentityOf(ReduceOp op, DType type);

class Builder {
 public:
  // `pipeline` must outlive this. The new stages are marked as coming from `operation`.
  Builder(Pipeline& pipeline, int operation) : pipeline_(&pipeline), operation_(operation) {}

  Tensor Add(Stage stage);
  Tensor TensorOf(int stage) const;

  Tensor View(const Shape& shape, DType type, const Element& element);
  Tensor Map(const Shape& shape, DType type, const Element& element);
  Tensor Fill(const Shape& shape, DType type, const Scalar& value);
  // A conversion to a 16-bit float that the program does not ask for, and that may stay wider.
  Tensor Convert(const Tensor& x, DType type);
  // The values that a tensor of `type` would hold in memory.
  Tensor Round(const Tensor& x, DType type);
  // A conversion that the program asks for.
  Tensor CastTo(const Tensor& x, DType type) { return x.type == type ? x : Round(x, type); }
  Tensor Reshape(const Tensor& x, const Shape& shape);
  // Dimension i of the result is dimension order[i] of `x`.
  Tensor Permute(const Tensor& x, const Integers& order);
  Tensor Concatenate(std::vector<Tensor> parts, int dim, DType type);

  // The result has the shape `outer` and the terms' type, or int64 for a position.
  Tensor Reduce(ReduceOp op, const Shape& outer, const Shape& reduced, const Term& term);
  // The sum of `term` by reorder_sums.h, if the pipeline allows that and it applies.
  std::optional<Tensor> ReorderedSum(const Shape& outer, const Shape& reduced, const Scalar& term);
  // Reduces the tensor that `element` defines over `dims`, which stay with size 1.
  Tensor ReduceDims(ReduceOp op, const Shape& shape, const Integers& dims, const Element& element);
  Tensor Scan(ReduceOp op, const Shape& shape, int dim, DType type, const Element& element);
  // (batch, m, k) times (batch, k, n). With `any_rows`, 16-bit operands make a contraction however
  // few their rows are, and not a sum for each.
  Tensor MatMul(const Tensor& a, const Tensor& b, DType type, bool any_rows = false);
  // For each point of `extents`, combines `value` into element `place` of a zeroed tensor. Both
  // are over those points. The result is float32, or with kMax, int32 keys.
  Tensor Scatter(Combiner combiner, const Shape& shape, const Shape& extents, const Coords& place,
                 const Scalar& value);
  Tensor Anchor(Region region, const Shape& shape, DType type);

 private:
  Tensor Define(StageKind kind, const Shape& shape, DType type, const Element& element);
  // Whether it only repeats one matrix along its first dimension.
  bool RepeatsOneMatrix(const Tensor& x) const;
  Tensor PutSideBySide(const std::vector<Tensor>& parts, int dim, DType type);
  std::optional<Tensor> ShiftScan(const Tensor& head, const Tensor& tail, int dim);

  Pipeline* pipeline_;
  int operation_;
};

}  // namespace sce::lowering

// One operation of a graph as a rule of the ATen table sees it: its arguments, by the names in the
// operator's schema, and a builder for its results.
#pragma once

#include <exception>
#include <string_view>
#include <vector>

#include "strategy/ir/lowering/builder.h"

namespace sce::lowering {

// A rule throws this for a form that it cannot lower. PyTorch then runs the operator.
class Unsupported : public std::exception {};

// The accessors throw Unsupported if the argument is missing or of another kind.
class Site : public Builder {
 public:
  Site(const Graph& graph, int operation, Pipeline& pipeline);

  // Whether the schema has the argument and it is not None.
  bool Has(std::string_view name) const;
  const Argument& Get(std::string_view name) const;
  bool IsTensor(std::string_view name) const;

  Tensor TensorArg(std::string_view name = "self") const;
  Tensor TensorArg(const Argument& argument) const;
  const TensorType& LayoutOf(std::string_view name) const;
  // A tensor's element at `at`, broadcast, or a number. Empty for None.
  Scalar ValueAt(std::string_view name, const Coords& at) const;
  // The same, cast to `type`.
  Scalar ValueAs(std::string_view name, const Coords& at, DType type) const;
  static Scalar Number(const Argument& argument);

  Extent Size(std::string_view name) const;
  Extent SizeOr(std::string_view name, Extent otherwise) const;
  int64_t Int(std::string_view name) const;
  int64_t IntOr(std::string_view name, int64_t otherwise) const;
  bool Flag(std::string_view name) const { return IntOr(name, 0) != 0; }
  double RealOr(std::string_view name, double otherwise) const;
  // A single number is repeated `count` times. Empty for None.
  Shape Sizes(std::string_view name, size_t count = 1) const;
  Integers Ints(std::string_view name, size_t count = 1) const;
  // Counted from the front, whether given from the front or the back.
  int Dim(std::string_view name, int rank) const;
  // None or an empty list means every dimension.
  Integers Dims(std::string_view name, int rank) const;

  const Graph& graph() const { return *graph_; }
  const Operation& operation() const { return *operation_; }

  size_t result_count() const { return operation_->results.size(); }
  const Shape& shape(size_t result = 0) const;
  DType type(size_t result = 0) const;

  // A stage of the first result's shape and type.
  Tensor ViewResult(const Element& element) { return View(shape(), type(), element); }
  Tensor MapResult(const Element& element) { return Map(shape(), type(), element); }

 private:
  const Argument* Find(std::string_view name) const;

  const Graph* graph_;
  const Operation* operation_;
  const std::vector<int>* stage_of_tensor_;
};

// Reads at indices that come from a tensor. One out of range is an error, as in PyTorch.
class Lookup {
 public:
  enum class Negative : uint8_t { kIsError, kWraps };

  explicit Lookup(Negative negative = Negative::kIsError) : negative_(negative) {}

  // The coordinate for `index`. It is always in range, so a kernel may load before it checks.
  Scalar At(const Scalar& index, Extent extent);
  // Whether every index so far was in range.
  const Scalar& in_range() const { return in_range_; }
  Scalar Checked(const Scalar& value) const { return CheckIndex(in_range_.expr(), value.expr()); }

 private:
  Negative negative_;
  Scalar in_range_ = IntConst(1, DType::kBool);
};

}  // namespace sce::lowering

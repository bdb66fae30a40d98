#include "strategy/ir/aten/site.h"

#include <algorithm>

#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace {

int64_t WrapDim(int64_t dim, int rank) { return dim < 0 ? dim + std::max(rank, 1) : dim; }

}  // namespace

Site::Site(const Graph& graph, int operation, Pipeline& pipeline)
    : Builder(pipeline, operation),
      graph_(&graph),
      operation_(&graph.operations[operation]),
      stage_of_tensor_(&pipeline.stage_of_tensor) {}

const Argument* Site::Find(std::string_view name) const {
  for (const auto& [its_name, argument] : operation_->arguments) {
    if (its_name == name && argument.kind != Argument::Kind::kNone) return &argument;
  }
  return nullptr;
}

bool Site::Has(std::string_view name) const { return Find(name) != nullptr; }

const Argument& Site::Get(std::string_view name) const {
  const Argument* argument = Find(name);
  if (argument == nullptr) throw Unsupported();
  return *argument;
}

bool Site::IsTensor(std::string_view name) const {
  return Has(name) && Get(name).kind == Argument::Kind::kTensor;
}

Tensor Site::TensorArg(std::string_view name) const { return TensorArg(Get(name)); }

Tensor Site::TensorArg(const Argument& argument) const {
  if (argument.kind != Argument::Kind::kTensor) throw Unsupported();
  return TensorOf((*stage_of_tensor_)[argument.integer]);
}

const TensorType& Site::LayoutOf(std::string_view name) const {
  if (!IsTensor(name)) throw Unsupported();
  return graph_->tensors[Get(name).integer];
}

Scalar Site::ValueAt(std::string_view name, const Coords& at) const {
  if (!Has(name)) return {};
  return IsTensor(name) ? TensorArg(name)(at) : Number(Get(name));
}

Scalar Site::ValueAs(std::string_view name, const Coords& at, DType type) const {
  Scalar value = ValueAt(name, at);
  if (value.empty() || (IsTensor(name) && LayoutOf(name).type == type)) return value;
  return RoundToType(value.expr(), type);
}

Scalar Site::Number(const Argument& argument) {
  if (argument.formula) return Scalar::Literal(argument.formula);
  if (argument.kind == Argument::Kind::kFloat) return argument.real;
  if (argument.kind != Argument::Kind::kInt && argument.kind != Argument::Kind::kBool) {
    throw Unsupported();
  }
  return argument.integer;
}

int64_t Site::Int(std::string_view name) const { return Size(name); }

Extent Site::SizeOr(std::string_view name, Extent otherwise) const {
  return Has(name) ? Size(name) : otherwise;
}

Extent Site::Size(std::string_view name) const {
  const Argument& argument = Get(name);
  if (argument.kind != Argument::Kind::kInt && argument.kind != Argument::Kind::kBool) {
    throw Unsupported();
  }
  return argument.integer;
}

int64_t Site::IntOr(std::string_view name, int64_t otherwise) const {
  return Has(name) ? Int(name) : otherwise;
}

double Site::RealOr(std::string_view name, double otherwise) const {
  if (!Has(name)) return otherwise;
  const Expr number = Number(Get(name)).As(DType::kF64).expr();
  if (number->op != Op::kConst) throw Unsupported();
  return number->real;
}

Integers Site::Ints(std::string_view name, size_t count) const {
  const Shape sizes = Sizes(name, count);
  return {sizes.begin(), sizes.end()};
}

Shape Site::Sizes(std::string_view name, size_t count) const {
  if (!Has(name)) return {};
  Shape values;
  if (Get(name).kind != Argument::Kind::kList) values.push_back(Size(name));
  for (const Argument& item : Get(name).items) {
    if (item.kind != Argument::Kind::kInt) throw Unsupported();
    values.push_back(item.integer);
  }
  if (values.size() == 1) values.resize(count, values[0]);
  return values;
}

int Site::Dim(std::string_view name, int rank) const {
  return static_cast<int>(WrapDim(Int(name), rank));
}

Integers Site::Dims(std::string_view name, int rank) const {
  Integers dims = rank == 0 ? Integers() : Ints(name);
  for (int64_t& dim : dims) dim = WrapDim(dim, rank);
  if (dims.empty()) {
    for (int dim = 0; dim < rank; ++dim) dims.push_back(dim);
  }
  return dims;
}

const Shape& Site::shape(size_t result) const {
  return graph_->tensors.at(operation_->results.at(result)).shape;
}

DType Site::type(size_t result) const {
  return graph_->tensors.at(operation_->results.at(result)).type;
}

Scalar Lookup::At(const Scalar& index, Extent extent) {
  if (extent == 0) throw Unsupported();
  const bool wraps = negative_ == Negative::kWraps;
  const Scalar wide = index.As(DType::kI64);
  const Scalar given = wide.As(DType::kIndex);
  in_range_ = in_range_ & ((wraps ? -extent : Extent()) <= given) & (given < extent);
  return Clamp(wraps ? Where(wide < 0, wide + extent, wide).As(DType::kIndex) : given, 0,
               extent - 1);
}

}  // namespace sce::lowering

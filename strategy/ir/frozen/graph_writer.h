// Appends operations to a graph that is being rewritten.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "strategy/ir/graph.h"
#include "strategy/ir/lowering/scalar.h"

namespace sce::frozen {

using Arguments = std::vector<std::pair<std::string, Argument>>;

inline Argument TensorArgument(int tensor) {
  return {.kind = Argument::Kind::kTensor, .integer = tensor};
}
inline Argument IntArgument(int64_t value) {
  return {.kind = Argument::Kind::kInt, .integer = value};
}
inline TensorType Dense(DType type, const Shape& shape) {
  return {type, shape, lowering::DenseStrides(shape)};
}

// Returns the new tensor.
inline int Append(Graph& graph, std::string op, Arguments arguments, TensorType result) {
  graph.tensors.push_back(std::move(result));
  const int tensor = static_cast<int>(graph.tensors.size()) - 1;
  graph.operations.push_back({std::move(op), std::move(arguments), {tensor}});
  return tensor;
}

// The tensor that the operation takes under this name, or -1.
inline int TensorNamed(const Operation& operation, std::string_view name) {
  for (const auto& [its_name, argument] : operation.arguments) {
    if (its_name == name && argument.kind == Argument::Kind::kTensor) {
      return static_cast<int>(argument.integer);
    }
  }
  return -1;
}

// Whether its alpha and beta, if it has any, are one.
inline bool IsUnscaled(const Operation& operation) {
  for (const auto& [name, argument] : operation.arguments) {
    if ((name == "alpha" || name == "beta") && argument.integer != 1) return false;
  }
  return true;
}

}  // namespace sce::frozen

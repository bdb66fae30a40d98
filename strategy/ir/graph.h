// A problem's exported graph: functional ATen operators over tensors of fixed rank.
// docs/problems.md describes the JSON that it is read from. Immutable once read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "strategy/ir/dtype.h"
#include "strategy/ir/expr.h"

namespace sce {

// Element (i0, i1, ...) lies at offset + i0 * strides[0] + ..., in elements from the storage's
// start.
struct TensorType {
  DType type = DType::kF32;
  Shape shape;
  Shape strides;
  Extent offset;

  Extent Elements() const;
  // Elements from the storage's start through the last one addressed.
  Extent StorageElements() const;

  bool operator==(const TensorType&) const = default;
};

// The strides of dimensions of size one do not count.
bool IsRowMajor(const TensorType& layout);

struct Argument {
  // kEnum is a dtype, device, layout or memory format: `text` is its name, such as "float32".
  enum class Kind : uint8_t { kNone, kBool, kInt, kFloat, kString, kEnum, kTensor, kList };
  Kind kind = Kind::kNone;
  Extent integer;  // A bool's or an int's value; a tensor's index in Graph::tensors.
  double real = 0;
  std::string text;
  std::vector<Argument> items;
  Expr formula;  // In the place of `real`, for a float that depends on symbols.
};

struct Operation {
  std::string op;  // With its overload, such as "aten.add.Tensor".
  // Every argument of the operator's schema, in order and by name, with defaults filled in.
  std::vector<std::pair<std::string, Argument>> arguments;
  std::vector<int> results;  // Indices in Graph::tensors; -1 for a result that is no tensor.
  int line = 0;              // In the problem's file; zero if that is not known.
};

enum class InputKind : uint8_t { kUser, kParameter, kBuffer, kConstant };

struct GraphInput {
  std::string name;
  InputKind kind;
  int tensor;
  std::string distribution;  // How get_inputs() draws a user input, as nested ATen calls.
  bool frozen = false;       // It has the same values in every call.
};

struct GraphOutput {
  int tensor;
  int updates = -1;  // The input whose new value this is, or -1 for a result of forward().
};

// The sizes that a graph takes at run time.
struct SizeRanges {
  // Values at which its kernels must be checked.
  struct Sample {
    std::vector<int64_t> values;
    std::string json;  // The same by name, as a problem's spec takes them.
  };

  std::vector<Symbol> symbols;
  Shape sizes;                        // For each symbol.
  int64_t most_product = kUnbounded;  // Of those that are not real.
  Shape positive;                     // Each must be at least one, which the ranges do not promise.
  std::vector<Sample> samples;        // The ends of the ranges, and ragged sizes within them.

  // Over size0, size1 and so on: conditions that all hold where the graph does.
  std::vector<std::string> Conditions() const;
};

struct Graph {
  SizeRanges ranges;  // Without symbols if every size is a constant.
  std::vector<TensorType> tensors;
  // The tensors among forward()'s arguments, then parameters, module buffers, and tensors that are
  // plain attributes of modules. Python scalars are baked into the operations. Input i is buffer i
  // of the Program, which starts where the tensor's storage starts and has its strides and offset.
  std::vector<GraphInput> inputs;
  std::vector<Operation> operations;  // Each follows those whose results it uses.
  // The tensors that forward() returns, then the new values of the module state that it changes.
  // Output j is buffer inputs.size() + j, dense and row-major whatever its strides here,
  // unless PartitionOptions::channels_last_results says otherwise.
  std::vector<GraphOutput> outputs;
  // For some tensors, the problem's own call of PyTorch that returns the same elements in the same
  // order.
  std::map<int, std::string> calls;
  bool dropout_disabled = false;  // The model has dropout, which is switched off everywhere.

  bool HasFrozenWeights() const { return std::ranges::any_of(inputs, &GraphInput::frozen); }
};

// Throws InputError if `json` is not a well-formed graph of a known format.
Graph ParseGraph(std::string_view json);

// Whether forward() returns it, and it is dense, of 16 bits, and has its channels last.
bool IsChannelsLastResult(const Graph& graph, const GraphOutput& output);

// The tensors among an operation's arguments, in order.
std::vector<int> OperandsOf(const Operation& operation);

// "add" for "aten.add.Tensor". Other namespaces stay: "sce.constant". Points into `operation`.
std::string_view BaseNameOf(const Operation& operation);

// The first difference between two graphs in words, or "" if they compute the same from the same
// distributions. The inputs' names do not count.
std::string FirstDifference(const Graph& a, const Graph& b);

// One of matmul, conv, attention, activation, norm, pool, reduce, scan, loss and fused.
std::string_view FamilyOf(const Graph& graph);

}  // namespace sce

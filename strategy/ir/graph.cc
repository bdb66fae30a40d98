#include "strategy/ir/graph.h"

#include <fmt/core.h>

#include <bit>
#include <set>

namespace sce {
namespace {

void AppendOperands(const Argument& argument, std::vector<int>& operands) {
  if (argument.kind == Argument::Kind::kTensor) {
    operands.push_back(static_cast<int>(argument.integer));
  }
  for (const Argument& item : argument.items) AppendOperands(item, operands);
}

// Ignores which tensors they name.
bool SameConstants(const Argument& a, const Argument& b) {
  if (a.kind != b.kind || a.items.size() != b.items.size()) return false;
  if (a.kind == Argument::Kind::kTensor) return true;
  for (size_t i = 0; i < a.items.size(); ++i) {
    if (!SameConstants(a.items[i], b.items[i])) return false;
  }
  return a.integer == b.integer && a.text == b.text && Equal(a.formula, b.formula) &&
         std::bit_cast<uint64_t>(a.real) == std::bit_cast<uint64_t>(b.real);
}

// Result number `place` of `operation`, or input number `place` if that is null.
struct TensorOrigin {
  const Operation* operation = nullptr;
  size_t place = 0;
};

std::vector<TensorOrigin> OriginsOf(const Graph& graph) {
  std::vector<TensorOrigin> origins(graph.tensors.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) origins[graph.inputs[i].tensor] = {nullptr, i};
  for (const Operation& operation : graph.operations) {
    for (size_t i = 0; i < operation.results.size(); ++i) {
      if (operation.results[i] >= 0) origins[operation.results[i]] = {&operation, i};
    }
  }
  return origins;
}

std::string Describe(const TensorOrigin& origin) {
  if (origin.operation == nullptr) return fmt::format("input {}", origin.place);
  return fmt::format("result {} of {}", origin.place, origin.operation->op);
}

std::string InputDifference(const Graph& a, const Graph& b) {
  if (a.inputs.size() != b.inputs.size()) {
    return fmt::format("{} inputs against {}", a.inputs.size(), b.inputs.size());
  }
  for (size_t i = 0; i < a.inputs.size(); ++i) {
    const GraphInput& x = a.inputs[i];
    const GraphInput& y = b.inputs[i];
    if (x.kind != y.kind || a.tensors[x.tensor] != b.tensors[y.tensor]) {
      return fmt::format("input {} ({}) differs in kind, type, shape or strides", i, y.name);
    }
    if (x.distribution != y.distribution) {
      return fmt::format("input {} is drawn as {} against {}", i, x.distribution, y.distribution);
    }
  }
  return "";
}

}  // namespace

Extent TensorType::Elements() const { return Volume(shape); }

Extent TensorType::StorageElements() const {
  if (Elements() == 0) return 0;
  Extent last = offset;
  for (size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
  return last + 1;
}

bool IsRowMajor(const TensorType& layout) {
  Extent stride = 1;
  for (size_t i = layout.shape.size(); i-- > 0; stride *= layout.shape[i]) {
    if (layout.shape[i] != 1 && layout.strides[i] != stride && layout.Elements() != 0) return false;
  }
  return true;
}

std::vector<std::string> SizeRanges::Conditions() const {
  std::vector<std::string> conditions;
  std::string room = std::to_string(most_product);
  for (size_t i = 0; i < symbols.size(); ++i) {
    const Symbol& symbol = symbols[i];
    if (symbol.is_real) continue;
    conditions.push_back(fmt::format("size{} >= {}", i, symbol.least));
    conditions.push_back(fmt::format("size{} <= min_of({}, {})", i, symbol.most, room));
    if (symbol.divisor > 1)
      conditions.push_back(fmt::format("size{} % {} == 0", i, symbol.divisor));
    room = fmt::format("floor_div({}, size{})", room, i);
  }
  for (const Extent extent : positive) conditions.push_back(fmt::format("{} >= 1", extent));
  return conditions;
}

bool IsChannelsLastResult(const Graph& graph, const GraphOutput& output) {
  TensorType layout = graph.tensors[output.tensor];
  if (output.updates >= 0 || !IsFloat(layout.type) || SizeOf(layout.type) != 2 ||
      layout.shape.size() < 4 || IsRowMajor(layout)) {
    return false;
  }
  for (Shape* each : {&layout.shape, &layout.strides})
    std::rotate(each->begin() + 1, each->begin() + 2, each->end());
  return IsRowMajor(layout);
}

std::vector<int> OperandsOf(const Operation& operation) {
  std::vector<int> operands;
  for (const auto& [name, argument] : operation.arguments) AppendOperands(argument, operands);
  return operands;
}

std::string_view BaseNameOf(const Operation& operation) {
  const std::string_view op = operation.op;
  if (!op.starts_with("aten.")) return op.substr(0, op.rfind('.'));
  return op.substr(5, op.rfind('.') - 5);
}

// Walks back from the outputs, so the order of independent operations does not count.
std::string FirstDifference(const Graph& a, const Graph& b) {
  if (std::string difference = InputDifference(a, b); !difference.empty()) return difference;
  if (a.outputs.size() != b.outputs.size()) {
    return fmt::format("{} outputs against {}", a.outputs.size(), b.outputs.size());
  }
  if (a.dropout_disabled != b.dropout_disabled) return "only one has dropout";
  std::vector<std::pair<int, int>> pending;
  for (size_t i = 0; i < a.outputs.size(); ++i) {
    if (a.outputs[i].updates != b.outputs[i].updates) {
      return fmt::format("output {} updates different state", i);
    }
    pending.emplace_back(a.outputs[i].tensor, b.outputs[i].tensor);
  }
  const std::vector<TensorOrigin> origins_a = OriginsOf(a);
  const std::vector<TensorOrigin> origins_b = OriginsOf(b);
  std::set<std::pair<int, int>> seen;
  while (!pending.empty()) {
    const auto [in_a, in_b] = pending.back();
    pending.pop_back();
    if (!seen.emplace(in_a, in_b).second) continue;
    const TensorOrigin& x = origins_a[in_a];
    const TensorOrigin& y = origins_b[in_b];
    if (Describe(x) != Describe(y)) return fmt::format("{} against {}", Describe(x), Describe(y));
    if (x.operation == nullptr) continue;
    const auto& arguments_a = x.operation->arguments;
    const auto& arguments_b = y.operation->arguments;
    if (arguments_a.size() != arguments_b.size()) return x.operation->op + " differs in its schema";
    for (size_t i = 0; i < arguments_a.size(); ++i) {
      if (!SameConstants(arguments_a[i].second, arguments_b[i].second)) {
        return fmt::format("{} differs in `{}`", x.operation->op, arguments_a[i].first);
      }
    }
    const std::vector<int> operands_a = OperandsOf(*x.operation);
    const std::vector<int> operands_b = OperandsOf(*y.operation);
    for (size_t i = 0; i < operands_a.size(); ++i) {
      pending.emplace_back(operands_a[i], operands_b[i]);
    }
  }
  return "";
}

}  // namespace sce

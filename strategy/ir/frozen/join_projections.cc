#include <algorithm>
#include <map>
#include <utility>

#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/frozen/freeze.h"
#include "strategy/ir/frozen/graph_writer.h"

namespace sce {
namespace frozen {
namespace {

// result = rows . weights + bias, where the last two are constant, and the bias may be -1.
struct Projection {
  int rows;
  int weights;
  int bias;
  int result;
  int line;
};

std::optional<Projection> AsProjection(const Graph& graph, const Operation& operation,
                                       const std::vector<bool>& constant) {
  const bool adds = operation.op == "aten.addmm.default";
  if ((!adds && operation.op != "aten.mm.default") || !IsUnscaled(operation)) return std::nullopt;
  const Projection found{TensorNamed(operation, adds ? "mat1" : "self"),
                         TensorNamed(operation, "mat2"), adds ? TensorNamed(operation, "self") : -1,
                         operation.results[0], operation.line};
  const Shape columns = {graph.tensors[found.result].shape[1]};
  if (constant[found.rows] || !constant[found.weights] ||
      (adds && (!constant[found.bias] || graph.tensors[found.bias].shape != columns))) {
    return std::nullopt;
  }
  return found;
}

// Each linear layer flattens its input anew, so the rows are known by what they are a reshape of.
std::vector<std::vector<Projection>> SiblingProjections(const Graph& graph,
                                                        const std::vector<bool>& constant) {
  std::map<int, int> source;
  const auto source_of = [&](int tensor) {
    return source.contains(tensor) ? source[tensor] : tensor;
  };
  std::map<std::pair<int, int64_t>, std::vector<Projection>> by_rows;
  for (const Operation& operation : graph.operations) {
    if (operation.op == "aten.view.default" || operation.op == "aten._unsafe_view.default") {
      source[operation.results[0]] = source_of(TensorNamed(operation, "self"));
    } else if (const std::optional<Projection> found = AsProjection(graph, operation, constant)) {
      by_rows[{source_of(found->rows), graph.tensors[found->rows].shape[1]}].push_back(*found);
    }
  }
  std::vector<std::vector<Projection>> families;
  for (auto& [rows, siblings] : by_rows) {
    if (siblings.size() > 1) families.push_back(std::move(siblings));
  }
  return families;
}

int Transposed(Graph& graph, int matrix) {
  TensorType layout = graph.tensors[matrix];
  std::ranges::reverse(layout.shape);
  std::ranges::reverse(layout.strides);
  return Append(graph, "aten.t.default", {{"self", TensorArgument(matrix)}}, layout);
}

void AppendJoined(const std::vector<Projection>& siblings, Graph& graph) {
  const TensorType rows = graph.tensors[siblings[0].rows];
  const auto columns_of = [&](const Projection& each) {
    return graph.tensors[each.result].shape[1];
  };
  Argument weights{.kind = Argument::Kind::kList};
  Argument biases = weights;
  int64_t columns = 0;
  for (const Projection& each : siblings) {
    weights.items.push_back(TensorArgument(Transposed(graph, each.weights)));
    const TensorType bias = Dense(rows.type, {columns_of(each)});
    biases.items.push_back(
        TensorArgument(each.bias >= 0 ? each.bias : Append(graph, "aten.zeros.default", {}, bias)));
    columns += columns_of(each);
  }
  const auto joined = [&](const Argument& parts, const Shape& shape) {
    return Append(graph, "aten.cat.default", {{"tensors", parts}, {"dim", IntArgument(0)}},
                  Dense(rows.type, shape));
  };
  const bool adds = std::ranges::max(siblings, {}, &Projection::bias).bias >= 0;
  Arguments arguments = {
      {adds ? "mat1" : "self", TensorArgument(siblings[0].rows)},
      {"mat2", TensorArgument(Transposed(graph, joined(weights, {columns, rows.shape[1]})))}};
  if (adds) {
    arguments.insert(arguments.begin(), {"self", TensorArgument(joined(biases, {columns}))});
    arguments.insert(arguments.end(), {{"beta", IntArgument(1)}, {"alpha", IntArgument(1)}});
  }
  TensorType part = Dense(rows.type, {rows.shape[0], columns});
  const int product =
      Append(graph, adds ? "aten.addmm.default" : "aten.mm.default", arguments, part);
  graph.operations.back().line = siblings[0].line;
  for (const Projection& each : siblings) {
    part.shape[1] = columns_of(each);
    const int slice = Append(graph, "aten.slice.Tensor",
                             {{"self", TensorArgument(product)},
                              {"dim", IntArgument(1)},
                              {"start", IntArgument(part.offset)},
                              {"end", IntArgument(part.offset + part.shape[1])},
                              {"step", IntArgument(1)}},
                             part);
    // The views that follow were traced on a dense result.
    graph.operations.push_back(
        {"aten.clone.default", {{"self", TensorArgument(slice)}}, {each.result}});
    part.offset += part.shape[1];
  }
}

}  // namespace
}  // namespace frozen

std::optional<Graph> WithProjectionsJoined(const Graph& graph) {
  const std::vector<bool> constant = ConstantTensors(graph);
  const auto families = frozen::SiblingProjections(graph, constant);
  if (families.empty()) return std::nullopt;
  std::map<int, const std::vector<frozen::Projection>*> family_of;
  for (const auto& siblings : families) {
    for (const frozen::Projection& each : siblings) family_of[each.result] = &siblings;
  }
  Graph joined = graph;
  std::vector<Operation> operations = std::exchange(joined.operations, {});
  // The first of a family needs the weights of the last.
  std::stable_partition(operations.begin(), operations.end(), [&](const Operation& operation) {
    return std::ranges::all_of(OperandsOf(operation), [&](int tensor) { return constant[tensor]; });
  });
  for (Operation& operation : operations) {
    const auto family = family_of.find(operation.results.empty() ? -1 : operation.results[0]);
    if (family == family_of.end()) {
      joined.operations.push_back(std::move(operation));
    } else if (family->first == family->second->front().result) {
      frozen::AppendJoined(*family->second, joined);
    }
  }
  return joined;
}

}  // namespace sce

#include "strategy/ir/frozen/freeze.h"

#include <algorithm>
#include <map>
#include <utility>

#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/frozen/graph_writer.h"

namespace sce {
namespace frozen {
namespace {

// base * scale + shift, where the last two are constant tensors, or -1.
struct Affine {
  int base;
  int scale = -1;
  int shift = -1;
};

// Only a contraction's results are folded: they have been rounded relative to their own size, so a
// mean that cancels later loses little more.
bool Contracts(const Operation& operation) {
  const std::string_view name = BaseNameOf(operation);
  return name == "convolution" || name == "mm" || name == "addmm";
}

Shape BroadcastShape(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(),
                 [](Extent one, Extent other) { return one == 1 ? other : one; });
  return a;
}

class AffineFolder {
 public:
  explicit AffineFolder(Graph& graph) : graph_(graph), constant_(ConstantTensors(graph)) {}

  void Run() {
    for (const Operation& operation : std::exchange(graph_.operations, {})) {
      if (Fold(operation)) continue;
      graph_.operations.push_back(operation);
      const int result = operation.results.empty() ? -1 : operation.results[0];
      const bool widens = BaseNameOf(operation) == "_to_copy" &&
                          forms_.contains(TensorNamed(operation, "self")) &&
                          graph_.tensors[result].type == DType::kF32;
      if ((Contracts(operation) || widens) && !constant_[result]) forms_[result] = {result};
    }
  }

 private:
  int Combine(std::string_view name, int a, int b) {
    Arguments arguments = {{"self", TensorArgument(a)}, {"other", TensorArgument(b)}};
    if (name != "mul") arguments.emplace_back("alpha", IntArgument(1));
    return Append(graph_, "aten." + std::string(name) + ".Tensor", arguments,
                  Dense(DType::kF32, BroadcastShape(ShapeOf(a), ShapeOf(b))));
  }

  Shape ShapeOf(int tensor) const { return graph_.tensors[tensor].shape; }

  // A factor along the rows and a term along the columns would make a constant of the full size.
  bool GoesWith(int known, int other) const {
    return known < 0 || Volume(BroadcastShape(ShapeOf(known), ShapeOf(other))) <=
                            std::max(Volume(ShapeOf(known)), Volume(ShapeOf(other)));
  }

  // Returns whether it has appended what stands for the operation.
  bool Fold(const Operation& operation) {
    const std::string_view name = BaseNameOf(operation);
    if (name != "add" && name != "sub" && name != "mul") return false;
    const int self = TensorNamed(operation, "self");
    const int other = TensorNamed(operation, "other");
    const int result = operation.results[0];
    if (!forms_.contains(self) || other < 0 || !constant_[other] || !IsUnscaled(operation) ||
        ShapeOf(result) != ShapeOf(self) || graph_.tensors[self].type != DType::kF32 ||
        graph_.tensors[result].type != DType::kF32 || !IsFloat(graph_.tensors[other].type)) {
      return false;
    }
    Affine form = forms_[self];
    if (!GoesWith(form.scale, other) || !GoesWith(form.shift, other)) return false;
    const int wide = Append(graph_, "aten._to_copy.default", {{"self", TensorArgument(other)}},
                            Dense(DType::kF32, ShapeOf(other)));
    if (name == "mul") form.scale = form.scale < 0 ? wide : Combine(name, form.scale, wide);
    if (form.shift >= 0) {
      form.shift = Combine(name, form.shift, wide);
    } else if (name == "sub") {
      form.shift = Append(graph_, "aten.neg.default", {{"self", TensorArgument(wide)}},
                          Dense(DType::kF32, ShapeOf(wide)));
    } else if (name == "add") {
      form.shift = wide;
    }
    const int scaled = form.scale < 0 ? form.base : Combine("mul", form.base, form.scale);
    if (form.shift >= 0) Combine("add", scaled, form.shift);
    graph_.operations.back().results = {result};
    forms_[result] = form;
    return true;
  }

  Graph& graph_;
  const std::vector<bool> constant_;
  std::map<int, Affine> forms_;
};

}  // namespace
}  // namespace frozen

Graph WithFrozenWeights(Graph graph) {
  for (GraphInput& input : graph.inputs) input.frozen = input.kind != InputKind::kUser;
  for (const GraphOutput& output : graph.outputs) {
    if (output.updates >= 0) graph.inputs[output.updates].frozen = false;
  }
  frozen::AffineFolder(graph).Run();
  return graph;
}

}  // namespace sce

#include "strategy/kernels/window/kernel.h"

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "base/arithmetic.h"
#include "strategy/kernels/window/parameters.cuh"

namespace sce::window {
namespace {

using Extents = std::array<Extent, 4>;

Extents ExtentsOf(const View& view, int64_t WindowAxis::*extent) {
  return {view.planes, view.slices.*extent, view.rows.*extent, view.columns.*extent};
}

Functor FunctorOver(std::string name, const Extents& extents, int width) {
  Functor functor;
  functor.name = std::move(name);
  functor.extents.assign(extents.begin(), extents.end());
  functor.vector_var = 3;
  functor.width = width;
  return functor;
}

std::string ValueType(DType type) {
  switch (type) {
    case DType::kF32:
      return "float";
    case DType::kF64:
      return "double";
    case DType::kU8:
      return "unsigned char";
    case DType::kI8:
      return "signed char";
    case DType::kI16:
      return "short";
    case DType::kI32:
      return "int";
    case DType::kI64:
      return "int64_t";
    default:
      throw std::logic_error("a window over " + std::string(NameOf(type)));
  }
}

// Rewrites expressions over (plane, slice, row, column) to be over one row-major position.
class Flattener {
 public:
  explicit Flattener(const Extents& extents) {
    Extent stride = 1;
    for (int i = 3; i >= 0; --i) {
      strides_[i] = extents[i] != 1 ? stride : Extent();
      stride *= extents[i];
    }
    position_ = Var(0, stride);
    for (int i = 0; i < 4; ++i) {
      coordinates_.push_back(strides_[i] == 0
                                 ? IndexConst(0)
                                 : Binary(Op::kMod,
                                          Binary(Op::kFloorDiv, position_, IndexConst(strides_[i])),
                                          IndexConst(extents[i])));
    }
  }

  Expr operator()(const Expr& expr) const {
    if (!expr) return nullptr;
    return Rewrite(expr, [&](const Expr& node) -> Expr {
      if (node->op == Op::kVar) return coordinates_[node->id];
      if (node->type != DType::kIndex) return nullptr;
      // A dense offset becomes the position itself, so that vectors may cross rows and planes.
      for (int i = 0; i < 4; ++i) {
        if (strides_[i] != 0 && StrideAlong(node, i) != strides_[i]) return nullptr;
      }
      return Binary(Op::kAdd, SubstituteVars(node, std::vector<Expr>(4, IndexConst(0))), position_);
    });
  }

 private:
  Extents strides_{};
  Expr position_;
  std::vector<Expr> coordinates_;
};

void CountOps(const Expr& expr, std::set<const Node*>& seen, double& ops) {
  if (expr->type == DType::kIndex || expr->args.empty() || !seen.insert(expr.get()).second) return;
  if (expr->op != Op::kLoad) ops += expr->op == Op::kCall || expr->op == Op::kDiv ? 10 : 1;
  for (const Expr& arg : expr->args) CountOps(arg, seen, ops);
}

}  // namespace

SegmentShape::SegmentShape(const WindowAxis& axis, int outputs, int width)
    : width(width), lead(RoundUp(axis.padding, width)) {
  length = lead + RoundUp(std::max<int64_t>(ReachOf(axis, outputs) - axis.padding, 1), width);
}

KernelPlan StartKernel(const View& view, const WindowAxis& slices, const Choice& choice,
                       int64_t overshoot) {
  int64_t farthest = 0;
  for (const WindowAxis& axis : {slices, view.rows, view.columns}) {
    farthest = std::max({farthest, axis.input, axis.padding, ReachOf(axis, axis.output)});
  }
  KernelPlan kernel;
  kernel.threads = choice.threads;
  kernel.min_blocks_per_sm = choice.blocks_per_sm;
  kernel.types = {{"Value", ValueType(view.input->type)},
                  {"Coord", farthest + overshoot < INT32_MAX ? "int" : "int64_t"},
                  {"Slices", AxisType(slices)},
                  {"Rows", AxisType(view.rows)},
                  {"Columns", AxisType(view.columns)}};
  AddParameters(kernel, WindowParameters{.kPlanes = view.planes,
                                         .kIsMax = view.is_max,
                                         .kWeighted = view.weight != nullptr,
                                         .kHasPrologue = view.input->op != Op::kLoad,
                                         .kBlockThreads = choice.threads});
  if (view.weight) {
    Functor weight = FunctorOver("weight", ExtentsOf(view, &WindowAxis::kernel), 1);
    weight.results = {Cast(view.weight, view.input->type)};
    kernel.functors.push_back(std::move(weight));
  }

  // Memory is read in sectors, so skipped columns save nothing unless the gaps are wide.
  constexpr double kSectorBytes = 32;
  const auto read = [](const WindowAxis& axis) {
    return static_cast<double>(std::min(axis.input, PositionsRead(axis, axis.output)));
  };
  const double row_bytes = std::min(static_cast<double>(view.columns.input * view.input_bytes),
                                    read(view.columns) * kSectorBytes);
  kernel.work.dram_bytes = static_cast<double>(view.planes) *
                           (read(view.slices) * read(view.rows) * row_bytes +
                            static_cast<double>(view.OutputPlane() * view.output_bytes));
  return kernel;
}

void AddSegment(const SegmentShape& segment, int columns, KernelPlan& kernel) {
  AddParameters(kernel, SegmentParameters{.kTileColumns = columns,
                                          .kReadWidth = segment.width,
                                          .kSegmentLead = segment.lead,
                                          .kSegmentLength = segment.length});
}

void AddInputs(const View& view, int width, KernelPlan& kernel) {
  for (int part = 1; part <= width; part *= 2) {
    Functor input =
        FunctorOver("input" + std::to_string(part), ExtentsOf(view, &WindowAxis::input), part);
    input.results = {view.input};
    kernel.functors.push_back(std::move(input));
  }
}

void AddInputAddress(const View& view, KernelPlan& kernel) {
  Functor offset = FunctorOver("input_offset", ExtentsOf(view, &WindowAxis::input), 1);
  offset.results = {view.input->args[0]};
  kernel.functors.push_back(std::move(offset));
  kernel.bindings.push_back({"requested", view.input->id});
}

void AddOutput(const View& view, int width, bool streaming, KernelPlan& kernel) {
  Functor output = FunctorOver("output", ExtentsOf(view, &WindowAxis::output), width);
  output.inputs = {view.input->type};
  output.stores = view.stores;
  output.streaming = streaming;
  kernel.functors.push_back(std::move(output));
}

void AddOffsetInLine(const View& view, KernelPlan& kernel) {
  Functor offset = FunctorOver("offset_in_line", ExtentsOf(view, &WindowAxis::output), 1);
  offset.results = {
      Cast(Binary(Op::kMod, view.stores.front().offset, IndexConst(kWarp)), DType::kI32)};
  kernel.functors.push_back(std::move(offset));
}

void AddRuns(const View& view, int input_width, int output_width, bool streaming,
             KernelPlan& kernel) {
  Functor input;
  input.name = "input_run";
  input.extents = {view.planes * view.InputPlane()};
  input.width = input_width;
  input.results = {Flattener(ExtentsOf(view, &WindowAxis::input))(view.input)};
  kernel.functors.push_back(std::move(input));

  Functor output;
  output.name = "output_run";
  output.extents = {view.planes * view.OutputPlane()};
  output.width = output_width;
  output.inputs = {view.input->type};
  output.streaming = streaming;
  const Flattener flatten(ExtentsOf(view, &WindowAxis::output));
  for (const Store& store : view.stores) {
    output.stores.push_back(
        {store.buffer, flatten(store.offset), flatten(store.value), flatten(store.guard)});
  }
  kernel.functors.push_back(std::move(output));
}

double PrologueOps(const View& view) {
  std::set<const Node*> seen;
  double ops = 0;
  CountOps(view.input, seen, ops);
  return ops;
}

double EpilogueOps(const View& view) {
  std::set<const Node*> seen;
  double ops = 0;
  for (const Store& store : view.stores) CountOps(store.value, seen, ops);
  return ops;
}

}  // namespace sce::window

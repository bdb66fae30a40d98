#include "strategy/ir/binding.h"

#include <algorithm>

#include "strategy/ir/graph_json.h"
#include "strategy/ir/lowering/stage.h"

namespace sce {
namespace binding {
namespace {

std::vector<Extent*> ExtentsOf(Region& region) {
  std::vector<Extent*> all;
  const auto add = [&](Shape& shape) {
    for (Extent& extent : shape) all.push_back(&extent);
  };
  if (auto* map = std::get_if<MapRegion>(&region)) {
    add(map->extents);
  } else if (auto* row = std::get_if<RowRegion>(&region)) {
    add(row->outer);
    add(row->reduced);
  } else if (auto* scan = std::get_if<ScanRegion>(&region)) {
    all = {&scan->length};
    add(scan->outer);
  } else if (auto* window = std::get_if<WindowRegion>(&region)) {
    all = {&window->batch};
  } else if (auto* product = std::get_if<ContractRegion>(&region)) {
    all = {&product->batch, &product->m, &product->n, &product->k};
    for (Sibling& sibling : product->siblings) all.push_back(&sibling.n);
  } else if (auto* conv = std::get_if<ConvRegion>(&region)) {
    all = {&conv->batch};
  } else if (auto* attention = std::get_if<AttentionRegion>(&region)) {
    all = {&attention->batch, &attention->queries, &attention->keys};
  } else if (auto* gradient = std::get_if<AttentionGradientRegion>(&region)) {
    all = {&gradient->batch, &gradient->queries, &gradient->keys};
  } else if (auto* layer = std::get_if<RecurrenceRegion>(&region)) {
    all = {&layer->steps, &layer->batch};
  } else if (auto* fallback = std::get_if<FallbackRegion>(&region)) {
    add(fallback->formulas);
  }
  return all;
}

void BindArgument(Argument& argument, SymbolValues values) {
  argument.integer = argument.integer.At(values);
  argument.formula = Bind(argument.formula, values);
  for (Argument& item : argument.items) BindArgument(item, values);
}

}  // namespace
}  // namespace binding

bool Varies(const Region& region) {
  Region copy = region;
  return std::ranges::any_of(binding::ExtentsOf(copy), &Extent::varies) ||
         std::ranges::any_of(ExpressionsOf(region),
                             [](const Expr& expr) { return expr->symbols != 0; });
}

Expr Bind(const Expr& expr, SymbolValues values) {
  return Rewrite(expr, [&](const Expr& node) -> Expr {
    if (node->symbols == 0) return node;
    if (node->op == Op::kSize) return IndexConst(node->extent.At(values));
    return node->op == Op::kVar ? Var(node->id, node->extent.At(values)) : nullptr;
  });
}

Shape Bind(Shape shape, SymbolValues values) {
  for (Extent& extent : shape) extent = extent.At(values);
  return shape;
}

TensorType Bind(TensorType tensor, SymbolValues values) {
  return {tensor.type, Bind(tensor.shape, values), Bind(tensor.strides, values),
          tensor.offset.At(values)};
}

Region Bind(Region region, SymbolValues values) {
  if (auto* fallback = std::get_if<FallbackRegion>(&region)) {
    fallback->call_json = BoundCall(fallback->call_json, fallback->formulas, values);
    fallback->formulas.clear();
  }
  for (Extent* extent : binding::ExtentsOf(region)) *extent = extent->At(values);
  lowering::TransformExpressions(region, [&](const Expr& expr) { return Bind(expr, values); });
  return region;
}

std::vector<Buffer> Bind(std::span<const Buffer> buffers, SymbolValues values) {
  std::vector<Buffer> bound(buffers.begin(), buffers.end());
  for (Buffer& buffer : bound) {
    buffer.elements = buffer.elements.At(values);
    buffer.shape = Bind(buffer.shape, values);
    buffer.strides = Bind(buffer.strides, values);
  }
  return bound;
}

Program Bind(Program program, SymbolValues values) {
  if (std::exchange(program.sizes, {}).empty()) return program;
  program.buffers = Bind(program.buffers, values);
  for (Region& region : program.regions) region = Bind(std::move(region), values);
  for (Checkpoint& each : program.checkpoints) each.layout = Bind(each.layout, values);
  return program;
}

Graph Bind(Graph graph, SymbolValues values) {
  if (std::exchange(graph.ranges, {}).symbols.empty()) return graph;
  for (TensorType& tensor : graph.tensors) tensor = Bind(tensor, values);
  for (Operation& operation : graph.operations) {
    for (auto& [name, argument] : operation.arguments) binding::BindArgument(argument, values);
  }
  return graph;
}

}  // namespace sce

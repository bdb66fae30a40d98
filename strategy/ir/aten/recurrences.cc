// The loop of a recurrent layer, as sce_torch/problem_recurrence.py defines it.
#include <map>

#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace {

Results Recurrence(Site& site) {
  static const std::map<std::string_view, Cell> kCells = {{"rnn_tanh", Cell::kTanh},
                                                          {"rnn_relu", Cell::kRelu},
                                                          {"gru", Cell::kGru},
                                                          {"lstm", Cell::kLstm}};
  const Tensor gates = site.TensorArg("gates"), weights = site.TensorArg("weights");
  RecurrenceRegion layer{.cell = kCells.at(site.Get("cell").text),
                         .steps = gates.shape[0],
                         .batch = gates.shape[1],
                         .directions = gates.shape[2],
                         .units = weights.shape[2]};
  // The operator has the gates one after another along a dimension, which the region splits.
  const auto read = [&](std::string_view name, const Shape& split) {
    return site.Reshape(site.TensorArg(name), split)(CoordsOf(split)).expr();
  };
  layer.gates =
      read("gates", {layer.steps, layer.batch, layer.directions, layer.Gates(), layer.units});
  layer.weights = read("weights", {layer.directions, layer.Gates(), layer.units, layer.units});
  layer.bias = read("bias", {layer.directions, layer.Gates(), layer.units});
  layer.initial = read("initial", {layer.States(), layer.directions, layer.batch, layer.units});
  return {site.Anchor(layer, layer.Written(), site.type())};
}

}  // namespace

TableRows RecurrenceRows() { return {{"sce.recurrence", Recurrence}}; }

}  // namespace sce::lowering

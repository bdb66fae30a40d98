// ToString(Program), which partition.h declares.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "strategy/ir/partition.h"

namespace sce {
namespace program_text {
namespace {

std::string_view Name(ReduceOp op) {
  constexpr std::array<std::string_view, 6> kNames = {"sum", "prod",   "max",
                                                      "min", "argmax", "argmin"};
  return kNames.at(static_cast<size_t>(op));
}

std::string Line(std::string_view label, const Expr& expr) {
  return expr ? fmt::format("  {} = {}\n", label, ToString(expr)) : "";
}

std::string Lines(std::string_view label, const std::vector<Store>& stores) {
  std::string text;
  for (const Store& store : stores) {
    constexpr std::array<std::string_view, 4> kFolds = {"", "fold sum ", "fold max ",
                                                        "fold moments "};
    text += Line(fmt::format("{}{}{}({})", kFolds.at(static_cast<size_t>(store.combiner)), label,
                             store.buffer, ToString(store.offset)),
                 store.value);
    text += Line("  guard", store.guard);
  }
  return text;
}

std::string Lines(const WindowAxes& axes) {
  std::string text;
  for (const WindowAxis& axis : axes) {
    if (axis.input == 1 && axis.output == 1 && axis.kernel == 1) continue;
    text +=
        fmt::format("  axis {} to {}, kernel {}, stride {}, dilation {}, padding {}\n", axis.input,
                    axis.output, axis.kernel, axis.stride, axis.dilation, axis.padding);
  }
  return text;
}

std::string Text(const MapRegion& map) {
  return fmt::format("{}\n", map.extents) + Lines("store", map.stores);
}

std::string Text(const RowRegion& row) {
  std::string text = fmt::format("{} over {}\n", row.outer, row.reduced);
  for (const Reduction& reduction : row.reductions)
    text += Line(Name(reduction.op), reduction.value);
  for (const Expr& term : row.column_terms) text += Line("column sum", term);
  return text + Lines("row store", row.row_stores) + Lines("store", row.element_stores) +
         Lines("column store", row.column_stores);
}

std::string Text(const ScanRegion& scan) {
  return fmt::format("{} along {}\n", scan.outer, scan.length) + Line(Name(scan.op), scan.value) +
         Lines("store", scan.stores);
}

std::string Text(const WindowRegion& window) {
  return fmt::format("{} batch {}, channels {}\n", Name(window.op), window.batch, window.channels) +
         Lines(window.axes) + Line("input", window.input) + Line("weight", window.weight) +
         Lines("store", window.stores);
}

std::string Text(const ContractRegion& product) {
  std::string siblings;
  for (const auto& [n, b, stores] : product.siblings) {
    siblings += Line(fmt::format("sibling of n {}", n), b) + Lines("store", stores);
  }
  return fmt::format("batch {}, m {}, n {}, k {}\n", product.batch, product.m, product.n,
                     product.k) +
         Line("a", product.a) + Line("b", product.b) + Lines("store", product.stores) + siblings;
}

std::string Text(const ConvPool& pool) {
  return Line(fmt::format("{} over windows of {}", Name(pool.op), fmt::join(pool.window, " x ")),
              pool.value);
}

std::string Text(const ChannelRows& rows) {
  std::string text = Line("value", rows.value);
  for (const auto& [op, value] : rows.reductions)
    text += Line(fmt::format("{} over channels", Name(op)), value);
  return text;
}

std::string Text(const ConvDepthwise& own) {
  return Lines(own.axes) + Line("depthwise input", own.input) +
         Line("depthwise weight", own.weight) + Line("input, of the depthwise sum", own.value);
}

std::string Text(const ConvRegion& conv) {
  return fmt::format("{}batch {}, channels {} to {}, groups {}\n",
                     conv.transposed ? "transposed, " : "", conv.batch, conv.in_channels,
                     conv.out_channels, conv.groups) +
         Lines(conv.axes) + (conv.input_is_exponential ? "  the input is an exponential\n" : "") +
         (conv.depthwise ? Text(*conv.depthwise) : Line("input", conv.input)) +
         Line("weight", conv.weight) + (conv.pool ? Text(*conv.pool) : "") +
         (conv.rows ? Text(*conv.rows) : "") + Lines("store", conv.stores);
}

std::string Text(const AttentionRegion& attention) {
  return fmt::format("batch {}, queries {}, keys {}, depth {}, value depth {}{}\n", attention.batch,
                     attention.queries, attention.keys, attention.depth, attention.value_depth,
                     !attention.has_softmax       ? ", no softmax"
                     : attention.zero_masked_rows ? ", masked rows give 0"
                                                  : "") +
         Line("query", attention.query) + Line("key", attention.key) +
         Line("score", attention.score) + Line("values", attention.values) +
         Lines("store", attention.stores) + Lines("log total store", attention.total_stores);
}

std::string Text(const AttentionGradientRegion& own) {
  constexpr std::array<std::string_view, 3> kLabels = {"query store", "key store", "value store"};
  std::string text = fmt::format("batch {}, queries {}, keys {}, depth {}, value depth {}\n",
                                 own.batch, own.queries, own.keys, own.depth, own.value_depth) +
                     Line("query", own.query) + Line("key", own.key) + Line("values", own.values) +
                     Line("incoming", own.incoming) + Line("score", own.score) +
                     Line("log total", own.log_total) + Line("expected", own.expected);
  for (const auto& [of, stores] : own.gradients)
    text += Lines(kLabels.at(static_cast<size_t>(of)), stores);
  return text;
}

std::string Text(const SegmentRegion& sums) {
  return fmt::format("outer {}, {} writers to {} places, inner {}\n", sums.outer, sums.writers,
                     sums.places, sums.inner) +
         Line("place", sums.place) + Line("in range", sums.in_range) + Line("sum", sums.value) +
         Lines("store", sums.stores);
}

std::string Text(const RecurrenceRegion& layer) {
  constexpr std::array<std::string_view, 4> kCells = {"tanh", "relu", "gru", "lstm"};
  return fmt::format("{} of {} units, {} steps, batch {}, directions {}\n",
                     kCells.at(static_cast<size_t>(layer.cell)), layer.units, layer.steps,
                     layer.batch, layer.directions) +
         Line("gates", layer.gates) + Line("weights", layer.weights) + Line("bias", layer.bias) +
         Line("initial", layer.initial) + Lines("store", layer.stores);
}

std::string Text(const FallbackRegion& fallback) {
  return fmt::format("{} reads {}, writes {}\n", fallback.op, fallback.reads, fallback.writes);
}

}  // namespace
}  // namespace program_text

std::string ToString(const Program& program) {
  std::string text;
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    text +=
        fmt::format("buffer {} {}: {}[{}]\n", i, buffer.name, NameOf(buffer.type), buffer.elements);
  }
  for (const Region& region : program.regions) {
    text +=
        fmt::format("{} {}", KindOf(region),
                    std::visit([](const auto& kind) { return program_text::Text(kind); }, region));
  }
  return text;
}

}  // namespace sce

#include "tests/support/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace sce::test {
namespace {

using Point = std::vector<int64_t>;

// Calls body(prefix followed by each point of `extents`), in row-major order.
template <class Body>
void ForEachPoint(const Point& prefix, const Shape& extents, const Body& body) {
  Point point = prefix;
  point.resize(prefix.size() + extents.size());
  int64_t count = 1;
  for (const int64_t extent : extents) count *= extent;
  for (; count > 0; --count) {
    body(point);
    for (size_t i = extents.size(); i-- > 0 && ++point[prefix.size() + i] == extents[i];)
      point[prefix.size() + i] = 0;
  }
}

class Accumulator {
 public:
  explicit Accumulator(ReduceOp op)
      : op_(op),
        value_(op == ReduceOp::kSum    ? 0
               : op == ReduceOp::kProd ? 1
               : Largest()             ? -INFINITY
                                       : INFINITY) {}

  void Add(double x) {
    if (op_ == ReduceOp::kSum) {
      value_ += x;
    } else if (op_ == ReduceOp::kProd) {
      value_ *= x;
    } else if (!std::isnan(value_) && (std::isnan(x) || (Largest() ? x > value_ : x < value_))) {
      value_ = x;
      position_ = count_;
    }
    ++count_;
  }
  double Result() const {
    return op_ == ReduceOp::kArgMax || op_ == ReduceOp::kArgMin ? position_ : value_;
  }

 private:
  bool Largest() const { return op_ == ReduceOp::kMax || op_ == ReduceOp::kArgMax; }

  ReduceOp op_;
  double value_;
  double position_ = 0;
  double count_ = 0;
};

// The input position that `tap` joins to `output`, or -1.
int64_t InputPosition(const WindowAxis& axis, int64_t output, int64_t tap, bool transposed) {
  int64_t position = output * axis.stride + tap * axis.dilation - axis.padding;
  if (transposed) {
    position = output + axis.padding - tap * axis.dilation;
    position = position % axis.stride == 0 ? position / axis.stride : -1;
  }
  return position >= 0 && position < axis.input ? position : -1;
}

// Calls body(input position, tap) for the taps of the output at (n, c, d, h, w) that are inside.
template <class Body>
void ForEachTap(const WindowAxes& axes, const Point& output, bool transposed, const Body& body) {
  ForEachPoint({}, {axes[0].kernel, axes[1].kernel, axes[2].kernel}, [&](const Point& tap) {
    std::array<int64_t, 3> input{};
    for (int i = 0; i < 3; ++i) {
      input[i] = InputPosition(axes[i], output[2 + i], tap[i], transposed);
      if (input[i] < 0) return;
    }
    body(input, tap);
  });
}

// What Combiner::kMax leaves in a slot that held `stored`.
int32_t LargerKey(double stored, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t key = std::isnan(value) ? ~0U : std::signbit(value) ? ~bits : bits | 1U << 31;
  return static_cast<int32_t>(std::max(key, static_cast<uint32_t>(static_cast<int32_t>(stored))));
}

struct RegionInterpreter {
  std::span<const Buffer> buffers;
  Memory& memory;

  template <size_t kCount>
  double At(const Expr& expr, const int64_t (&point)[kCount]) const {
    return Evaluate(expr, point, {}, memory);
  }

  void Write(const std::vector<Store>& stores, const Point& point,
             const std::vector<double>& inputs) const {
    for (const Store& store : stores) {
      if (store.guard && Evaluate(store.guard, point, inputs, memory) == 0) continue;
      const DType type = buffers[store.buffer].type;
      const double value = Evaluate(store.value, point, inputs, memory);
      const auto at = static_cast<int64_t>(Evaluate(store.offset, point, inputs, memory));
      std::vector<double>& values = memory.at(store.buffer);
      switch (store.combiner) {
        case Combiner::kNone:
          values.at(at) = type == DType::kF32 ? value : RoundTo(type, value);
          break;
        case Combiner::kSum:
          values.at(at) += value;
          break;
        case Combiner::kMax:
          values.at(at) = LargerKey(values.at(at), static_cast<float>(value));
          break;
        case Combiner::kMoments:
          values.at(2 * at) += value;
          values.at(2 * at + 1) += value * value;
      }
    }
  }

  void BeginFold(const std::vector<Store>& stores) const {
    if (const Store* fold = CombiningStore(stores)) {
      std::ranges::fill(memory.at(fold->buffer), 0);
    }
  }

  void operator()(const MapRegion& map) const {
    BeginFold(map.stores);
    ForEachPoint({}, map.extents, [&](const Point& point) { Write(map.stores, point, {}); });
  }

  void operator()(const RowRegion& row) const {
    std::vector<std::vector<double>> sums(row.column_terms.empty() ? 0 : row.reduced[0].hint(),
                                          std::vector<double>(row.column_terms.size()));
    ForEachPoint({}, row.outer, [&](const Point& outer) {
      std::vector<double> results;
      for (const Reduction& reduction : row.reductions) {
        Accumulator total(reduction.op);
        ForEachPoint(outer, row.reduced, [&](const Point& point) {
          total.Add(Evaluate(reduction.value, point, results, memory));
        });
        results.push_back(total.Result());
      }
      Write(row.row_stores, outer, results);
      ForEachPoint(outer, row.reduced, [&](const Point& point) {
        Write(row.element_stores, point, results);
        for (size_t j = 0; j < row.column_terms.size(); ++j)
          sums[point[1]][j] += Evaluate(row.column_terms[j], point, results, memory);
      });
    });
    for (int64_t column = 0; column < std::ssize(sums); ++column)
      Write(row.column_stores, {0, column}, sums[column]);
  }

  void operator()(const ScanRegion& scan) const {
    ForEachPoint({}, scan.outer, [&](const Point& outer) {
      Accumulator total(scan.op);
      ForEachPoint(outer, {scan.length}, [&](const Point& point) {
        total.Add(Evaluate(scan.value, point, {}, memory));
        Write(scan.stores, point, {total.Result()});
      });
    });
  }

  void operator()(const SegmentRegion& sums) const {
    ForEachPoint({}, {sums.outer, sums.places, sums.inner}, [&](const Point& out) {
      double total = 0;
      for (int64_t writer = 0; writer < sums.writers; ++writer) {
        const int64_t term[] = {out[0], writer, out[2]};
        if (At(CheckIndex(sums.in_range, sums.place), term) == static_cast<double>(out[1])) {
          total += At(sums.value, term);
        }
      }
      Write(sums.stores, out, {total});
    });
  }

  void operator()(const RecurrenceRegion& layer) const {
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    ForEachPoint({}, {layer.batch, layer.directions}, [&](const Point& loop) {
      const int64_t row = loop[0], way = loop[1], steps = layer.steps;
      std::vector<double> state, cell;
      for (int64_t unit = 0; unit < layer.units; ++unit) {
        state.push_back(At(layer.initial, {0, way, row, unit}));
        cell.push_back(At(layer.initial, {layer.States() - 1, way, row, unit}));
      }
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t time = way == 0 ? step : steps - 1 - step;
        const std::vector<double> last = state;
        for (int64_t unit = 0; unit < layer.units; ++unit) {
          std::array<double, 4> given{}, own{};
          for (int64_t gate = 0; gate < layer.Gates(); ++gate) {
            given[gate] = At(layer.gates, {time, row, way, gate, unit});
            own[gate] = At(layer.bias, {way, gate, unit});
            for (int64_t k = 0; k < layer.units; ++k)
              own[gate] += last[k] * At(layer.weights, {way, gate, unit, k});
          }
          const auto sum = [&](int gate) { return given[gate] + own[gate]; };
          if (layer.cell == Cell::kLstm) {
            cell[unit] = sigmoid(sum(1)) * cell[unit] + sigmoid(sum(0)) * std::tanh(sum(2));
            state[unit] = sigmoid(sum(3)) * std::tanh(cell[unit]);
            Write(layer.stores, {steps, row, way, unit}, {cell[unit]});
          } else if (layer.cell == Cell::kGru) {
            state[unit] = std::lerp(std::tanh(given[2] + sigmoid(sum(0)) * own[2]), last[unit],
                                    sigmoid(sum(1)));
          } else {
            state[unit] = layer.cell == Cell::kTanh ? std::tanh(sum(0)) : std::max(sum(0), 0.0);
          }
          Write(layer.stores, {time, row, way, unit}, {state[unit]});
        }
      }
    });
  }

  void operator()(const WindowRegion& window) const {
    const WindowAxes& axes = window.axes;
    ForEachPoint({},
                 {window.batch, window.channels, axes[0].output, axes[1].output, axes[2].output},
                 [&](const Point& out) {
                   Accumulator total(window.op);
                   ForEachTap(axes, out, false, [&](const auto& in, const Point& tap) {
                     const double weight =
                         window.weight ? At(window.weight, {out[1], tap[0], tap[1], tap[2]}) : 1;
                     total.Add(weight * At(window.input, {out[0], out[1], in[0], in[1], in[2]}));
                   });
                   Write(window.stores, out, {total.Result()});
                 });
  }

  void operator()(const ContractRegion& product) const {
    BeginFold(product.stores);
    const auto tabulate = [&](const Expr& operand, int64_t rows) {
      std::vector<double> values;
      ForEachPoint({}, {product.batch, rows, product.k}, [&](const Point& point) {
        values.push_back(Evaluate(operand, point, {}, memory));
      });
      return values;
    };
    const std::vector<double> a = tabulate(product.a, product.m);
    const auto sums_with = [&](const Expr& operand, int64_t n) {
      const std::vector<double> b = tabulate(operand, n);
      std::vector<double> sums;
      ForEachPoint({}, {product.batch, product.m, n}, [&](const Point& out) {
        const double* a_row = a.data() + (out[0] * product.m + out[1]) * product.k;
        const double* b_row = b.data() + (out[0] * n + out[2]) * product.k;
        sums.push_back(std::inner_product(a_row, a_row + product.k, b_row, 0.0));
      });
      return sums;
    };
    const std::vector<double> gates =
        product.IsGated() ? sums_with(product.siblings[0].b, product.n) : std::vector<double>();
    std::vector<Sibling> all = product.siblings;
    all.push_back({product.n, product.b, product.stores});
    for (const Sibling& each : all) {
      const std::vector<double> sums = sums_with(each.b, each.n);
      size_t at = 0;
      ForEachPoint({}, {product.batch, product.m, each.n}, [&](const Point& out) {
        Write(each.stores, out, {sums[at], gates.empty() ? 0 : gates[at]});
        ++at;
      });
    }
  }

  template <class SumAt>
  void WriteChannelRows(const ConvRegion& conv, const SumAt& sum_at) const {
    Shape positions = conv.Written();
    positions[1] = 1;
    ForEachPoint({}, positions, [&](Point at) {
      std::vector<std::vector<double>> inputs;  // For each channel.
      for (at[1] = 0; at[1] < conv.out_channels; ++at[1]) {
        const double sum[] = {sum_at(at)};
        inputs.push_back({Evaluate(conv.rows->value, at, sum, memory)});
      }
      for (const auto& [op, term] : conv.rows->reductions) {
        Accumulator total(op);
        for (at[1] = 0; at[1] < conv.out_channels; ++at[1])
          total.Add(Evaluate(term, at, inputs[at[1]], memory));
        for (std::vector<double>& own : inputs) own.push_back(total.Result());
      }
      for (at[1] = 0; at[1] < conv.out_channels; ++at[1]) Write(conv.stores, at, inputs[at[1]]);
    });
  }

  void operator()(const ConvRegion& conv) const {
    BeginFold(conv.stores);
    const WindowAxes& axes = conv.axes;
    const int64_t depth = conv.in_channels / conv.groups;
    // Both tables have the channel last, so that the inner loop is a plain dot product.
    std::vector<double> input;
    std::vector<double> weight;
    ForEachPoint({}, {conv.batch, axes[0].input, axes[1].input, axes[2].input, conv.in_channels},
                 [&](const Point& p) {
                   input.push_back(At(conv.input, {p[0], p[4], p[1], p[2], p[3]}));
                 });
    ForEachPoint({}, {conv.out_channels, axes[0].kernel, axes[1].kernel, axes[2].kernel, depth},
                 [&](const Point& p) {
                   weight.push_back(At(conv.weight, {p[0], p[4], p[1], p[2], p[3]}));
                 });
    const auto sum_at = [&](const Point& out) {
      const int64_t group = out[1] / (conv.out_channels / conv.groups);
      double sum = 0;
      ForEachTap(axes, out, conv.transposed, [&](const auto& in, const Point& tap) {
        const int64_t pixel =
            ((out[0] * axes[0].input + in[0]) * axes[1].input + in[1]) * axes[2].input + in[2];
        const int64_t filter =
            ((out[1] * axes[0].kernel + tap[0]) * axes[1].kernel + tap[1]) * axes[2].kernel +
            tap[2];
        const double* x = input.data() + pixel * conv.in_channels + group * depth;
        const double* w = weight.data() + filter * depth;
        for (int64_t c = 0; c < depth; ++c) sum += x[c] * w[c];
      });
      return sum;
    };
    if (conv.rows) return WriteChannelRows(conv, sum_at);
    ForEachPoint({}, conv.Written(), [&](const Point& out) {
      if (!conv.pool) return Write(conv.stores, out, {sum_at(out)});
      const std::array<int64_t, 3>& window = conv.pool->window;
      Accumulator total(conv.pool->op);
      ForEachPoint({out[0], out[1]}, {window[0], window[1], window[2]}, [&](Point at) {
        for (size_t i = 0; i < window.size(); ++i) at[2 + i] += out[2 + i] * window[i];
        const double sum[] = {sum_at(at)};
        total.Add(Evaluate(conv.pool->value, at, sum, memory));
      });
      Write(conv.stores, out, {total.Result()});
    });
  }

  using Rows = std::vector<std::vector<double>>;

  Rows Tabulate(const Expr& operand, int64_t batch, int64_t rows, int64_t depth) const {
    Rows values(rows);
    ForEachPoint({batch}, {rows, depth}, [&](const Point& point) {
      values[point[1]].push_back(Evaluate(operand, point, {}, memory));
    });
    return values;
  }

  static double Dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  void operator()(const AttentionRegion& attention) const {
    for (int64_t batch = 0; batch < attention.batch; ++batch) {
      const auto queries = Tabulate(attention.query, batch, attention.queries, attention.depth);
      const auto keys = Tabulate(attention.key, batch, attention.keys, attention.depth);
      const auto values = Tabulate(attention.values, batch, attention.value_depth, attention.keys);
      for (int64_t query = 0; query < attention.queries; ++query) {
        std::vector<double> weights;
        Accumulator top(ReduceOp::kMax);
        for (int64_t key = 0; key < attention.keys; ++key) {
          const Point at = {batch, query, key};
          const std::vector<double> product = {Dot(queries[query], keys[key])};
          top.Add(weights.emplace_back(Evaluate(attention.score, at, product, memory)));
        }
        const bool zero = attention.zero_masked_rows && top.Result() == -INFINITY;
        double total = 0;
        if (attention.has_softmax) {
          for (double& weight : weights) total += weight = std::exp(weight - top.Result());
          for (double& weight : weights) weight = zero ? 0 : weight / total;
        }
        Write(attention.total_stores, {batch, query},
              {top.Result() == -INFINITY ? -INFINITY : top.Result() + std::log(total)});
        ForEachPoint({batch, query}, {attention.value_depth}, [&](const Point& out) {
          Write(attention.stores, out, {Dot(weights, values[out[2]])});
        });
      }
    }
  }

  void operator()(const AttentionGradientRegion& own) const {
    for (int64_t batch = 0; batch < own.batch; ++batch) {
      const Rows queries = Tabulate(own.query, batch, own.queries, own.depth);
      const Rows keys = Tabulate(own.key, batch, own.keys, own.depth);
      const Rows values = Tabulate(own.values, batch, own.keys, own.value_depth);
      const Rows incoming = Tabulate(own.incoming, batch, own.queries, own.value_depth);
      std::array<Rows, 3> sums = {queries, keys, values};
      for (Rows& rows : sums) {
        for (std::vector<double>& row : rows) std::ranges::fill(row, 0);
      }
      ForEachPoint({batch}, {own.queries, own.keys}, [&](const Point& at) {
        const double log_total = Evaluate(own.log_total, at, {}, memory);
        if (log_total == -INFINITY) return;
        const double weight =
            std::exp(Evaluate(own.score, at, std::array{Dot(queries[at[1]], keys[at[2]])}, memory) -
                     log_total);
        const double slope =
            weight * (Dot(incoming[at[1]], values[at[2]]) - Evaluate(own.expected, at, {}, memory));
        for (int64_t i = 0; i < own.depth; ++i) {
          sums[0][at[1]][i] += slope * keys[at[2]][i];
          sums[1][at[2]][i] += slope * queries[at[1]][i];
        }
        for (int64_t i = 0; i < own.value_depth; ++i)
          sums[2][at[2]][i] += weight * incoming[at[1]][i];
      });
      for (const auto& gradient : own.gradients) {
        const Shape shape = own.ShapeOf(gradient.of);
        ForEachPoint({batch}, {shape[1], shape[2]}, [&](const Point& at) {
          Write(gradient.stores, at, {sums.at(static_cast<size_t>(gradient.of))[at[1]][at[2]]});
        });
      }
    }
  }

  void operator()(const FallbackRegion& fallback) const {
    throw std::logic_error("the interpreter cannot run " + fallback.op);
  }
};

}  // namespace

void Interpret(const Region& region, std::span<const Buffer> buffers, Memory& memory) {
  std::visit(RegionInterpreter{buffers, memory}, region);
}

void Interpret(const Program& program, Memory& memory) {
  for (const Region& region : program.regions) Interpret(region, program.buffers, memory);
}

}  // namespace sce::test

// Bytes are counted on the fused program, from its last region back. A store counts only if all of
// its buffer is known to matter, and a load only where no data decides whether it is made.
#include "strategy/ir/work.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "strategy/ir/attention_mask.h"
#include "strategy/ir/binding.h"
#include "strategy/ir/expr_internal.h"
#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/ir/lowering/stage.h"
#include "strategy/ir/partition.h"
#include "strategy/ir/window_coverage.h"

namespace sce {
namespace lowering {
namespace {

// A lower bound on the number of different values that `offset` takes.
int64_t DistinctValues(const Expr& offset) {
  std::multimap<int64_t, int64_t> extents_by_stride;
  for (const Expr& var : Collect(offset, Op::kVar)) {
    // Any other coordinate is held at one value.
    const int64_t stride = DistanceAlong(offset, var->id, 0);
    if (stride != 0) extents_by_stride.emplace(stride, var->extent.hint());
  }
  int64_t count = 1;
  int64_t reach = 0;
  for (const auto& [stride, extent] : extents_by_stride) {
    const bool apart = stride > reach;
    if (!apart && count != reach + 1) continue;
    reach += stride * (extent - 1);
    count = apart ? count * extent : reach + 1;
  }
  return count;
}

// For `var < constant` and `constant <= var`: the variable and where the condition flips.
std::optional<std::pair<Expr, int64_t>> ThresholdOf(const Expr& condition) {
  if (condition->op != Op::kLt && condition->op != Op::kLe) return std::nullopt;
  const bool below = condition->op == Op::kLt;
  const Expr& var = condition->args[below ? 0 : 1];
  const Expr& limit = condition->args[below ? 1 : 0];
  if (var->op != Op::kVar || limit->op != Op::kConst) return std::nullopt;
  return std::pair(var, limit->integer);
}

Expr WithVar(const Expr& expr, int id, const Scalar& value) {
  return Rewrite(expr, [&](const Expr& node) {
    return node->op == Op::kVar && node->id == id ? value.expr() : nullptr;
  });
}

// The loads and inputs that an expression needs at every point of its coordinates, and the loads
// that it needs throughout a box of them.
struct Demand {
  std::vector<Expr> loads;
  std::vector<Expr> loads_in_a_box;
  std::set<int> inputs;

  void Visit(const Expr& expr, bool whole = true) {
    constexpr size_t kMaxNodes = 100'000;
    if (!expr || !expr->uses_data || seen_.size() > kMaxNodes) return;
    if (!seen_.emplace(expr->hash, whole).second) return;
    if (expr->op == Op::kLoad) (whole ? loads : loads_in_a_box).push_back(expr);
    if (expr->op == Op::kInput && whole) inputs.insert(expr->id);
    if (expr->op != Op::kSelect) {
      for (const Expr& arg : expr->args) Visit(arg, whole);
      return;
    }
    Visit(expr->args[0], whole);
    for (const Expr& var_bound : Conjuncts(expr->args[0])) {
      if (const auto threshold = ThresholdOf(var_bound)) {
        const auto& [var, limit] = *threshold;
        Visit(WithVar(expr, var->id, Var(var->id, limit)), false);
        Visit(WithVar(expr, var->id, Scalar(Var(var->id, var->extent.hint() - limit)) + limit),
              false);
        return;
      }
    }
  }

 private:
  static std::vector<Expr> Conjuncts(const Expr& condition) {
    if (condition->op != Op::kAnd) return {condition};
    std::vector<Expr> all = Conjuncts(condition->args[0]);
    all.push_back(condition->args[1]);
    return all;
  }

  std::set<std::pair<uint64_t, bool>> seen_;
};

class ReadCounter {
 public:
  explicit ReadCounter(const Program& program)
      : program_(program), needed_(program.buffers.size()) {
    for (auto region = program.regions.rbegin(); region != program.regions.rend(); ++region) {
      if (IsConstant(*region, program.buffers)) continue;
      std::visit([&](const auto& kind) { Count(kind); }, *region);
    }
  }

  int64_t InputBytes() const {
    int64_t bytes = 0;
    for (size_t i = 0; i < needed_.size(); ++i) {
      const Buffer& buffer = program_.buffers[i];
      if (buffer.role != BufferRole::kInput || buffer.constant) continue;
      bytes += needed_[i] * SizeOf(buffer.type);
    }
    return bytes;
  }

  // They may have been packed into 16 bits.
  int64_t ConstantBytes() const {
    int64_t bytes = 0;
    for (size_t i = 0; i < needed_.size(); ++i) {
      const Buffer& buffer = program_.buffers[i];
      if (buffer.constant) bytes += needed_[i] * std::min(SizeOf(buffer.type), 2);
    }
    return bytes;
  }

 private:
  void Need(const Expr& load, int64_t elements) {
    needed_[load->id] = std::max(needed_[load->id], elements);
  }

  // Returns the inputs that `expr` needs everywhere.
  std::set<int> NeedAll(const Expr& expr) {
    Demand demand;
    demand.Visit(expr);
    for (const Expr& load : demand.loads_in_a_box) Need(load, DistinctValues(load->args[0]));
    for (const Expr& load : demand.loads) {
      // Offsets that differ only in their remainder, as of even and odd elements, never meet.
      const Expr& offset = load->args[0];
      const int64_t constant = expr_internal::AffineOf(offset).constant;
      const Expr base = (Scalar(offset) - constant).expr();
      std::set<int64_t>& remainders = remainders_[{load->id, base->hash}];
      remainders.insert(
          expr_internal::FloorRemainder(constant, std::max<int64_t>(DivisorOf(base), 1)));
      Need(load, DistinctValues(offset) * std::ssize(remainders));
    }
    return demand.inputs;
  }

  bool Matters(const Store& store) const {
    const Buffer& buffer = program_.buffers[store.buffer];
    return buffer.role == BufferRole::kOutput || needed_[store.buffer] == buffer.elements;
  }

  std::set<int> NeedStores(const std::vector<Store>& stores) {
    std::set<int> inputs;
    for (const Store& store : stores) {
      if (Matters(store)) inputs.merge(NeedAll(store.value));
    }
    return inputs;
  }

  void NeedWindows(const WindowAxes& axes, bool transposed, const Expr& input, const Expr& weight) {
    if (std::ranges::all_of(axes, [&](auto& axis) { return UsesEveryTap(axis, transposed); })) {
      NeedAll(weight);
    }
    if (std::ranges::all_of(
            axes, [&](auto& axis) { return InputsUsed(axis, transposed) == axis.input; })) {
      NeedAll(input);
      return;
    }
    // Where different positions are different elements, skipping positions skips that share.
    Demand demand;
    demand.Visit(input);
    for (const Expr& load : demand.loads) {
      int64_t points = 1;
      int64_t used = 1;
      for (const Expr& var : Collect(load, Op::kVar)) {
        points *= var->extent.hint();
        used *= var->id < 2 ? var->extent.hint() : InputsUsed(axes.at(var->id - 2), transposed);
      }
      if (DistinctValues(load->args[0]) == points) Need(load, used);
    }
  }

  void Count(const MapRegion& map) { NeedStores(map.stores); }

  void Count(const AttentionGradientRegion& own) {
    bool is_needed = false;
    for (const auto& gradient : own.gradients) is_needed |= !NeedStores(gradient.stores).empty();
    const AttentionMask mask(own.Forward());
    if (!is_needed || mask.by_data->uses_data || own.queries < own.keys) return;
    for (const Expr& part : {own.query, own.key, own.incoming}) NeedAll(part);
  }

  void Count(const RowRegion& row) {
    std::set<int> results = NeedStores(row.row_stores);
    for (const int term : NeedStores(row.column_stores))
      results.merge(NeedAll(row.column_terms[term]));
    results.merge(NeedStores(row.element_stores));
    for (auto i = static_cast<int>(row.reductions.size()) - 1; i >= 0; --i) {
      if (results.contains(i)) results.merge(NeedAll(row.reductions[i].value));
    }
  }

  void Count(const ScanRegion& scan) {
    if (!NeedStores(scan.stores).empty()) NeedAll(scan.value);
  }

  void Count(const SegmentRegion& sums) {
    if (!NeedStores(sums.stores).empty()) NeedAll(sums.value);
  }

  void Count(const RecurrenceRegion& layer) {
    if (NeedStores(layer.stores).empty()) return;
    for (const Expr& part : {layer.gates, layer.weights, layer.bias, layer.initial}) NeedAll(part);
  }

  void Count(const WindowRegion& window) {
    if (!NeedStores(window.stores).empty())
      NeedWindows(window.axes, false, window.input, window.weight);
  }

  void Count(const ConvRegion& conv) {
    if (!NeedStores(conv.stores).empty())
      NeedWindows(conv.axes, conv.transposed, conv.input, conv.weight);
  }

  // A key that a mask may hide from every query need not be read, and nor need its value.
  void Count(const AttentionRegion& attention) {
    if (NeedStores(attention.stores).empty()) return;
    const AttentionMask mask(attention);
    if (mask.by_data->uses_data) return;
    const auto sees_all = [&](int64_t query) {
      return CoverageOf(mask.by_position, attention.batch, {query, query + 1},
                        {0, attention.keys}) == Coverage::kAll;
    };
    const Expr diagonal = WithVar(mask.by_position, 2, Var(1, attention.queries));
    const bool sees_itself = attention.queries == attention.keys && Scalar(diagonal).Is(1);
    if (!sees_itself && !sees_all(attention.queries - 1)) return;
    NeedAll(mask.Score());
    NeedOperand(attention.query, {attention.batch, attention.queries, attention.depth});
    NeedOperand(attention.key, {attention.batch, attention.keys, attention.depth});
    NeedOperand(attention.values, {attention.batch, attention.value_depth, attention.keys});
  }

  // Splitting coordinates, as the batch into its sequences and heads, shows the strides.
  void NeedOperand(const Expr& value, const Shape& extents) {
    Region split = MapRegion{extents, {{0, IndexConst(0), value, nullptr}}};
    SimplifyCoordinates(split);
    NeedAll(std::get<MapRegion>(split).stores[0].value);
  }

  void Count(const ContractRegion& product) {
    bool needed = !NeedStores(product.stores).empty();
    // The diagonal of a square product already takes all of both operands, whatever a mask hides.
    for (const Store& store : product.stores) {
      if (product.m != product.n || !Matters(store)) continue;
      Demand diagonal;
      diagonal.Visit(WithVar(store.value, 2, Var(1, product.m)));
      needed |= !diagonal.inputs.empty();
    }
    if (!needed) return;
    NeedOperand(product.a, {product.batch, product.m, product.k});
    NeedOperand(product.b, {product.batch, product.n, product.k});
    for (const auto& [n, b, stores] : product.siblings) {
      if (stores.empty() || !NeedStores(stores).empty())
        NeedOperand(b, {product.batch, n, product.k});
    }
  }

  void Count(const FallbackRegion& /*unknown*/) {}

  const Program& program_;
  std::map<std::pair<int, uint64_t>, std::set<int64_t>> remainders_;  // By buffer and offset.
  std::vector<int64_t> needed_;                                       // Elements of each buffer.
};

// The range [min, max] of an input that is drawn by randint() alone.
std::optional<Interval> DrawnRange(std::string_view distribution) {
  constexpr std::string_view kCall = "randint(";
  if (!distribution.starts_with(kCall)) return std::nullopt;
  std::vector<int64_t> limits = {0};
  for (std::string_view text : Split(distribution.substr(kCall.size()), ',')) {
    int64_t limit = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), limit).ec != std::errc()) break;
    limits.push_back(limit);
  }
  if (limits.size() < 2) return std::nullopt;
  return Interval{limits[limits.size() - 2], limits.back() - 1};
}

// A loss skips the rows whose label is a sentinel, but labels that are drawn without it skip none.
void AssumeDrawnRanges(const Graph& graph, Program& program) {
  const auto rule = [&](const Expr& node) -> Expr {
    if (node->op != Op::kNe || node->args[1]->op != Op::kConst) return nullptr;
    const Expr& load = node->args[0];
    if (load->op != Op::kLoad || IsFloat(load->type) || load->id >= std::ssize(graph.inputs))
      return nullptr;
    const std::optional<Interval> range = DrawnRange(graph.inputs[load->id].distribution);
    const int64_t sentinel = node->args[1]->integer;
    const bool never = range && (sentinel < range->min || sentinel > range->max);
    return never ? IntConst(1, DType::kBool) : nullptr;
  };
  for (Region& region : program.regions) {
    TransformExpressions(region, [&](const Expr& expr) { return Rewrite(expr, rule); });
  }
}

int64_t ElementsWritten(const Graph& graph, int output) {
  for (const Operation& operation : graph.operations) {
    if (BaseNameOf(operation) != "sce.overwrite" || operation.results.at(0) != output) continue;
    return graph.tensors[OperandsOf(operation).at(1)].Elements();  // Its source.
  }
  return graph.tensors[output].Elements();
}

std::optional<double> MultiplyAdds(const Graph& graph, const Operation& operation) {
  const std::string_view name = BaseNameOf(operation);
  const std::vector<int> operands = OperandsOf(operation);
  const auto size = [&](int tensor) {
    return static_cast<double>(graph.tensors[tensor].Elements());
  };
  const auto shape = [&](size_t operand) -> const Shape& {
    return graph.tensors[operands.at(operand)].shape;
  };
  const auto per_element = [&](int tensor, int64_t count) {
    return size(tensor) * static_cast<double>(count);
  };
  if (name == "_grouped_mm" && shape(1).size() != 3) return std::nullopt;
  if (name == "mm" || name == "_scaled_mm" || name == "_int_mm" || name == "_grouped_mm" ||
      name == "bmm" || name == "mv" || name == "dot" || name == "vdot") {
    return per_element(operation.results.at(0), shape(0).back());
  }
  if (name == "addmm" || name == "addmv" || name == "baddbmm") {
    return per_element(operation.results.at(0), shape(1).back());
  }
  if (name == "sce.recurrence") return per_element(operands[0], shape(1).back());
  if (name == "convolution") {
    const bool transposed = std::ranges::any_of(operation.arguments, [](const auto& argument) {
      return argument.first == "transposed" && argument.second.integer != 0;
    });
    const int64_t filter = Volume(std::span(shape(1)).subspan(1));
    return per_element(transposed ? operands[0] : operation.results.at(0), filter);
  }
  if (name == "sce.attention_backward") return 0;  // Its region says which gradients are needed.
  if (name == "_scaled_dot_product_flash_attention_for_cpu" || name == "sce.attention") {
    const int64_t keys = shape(1).at(2);
    return per_element(operands[0], keys) + per_element(operation.results.at(0), keys);
  }
  return std::nullopt;
}

struct OperandType {
  DType operator()(const auto& region) const {
    if constexpr (requires { region.operand_type; }) return region.operand_type;
    return DType::kF32;
  }
};

double MultiplyAdds(const Region& region) {
  Shape factors = {0};
  if (const auto* product = std::get_if<ContractRegion>(&region)) {
    factors = {product->batch, product->m, product->AllColumns(), product->k};
  } else if (const auto* attention = std::get_if<AttentionRegion>(&region)) {
    factors = {attention->batch, attention->queries, attention->keys,
               attention->depth + attention->value_depth};
  } else if (const auto* own = std::get_if<AttentionGradientRegion>(&region)) {
    // Weights that are not kept must be found again.
    int64_t depths = own->depth;
    bool has_slopes = false;
    for (const auto& gradient : own->gradients) {
      depths += own->ShapeOf(gradient.of)[2];
      has_slopes |= gradient.of != AttentionGradientRegion::Of::kValues;
    }
    factors = {own->batch, own->queries, own->keys, depths + (has_slopes ? own->value_depth : 0)};
  } else if (const auto* layer = std::get_if<RecurrenceRegion>(&region)) {
    factors = {layer->steps,   layer->batch, layer->directions,
               layer->Gates(), layer->units, layer->units};
  } else if (const auto* conv = std::get_if<ConvRegion>(&region)) {
    factors = {conv->batch, conv->in_channels / conv->groups, conv->out_channels};
    for (const WindowAxis& axis : conv->axes) {
      factors.push_back(axis.kernel * (conv->transposed ? axis.input : axis.output));
    }
  }
  return std::accumulate(factors.begin(), factors.end(), 1.0,
                         [](double all, int64_t one) { return all * static_cast<double>(one); });
}

// The share of its multiplications that no mask hides.
double NeededShare(const Region& region) {
  if (const auto* own = std::get_if<AttentionGradientRegion>(&region))
    return VisibleShare(own->Forward());
  const auto* attention = std::get_if<AttentionRegion>(&region);
  return attention != nullptr ? VisibleShare(*attention) : 1;
}

}  // namespace
}  // namespace lowering

Work CountWork(const Graph& graph) {
  if (!graph.ranges.symbols.empty()) return CountWork(Bind(graph));
  Work work;
  Program program = Partition(graph, {});
  lowering::AssumeDrawnRanges(graph, program);
  const lowering::ReadCounter reads(program);
  work.constant_bytes = reads.ConstantBytes();
  work.read_bytes = reads.InputBytes() + work.constant_bytes;
  const std::vector<bool> constant = ConstantTensors(graph);
  for (const GraphOutput& output : graph.outputs) {
    const int64_t elements = lowering::ElementsWritten(graph, output.tensor);
    work.written_bytes += elements * SizeOf(graph.tensors[output.tensor].type);
  }
  for (const Operation& operation : graph.operations) {
    if (const std::optional<double> count = lowering::MultiplyAdds(graph, operation)) {
      const DType type = graph.tensors[OperandsOf(operation).at(0)].type;
      if (!constant[operation.results[0]]) work.AddFlops(2 * *count, type);
      work.has_contraction = true;
    }
  }
  for (const Region& region : program.regions) {
    if (const auto* own = std::get_if<AttentionGradientRegion>(&region)) {
      work.AddFlops(2 * lowering::NeededShare(region) * lowering::MultiplyAdds(region),
                    own->operand_type);
    }
    const auto* attention = std::get_if<AttentionRegion>(&region);
    if (attention == nullptr || IsConstant(region, program.buffers)) continue;
    work.AddFlops(2 * (VisibleShare(*attention) - 1) * lowering::MultiplyAdds(region),
                  attention->operand_type);
  }
  return work;
}

std::optional<Work> CountWork(const Program& program, size_t region) {
  if (!program.sizes.empty()) return CountWork(Bind(program), region);
  const Region& own = program.regions.at(region);
  if (std::holds_alternative<FallbackRegion>(own)) return std::nullopt;
  Program alone{.buffers = program.buffers, .regions = {own}};
  Work work;
  for (Buffer& buffer : alone.buffers) buffer.role = BufferRole::kInput;
  for (const int id : BuffersWritten(own)) {
    Buffer& buffer = alone.buffers[id];
    buffer.role = BufferRole::kOutput;
    const auto writes = [&](const Region& each) {
      return std::ranges::count(BuffersWritten(each), id) > 0;
    };
    const bool whole = buffer.overwrites < 0 && std::ranges::count_if(program.regions, writes) == 1;
    if (whole) work.written_bytes += buffer.elements * SizeOf(buffer.type);
  }
  const lowering::ReadCounter reads(alone);
  work.constant_bytes = reads.ConstantBytes();
  work.read_bytes = reads.InputBytes() + work.constant_bytes;

  work.AddFlops(2 * lowering::MultiplyAdds(own) * lowering::NeededShare(own),
                std::visit(lowering::OperandType(), own));
  work.has_contraction = work.contraction_flops > 0;
  return work;
}

}  // namespace sce

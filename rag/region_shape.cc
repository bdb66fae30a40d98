// Reduces a program to what retrieval compares. The names of sizes and operations are stored.
#include <algorithm>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "rag/record.h"

namespace sce {
namespace {

int64_t ProductOf(const WindowAxes& axes, int64_t WindowAxis::*field) {
  return axes[0].*field * axes[1].*field * axes[2].*field;
}

// The widest vector, up to 8 elements, that rows of this length stay aligned to.
int64_t RowAlignment(int64_t length) { return std::gcd(length, int64_t{8}); }

// Whether some load in `value` walks through neighbours as coordinate `id` grows.
bool ReadsContiguously(const Expr& value, int id) {
  return std::ranges::any_of(Collect(value, Op::kLoad), [&](const Expr& load) {
    return std::abs(StrideAlong(load->args[0], id).value_or(0)) == 1;
  });
}

std::set<int> BuffersLoaded(const Expr& value) {
  std::set<int> buffers;
  for (const Expr& load : Collect(value, Op::kLoad)) buffers.insert(load->id);
  return buffers;
}

class ShapeWriter {
 public:
  explicit ShapeWriter(pb::RegionShape& shape) : shape_(shape) {}

  void operator()(const MapRegion& map) {
    Size("points", Volume(map.extents));
    Size("rank", std::ssize(map.extents));
    Size("alignment", RowAlignment(map.extents.back()));
    const int last = static_cast<int>(map.extents.size()) - 1;
    Size("contiguous", !map.stores.empty() && ReadsContiguously(map.stores[0].value, last));
  }

  void operator()(const RowRegion& row) {
    const int last = static_cast<int>(row.outer.size() + row.reduced.size()) - 1;
    bool contiguous = false;
    for (const Reduction& reduction : row.reductions) {
      contiguous |= ReadsContiguously(reduction.value, last);
      Reduce(reduction.op);
      if (BuffersLoaded(reduction.value).size() < 2) continue;
      const Expr& value = reduction.value;
      const bool dot = value->op == Op::kMul && value->args[0]->op == Op::kLoad &&
                       value->args[1]->op == Op::kLoad;
      Count(dot ? "contract" : "reduce_tensors");
    }
    Rows(Volume(row.outer), Volume(row.reduced), contiguous,
         contiguous ? row.reduced.back() : row.outer.back());
    Size("reductions", std::ssize(row.reductions));
    Size("element_stores", std::ssize(row.element_stores));
    if (!row.column_terms.empty()) Size("column_sums", std::ssize(row.column_terms));
  }

  void operator()(const ScanRegion& scan) {
    const bool contiguous = ReadsContiguously(scan.value, static_cast<int>(scan.outer.size()));
    Rows(Volume(scan.outer), scan.length, contiguous, contiguous ? scan.length : scan.outer.back());
  }

  void operator()(const SegmentRegion& sums) {
    Rows(sums.outer * sums.places * sums.inner, CeilDiv(sums.writers, sums.places), false,
         sums.inner);
    Reduce(ReduceOp::kSum);
  }

  void operator()(const RecurrenceRegion& layer) {
    Rows(layer.batch * layer.directions, layer.Gates() * layer.units * layer.units, true,
         layer.units);
  }

  void operator()(const WindowRegion& window) {
    Window(window.axes, window.batch * window.channels);
    Size("weighted", window.weight != nullptr);
    Reduce(window.op);
    if (window.weight) Count("contract");
  }

  void operator()(const ContractRegion& product) {
    Size("points", product.batch * product.m * product.AllColumns() * product.k);
    Size("batch", product.batch);
    Size("m", product.m);
    Size("n", product.AllColumns());
    Size("k", product.k);
    Size("alignment",
         std::min({RowAlignment(product.m), RowAlignment(product.n), RowAlignment(product.k)}));
    Size("a_along_k", ReadsContiguously(product.a, 2));
    Size("b_along_k", ReadsContiguously(product.b, 2));
    Reduce(ReduceOp::kSum);
    Count("contract");
  }

  void operator()(const ConvRegion& conv) {
    Window(conv.axes, conv.batch * conv.out_channels * (conv.in_channels / conv.groups));
    Size("in_channels", conv.in_channels / conv.groups);
    Size("out_channels", conv.out_channels / conv.groups);
    Size("groups", conv.groups);
    Size("transposed", conv.transposed);
    if (conv.pool) Reduce(conv.pool->op);
    if (conv.rows) Reduce(conv.rows->reductions[0].op);
    Reduce(ReduceOp::kSum);
    Count("contract");
  }

  void operator()(const AttentionRegion& attention) {
    Size("points", attention.batch * attention.queries * attention.keys * attention.depth);
    Size("batch", attention.batch);
    Size("m", attention.queries);
    Size("n", attention.keys);
    Size("k", attention.depth);
    Size("head", attention.depth);
    Size("masked", !Collect(attention.score, Op::kSelect).empty());
    for (const char* operation : {"contract", "contract", "exp", "divide"}) Count(operation);
    Reduce(ReduceOp::kSum);
    Reduce(ReduceOp::kMax);
  }

  void operator()(const AttentionGradientRegion& gradient) { (*this)(gradient.Forward()); }

  void operator()(const FallbackRegion& fallback) { Count(fallback.op); }

  // Counts each distinct piece of floating-point work once, however many expressions share it.
  void Arithmetic(const std::vector<Expr>& expressions) {
    std::set<uint64_t> seen;
    for (const Expr& expression : expressions) {
      if (!expression) continue;
      for (const Op op : {Op::kCall, Op::kSelect, Op::kMin, Op::kMax, Op::kMul, Op::kDiv}) {
        for (const Expr& node : Collect(expression, op)) {
          if (IsFloat(node->type) && seen.insert(node->hash).second) Count(OperationOf(*node));
        }
      }
    }
  }

  void Size(const char* name, int64_t value) { (*shape_.mutable_sizes())[name] = value; }

 private:
  static std::string OperationOf(const Node& node) {
    if (node.op == Op::kCall) return node.name;
    if (node.op == Op::kDiv) return "divide";
    if (node.op == Op::kMul) return Equal(node.args[0], node.args[1]) ? "square" : "multiply";
    return "choose";
  }

  void Count(const std::string& operation) { ++(*shape_.mutable_operations())[operation]; }

  void Reduce(ReduceOp op) {
    Count(op == ReduceOp::kSum || op == ReduceOp::kProd ? "reduce_sum" : "reduce_extreme");
  }

  void Rows(int64_t rows, int64_t length, bool contiguous, int64_t innermost) {
    Size("points", rows * length);
    Size("rows", rows);
    Size("length", length);
    Size("contiguous", contiguous);
    Size("alignment", RowAlignment(innermost));
  }

  void Window(const WindowAxes& axes, int64_t planes) {
    const int64_t taps = ProductOf(axes, &WindowAxis::kernel);
    Size("points", planes * ProductOf(axes, &WindowAxis::output) * taps);
    Size("rank", std::ranges::count_if(axes, [](const auto& axis) { return axis.input > 1; }));
    Size("taps", taps);
    Size("taps_in_row", axes[2].kernel);
    Size("stride", ProductOf(axes, &WindowAxis::stride));
    Size("dilation", ProductOf(axes, &WindowAxis::dilation));
    Size("width", axes[2].output);
    Size("alignment", RowAlignment(axes[2].input));
  }

  pb::RegionShape& shape_;
};

}  // namespace

pb::ProblemShape DescribeProblem(const std::string& key, const std::string& name,
                                 const std::string& family, const Program& program,
                                 Precision precision) {
  pb::ProblemShape problem;
  problem.set_key(key);
  problem.set_name(name);
  problem.set_family(family);
  problem.set_precision(precision == Precision::kStrict ? "strict" : "tf32");
  for (const Region& region : program.regions) {
    pb::RegionShape& shape = *problem.add_regions();
    shape.set_kind(std::string(KindOf(region)));
    ShapeWriter writer(shape);
    std::visit(writer, region);
    writer.Arithmetic(ExpressionsOf(region));
    const Buffer* largest = nullptr;
    for (const int index : BuffersRead(region)) {
      const Buffer& buffer = program.buffers[index];
      if (largest == nullptr || buffer.elements > largest->elements) largest = &buffer;
    }
    if (largest != nullptr) writer.Size("element_bytes", SizeOf(largest->type));
  }
  return problem;
}

}  // namespace sce

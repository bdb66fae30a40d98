#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "strategy/codegen/general/stencil.h"
#include "strategy/codegen/spelling.h"

namespace sce::codegen {
namespace {

class RegionStenciller {
 public:
  explicit RegionStenciller(const std::vector<Buffer>& buffers) : buffers_(buffers) {}

  Stencil operator()(const MapRegion& map) {
    Loop("thread_for_each", map.extents, 0);
    Write(map.stores);
    return Finish();
  }

  Stencil operator()(const RowRegion& row) {
    Loop("block_for_each", row.outer, 0);
    for (size_t i = 0; i < row.reductions.size(); ++i) {
      const auto& [op, value] = row.reductions[i];
      Loop(fmt::format("const auto r{} = fold_in_block{}", i, FoldOf(op, value)), row.reduced,
           row.outer.size());
      Line("return " + StencilOf(value) + ";");
      Close();
    }
    if (!row.row_stores.empty()) {
      Open("if (thread_index() == 0) {", "}");
      Write(row.row_stores);
      Close();
    }
    if (!row.element_stores.empty()) {
      Loop("across_block", row.reduced, row.outer.size());
      Write(row.element_stores);
    }
    return Finish();
  }

  Stencil operator()(const ScanRegion& scan) {
    Loop("thread_for_each", scan.outer, 0);
    Line("Folded" + FoldOf(scan.op, scan.value) + " folded;");
    const std::string step = fmt::format("c{}", scan.outer.size());
    For(step, scan.length);
    Line("folded.add(" + StencilOf(scan.value) + ", " + step + ");");
    return Conclude(scan.stores, depth());
  }

  Stencil operator()(const ContractRegion& product) {
    Loop("thread_for_each", {product.batch, product.m, product.n}, 0);
    Line("Folded" + FoldOf(ReduceOp::kSum, product.a) + " folded;");
    For("k", product.k);
    Line("folded.add(" + At(product.a, {"c0", "c1", "k"}) + " * " +
         At(product.b, {"c0", "c2", "k"}) + ");");
    return Conclude(product.stores, 1);
  }

  Stencil operator()(const WindowRegion& window) {
    Outputs(window.batch, window.channels, window.axes);
    Line("Folded" + FoldOf(window.op, window.input) + " folded;");
    Taps(window.axes, false);
    Stencil value = At(window.input, {"c0", "c1", "p0", "p1", "p2"});
    if (window.weight) value += " * " + At(window.weight, {"c1", "k0", "k1", "k2"});
    Line("folded.add(" + value + ");");
    return Conclude(window.stores, 1);
  }

  Stencil operator()(const ConvRegion& conv) {
    const int64_t group_inputs = conv.in_channels / conv.groups;
    Outputs(conv.batch, conv.out_channels, conv.axes);
    Line("Folded" + FoldOf(ReduceOp::kSum, conv.input) + " folded;");
    For("k", group_inputs);
    Line("const int64_t channel = c1 / " + Stencil::Of(conv.out_channels / conv.groups) + " * " +
         Stencil::Of(group_inputs) + " + k;");
    Taps(conv.axes, conv.transposed);
    Line("folded.add(" + At(conv.input, {"c0", "channel", "p0", "p1", "p2"}) + " * " +
         At(conv.weight, {"c1", "k", "k0", "k1", "k2"}) + ");");
    return Conclude(conv.stores, 1);
  }

  Stencil operator()(const AttentionRegion& /*attention*/) {
    throw std::invalid_argument("attention is not cut up");
  }
  Stencil operator()(const SegmentRegion& /*sums*/) {
    throw std::invalid_argument("it adds at places that its data gives");
  }
  Stencil operator()(const FallbackRegion& fallback) {
    throw std::invalid_argument(fallback.op + " has no lowering");
  }

 private:
  static std::string FoldOf(ReduceOp op, const Expr& value) {
    constexpr std::array kNames = {"kSum", "kProd", "kMax", "kMin", "kArgMax", "kArgMin"};
    return fmt::format("<Fold::{}, {}>", kNames.at(static_cast<size_t>(op)),
                       value->type == DType::kIndex ? "int64_t" : TypeName(value->type));
  }

  // `expr` over coordinates of its own.
  static Stencil At(const Expr& expr, const std::vector<std::string>& coordinates) {
    std::string parameters;
    std::string arguments;
    for (size_t i = 0; i < coordinates.size(); ++i) {
      parameters += fmt::format("{}int64_t c{}", i == 0 ? "" : ", ", i);
      arguments += (i == 0 ? "" : ", ") + coordinates[i];
    }
    return "[&](" + parameters + ") { return " + StencilOf(expr) + "; }(" + arguments + ")";
  }

  size_t depth() const { return closers_.size(); }
  void Line(const Stencil& line) { code_ += std::string(2 * (depth() + 1), ' ') + line + "\n"; }
  void Open(const Stencil& line, const char* closer) {
    Line(line);
    closers_.push_back(closer);
  }
  void Close() {
    const char* closer = closers_.back();
    closers_.pop_back();
    Line(closer);
  }
  Stencil Finish() {
    while (depth() > 0) Close();
    return code_;
  }

  // Declares the coordinates from number `first` on.
  void Loop(const std::string& loop, const std::vector<int64_t>& extents, size_t first) {
    Stencil count = "int64_t{1}";
    for (const int64_t extent : extents) count += " * " + Stencil::Of(extent);
    Open(loop + "(" + count + ", [&](int64_t at) {", "});");
    for (size_t i = extents.size(); i-- > 1;) {
      Line(fmt::format("const int64_t c{} = take(at, ", first + i) + Stencil::Of(extents[i]) +
           ");");
    }
    Line(fmt::format("const int64_t c{} = at;", first));
  }

  void For(const std::string& name, int64_t count) {
    Open(fmt::format("for (int64_t {0} = 0; {0} < ", name) + Stencil::Of(count) + "; ++" + name +
             ") {",
         "}");
  }

  void Outputs(int64_t batch, int64_t channels, const WindowAxes& axes) {
    Loop("thread_for_each", {batch, channels, axes[0].output, axes[1].output, axes[2].output}, 0);
  }

  // Declares tap k<i> and input position p<i> for each axis, and skips those outside the input.
  void Taps(const WindowAxes& axes, bool transposed) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const WindowAxis& axis = axes[i];
      const std::string at = fmt::format("p{}", i);
      const std::string output = fmt::format("c{}", i + 2);
      const Stencil stride = Stencil::Of(axis.stride);
      const Stencil reach = fmt::format("(k{} * ", i) + Stencil::Of(axis.dilation) + " - " +
                            Stencil::Of(axis.padding) + ")";
      For(fmt::format("k{}", i), axis.kernel);
      if (transposed) {
        Line("if ((" + output + " - " + reach + ") % " + stride + " != 0) continue;");
        Line("const int64_t " + at + " = (" + output + " - " + reach + ") / " + stride + ";");
      } else {
        Line("const int64_t " + at + " = " + output + " * " + stride + " + " + reach + ";");
      }
      Line("if (" + at + " < 0 || " + at + " >= " + Stencil::Of(axis.input) + ") continue;");
    }
  }

  void Write(const std::vector<Store>& stores) {
    for (const Store& store : stores) {
      Line((store.guard ? "if (" + StencilOf(store.guard) + ") " : "") +
           fmt::format("a.b{}[", store.buffer) + StencilOf(store.offset) +
           fmt::format("] = narrow<{}>(", TypeName(buffers_[store.buffer].type)) +
           StencilOf(store.value) + ");");
    }
  }

  // Stores what `folded` holds, inside the outermost `loops`.
  Stencil Conclude(const std::vector<Store>& stores, size_t loops) {
    while (depth() > loops) Close();
    Line("const auto r0 = folded.result();");
    Write(stores);
    return Finish();
  }

  const std::vector<Buffer>& buffers_;
  Stencil code_;
  std::vector<const char*> closers_;
};

}  // namespace

Stencil StencilOf(const Region& region, const std::vector<Buffer>& buffers) {
  return std::visit(RegionStenciller(buffers), region);
}

}  // namespace sce::codegen

// Matrix products.

#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/ir/aten/table.h"

namespace sce::lowering {
namespace products {
namespace {

// How many operations may lie between two steps of a pattern that a model spells out.
constexpr std::ptrdiff_t kReach = 64;

// Those within reach, the nearest first.
std::vector<const Operation*> Before(const Graph& graph, const Operation& user) {
  std::vector<const Operation*> before;
  for (const Operation* at = &user; at != graph.operations.data() && &user - at < kReach;) {
    before.push_back(--at);
  }
  return before;
}

bool MakesOneOf(const Operation& operation, const std::vector<int>& tensors) {
  return !operation.results.empty() && std::ranges::count(tensors, operation.results[0]) != 0;
}

// The softmax or batched product that `user` takes its first operand from, by way of operations
// that keep the number of elements. Null if there is none.
const Operation* FeederOf(const Graph& graph, const Operation& user) {
  std::vector<int> wanted = {OperandsOf(user).at(0)};
  const Extent elements = graph.tensors[wanted[0]].Elements();
  for (const Operation* earlier : Before(graph, user)) {
    const Operation& operation = *earlier;
    if (!MakesOneOf(operation, wanted)) continue;
    const std::string_view name = BaseNameOf(operation);
    if (name == "bmm" || name.ends_with("_softmax")) return &operation;
    for (const int operand : OperandsOf(operation)) {
      if (graph.tensors[operand].Elements() == elements) wanted.push_back(operand);
    }
  }
  return nullptr;
}

// Whether a batched product comes before or after a softmax that has another on its other side,
// with heads that kernels for few queries take.
bool IsInAttention(const Graph& graph, const Operation& product) {
  if (BaseNameOf(product) != "bmm") return false;
  const std::ptrdiff_t place = &product - graph.operations.data();
  const std::ptrdiff_t end = std::min(place + 2 * kReach, std::ssize(graph.operations));
  for (std::ptrdiff_t i = place; i < end; ++i) {
    const Operation& second = graph.operations[i];
    const Operation* softmax = BaseNameOf(second) == "bmm" ? FeederOf(graph, second) : nullptr;
    if (softmax == nullptr || BaseNameOf(*softmax) == "bmm") continue;
    const Operation* first = FeederOf(graph, *softmax);
    if (first == nullptr || BaseNameOf(*first) != "bmm") continue;
    if (first != &product && &second != &product) continue;
    return std::max(graph.tensors[OperandsOf(*first).at(0)].shape.back().most(),
                    graph.tensors[second.results.at(0)].shape.back().most()) <=
           kDeepestHeadInRegisters;
  }
  return false;
}

// Whether `weights` lie along k and are made from 8-bit floats, or narrow or packed integers.
bool IsQuantized(const Graph& graph, const Operation& user, int weights) {
  constexpr int64_t kMostInAnInteger = 8;
  const TensorType& made = graph.tensors[weights];
  if (made.shape.size() != 2 || made.strides[0] != 1 || made.shape[0] % 16 != 0) return false;
  std::vector<int> wanted = {weights};
  for (const Operation* earlier : Before(graph, user)) {
    if (!MakesOneOf(*earlier, wanted)) continue;
    for (const int operand : OperandsOf(*earlier)) {
      const TensorType& tensor = graph.tensors[operand];
      if (tensor.Elements().hint() * kMostInAnInteger < made.Elements().hint()) continue;
      if (!IsFloat(tensor.type) || IsFloat8(tensor.type)) return true;
      wanted.push_back(operand);
    }
  }
  return false;
}

// A vector on the left is a row, and on the right a column.
Tensor Multiply(Site& site, std::string_view left, std::string_view right) {
  const Tensor a = site.TensorArg(left);
  const Tensor b = site.TensorArg(right);
  Shape shape_a = a.shape;
  Shape shape_b = b.shape;
  if (b.rank() == 1) shape_b.push_back(1);
  shape_a.insert(shape_a.begin(), 3 - shape_a.size(), 1);
  shape_b.insert(shape_b.begin(), 3 - shape_b.size(), 1);
  // PyTorch spells some linear layers as a batch of products, with the weights repeated.
  const bool in_attention = IsInAttention(site.graph(), site.operation());
  if (b.rank() == 3 && (shape_a[1] == 1 || !in_attention) && site.LayoutOf(right).strides[0] == 0 &&
      SizeOf(a.type) == 2) {
    const Tensor weights = site.View({1, shape_b[1], shape_b[2]}, b.type, b);
    const Tensor rows = site.Reshape(a, {1, shape_a[0] * shape_a[1], shape_a[2]});
    return site.Reshape(site.MatMul(rows, weights, site.type()), site.shape());
  }
  const bool any_rows = in_attention || IsQuantized(site.graph(), site.operation(),
                                                    static_cast<int>(site.Get(right).integer));
  const Tensor product =
      site.MatMul(site.Reshape(a, shape_a), site.Reshape(b, shape_b), site.type(), any_rows);
  return site.Reshape(product, site.shape());
}

Rule Product(std::string_view right) {
  return [=](Site& site) { return Results{Multiply(site, "self", right)}; };
}

// beta * self + alpha * product. With a beta of zero, not even a NaN in `self` counts.
Rule AddProduct(std::string_view left, std::string_view right) {
  return [=](Site& site) {
    const Tensor product = Multiply(site, left, right);
    return Results{site.MapResult([&](const Coords& at) {
      const Scalar scaled = product(at) * site.ValueAt("alpha", {});
      const Scalar beta = site.ValueAt("beta", {});
      return beta.Is(0) ? scaled : scaled + site.ValueAt("self", at) * beta;
    })};
  };
}

// An 8-bit matrix as (1, rows, k). Tensor cores take only rows that lie along k in whole runs of 16
// bytes, so any other is copied, with zeros at its end.
Tensor AlongK(Site& site, std::string_view name, int k_dim) {
  constexpr int64_t kRun = 16;
  const Tensor x = site.TensorArg(name);
  const TensorType& layout = site.LayoutOf(name);
  const Extent k = x.shape[k_dim];
  const Shape shape = {1, x.shape[1 - k_dim], RoundUp(k, kRun)};
  const auto element = [&](const Coords& at) {
    return Where(at[2] < k, k_dim == 1 ? x({at[1], at[2]}) : x({at[2], at[1]}), 0);
  };
  const bool fits = layout.strides[k_dim] == 1 && k % kRun == 0 &&
                    layout.strides[1 - k_dim] % kRun == 0 && layout.offset % kRun == 0;
  return fits ? site.View(shape, x.type, element) : site.Map(shape, x.type, element);
}

Tensor MultiplyBytes(Site& site, DType type) {
  const Tensor a = AlongK(site, "self", 1);
  const Tensor b = site.Permute(AlongK(site, "mat2", 0), {0, 2, 1});
  return site.Reshape(site.MatMul(a, b, type), site.shape());
}

// With a scale for each 128 steps of k, and for each row or each 128 rows. Empty for any other.
std::optional<Tensor> BlockScaledProduct(Site& site) {
  const Tensor a = AlongK(site, "self", 1);
  const Tensor b = AlongK(site, "mat2", 0);
  const auto scaled = [&](const Tensor& x, std::string_view name, int k_dim) -> Expr {
    const Tensor scales = site.TensorArg(name);
    if (scales.type != DType::kF32 || scales.rank() != 2 ||
        scales.shape[k_dim] != CeilDiv(x.shape[2], kScaleBlock))
      return nullptr;
    const int64_t run = scales.shape[1 - k_dim] == x.shape[1] ? 1 : kScaleBlock;
    if (scales.shape[1 - k_dim] != CeilDiv(x.shape[1], run)) return nullptr;
    const Coords at = CoordsOf(x.shape);
    Coords block = {at[1] / run, at[2] / kScaleBlock};
    if (k_dim == 0) std::swap(block[0], block[1]);
    return (x(at) * scales(block)).expr();
  };
  const ContractRegion product{1,
                               a.shape[1],
                               b.shape[1],
                               a.shape[2],
                               a.type,
                               scaled(a, "scale_a", 1),
                               scaled(b, "scale_b", 0)};
  if (!product.a || !product.b || product.k == 0) return std::nullopt;
  return site.Reshape(site.Anchor(product, {1, product.m, product.n}, DType::kF32), site.shape());
}

// With a scale for each tensor, for each row and column, or for blocks.
Results ScaledProduct(Site& site) {
  const auto spreads = [&](std::string_view name, const Shape& each) {
    const TensorType& scale = site.LayoutOf(name);
    return scale.type == DType::kF32 && (scale.Elements() == 1 || scale.shape == each);
  };
  if (site.Has("scale_result") || IsFloat8(site.type())) throw Unsupported();
  const bool after =
      spreads("scale_a", {site.shape()[0], 1}) && spreads("scale_b", {1, site.shape()[1]});
  const std::optional<Tensor> product =
      after ? MultiplyBytes(site, DType::kF32) : BlockScaledProduct(site);
  if (!product) throw Unsupported();
  return {site.MapResult([&](const Coords& at) {
    Scalar scaled = (*product)(at);
    if (after) scaled = scaled * site.ValueAt("scale_a", at) * site.ValueAt("scale_b", at);
    return site.Has("bias") ? scaled + site.ValueAt("bias", at) : scaled;
  })};
}

}  // namespace
}  // namespace products

TableRows ProductRows() {
  return {
      {"mm", products::Product("mat2")},
      {"bmm", products::Product("mat2")},
      {"mv", products::Product("vec")},
      {"dot", products::Product("tensor")},
      {"vdot", products::Product("other")},
      {"addmm", products::AddProduct("mat1", "mat2")},
      {"addmv", products::AddProduct("mat", "vec")},
      {"baddbmm", products::AddProduct("batch1", "batch2")},
      {"_scaled_mm", products::ScaledProduct},
      {"_int_mm", [](Site& site) { return Results{products::MultiplyBytes(site, site.type())}; }},
  };
}

}  // namespace sce::lowering

#include "strategy/ir/lowering/builder.h"

#include <algorithm>
#include <limits>

#include "strategy/ir/lowering/reorder_sums.h"
#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace {

// A product with at most this many rows, columns or terms leaves tensor cores nearly idle.
constexpr int64_t kThinExtent = 4;

bool GivesPosition(ReduceOp op) { return op == ReduceOp::kArgMax || op == ReduceOp::kArgMin; }

// Reductions and scans work on types that a warp can shuffle.
Scalar Widen(const Scalar& x) { return SizeOf(x.type()) < 4 ? x.As(DType::kI32) : x; }

}  // namespace

Scalar Tensor::operator()(const Coords& at) const {
  if (Volume(shape) == 0) return Scalar(0).As(type);
  std::vector<Expr> coords;
  for (size_t i = 0; i < shape.size(); ++i) {
    coords.push_back(shape[i] == 1 ? IndexConst(0) : at.at(at.size() - shape.size() + i).expr());
  }
  return Reference(stage, type, std::move(coords));
}

Scalar IdentityOf(ReduceOp op, DType type) {
  if (op == ReduceOp::kSum || op == ReduceOp::kProd) {
    return Scalar(op == ReduceOp::kSum ? 0 : 1).As(type);
  }
  const bool lowest = op == ReduceOp::kMax || op == ReduceOp::kArgMax;
  const double infinity = std::numeric_limits<double>::infinity();
  if (IsFloat(type)) return Scalar(lowest ? -infinity : infinity).As(type);
  if (type == DType::kBool || type == DType::kU8) return Scalar(lowest ? 0 : 255).As(type);
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - 8 * SizeOf(type));
  return IntConst(lowest ? -highest - 1 : highest, type);
}

Tensor Builder::Add(Stage stage) {
  stage.operation = operation_;
  if (stage.layout.strides.empty()) stage.layout.strides = DenseStrides(stage.layout.shape);
  pipeline_->stages.push_back(std::move(stage));
  return TensorOf(static_cast<int>(pipeline_->stages.size()) - 1);
}

Tensor Builder::TensorOf(int stage) const {
  const TensorType& layout = pipeline_->stages.at(stage).layout;
  return {stage, layout.shape, layout.type};
}

Tensor Builder::Define(StageKind kind, const Shape& shape, DType type, const Element& element) {
  const Scalar value = Volume(shape) == 0 ? Scalar(0) : element(CoordsOf(shape));
  return Add({.kind = kind, .layout = {type, shape}, .value = value.As(type).expr()});
}

Tensor Builder::View(const Shape& shape, DType type, const Element& element) {
  return Define(StageKind::kView, shape, type, element);
}

Tensor Builder::Map(const Shape& shape, DType type, const Element& element) {
  return Define(StageKind::kPointwise, shape, type, element);
}

Tensor Builder::Anchor(Region region, const Shape& shape, DType type) {
  return Add({.kind = StageKind::kAnchor, .layout = {type, shape}, .anchor = std::move(region)});
}

Tensor Builder::Scatter(Combiner combiner, const Shape& shape, const Shape& extents,
                        const Coords& place, const Scalar& value) {
  const Store store = {-1, Flatten(place, shape).expr(), value.expr(), nullptr, combiner};
  return Add({.kind = StageKind::kFolded,
              .layout = {combiner == Combiner::kMax ? DType::kI32 : DType::kF32, shape},
              .anchor = MapRegion{extents.empty() ? Shape{1} : extents, {store}}});
}

Tensor Builder::Fill(const Shape& shape, DType type, const Scalar& value) {
  return View(shape, type, [&](const Coords&) { return value; });
}

Tensor Builder::Convert(const Tensor& x, DType type) {
  return x.type == type ? x : Map(x.shape, type, x);
}

Tensor Builder::Round(const Tensor& x, DType type) {
  return Map(x.shape, type, [&](const Coords& at) { return RoundToType(x(at).expr(), type); });
}

// Flattens only the runs of dimensions that really mix, which keeps the others' indices simple.
Tensor Builder::Reshape(const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  Tensor reshaped = View(shape, x.type, [&](const Coords& at) {
    Coords from;
    size_t next = 0;
    while (from.size() < x.shape.size()) {
      Shape source = {x.shape[from.size()]};
      Scalar index = IndexConst(0);
      for (Extent covered = 1; covered != Volume(source);) {
        const bool has_more = from.size() + source.size() < x.shape.size();
        if (!has_more && next == shape.size())
          throw NotConstant("a reshape depends on what divides a size");
        if (next < shape.size() && (!has_more || covered.hint() < Volume(source).hint())) {
          index = index * shape.at(next) + at[next];
          covered *= shape[next++];
        } else {
          source.push_back(x.shape.at(from.size() + source.size()));
        }
      }
      for (const Scalar& coord : Unflatten(index, source)) from.push_back(coord);
    }
    return x(from);
  });
  // Both are row-major, so the pieces lie in the same places.
  pipeline_->stages[reshaped.stage].pieces = pipeline_->stages[x.stage].pieces;
  pipeline_->stages[reshaped.stage].reshapes = x.stage;
  return reshaped;
}

Tensor Builder::Permute(const Tensor& x, const Integers& order) {
  Shape shape;
  for (int64_t dim : order) shape.push_back(x.shape.at(dim));
  return View(shape, x.type, [&](const Coords& at) {
    Coords from(at.size());
    for (size_t i = 0; i < at.size(); ++i) from[order[i]] = at[i];
    return x(from);
  });
}

// A long list that grows, as a DenseNet's features do, goes on from its last concatenation.
Tensor Builder::Concatenate(std::vector<Tensor> parts, int dim, DType type) {
  constexpr size_t kLongList = 7;
  const bool is_long = parts.size() >= kLongList;
  std::vector<int> key = {dim};
  for (const Tensor& part : parts) key.push_back(part.stage);
  const auto shorter = pipeline_->concatenations.find({key.begin(), key.end() - 1});
  if (shorter != pipeline_->concatenations.end() && TensorOf(shorter->second).type == type)
    parts = {TensorOf(shorter->second), parts.back()};
  Tensor whole = PutSideBySide(parts, dim, type);
  if (is_long) pipeline_->concatenations[key] = whole.stage;
  return whole;
}

Tensor Builder::PutSideBySide(const std::vector<Tensor>& parts, int dim, DType type) {
  if (parts.size() == 1) return Convert(parts[0], type);
  if (parts.size() == 2) {
    if (const std::optional<Tensor> scan = ShiftScan(parts[0], parts[1], dim)) {
      return Convert(*scan, type);
    }
  }
  Shape starts = {0};
  for (const Tensor& part : parts) starts.push_back(starts.back() + part.shape[dim]);
  Shape shape = parts[0].shape;
  shape[dim] = starts.back();
  const std::function<Scalar(Coords, size_t, size_t)> bisect = [&](Coords at, size_t first,
                                                                   size_t end) {
    if (end - first == 1) {
      at[dim] = at[dim] - starts[first];
      return parts[first](at).As(type);
    }
    const size_t middle = (first + end) / 2;
    return Where(at[dim] < starts[middle], bisect(at, first, middle), bisect(at, middle, end));
  };
  Tensor whole = Map(shape, type, [&](const Coords& at) { return bisect(at, 0, parts.size()); });
  for (size_t i = 0; i < parts.size(); ++i) {
    const Shape strides = DenseStrides(shape);
    pipeline_->stages[whole.stage].pieces.push_back(
        {{type, parts[i].shape, strides, starts[i] * strides[dim]},
         parts[i](CoordsOf(parts[i].shape)).As(type).expr()});
  }
  return whole;
}

// The identity followed by a scan is one longer scan of shifted terms. That needs no second launch,
// and its stores stay aligned with the rows.
std::optional<Tensor> Builder::ShiftScan(const Tensor& head, const Tensor& tail, int dim) {
  const Stage& view = pipeline_->stages[tail.stage];
  const std::optional<int> source = view.value ? ReferencedStage(view.value) : std::nullopt;
  const auto* found = source ? pipeline_->stages[*source].AnchorAs<ScanRegion>() : nullptr;
  const Expr& fill = pipeline_->stages[head.stage].value;
  if (found == nullptr || !fill || !Equal(fill, IdentityOf(found->op, tail.type).expr())) return {};
  const auto scan_order = [&](Coords at) {
    std::rotate(at.begin() + dim, at.begin() + dim + 1, at.end());
    if (at.size() == 1) at.insert(at.begin(), IndexConst(0));
    return ExprsOf(at);
  };
  const Expr whole = Reference(*source, tail.type, scan_order(CoordsOf(tail.shape)));
  if (!Equal(view.value, whole) || view.Elements() != pipeline_->stages[*source].Elements()) {
    return {};
  }
  const ScanRegion scan = *found;
  Shape shape = tail.shape;
  shape[dim] += head.shape[dim];
  return Scan(scan.op, shape, dim, tail.type, [&](Coords at) {
    at[dim] = at[dim] - head.shape[dim];
    return Where(0 <= at[dim], SubstituteVars(scan.value, scan_order(at)),
                 IdentityOf(scan.op, scan.value->type));
  });
}

Tensor Builder::Reduce(ReduceOp op, const Shape& outer, const Shape& reduced, const Term& term) {
  const int rank = static_cast<int>(outer.size());
  const Scalar value = term(CoordsOf(outer), CoordsOf(reduced, rank));
  const DType type = GivesPosition(op) ? DType::kI64 : value.type();
  if (GivesPosition(op) && Volume(reduced).most() <= 1) return Fill(outer, type, 0);
  if (Volume(reduced) == 0 || Volume(outer) == 0) return Fill(outer, type, IdentityOf(op, type));
  if (Volume(reduced) == 1) return Map(outer, type, [&](const Coords&) { return value; });
  if (op == ReduceOp::kSum) {
    if (const std::optional<Tensor> sum = ReorderedSum(outer, reduced, value)) return *sum;
  }
  const Scalar wide = Widen(value);
  const RowRegion region{.outer = outer, .reduced = reduced, .reductions = {{op, wide.expr()}}};
  return Convert(Anchor(region, outer, GivesPosition(op) ? type : wide.type()), type);
}

std::optional<Tensor> Builder::ReorderedSum(const Shape& outer, const Shape& reduced,
                                            const Scalar& term) {
  if (!pipeline_->may_reorder_sums || Volume(reduced) == 1) return std::nullopt;
  return ReorderSum(*this, *pipeline_, outer, reduced, term.expr());
}

Tensor Builder::ReduceDims(ReduceOp op, const Shape& shape, const Integers& dims,
                           const Element& element) {
  const auto is_reduced = [&](size_t dim) {
    return std::ranges::count(dims, static_cast<int64_t>(dim)) > 0;
  };
  Shape outer;
  Shape reduced;
  Shape kept = shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    (is_reduced(dim) ? reduced : outer).push_back(shape[dim]);
    if (is_reduced(dim)) kept[dim] = 1;
  }
  const Tensor rows = Reduce(op, outer, reduced, [&](const Coords& row, const Coords& within) {
    Coords at;
    auto next_row = row.begin();
    auto next_within = within.begin();
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      at.push_back(*(is_reduced(dim) ? next_within : next_row)++);
    }
    return element(at);
  });
  return Reshape(rows, kept);
}

Tensor Builder::Scan(ReduceOp op, const Shape& shape, int dim, DType type, const Element& element) {
  if (shape.empty() || shape[dim].most() <= 1 || Volume(shape) == 0)
    return Map(shape, type, element);
  const auto scan_order = [&](auto items, auto only_row) {
    std::rotate(items.begin() + dim, items.begin() + dim + 1, items.end());
    if (items.size() == 1) items.insert(items.begin(), only_row);
    return items;
  };
  const Shape extents = scan_order(shape, 1);
  Coords at = CoordsOf(extents);
  if (shape.size() == 1) at.erase(at.begin());
  std::rotate(at.begin() + dim, at.end() - 1, at.end());
  const Scalar value = Widen(element(at).As(type));
  const Tensor scanned =
      Anchor(ScanRegion{{extents.begin(), extents.end() - 1}, shape[dim], op, value.expr()},
             extents, IsFloat(type) ? type : value.type());
  pipeline_->stages[scanned.stage].layout.strides = scan_order(DenseStrides(shape), 0);
  return View(shape, type, [&](const Coords& to) { return scanned(scan_order(to, 0)); });
}

bool Builder::RepeatsOneMatrix(const Tensor& x) const {
  Expr value = x(CoordsOf(x.shape)).expr();
  for (std::optional<int> id;
       (id = ReferencedStage(value)) && pipeline_->stages[*id].kind == StageKind::kView;) {
    value = SubstituteVars(pipeline_->stages[*id].value, value->args);
  }
  return !UsesVar(value, 0);
}

Tensor Builder::MatMul(const Tensor& a, const Tensor& b, DType type, bool any_rows) {
  const Extent batch = a.shape[0];
  const Extent m = a.shape[1];
  const Extent k = a.shape[2];
  const Extent n = b.shape[2];
  const Shape shape = {batch, m, n};
  const auto product = [&](const Coords& at, const Scalar& step) {
    return Widen(a({at[0], at[1], step})) * Widen(b({at[0], step, at[2]}));
  };
  if (k == 0 || Volume(shape) == 0) return Fill(shape, type, 0);
  const auto is_thin = [](Extent side) { return !side.varies() && side <= kThinExtent; };
  if (is_thin(k)) {
    return Map(shape, type, [&](const Coords& at) {
      Scalar sum = product(at, 0);
      for (int64_t step = 1; step < k; ++step) sum = sum + product(at, step);
      return sum;
    });
  }
  const auto dot_products = [&](const Shape& part, int dim, int64_t first) {
    return Reduce(ReduceOp::kSum, part, {k}, [&](Coords at, const Coords& step) {
      at[dim] = at[dim] + first;
      return product(at, step[0]);
    });
  };
  const bool int8 = a.type == DType::kI8 && b.type == DType::kI8;
  if (ComputeType(a.type) != DType::kF32 && !int8) return Convert(dot_products(shape, 0, 0), type);
  const bool has_few_rows = is_thin(m) && (is_thin(batch * m) || !RepeatsOneMatrix(b));
  if (is_thin(n) || (has_few_rows && !(any_rows && SizeOf(a.type) == 2))) {
    // One sum for each of the few rows or columns. They fuse, and share the large operand's read.
    const int thin = is_thin(n) && (!is_thin(m) || n <= m) ? 2 : 1;
    Shape part = shape;
    part[thin] = 1;
    std::vector<Tensor> parts;
    for (int64_t i = 0; i < shape[thin]; ++i) parts.push_back(dot_products(part, thin, i));
    return Concatenate(parts, thin, type);
  }
  const Coords at_b = CoordsOf({batch, n, k});
  const Scalar left = Widen(a(CoordsOf({batch, m, k})));
  const Scalar right = Widen(b({at_b[0], at_b[2], at_b[1]}));
  const ContractRegion region{batch, m, n, k, a.type, left.expr(), right.expr()};
  return Convert(Anchor(region, shape, int8 ? DType::kI32 : type), type);
}

}  // namespace sce::lowering

// The ATen table: one row for each operator that has a lowering. Each file of this folder holds
// the rows of one kind.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "strategy/ir/aten/site.h"

namespace sce::lowering {

// An operator's results in order. Each is reshaped and converted to what the graph expects. A rule
// may leave off the last ones; PyTorch runs the operator if the graph uses one of those.
using Results = std::vector<Tensor>;
using Rule = std::function<Results(Site&)>;

struct TableRow {
  std::string_view op;  // "add" for every overload, or "max.dim" for one, which then comes first.
  Rule rule;
};
using TableRows = std::vector<TableRow>;

TableRows PointwiseRows();
TableRows ViewRows();
TableRows IndexingRows();
TableRows ScatterRows();
TableRows GroupedProductRows();
TableRows SortingRows();
TableRows FactoryRows();
TableRows ReductionRows();
TableRows NormalizationRows();
TableRows LossRows();
TableRows ProductRows();
TableRows AttentionRows();
TableRows WindowRows();
TableRows RecurrenceRows();

// Null if the operator has no lowering. Thread-safe.
const Rule* FindRule(const Operation& operation);

// What the rules of several files share.
// The softmax, and the logarithm of the sum of exponentials, in which `dim` stays with size 1.
Results SoftmaxWithTotals(Builder& builder, const Tensor& x, int dim, DType type,
                          bool zero_masked_rows);
// The sum, divided by the number of terms. The reduced dimensions stay with size 1.
Tensor Mean(Builder& builder, const Shape& shape, const Integers& dims, const Element& element);
// The sum of squares about `mean`, divided by the number of terms less `correction`.
Tensor Variance(Builder& builder, const Tensor& x, const Tensor& mean, const Integers& dims,
                double correction);

}  // namespace sce::lowering

#include "strategy/ir/aten/table.h"

#include <map>

namespace sce::lowering {

const Rule* FindRule(const Operation& operation) {
  static const std::map<std::string_view, Rule> kRules = [] {
    std::map<std::string_view, Rule> rules;
    for (const auto rows : {PointwiseRows, ViewRows, IndexingRows, ScatterRows, GroupedProductRows,
                            SortingRows, FactoryRows, ReductionRows, NormalizationRows, LossRows,
                            ProductRows, AttentionRows, WindowRows, RecurrenceRows}) {
      for (TableRow& row : rows()) rules.emplace(row.op, std::move(row.rule));
    }
    return rules;
  }();
  const std::string_view op = operation.op;
  auto found = op.starts_with("aten.") ? kRules.find(op.substr(5)) : kRules.end();
  if (found == kRules.end()) found = kRules.find(BaseNameOf(operation));
  return found == kRules.end() ? nullptr : &found->second;
}

}  // namespace sce::lowering

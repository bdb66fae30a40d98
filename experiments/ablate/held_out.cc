#include "experiments/ablate/held_out.h"

#include <algorithm>

#include "rag/record.h"

namespace sce::ablate {
namespace {

HistoryView ViewWithout(const pb::ProblemShape& problem, const History& history, uint64_t last_id,
                        int& hidden_records) {
  const auto same = [](const auto& a, const auto& b) {
    return CanonicalBytes(a) == CanonicalBytes(b);
  };
  HistoryView view{last_id, {problem.key()}};
  history.ForEach({last_id}, [&](const pb::Record& record) {
    const pb::ProblemShape& other = record.problem();
    if (!view.Excludes(other) && std::ranges::equal(other.regions(), problem.regions(), same)) {
      view.excluded_problems.push_back(other.key());
    }
    if (view.Excludes(other)) ++hidden_records;
    return true;
  });
  return view;
}

}  // namespace

HeldOut::HeldOut(const History& history, uint64_t last_id, const Task& task)
    : view(ViewWithout(task.shape, history, last_id, hidden_records)),
      retriever(history, view),
      model(history.CostSamples(view)) {}

}  // namespace sce::ablate

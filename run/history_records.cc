#include "run/history_records.h"

#include "agents/delegation.h"
#include "rag/record.h"
#include "strategy/codegen/standalone.h"
#include "strategy/schedule/resolve.h"

namespace sce {
namespace {

pb::Record RecordOf(const Task& task, const Candidate& candidate, pb::Record::Outcome outcome) {
  pb::Record record;
  *record.mutable_problem() = task.shape;
  *record.mutable_device() = DescribeDevice(task.device_name, task.hardware);
  *record.mutable_strategy() = candidate.screening.genes();
  record.set_outcome(outcome);
  record.set_project(task.project);
  return record;
}

}  // namespace

std::vector<pb::Record> EpochRecords(const Task& task, const Population& population, int epoch) {
  std::vector<pb::Record> records;
  for (const Candidate& candidate : population.all()) {
    // The fate of these says little about the native translator's strategies.
    if (!candidate.IsNative() || DelegatesToPyTorch(candidate.genes())) continue;
    const pb::Evaluation& latest = candidate.latest();
    if (!candidate.sound() && latest.epoch() == epoch) {
      if (latest.outcome() == NameOf(Reason::kUndecided)) continue;
      records.push_back(RecordOf(task, candidate, pb::Record::FAILED));
      records.back().set_failure(latest.outcome() + ": " + latest.detail());
    } else if (candidate.sound() && task.measured() && candidate.born().epoch == epoch) {
      records.push_back(RecordOf(task, candidate, pb::Record::SCREENED));
      records.back().mutable_metrics()->set_latency_ms(static_cast<float>(candidate.time_ms()));
      SetProfile(candidate.profile, records.back());
      for (const double region_ms : candidate.screening.region_ms())
        records.back().add_region_ms(static_cast<float>(region_ms));
    }
  }
  return records;
}

pb::Record WinRecord(const Task& task, const ProblemResult& result, const std::string& source) {
  const Candidate& winner = result.lineage.back();
  pb::Record record =
      RecordOf(task, winner, task.measured() ? pb::Record::VERIFIED : pb::Record::EMULATED);
  record.set_optimized_source(source);
  const ProgramResolution plain =
      Resolve(*task.problem.graph, {}, task.hardware.target, task.precision);
  if (const auto* plan = std::get_if<ProgramPlan>(&plain)) {
    record.set_initial_source(EmitStandalone(*plan, task.problem.name));
  }
  if (!task.measured()) return record;

  pb::Metrics& metrics = *record.mutable_metrics();
  metrics.set_latency_ms(static_cast<float>(result.latency_ms));
  metrics.set_floor_ms(static_cast<float>(task.Place(0).floor_ms));
  if (result.measurement) {
    metrics.set_eager_ms(static_cast<float>(result.measurement->eager_ms));
    metrics.set_best_torch_ms(static_cast<float>(result.measurement->best_torch_ms));
  }
  if (!winner.written) SetProfile(winner.profile, record);
  return record;
}

}  // namespace sce

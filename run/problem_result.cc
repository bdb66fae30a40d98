#include "run/problem_result.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "run/team/notes.h"
#include "strategy/ir/frozen/constants.h"
#include "strategy/ir/partition.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

RunJson PositiveOrNull(double value) {
  return value > 0 && std::isfinite(value) ? RunJson(value) : RunJson();
}
RunJson TextOrNull(std::string_view text) { return text.empty() ? RunJson() : RunJson(text); }

template <typename Strings>
RunJson ListOf(const Strings& strings) {
  return std::vector<std::string>(strings.begin(), strings.end());
}

// The judge uses float64, and begins a note with these words where it could not.
const char* ReferenceType(const pb::Evaluation& verification) {
  for (const std::string& note : verification.notes()) {
    if (note.starts_with("the reference is in the problem's own type")) return "own type";
  }
  return "float64";
}

RunJson RegionsJson(const ProblemResult& result) {
  const Candidate& winner = result.lineage.back();
  if (winner.written) return RunJson::array({{{"kind", "program"}, {"implementation", "model"}}});
  const Program& program = winner.plan->program;
  RunJson regions = RunJson::array();
  for (const Region& region : program.regions) {
    const auto* fallback = std::get_if<FallbackRegion>(&region);
    RunJson entry = {{"kind", fallback != nullptr ? fallback->op : KindOf(region)},
                     {"implementation", fallback != nullptr ? "pytorch" : "native"}};
    const size_t number = regions.size();
    if (winner.plan->regions[number].IsWritten()) entry["implementation"] = "model";
    if (program.lines.at(number) > 0) entry["line"] = program.lines[number];
    if (IsConstant(region, program.buffers)) {
      entry["runs_once"] = true;
    } else {
      const pb::Evaluation& timed = winner.screening;
      const double time_ms = timed.region_ms().empty() ? timed.latency_ms()
                                                       : timed.region_ms(static_cast<int>(number));
      if (time_ms > 0) entry["screened_ms"] = time_ms;
      if (result.region_floor_ms.at(number) > 0) entry["floor_ms"] = result.region_floor_ms[number];
    }
    regions.push_back(std::move(entry));
  }
  return regions;
}

void AddWinner(const ProblemResult& result, RunJson& row) {
  const Candidate& winner = result.lineage.back();
  row["strategy"] = RunJson::parse(StrategyToJson(winner.genes()));
  row["strategy_text"] = winner.screening.strategy();
  row["unconfirmed_techniques"] = ListOf(winner.screening.unconfirmed());
  row["regions"] = RegionsJson(result);
  if (winner.written) {
    row["written_in"] = winner.written->language();
  } else {
    row["fallback_ops"] = winner.plan->PyTorchOps();
  }
  if (winner.verification && winner.verified()) {
    row["relative_error"] = winner.verification->relative_error();
    row["limit"] = winner.verification->limit();
    row["reference"] = ReferenceType(*winner.verification);
    row["draws"] = ListOf(winner.verification->draws());
  }
  for (const Candidate& ancestor : result.lineage) {
    row["lineage"].push_back(
        {{"candidate", ancestor.id},
         {"origin", ancestor.origin},
         {"parents", ancestor.parents},
         {"epoch", ancestor.born().epoch},
         {"generation", ancestor.born().generation},
         {"outcome", ancestor.latest().outcome()},
         {result.measured ? "latency_ms" : "estimate_ms",
          PositiveOrNull(ancestor.passed_screening() ? ancestor.time_ms() : 0)},
         {"strategy", ancestor.screening.strategy()}});
  }
}

RunJson UsageJson(const llm::Usage& usage) {
  return {{"requests", usage.requests},
          {"input_tokens", usage.input_tokens},
          {"output_tokens", usage.output_tokens},
          {"tokens_estimated", usage.estimated},
          {"dollars", usage.dollars ? RunJson(*usage.dollars) : RunJson()}};
}

RunJson SearchJson(const ProblemResult& result) {
  RunJson search = {{"screened", result.screened},
                    {"verifications", result.verifications},
                    {"failures", result.failures},
                    {"stopped_by", TextOrNull(result.stopped_by)},
                    {"best_ms_by_epoch", RunJson::array()},
                    {"guidance", RunJson::array()},
                    {"compile_s", result.compile_s},
                    {"device_s", result.device_s},
                    {"wall_s", result.wall_s}};
  for (const double best_ms : result.best_ms_by_epoch) {
    search["best_ms_by_epoch"].push_back(PositiveOrNull(best_ms));
  }
  for (const pb::Guidance& guidance : result.guidance) {
    if (!guidance.text().empty()) search["guidance"].push_back(guidance.text());
  }
  return search;
}

}  // namespace

RunJson ToJson(const Timing& timing) {
  if (timing.calls == 0) return nullptr;
  return {{"median_ms", timing.median_ms}, {"mean_ms", timing.mean_ms}, {"min_ms", timing.min_ms},
          {"max_ms", timing.max_ms},       {"spread", timing.spread},   {"calls", timing.calls}};
}

void AddMeasurement(const Measurement& measurement, RunJson& row) {
  row["eager_ms"] = PositiveOrNull(measurement.eager_ms);
  row["best_torch_ms"] = PositiveOrNull(measurement.best_torch_ms);
  row["speedup_over_eager"] =
      PositiveOrNull(measurement.eager_ms / measurement.candidate.median_ms);
  row["speedup_over_best_torch"] =
      PositiveOrNull(measurement.best_torch_ms / measurement.candidate.median_ms);
  row["wall_ms"] = PositiveOrNull(measurement.wall_ms);
  row["best_torch_wall_ms"] = PositiveOrNull(measurement.best_torch_wall_ms);
  row["best_torch"] = TextOrNull(measurement.best_torch);
  row["faster_than_best_torch"] = measurement.wins;
  row["fallback_share"] = measurement.fallback_share;
  row["timing"] = ToJson(measurement.candidate);
  for (const Baseline& baseline : measurement.baselines) {
    row["baselines"].push_back({{"name", baseline.name},
                                {"timing", ToJson(baseline.timing)},
                                {"wall_ms", PositiveOrNull(baseline.wall_ms)},
                                {"failure", TextOrNull(baseline.failure)}});
  }
}

std::string_view ExplainFlag(std::string_view flag) {
  return flag == "ignores_input"
             ? "the problem's output does not depend on its input, so a speed-up on it says little"
             : "the problem's stock output is below 1e-4, so an allclose would accept zeros";
}

RunJson ToJson(const ProblemResult& result) {
  const std::optional<Placement>& placement = result.placement;
  RunJson row = {
      {"id", result.problem.id},
      {"name", result.problem.name},
      {"family", TextOrNull(result.problem.family)},
      {"status", result.status},
      {"reason", TextOrNull(result.reason)},
      {"detail", TextOrNull(result.detail)},
      {"measured", result.measured},
      {"latency_ms", PositiveOrNull(result.latency_ms)},
      {"eager_ms", nullptr},
      {"best_torch_ms", nullptr},
      {"floor_ms", placement ? RunJson(placement->floor_ms) : RunJson()},
      {"flops_per_byte", placement ? RunJson(placement->flops_per_byte) : RunJson()},
      {"ridge_flops_per_byte", placement ? RunJson(placement->ridge_flops_per_byte) : RunJson()},
      {"bound", TextOrNull(placement ? NameOf(placement->zone) : "")},
      {"fallback_ops", RunJson::array()},
      {"kernel", TextOrNull(result.kernel)},
      {"strategy", nullptr},
      {"precision", TextOrNull(result.precision)},
      {"notes", result.notes},
      {"flags", result.flags},
      {"digest", TextOrNull(result.problem.digest)},
      {"graph_digest", TextOrNull(result.problem.graph_digest)}};
  if (result.problem.graph && result.problem.graph->HasFrozenWeights())
    row["frozen_weights"] = true;
  if (result.measurement) AddMeasurement(*result.measurement, row);
  if (result.injected_faults) {
    row["teeth"] = RunJson::array();
    for (const InjectedFault& fault : *result.injected_faults) {
      row["teeth"].push_back({{"damage", fault.damage},
                              {"changed", fault.changed},
                              {"rejected", fault.rejected},
                              {"reason", NameOf(fault.reason)}});
    }
  }
  if (!result.lineage.empty()) AddWinner(result, row);
  row["search"] = SearchJson(result);
  if (!result.team.rounds.empty()) row["team"] = ToJson(result.team, result.measured);
  if (result.usage) {
    RunJson& llm = row["llm"] = UsageJson(llm::TotalOf(*result.usage));
    llm.update({{"replies", result.replies},
                {"usable_replies", result.usable_replies},
                {"agents", RunJson::object()}});
    for (const auto& [agent, usage] : *result.usage) llm["agents"][agent] = UsageJson(usage);
  }
  return row;
}

std::string OneLine(const ProblemResult& result) {
  std::string line =
      fmt::format("{} {}: {}", result.problem.id, result.problem.name, result.status);
  if (result.latency_ms > 0) {
    line += fmt::format(", {}{:.4g} ms", result.measured ? "" : "estimated ", result.latency_ms);
  }
  if (result.measurement && result.measurement->best_torch_ms > 0) {
    line += fmt::format(", {:.2f}x best PyTorch",
                        result.measurement->best_torch_ms / result.latency_ms);
  }
  if (!result.reason.empty()) line += fmt::format(": {}: {}", result.reason, result.detail);
  return Printable(line);
}

}  // namespace sce

#include "experiments/ablate/record.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/json_file.h"
#include "run/run_directory.h"

namespace sce::ablate {
namespace {

const char* TimeField(const Record& record) {
  return record.measured ? "latency_ms" : "estimate_ms";
}

Record Decode(const RunJson& json) {
  Record record{.command = json.at("command"),
                .device = json.at("device"),
                .measured = json.at("measured"),
                .llm = json.at("llm"),
                .starter_history = json.at("starter_history"),
                .arms = json.at("arms"),
                .seeds = json.at("seeds"),
                .checkpoints = json.at("checkpoints"),
                .long_evaluations = json.value("long_evaluations", 0),
                .generations_per_epoch = json.at("generations_per_epoch"),
                .wall_s = json.at("wall_s")};
  for (const RunJson& row : json.at("problems")) {
    record.problems.push_back(
        {row.at("id"), row.at("name"), row.at("family"), row.at("hidden_records")});
  }
  for (const RunJson& row : json.at("searches")) {
    Trace& trace = record.searches[{row.at("problem"), row.at("arm"), row.at("seed")}];
    trace = {row.at("evaluations"), row.at("rejected")};
    for (const RunJson& step : row.at("improvements")) {
      trace.improvements.push_back({step.at("evaluation"), step.at(TimeField(record)),
                                    step.at("candidate"), step.at("origin"), step.at("strategy")});
    }
  }
  return record;
}

}  // namespace

std::vector<TrialKey> Record::Unfinished() const {
  std::vector<TrialKey> keys;
  if (long_evaluations != 0 && !seeds.empty()) {
    for (const Subject& problem : problems) {
      const TrialKey key{problem.id, std::string(kLongSearch), seeds.front()};
      if (!searches.contains(key)) keys.push_back(key);
    }
  }
  for (const uint64_t seed : seeds) {
    for (const Subject& problem : problems) {
      for (const std::string& arm : arms) {
        if (!searches.contains({problem.id, arm, seed})) keys.push_back({problem.id, arm, seed});
      }
    }
  }
  return keys;
}

Record ReadRecord(const std::filesystem::path& file) {
  std::string cause = "it lacks the full arm or a budget";
  try {
    Record record = Decode(ReadRunJson(file));
    if (!record.checkpoints.empty() && !record.arms.empty() && record.arms[0] == kFullArm) {
      return record;
    }
  } catch (const RunJson::exception& error) {
    cause = error.what();
  }
  throw InputError(
      fmt::format("{}: damaged, or not written by sce ablate: {}", file.string(), cause));
}

void WriteRecord(const Record& record, const std::filesystem::path& file) {
  RunJson problems = RunJson::array();
  for (const auto& [id, name, family, hidden_records] : record.problems) {
    problems.push_back(
        {{"id", id}, {"name", name}, {"family", family}, {"hidden_records", hidden_records}});
  }
  RunJson searches = RunJson::array();
  for (const auto& [key, trace] : record.searches) {
    RunJson steps = RunJson::array();
    for (const Improvement& step : trace.improvements) {
      steps.push_back({{"evaluation", step.evaluation},
                       {TimeField(record), step.time_ms},
                       {"candidate", step.candidate},
                       {"origin", step.origin},
                       {"strategy", step.strategy}});
    }
    searches.push_back({{"problem", key.problem},
                        {"arm", key.arm},
                        {"seed", key.seed},
                        {"evaluations", trace.evaluations},
                        {"rejected", trace.rejected},
                        {"improvements", std::move(steps)}});
  }
  WriteFileAtomically(file, FormatRunJson({{"format", kRunFormat},
                                           {"command", record.command},
                                           {"device", record.device},
                                           {"measured", record.measured},
                                           {"llm", record.llm},
                                           {"starter_history", record.starter_history},
                                           {"arms", record.arms},
                                           {"seeds", record.seeds},
                                           {"checkpoints", record.checkpoints},
                                           {"long_evaluations", record.long_evaluations},
                                           {"generations_per_epoch", record.generations_per_epoch},
                                           {"wall_s", record.wall_s},
                                           {"problems", std::move(problems)},
                                           {"searches", std::move(searches)}}));
}

}  // namespace sce::ablate

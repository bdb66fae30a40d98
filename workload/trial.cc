#include "workload/trial.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/json_file.h"

namespace sce::workload {
namespace {

// Calls visit(name, field) for each stored field.
template <typename AnyTrial, typename Visit>
void ForEachField(AnyTrial& trial, Visit visit) {
  visit("id", trial.id);
  visit("generation", trial.generation);
  visit("island", trial.island);
  visit("phase", trial.phase);
  visit("origin", trial.origin);
  visit("parents", trial.parents);
  visit("technique", trial.technique);
  visit("temperature", trial.temperature);
  visit("change", trial.change);
  visit("score", trial.assessed.score);
  visit("time_ms", trial.assessed.time_ms);
  visit("public", trial.assessed.metrics);
  visit("text_feedback", trial.assessed.feedback);
  visit("error", trial.assessed.error);
  visit("source", trial.source);
}

template <typename Field>
constexpr bool kMayBeNull = std::is_same_v<Field, std::optional<double>>;

}  // namespace

std::string OutcomeOf(const Trial& trial) {
  const Assessed& assessed = trial.assessed;
  if (!trial.passed()) return (trial.refused() ? "refused: " : "failed: ") + assessed.error;
  return fmt::format("score {:.6g}{}", trial.score(),
                     assessed.time_ms ? fmt::format(", {:.5g} ms", *assessed.time_ms) : "");
}

std::string ToLine(const Trial& trial) {
  RunJson json;
  ForEachField(trial, [&]<typename Field>(const char* name, const Field& field) {
    if constexpr (kMayBeNull<Field>) {
      json[name] = field ? RunJson(*field) : RunJson();
    } else {
      json[name] = field;
    }
  });
  return json.dump(-1, ' ', /*ensure_ascii=*/false, RunJson::error_handler_t::replace);
}

std::optional<Trial> TrialFromLine(std::string_view line) try {
  const RunJson json = RunJson::parse(line);
  Trial trial;
  ForEachField(trial, [&]<typename Field>(const char* name, Field& field) {
    if constexpr (kMayBeNull<Field>) {
      if (!json.at(name).is_null()) field = json.at(name).get<double>();
    } else {
      json.at(name).get_to(field);
    }
  });
  return trial;
} catch (const RunJson::exception&) {
  return std::nullopt;
}

}  // namespace sce::workload

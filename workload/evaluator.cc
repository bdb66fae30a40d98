#include "workload/evaluator.h"

#include <fmt/core.h>

#include <csignal>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/json_file.h"
#include "base/spawn.h"
#include "base/text.h"

namespace sce::workload {
namespace {

constexpr int64_t kMostResultBytes = 16 << 20;
constexpr size_t kLongestShownText = 6000;

// Nothing if it took too long.
std::optional<ExitStatus> WaitForEvaluator(Subprocess& process, double timeout_s) {
  process.CloseInput();
  const std::optional<ExitStatus> status = process.Wait(DeadlineIn(timeout_s));
  if (!status) {
    process.Kill(SIGTERM);
    std::this_thread::sleep_for(std::chrono::seconds(2));  // For mpirun to end its ranks.
  }
  return status;
}

// Python writes NaN and Infinity, which JSON lacks.
std::string WithNullForNonFinite(std::string_view json) {
  std::string result;
  bool quoted = false;
  while (!json.empty()) {
    size_t taken = quoted && json.front() == '\\' ? 2 : 1;
    std::string_view piece = json.substr(0, taken);
    quoted ^= piece == "\"";
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!quoted && json.starts_with(word))
        std::tie(piece, taken) = std::pair("null", word.size());
    }
    result += piece;
    json.remove_prefix(std::min(taken, json.size()));
  }
  return result;
}

RunJson ParseResult(const std::string& text, const char* name) {
  constexpr int kDeepest = 32;
  bool too_deep = false;
  RunJson json = RunJson::parse(
      WithNullForNonFinite(text),
      [&](int depth, RunJson::parse_event_t, const RunJson&) {
        return !(too_deep |= depth > kDeepest);
      },
      /*allow_exceptions=*/false);
  if (too_deep || !json.is_object()) {
    throw InputError(fmt::format("{} is no JSON object of at most {} levels", name, kDeepest));
  }
  return json;
}

std::string AsText(const RunJson& json) {
  if (json.is_null()) return "";
  return json.is_string() ? json.get<std::string>() : json.dump();
}

// Both ends of it, fit for a terminal, a journal and a prompt.
std::string Shown(std::string text) {
  if (text.size() > kLongestShownText) {
    text.replace(kLongestShownText / 2, text.size() - kLongestShownText, "\n[...]\n");
  }
  return Printable(text);
}

}  // namespace

Assessed ReadAssessed(const std::string& metrics, const std::string& correct) {
  RunJson figures = ParseResult(metrics, "metrics.json");
  RunJson verdict = ParseResult(correct, "correct.json");
  if (!verdict["correct"].is_boolean()) {
    throw InputError("correct.json has no `correct` of true or false");
  }
  Assessed assessed{.metrics = AsText(figures["public"]),
                    .feedback = AsText(figures["text_feedback"])};
  if (!verdict["correct"].get<bool>()) {
    assessed.error = AsText(verdict["error"]);
    if (assessed.error.empty()) assessed.error = assessed.feedback;
    if (assessed.error.empty()) assessed.error = "the evaluator calls it incorrect, with no reason";
    return assessed;
  }
  if (!figures["combined_score"].is_number()) {
    throw InputError("metrics.json has no finite number in `combined_score`");
  }
  assessed.score = figures["combined_score"].get<double>();
  if (figures["public"].contains("time_ms") && figures["public"]["time_ms"].is_number()) {
    assessed.time_ms = figures["public"]["time_ms"].get<double>();
  }
  return assessed;
}

Evaluator::Evaluator(const Workload& workload)
    : workload_(workload),
      commands_(CommandsFor(workload)),
      plan_(EvaluatorPlan(workload, commands_)),
      places_(workload.settings.jobs) {
  const std::string& python = workload.settings.python.front();
  if (!FindProgram(python)) {
    throw EnvironmentError(python + " was not found; correct evaluator.python in workload.yaml");
  }
  WriteFileAtomically(workload.folder / "evaluate.json", plan_);
}

Assessed Evaluator::Evaluate(const std::string& source, const std::filesystem::path& folder) {
  places_.acquire();
  const std::unique_ptr<Evaluator, void (*)(Evaluator*)> place(
      this, [](Evaluator* own) { own->places_.release(); });
  const std::filesystem::path program = absolute(folder) / ("main" + workload_.extension());
  const std::filesystem::path results = absolute(folder) / "results";
  remove_all(folder);
  WriteFileAtomically(program, source);
  CreateDirectories(results);
  Assessed assessed = Run(program, results);
  for (std::string* text : {&assessed.metrics, &assessed.feedback, &assessed.error}) {
    *text = Shown(secrets_.Redact(*text));
  }
  return assessed;
}

Assessed Evaluator::Run(const std::filesystem::path& program,
                        const std::filesystem::path& results) const {
  const Settings& settings = workload_.settings;
  const std::filesystem::path script = workload_.evaluator();
  SubprocessOptions options{settings.python, script.parent_path(), commands_.environment,
                            /*scrub_environment=*/true};
  options.argv.insert(options.argv.end(),
                      {script, "--program_path", program, "--results_dir", results});
  options.environment["SCE_WORKLOAD"] = plan_;  // Another command may rewrite the file meanwhile.
  options.environment.merge(EnvironmentWithoutSecrets());
  Subprocess process(options);
  const std::optional<ExitStatus> status = WaitForEvaluator(process, settings.evaluator_timeout_s);
  const std::string output = secrets_.Redact(process.TakeOutput() + process.error_output());
  if (!output.empty()) WriteFileAtomically(results / "evaluator.log", output);
  try {
    if (!status)
      throw InputError(fmt::format("it did not end in {} s", settings.evaluator_timeout_s));
    const bool wrote = exists(results / "metrics.json") && exists(results / "correct.json");
    if (wrote) {
      Assessed assessed = ReadAssessed(ReadText(results / "metrics.json", kMostResultBytes),
                                       ReadText(results / "correct.json", kMostResultBytes));
      if (status->ok() || !assessed.score) return assessed;
    }
    throw InputError(fmt::format("it ended with {}{}", status->ToString(),
                                 wrote ? "" : ", and did not write metrics.json and correct.json"));
  } catch (const InputError& error) {
    return {.error = fmt::format("{} failed: {}. Its output:\n{}", script.string(), error.what(),
                                 output.empty() ? "(none)" : Trim(output))};
  }
}

void Evaluator::ThrowRejected(const std::string& what, const Assessed& assessed) const {
  const std::string message = fmt::format("{} did not pass: {}", what, assessed.error);
  // A user's own evaluator has commands of its own.
  const bool is_standard = workload_.settings.evaluator == Settings().evaluator;
  const bool ran = assessed.error.starts_with("the program");
  const std::string missing = is_standard ? WhatIsMissing(workload_, commands_, ran) : "";
  if (missing.empty()) throw Error(ExitCode::kFailed, message);
  throw EnvironmentError(fmt::format("{}\nThe likely cause: {}", message, missing));
}

}  // namespace sce::workload

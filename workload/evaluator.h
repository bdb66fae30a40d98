// Runs a workload's evaluate.py, and reads what it wrote.
#pragma once

#include <filesystem>
#include <optional>
#include <semaphore>
#include <string>

#include "agents/llm/secrets.h"
#include "workload/commands.h"

namespace sce::workload {

// The `private` of metrics.json is never read, so it cannot reach a prompt.
struct Assessed {
  std::optional<double> score;    // Only of a correct program.
  std::optional<double> time_ms;  // From `public`, if it is there.
  std::string metrics;            // `public`, as JSON.
  std::string feedback;           // `text_feedback`.
  std::string error;              // Why there is no score. It is for the user, not for prompts.
};

// From the texts of metrics.json and correct.json. Throws InputError, naming the cause.
Assessed ReadAssessed(const std::string& metrics, const std::string& correct);

// Thread-safe; `evaluator.jobs` calls run at once. The workload must outlive it.
class Evaluator {
 public:
  // Writes evaluate.json. Throws EnvironmentError, also if there is no Python for it.
  explicit Evaluator(const Workload& workload);

  // Empties `folder`, and puts the program and its results there. An evaluator that fails gives an
  // error that shows its output.
  Assessed Evaluate(const std::string& source, const std::filesystem::path& folder);

  // For a program that had to pass: EnvironmentError if the machine lacks something, else kFailed.
  [[noreturn]] void ThrowRejected(const std::string& what, const Assessed& assessed) const;

 private:
  Assessed Run(const std::filesystem::path& program, const std::filesystem::path& results) const;

  const Workload& workload_;
  const Commands commands_;
  const std::string plan_;
  const llm::Secrets secrets_;
  std::counting_semaphore<> places_;
};

}  // namespace sce::workload

// One search or transform of a workload, with its folder: the journal, the evaluator and the
// language models. The journal and the transcript are its only state, so resuming is running again.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agents/llm/client.h"
#include "base/error.h"
#include "base/json_file.h"
#include "base/line_file.h"
#include "run/run_directory.h"
#include "workload/trial.h"

namespace sce::workload {

struct SessionPlace {
  std::filesystem::path out;  // Empty for a new folder below the workload's runs/, or its latest.
  bool resume = false;
};

// What a command prints.
struct Printed {
  std::string text;
  std::string json;
};

// A prompt waits in the mailbox.
class Paused : public EnvironmentError {
 public:
  explicit Paused(const std::filesystem::path& mailbox);
};

// The limit on tokens or dollars is reached.
class OverLimit : public Error {
 public:
  OverLimit() : Error(ExitCode::kFailed, "the limit on tokens or dollars is reached") {}
};

// Thread-safe. It holds the folder's lock. The workload must outlive it.
class Session {
 public:
  // `kind` is "run" or "transform". Throws InputError if it would overwrite anything, or resume
  // with another seed, evaluator or way of measuring; and EnvironmentError.
  Session(const Workload& workload, const std::string& kind, const SessionPlace& place);

  const Workload& workload() const { return workload_; }
  const std::filesystem::path& folder() const { return directory_.path(); }
  bool has_model() const { return client_.has_value(); }

  // What the journal held under this id when the session began.
  const Trial* Earlier(const std::string& id) const;
  // That, or else `trial` once it has been evaluated, unless it is refused, and journaled.
  Trial Settle(Trial trial);
  // Throws as Evaluator::ThrowRejected does. It journals only a pass, so that a cure can be
  // resumed.
  Trial SettleSeed();

  // The reply to the prompt agents/prompts/workload_NAME.txt, or kFailed. Throws Paused, OverLimit
  // and EnvironmentError.
  llm::Answer Ask(const std::string& key, const std::string& agent, const std::string& name,
                  llm::Fields fields, std::optional<double> temperature = {});

  // Writes results.json: `fields` between the session's own. Returns its text.
  std::string WriteResults(const RunJson& fields) const;

 private:
  void Record(const Trial& trial);

  const Workload& workload_;
  const std::string kind_;
  Evaluator evaluator_;
  RunDirectory directory_;
  LineFile journal_;
  std::map<std::string, Trial> earlier_;
  std::optional<llm::Client> client_;
};

// Its id, score, time and tunables.
RunJson SummaryOf(const Trial& trial);

}  // namespace sce::workload

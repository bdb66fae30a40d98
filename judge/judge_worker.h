// The Python process that holds the expected values and gives the verdicts.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "base/subprocess.h"
#include "judge/judge.h"

namespace sce {

// Not thread-safe. The process is replaced when it dies, as when a problem's own code crashes it.
class JudgeWorker {
 public:
  // Starts the process and does not wait for it. Throws EnvironmentError.
  explicit JudgeWorker(const JudgeOptions& options);
  ~JudgeWorker();

  // If the process dies on this request, the reply is the verdict "undecided". Throws
  // EnvironmentError if it cannot start or reports that nothing can be judged.
  nlohmann::json Ask(const nlohmann::json& request);

 private:
  // Ends the process, and says how it ended.
  std::string Stop();

  std::filesystem::path log_path_;
  SubprocessOptions process_options_;
  std::optional<Subprocess> process_;
  bool ready_ = false;
};

}  // namespace sce

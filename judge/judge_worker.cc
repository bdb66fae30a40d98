#include "judge/judge_worker.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"
#include "kernelbench/python_helper.h"

namespace sce {
namespace {

// The process times candidates itself. This only ends a problem whose own code hangs.
constexpr double kJudgeRequestTimeoutS = 3600;
constexpr double kJudgeStopTimeoutS = 0.5;

std::string JsonLine(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace

JudgeWorker::JudgeWorker(const JudgeOptions& options)
    : log_path_(std::filesystem::absolute(options.work_dir / "judge.log")) {
  CreateDirectories(log_path_.parent_path());
  const auto cache_dir = options.cache_dir.empty() ? CacheDir() / "judge" : options.cache_dir;
  nlohmann::json settings = {{"log", log_path_.string()},
                             {"cache_dir", std::filesystem::absolute(cache_dir).string()},
                             {"runner", FindHelper("sce-runner").string()},
                             {"compile_helpers", options.compile_helpers},
                             {"generated", options.generated},
                             {"timeout_s", options.timeout_s}};
  if (options.gpu) settings["gpu"] = *options.gpu;
  process_options_ = PythonModule("sce_judge.worker");
  process_options_.argv.push_back(JsonLine(settings));
  process_.emplace(process_options_);
}

JudgeWorker::~JudgeWorker() { Stop(); }

nlohmann::json JudgeWorker::Ask(const nlohmann::json& request) {
  if (!process_) process_.emplace(process_options_);
  const Deadline deadline = DeadlineIn(kJudgeRequestTimeoutS);
  std::optional<std::string> line;
  const auto read_reply = [&] {
    line = process_->ReadLine(deadline);
    nlohmann::json reply = line ? nlohmann::json::parse(*line) : nlohmann::json::object();
    if (reply.contains("error")) {
      Stop();
      throw EnvironmentError(fmt::format("the judge cannot run: {}; see {} and `sce doctor`",
                                         reply["error"].get<std::string>(), log_path_.string()));
    }
    return reply;
  };
  if (!ready_ && !read_reply().contains("ready")) {
    throw EnvironmentError(fmt::format("the judge does not start in {} ({}); see {}",
                                       process_options_.argv[0], Stop(), log_path_.string()));
  }
  ready_ = true;
  process_->Write(JsonLine(request), deadline);
  nlohmann::json reply = read_reply();
  if (!line) {
    const std::string detail =
        fmt::format("the judge's process ended ({}); see {}", Stop(), log_path_.string());
    return {{"verdict", {{"reason", NameOf(Reason::kUndecided)}, {"detail", detail}}}};
  }
  if (reply.contains("restart")) Stop();
  return reply;
}

std::string JudgeWorker::Stop() {
  if (!process_) return "";
  process_->CloseInput();
  const std::optional<ExitStatus> status = process_->Wait(DeadlineIn(kJudgeStopTimeoutS));
  std::string end = status ? status->ToString() : "it did not answer";
  if (const std::string& words = process_->error_output(); !words.empty()) {
    end += ": " + words.substr(0, words.find('\n'));
  }
  process_.reset();
  ready_ = false;
  return end;
}

}  // namespace sce

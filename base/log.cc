#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/text.h"

namespace sce {
namespace {

struct Loggers {
  Loggers() { console.set_pattern("%v"); }

  std::mutex mutex;
  LogLevel console_level = LogLevel::kInfo;
  spdlog::logger console{"console", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  std::unique_ptr<spdlog::logger> file;
  std::string file_failure;
};

// Never destroyed, so that threads may log while the process exits.
Loggers& ProcessLoggers() {
  static auto* const loggers = new Loggers;
  return *loggers;
}

}  // namespace

void SetConsoleLogLevel(LogLevel level) {
  Loggers& loggers = ProcessLoggers();
  const std::lock_guard lock(loggers.mutex);
  loggers.console_level = level;
}

void SetLogFile(const std::filesystem::path& path) {
  std::unique_ptr<spdlog::logger> file;
  if (!path.empty()) {
    try {
      file = std::make_unique<spdlog::logger>(
          "file", std::make_shared<spdlog::sinks::basic_file_sink_st>(path.string()));
    } catch (const spdlog::spdlog_ex& error) {
      throw EnvironmentError(fmt::format("cannot open the log: {}", error.what()));
    }
    file->set_pattern("%Y-%m-%d %H:%M:%S.%e %l %v");
    file->set_level(spdlog::level::debug);
    file->flush_on(spdlog::level::debug);  // The last lines matter most after a kill.
    // Called from Log, which holds the mutex.
    file->set_error_handler([](const std::string& why) { ProcessLoggers().file_failure = why; });
  }
  Loggers& loggers = ProcessLoggers();
  const std::lock_guard lock(loggers.mutex);
  loggers.file = std::move(file);
}

void ThrowIfLogFailed() {
  Loggers& loggers = ProcessLoggers();
  const std::lock_guard lock(loggers.mutex);
  if (loggers.file_failure.empty()) return;
  throw EnvironmentError(
      fmt::format("the log is incomplete: {}; check the free space", loggers.file_failure));
}

void Log(LogLevel level, std::string_view message) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  constexpr std::array kPrefixes = {"", "", "warning: ", "error: "};
  const auto index = static_cast<size_t>(level);
  const std::string text = Printable(message);
  Loggers& loggers = ProcessLoggers();
  const std::lock_guard lock(loggers.mutex);
  if (loggers.file) loggers.file->log(kLevels[index], spdlog::string_view_t(text));
  if (level >= loggers.console_level) {
    loggers.console.log(spdlog::level::info, spdlog::string_view_t(kPrefixes[index] + text));
  }
}

}  // namespace sce

// The process's log, on standard error and in a file. Thread-safe. Standard output is for results.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>

namespace sce {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

// The least level that standard error shows; kInfo at first.
void SetConsoleLogLevel(LogLevel level);
// From now on every level is also appended to `path`, with its time; an empty path ends that.
// Throws EnvironmentError.
void SetLogFile(const std::filesystem::path& path);
// Logging never throws. This throws EnvironmentError if a line could not be written to the file.
void ThrowIfLogFailed();

void Log(LogLevel level, std::string_view message);

template <typename... Args>
void LogDebug(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kDebug, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void LogError(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace sce

// Child processes. No shell ever sees the arguments.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sce {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();
Deadline DeadlineIn(double timeout_s);

struct SubprocessOptions {
  std::vector<std::string> argv;                   // argv[0] is looked up in PATH.
  std::filesystem::path directory;                 // Empty for the parent's.
  std::map<std::string, std::string> environment;  // Set on top of what is inherited.
  // Inherits only what programs need to find their libraries, devices and locale, and so no key.
  bool scrub_environment = false;
  // Standard error goes to a pipe whose last MiB is kept, unless this lets it through.
  bool inherit_stderr = false;
  // Descriptors that stay open in the child, under the same numbers. All others are closed.
  std::vector<int> inherited_fds;
};

struct ExitStatus {
  int code = 0;    // 128 + signal if it was killed.
  int signal = 0;  // 0 if it exited.

  bool ok() const { return code == 0; }
  std::string ToString() const;  // "exit code 2", "signal 11 (Segmentation fault)".
};

// A running child, with pipes to its standard streams. It leads a process group of its own, so
// Ctrl-C reaches only the parent. It is killed when the parent process dies, however that dies,
// and so is its group if there is a GroupReaper. It outlives the thread that started it. Kill may
// be called from any thread; the rest from one thread at a time.
class Subprocess {
 public:
  // Throws EnvironmentError if the program cannot be started.
  explicit Subprocess(const SubprocessOptions& options);
  Subprocess(Subprocess&&) noexcept;
  Subprocess& operator=(Subprocess&&) noexcept;
  ~Subprocess();  // Kills the group and reaps the child.

  int pid() const;

  // False if the child closed its input or the deadline passed.
  bool Write(std::string_view bytes, Deadline deadline = kNoDeadline);
  void CloseInput();

  // The next line of standard output, without its "\n". Nothing at the deadline or at the end of
  // the output; output_ended() tells which. Output past 1 GiB unread kills the child.
  std::optional<std::string> ReadLine(Deadline deadline = kNoDeadline);
  bool output_ended() const;
  // Takes what has arrived on standard output and was not read as lines.
  std::string TakeOutput();
  // What has arrived on standard error during any of the calls that wait.
  const std::string& error_output() const;

  // Collects output until the child ends. Nothing if it still runs at the deadline.
  std::optional<ExitStatus> Wait(Deadline deadline = kNoDeadline);
  // Signals the whole group; 9 is SIGKILL.
  void Kill(int signal = 9);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct ProcessResult {
  ExitStatus status;
  bool timed_out = false;  // Then it was killed.
  std::string output;
  std::string error_output;
};

// Runs a program to its end, with `input` as its standard input. Throws as Subprocess does.
ProcessResult RunProcess(const SubprocessOptions& options, Deadline deadline = kNoDeadline,
                         std::string_view input = {});

// The executable that `name` stands for: itself if it has a slash, else the first in PATH.
std::optional<std::filesystem::path> FindProgram(std::string_view name);

}  // namespace sce

// Tells the person waiting how far a run is.
#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

namespace sce {

// "42s", "3m05s" or "2h07m".
std::string FormatDuration(double seconds);

// Logs a line for each finished problem. In between, a terminal shows a status line that is
// redrawn in place, and a pipe or file gets the same as a plain line now and then. Thread-safe.
class Progress {
 public:
  // `done` problems were finished before this process began.
  Progress(int total, int done);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `activity` is a few words, such as "epoch 1".
  void Working(int problem, std::string activity);
  void Finished(int problem, std::string_view outcome);

 private:
  using Clock = std::chrono::steady_clock;

  void Tick();
  std::string Timing() const;
  void ClearStatusLine() const;

  const int total_;
  const int done_at_start_;
  const bool on_terminal_;
  const Clock::time_point start_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable wake_;
  int done_;
  bool stopping_ = false;
  std::map<int, std::string> activities_;
  std::optional<Clock::time_point> work_began_;  // After loading, which is paid only once.
  Clock::time_point last_line_ = start_;
  std::thread ticker_;
};

}  // namespace sce

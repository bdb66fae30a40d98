#include "run/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "base/log.h"

namespace sce {
namespace {

constexpr std::chrono::seconds kLongestSilence{20};

// Zero if standard error is not a terminal.
int TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

}  // namespace

std::string FormatDuration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

Progress::Progress(int total, int done)
    : total_(total),
      done_at_start_(done),
      on_terminal_(TerminalColumns() > 0),
      done_(done),
      ticker_([this] { Tick(); }) {}

Progress::~Progress() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  ticker_.join();
  ClearStatusLine();
}

void Progress::Working(int problem, std::string activity) {
  const std::lock_guard lock(mutex_);
  if (!work_began_) work_began_ = Clock::now();
  activities_[problem] = std::move(activity);
}

void Progress::Finished(int problem, std::string_view outcome) {
  const std::lock_guard lock(mutex_);
  activities_.erase(problem);
  ++done_;
  last_line_ = Clock::now();
  ClearStatusLine();
  LogInfo("[{}/{}] {} ({})", done_, total_, outcome, Timing());
}

std::string Progress::Timing() const {
  const double elapsed_s = std::chrono::duration<double>(Clock::now() - start_).count();
  if (!work_began_ || done_ == done_at_start_ || done_ == total_) return FormatDuration(elapsed_s);
  const double working_s = std::chrono::duration<double>(Clock::now() - *work_began_).count();
  // A problem in progress counts as half done.
  const double reached = done_ + static_cast<double>(activities_.size()) / 2;
  return fmt::format("{}, ETA {}", FormatDuration(elapsed_s),
                     FormatDuration(working_s / (reached - done_at_start_) * (total_ - reached)));
}

void Progress::ClearStatusLine() const {
  if (on_terminal_) std::fputs("\r\033[K", stderr);
}

void Progress::Tick() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, std::chrono::milliseconds(500), [this] { return stopping_; })) {
    std::string status = fmt::format("[{}/{}] {}", done_, total_, Timing());
    if (activities_.empty()) status += " | loading problems";
    for (const auto& [problem, activity] : activities_) {
      status += fmt::format(" | {}: {}", problem, activity);
    }
    if (on_terminal_) {
      // The cursor goes back to the start, so that a log line from elsewhere overwrites this.
      const auto columns = static_cast<size_t>(TerminalColumns());
      std::fputs(fmt::format("\r\033[K{}\r", status.substr(0, columns - 1)).c_str(), stderr);
    } else if (Clock::now() - last_line_ >= kLongestSilence) {
      last_line_ = Clock::now();
      Log(LogLevel::kInfo, status);
    }
  }
}

}  // namespace sce

#include "base/caller.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace sce {
namespace {

constexpr const char* kCallerVariable = "SCE_CALLER_PID";
constexpr std::chrono::milliseconds kCallerCheckInterval{200};
// For an executor to cancel its jobs.
constexpr std::chrono::seconds kCallerGrace{10};

bool IsRunning(int pid) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), status);
  // The state follows the program's name, which is in brackets.
  if (const size_t end = status.rfind(") "); end != std::string::npos) {
    return status[end + 2] != 'Z';
  }
  return ::kill(pid, 0) == 0 || errno != ESRCH;
}

// PR_SET_PDEATHSIG would not do: it comes when the *thread* that started this process ends.
void WaitForEndOf(int pid) {
  const Descriptor process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  pollfd ended{process.get(), POLLIN, 0};
  if (process.is_open() && TEMP_FAILURE_RETRY(::poll(&ended, 1, -1)) > 0) return;
  // Older kernels and some sandboxes have no pidfd.
  while (IsRunning(pid)) std::this_thread::sleep_for(kCallerCheckInterval);
}

}  // namespace

void EndWithCaller() {
  const char* given = std::getenv(kCallerVariable);
  if (given == nullptr || *given == '\0') return;
  const std::string text(Trim(given));
  int pid = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), pid);
  if (error != std::errc() || end != text.data() + text.size() || pid <= 0) {
    throw InputError(fmt::format("{}: '{}' is no process id; give the caller's, or unset it",
                                 kCallerVariable, text));
  }
  ::unsetenv(kCallerVariable);
  std::thread([pid] {
    WaitForEndOf(pid);
    std::signal(SIGPIPE, SIG_IGN);  // Nobody reads the output any more.
    ::kill(::getpid(), SIGTERM);
    std::this_thread::sleep_for(kCallerGrace);
    ::kill(::getpid(), SIGKILL);
  }).detach();
}

}  // namespace sce

#include "base/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/group_reaper.h"
#include "base/spawn.h"

namespace sce {
namespace {

constexpr size_t kMaxUnreadOutputBytes = size_t{1} << 30;
constexpr size_t kKeptErrorBytes = size_t{1} << 20;
constexpr int kPipeBytes = 1 << 16;
// How often to look whether the child has ended while a grandchild holds its pipes open.
constexpr std::chrono::milliseconds kLivenessInterval{50};

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw EnvironmentError("cannot open a pipe: " + std::generic_category().message(errno));
    }
    // Moved above 2, where they could land if this process has a standard stream closed.
    const Descriptor first(ends[0]);
    const Descriptor second(ends[1]);
    read_end = Descriptor(::fcntl(first.get(), F_DUPFD_CLOEXEC, 3));
    write_end = Descriptor(::fcntl(second.get(), F_DUPFD_CLOEXEC, 3));
    if (!read_end.is_open() || !write_end.is_open()) {
      throw EnvironmentError("cannot open a pipe: too many open files; raise `ulimit -n`");
    }
  }

  Descriptor read_end;
  Descriptor write_end;
};

// Appends what has arrived, and closes `from` at its end. False if nothing had.
bool ReadAvailable(Descriptor& from, std::string& into) {
  if (!from.is_open()) return false;
  std::array<char, kPipeBytes> block;
  const ssize_t count = ::read(from.get(), block.data(), block.size());
  if (count > 0) into.append(block.data(), count);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) from.Close();
  return count > 0;
}

// A write to a dead child must fail, without ending this process or changing its handlers.
ssize_t WriteWithoutSigpipe(int fd, std::string_view bytes) {
  sigset_t only_pipe;
  sigset_t before;
  ::sigemptyset(&only_pipe);
  ::sigaddset(&only_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &only_pipe, &before);
  const ssize_t written = ::write(fd, bytes.data(), bytes.size());
  const int cause = errno;
  const timespec at_once{};
  if (written < std::ssize(bytes)) ::sigtimedwait(&only_pipe, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = cause;
  return written;
}

bool Passed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

}  // namespace

struct Subprocess::State {
  ~State() {
    if (pid <= 0) return;
    ::kill(-pid, SIGKILL);
    ::kill(pid, SIGKILL);  // It may have left its group.
    GroupReaper::Forget(pid);
    TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
  }

  // Sleeps until a pipe is ready or a little time has passed, and takes what has arrived.
  void Pump(Deadline deadline, bool writing = false) {
    using std::chrono::milliseconds;
    const bool silent = !out.is_open() && !err.is_open();
    const auto left = std::chrono::ceil<milliseconds>(deadline - std::chrono::steady_clock::now());
    const auto timeout =
        std::clamp(left, milliseconds(0), silent ? milliseconds(1) : kLivenessInterval);
    std::array<pollfd, 3> watched = {
        {{out.get(), POLLIN, 0}, {err.get(), POLLIN, 0}, {writing ? in.get() : -1, POLLOUT, 0}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));
    Receive();
    if (status || !NoteExit()) return;
    // All that it wrote is in the pipes by now. A pipe can be enlarged to 16 blocks.
    for (int i = 0; i <= 16 && Receive();) ++i;
    out.Close();
    err.Close();
  }

  bool Receive() {
    const bool got_output = ReadAvailable(out, output);
    const bool got_errors = ReadAvailable(err, errors);
    if (errors.size() > kKeptErrorBytes) errors.erase(0, errors.size() - kKeptErrorBytes);
    if (output.size() > kMaxUnreadOutputBytes) ::kill(-pid, SIGKILL);
    return got_output || got_errors;
  }

  // Leaves the child a zombie, so that its id is not reused while Kill may still be called.
  bool NoteExit() {
    siginfo_t info{};
    if (::waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
      if (errno == ECHILD) status = ExitStatus{255, 0};  // SIGCHLD is ignored: the code is lost.
    } else if (info.si_pid != 0) {
      status = info.si_code == CLD_EXITED ? ExitStatus{info.si_status, 0}
                                          : ExitStatus{128 + info.si_status, info.si_status};
    }
    return status.has_value();
  }

  pid_t pid = 0;
  Descriptor in;
  Descriptor out;
  Descriptor err;
  std::string output;
  std::string errors;
  std::optional<ExitStatus> status;
};

Deadline DeadlineIn(double timeout_s) {
  if (!(timeout_s < 1e9)) return kNoDeadline;
  return std::chrono::steady_clock::now() +
         std::chrono::duration_cast<Deadline::duration>(std::chrono::duration<double>(timeout_s));
}

std::string ExitStatus::ToString() const {
  if (signal == 0) return fmt::format("exit code {}", code);
  const char* description = ::sigdescr_np(signal);
  return fmt::format("signal {} ({})", signal, description != nullptr ? description : "unknown");
}

Subprocess::Subprocess(const SubprocessOptions& options) : state_(std::make_unique<State>()) {
  Pipe in;
  Pipe out;
  Pipe err;
  state_->pid = SpawnChild(options, {in.read_end.get(), out.write_end.get(),
                                     options.inherit_stderr ? -1 : err.write_end.get()});
  GroupReaper::Watch(state_->pid);
  state_->in = std::move(in.write_end);
  state_->out = std::move(out.read_end);
  state_->err = std::move(err.read_end);
  for (const Descriptor* end : {&state_->in, &state_->out, &state_->err}) {
    ::fcntl(end->get(), F_SETFL, O_NONBLOCK);
  }
}

Subprocess::Subprocess(Subprocess&&) noexcept = default;
Subprocess& Subprocess::operator=(Subprocess&&) noexcept = default;
Subprocess::~Subprocess() = default;

int Subprocess::pid() const { return state_->pid; }
void Subprocess::CloseInput() { state_->in.Close(); }
bool Subprocess::output_ended() const { return !state_->out.is_open() && state_->output.empty(); }
std::string Subprocess::TakeOutput() { return std::exchange(state_->output, {}); }
const std::string& Subprocess::error_output() const { return state_->errors; }
void Subprocess::Kill(int signal) { ::kill(-state_->pid, signal); }

bool Subprocess::Write(std::string_view bytes, Deadline deadline) {
  while (!bytes.empty()) {
    const ssize_t written = WriteWithoutSigpipe(state_->in.get(), bytes);
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if ((errno != EAGAIN && errno != EINTR) || state_->status || Passed(deadline)) {
      return false;
    } else {
      state_->Pump(deadline, /*writing=*/true);  // The child may be stuck writing to us.
    }
  }
  return true;
}

std::optional<std::string> Subprocess::ReadLine(Deadline deadline) {
  std::string& output = state_->output;
  size_t searched = 0;
  for (bool looked = false;; looked = true) {
    if (const size_t end = output.find('\n', searched); end != std::string::npos) {
      std::string line = output.substr(0, end);
      output.erase(0, end + 1);
      return line;
    }
    if (!state_->out.is_open()) return output.empty() ? std::nullopt : std::optional(TakeOutput());
    if (looked && Passed(deadline)) return std::nullopt;
    searched = output.size();
    state_->Pump(deadline);
  }
}

std::optional<ExitStatus> Subprocess::Wait(Deadline deadline) {
  while (!state_->status) {
    state_->Pump(deadline);
    if (Passed(deadline)) break;
  }
  return state_->status;
}

ProcessResult RunProcess(const SubprocessOptions& options, Deadline deadline,
                         std::string_view input) {
  Subprocess child(options);
  child.Write(input, deadline);
  child.CloseInput();
  const std::optional<ExitStatus> status = child.Wait(deadline);
  return {status.value_or(ExitStatus{128 + SIGKILL, SIGKILL}), !status, child.TakeOutput(),
          child.error_output()};
}

}  // namespace sce

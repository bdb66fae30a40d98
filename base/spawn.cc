#include "base/spawn.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"

namespace sce {
namespace {

// Kernels without close_range get a loop up to here.
constexpr int kMaxScannedDescriptor = 4096;
constexpr unsigned kCloseRangeOnExec = 1U << 2;

bool NamesSecret(std::string_view name) {
  const std::string lower = ToLower(name);
  return std::ranges::any_of(
      std::array{"key", "token", "secret", "password", "credential"},
      [&](const char* word) { return lower.find(word) != std::string::npos; });
}

bool SurvivesScrubbing(std::string_view name) {
  if (NamesSecret(name)) return false;
  constexpr std::array kNames = {"PATH",       "HOME",       "USER",        "LOGNAME",
                                 "LANG",       "TZ",         "TMPDIR",      "LD_LIBRARY_PATH",
                                 "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX",
                                 "CC",         "CXX",        "SCE_PYTHON",  "SCE_NVRTC"};
  constexpr std::array kPrefixes = {"LC_",       "XDG_", "CUDA_", "NVIDIA_",  "OMP_",
                                    "OPENBLAS_", "MKL_", "TORCH", "PYTORCH_", "TRITON_"};
  return std::ranges::any_of(kNames, [&](const char* kept) { return name == kept; }) ||
         std::ranges::any_of(kPrefixes, [&](const char* kept) { return name.starts_with(kept); });
}

std::vector<std::string> ChildEnvironment(const SubprocessOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(Split(*entry, '=').front());
    if (options.environment.contains(name)) continue;
    if (!options.scrub_environment || SurvivesScrubbing(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : options.environment) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

struct ChildSetup {
  const SubprocessOptions& options;
  const char* program;
  char** argv;
  char** environment;
  std::array<int, 3> streams;
  pid_t parent;
  int failure_fd;  // Gets errno if the program does not start.
};

// Borrows the parent's memory until exec, so it may only make system calls.
[[noreturn]] void BecomeProgram(const ChildSetup& setup) {
  struct sigaction by_default {};
  by_default.sa_handler = SIG_DFL;
  for (int signal = 1; signal < NSIG; ++signal) ::sigaction(signal, &by_default, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails, as on a full disk.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != setup.parent) ::_exit(127);  // It died before the line above.

  for (int fd = 0; fd < 3; ++fd) {
    if (setup.streams[fd] >= 0) ::dup2(setup.streams[fd], fd);
  }
  if (::syscall(SYS_close_range, 3U, ~0U, kCloseRangeOnExec) != 0) {
    for (int fd = 3; fd < kMaxScannedDescriptor; ++fd) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  for (const int fd : setup.options.inherited_fds) ::fcntl(fd, F_SETFD, 0);

  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  if (setup.options.directory.empty() || ::chdir(setup.options.directory.c_str()) == 0) {
    ::execve(setup.program, setup.argv, setup.environment);
  }
  const int cause = errno;
  ::_exit(::write(setup.failure_fd, &cause, sizeof cause) < 0 ? 126 : 127);
}

// vfork, because copying the page tables of a process with a GPU context is slow. Returns the
// child's id, or minus errno.
[[gnu::noinline]] pid_t ForkAndExec(const ChildSetup& setup) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // No handler may run on the borrowed memory.
  const pid_t pid = ::vfork();                    // NOLINT
  if (pid == 0) BecomeProgram(setup);             // NOLINT
  const int cause = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid < 0 ? -cause : pid;
}

// The death signal comes when the starting *thread* ends, so that must be one that never does.
pid_t ForkFromLastingThread(const ChildSetup& setup) {
  if (::gettid() == ::getpid()) return ForkAndExec(setup);
  static auto* const lasting = new ThreadPool(1);
  return lasting->Submit([&] { return ForkAndExec(setup); }).get();
}

}  // namespace

std::optional<std::filesystem::path> FindProgram(std::string_view name) {
  const auto runnable = [](const std::filesystem::path& path) {
    std::error_code error;
    return std::filesystem::is_regular_file(path, error) && ::access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string_view::npos) {
    return runnable(name) ? std::optional(std::filesystem::absolute(name)) : std::nullopt;
  }
  const char* search_path = std::getenv("PATH");
  for (const auto folder : Split(search_path != nullptr ? search_path : "/usr/bin:/bin", ':')) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    if (runnable(path)) return std::filesystem::absolute(path);
  }
  return std::nullopt;
}

std::map<std::string, std::string> EnvironmentWithoutSecrets() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (name != text && !NamesSecret(name)) variables.emplace(name, text.substr(name.size() + 1));
  }
  return variables;
}

int SpawnChild(const SubprocessOptions& options, std::array<int, 3> streams) {
  if (options.argv.empty()) throw std::logic_error("a subprocess needs a program");
  const auto failure = [&](std::string_view cause) {
    return EnvironmentError(fmt::format("cannot start {}: {}", options.argv[0], cause));
  };
  const auto program = FindProgram(options.argv[0]);
  if (!program) throw failure("no such program; install it or correct PATH");

  const std::vector<std::string> environment = ChildEnvironment(options);
  std::vector<char*> argv = NullTerminated(options.argv);
  std::vector<char*> envp = NullTerminated(environment);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw failure(std::generic_category().message(errno));
  const Descriptor failure_in(ends[0]);
  Descriptor failure_out(ends[1]);

  const pid_t pid = ForkFromLastingThread(
      {options, program->c_str(), argv.data(), envp.data(), streams, ::getpid(), ends[1]});
  if (pid < 0) throw failure(std::generic_category().message(-pid));
  failure_out.Close();
  int cause = 0;
  if (TEMP_FAILURE_RETRY(::read(failure_in.get(), &cause, sizeof cause)) > 0) {
    TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
    throw failure(std::generic_category().message(cause));
  }
  return pid;
}

}  // namespace sce

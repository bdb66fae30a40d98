// sce-sandbox SETTINGS PROGRAM [ARGUMENT...]: runs a program confined, in a process group of its
// own, and ends that whole group when the program ends, passes a limit, or is told to by SIGTERM.
//
// SETTINGS is JSON: `readable` and `writable` paths, `memory_bytes`, `file_bytes`, `processes`, and
// `report`, a descriptor. That gets a line of JSON with the confinement that the system offered,
// and later a line that names the limit, if one was passed. The program does not inherit it.

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "judge/runner/sandbox.h"

namespace sce::runner {
namespace {

using nlohmann::json;

constexpr int kCannotStart = 127;

struct GroupUsage {
  int64_t memory_bytes = 0;
  int processes = 0;
};

GroupUsage UsageOf(pid_t group) {
  GroupUsage usage;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const pid_t process = std::atoi(entry.path().filename().c_str());
    if (process <= 0 || getpgid(process) != group) continue;
    int64_t mapped = 0;
    int64_t resident = 0;
    int64_t shared = 0;
    std::ifstream(entry.path() / "statm") >> mapped >> resident >> shared;
    usage.memory_bytes += (resident - shared) * sysconf(_SC_PAGESIZE);
    ++usage.processes;
  }
  return usage;
}

void Report(const json& settings, const json& news) {
  dprintf(settings.at("report"), "%s\n", news.dump().c_str());
}

[[noreturn]] void ExecuteConfined(const json& settings, char** command) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  const rlimit file_size{settings.at("file_bytes"), settings.at("file_bytes")};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &file_size);
  const auto paths = [&](const char* key) {
    const std::vector<std::string> names = settings.at(key);
    return std::vector<std::filesystem::path>(names.begin(), names.end());
  };
  const bool unprivileged = DropPrivileges();
  const bool files = unprivileged && RestrictFiles(paths("readable"), paths("writable"));
  const bool calls = unprivileged && RestrictSystemCalls();
  Report(settings, {{"landlock", files}, {"seccomp", calls}});
  close(settings.at("report"));
  execv(command[0], command);
  std::perror(command[0]);
  _exit(kCannotStart);
}

// Returns when the group must end. Its leader is left unreaped, so that its number stays taken.
void Supervise(const json& settings, pid_t group, const sigset_t& signals) {
  constexpr timespec kInterval = {0, 100'000'000};
  while (sigtimedwait(&signals, nullptr, &kInterval) != SIGTERM) {
    siginfo_t ended{};
    if (waitid(P_PID, group, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0) return;
    const GroupUsage usage = UsageOf(group);
    const int64_t memory_bytes = settings.at("memory_bytes");
    const int processes = settings.at("processes");
    if (usage.memory_bytes > memory_bytes) {
      return Report(settings, {{"passed", fmt::format("{} MiB of memory", memory_bytes >> 20)}});
    }
    if (usage.processes > processes) {
      return Report(settings, {{"passed", fmt::format("{} processes", processes)}});
    }
  }
}

int RunConfined(const json& settings, char** command) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, &before);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const pid_t child = fork();
  if (child < 0) return kCannotStart;
  // Both do it, so that it holds whichever runs first.
  setpgid(child, child);
  if (child == 0) {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    ExecuteConfined(settings, command);
  }
  Supervise(settings, child, signals);
  killpg(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace
}  // namespace sce::runner

int main(int argc, char** argv) {
  const auto settings = nlohmann::json::parse(argc > 2 ? argv[1] : "", nullptr, false);
  if (settings.is_object()) return sce::runner::RunConfined(settings, argv + 2);
  std::fputs("sce-sandbox is started by sce to run candidates; see `sce eval --help`\n", stderr);
  return static_cast<int>(sce::ExitCode::kBadInput);
}

#include "base/group_reaper.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace sce {
namespace {

// SIGTERM comes first, so that a sandbox or mpirun can end the groups that it made. Open MPI
// takes two seconds for that, and leaves its ranks behind if it gets a second signal meanwhile.
constexpr int kTermChecks = 200;
constexpr std::chrono::milliseconds kTermCheckInterval{20};

// In memory that both processes share. Zero is a free place.
using WatchedGroups = std::array<std::atomic<int>, 8192>;
WatchedGroups* watched_groups = nullptr;

void ReplaceWatched(int old_group, int new_group) {
  if (watched_groups == nullptr) return;
  for (std::atomic<int>& place : *watched_groups) {
    if (int expected = old_group; place.compare_exchange_strong(expected, new_group)) return;
  }
}

// Forgets the groups that are gone, whose numbers may be given out again. False if all are.
bool SignalWatched(int signal) {
  bool any = false;
  for (std::atomic<int>& group : *watched_groups) {
    if (group != 0 && ::kill(-group, signal) != 0) group = 0;
    any |= group != 0;
  }
  return any;
}

[[noreturn]] void Reap(int lifeline) {
  ::setsid();  // Out of reach of the terminal's signals, and of those for the parent's group.
  ::prctl(PR_SET_NAME, "sce-reaper");
  for (int fd = 0; fd < 3; ++fd) {
    if (fd != lifeline) ::close(fd);
  }
  char unused = 0;
  TEMP_FAILURE_RETRY(::read(lifeline, &unused, 1));
  SignalWatched(SIGTERM);
  for (int check = 0; check < kTermChecks && SignalWatched(0); ++check) {
    std::this_thread::sleep_for(kTermCheckInterval);
  }
  SignalWatched(SIGKILL);
  ::_exit(0);
}

}  // namespace

GroupReaper::GroupReaper() {
  const auto failure = [] {
    return EnvironmentError("cannot start a process: " + std::generic_category().message(errno));
  };
  void* shared = ::mmap(nullptr, sizeof(WatchedGroups), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::array<int, 2> ends{};
  if (shared == MAP_FAILED || ::pipe2(ends.data(), O_CLOEXEC) != 0) throw failure();
  watched_groups = new (shared) WatchedGroups();
  const Descriptor read_end(ends[0]);
  // Moved above 2, where it could land if this process has a standard stream closed.
  lifeline_ = Descriptor(::fcntl(Descriptor(ends[1]).get(), F_DUPFD_CLOEXEC, 3));
  pid_ = lifeline_.is_open() ? ::fork() : -1;
  if (pid_ < 0) throw failure();
  if (pid_ > 0) return;
  lifeline_.Close();
  Reap(read_end.get());
}

GroupReaper::~GroupReaper() {
  lifeline_.Close();
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

void GroupReaper::Watch(int group) { ReplaceWatched(0, group); }
void GroupReaper::Forget(int group) { ReplaceWatched(group, 0); }

}  // namespace sce

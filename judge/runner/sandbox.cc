#include "judge/runner/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>

namespace sce::runner {
namespace {

// As in linux/landlock.h, whose older releases lack the later fields and rights.
struct RulesetAttributes {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};
constexpr uint64_t kFirstRights = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
constexpr uint64_t kRefer = 1 << 13;              // From ABI 2.
constexpr uint64_t kTruncate = 1 << 14;           // From ABI 3.
constexpr uint64_t kOwnSocketsAndSignals = 0b11;  // From ABI 6.

constexpr uint64_t kReading =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kRightsOfFiles = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                    LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;

bool Allow(long ruleset, const std::filesystem::path& path, uint64_t rights) {
  // It stays open: a rule for a folder of /proc holds only while something keeps that folder alive.
  const int descriptor =
      open(path.c_str(), O_PATH | (path.string().starts_with("/proc/") ? 0 : O_CLOEXEC));
  if (descriptor < 0) return true;
  std::error_code ignored;
  const landlock_path_beneath_attr rule = {
      .allowed_access = is_directory(path, ignored) ? rights : rights & kRightsOfFiles,
      .parent_fd = descriptor};
  return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

}  // namespace

bool DropPrivileges() {
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         syscall(SYS_capset, &header, none.data()) == 0;
}

bool RestrictFiles(const std::vector<std::filesystem::path>& readable,
                   const std::vector<std::filesystem::path>& writable) {
  const long abi =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  // Under ABI 1 no file can move to another folder, which compilers' caches need.
  if (abi < 2) return false;
  const RulesetAttributes handled = {.files = kFirstRights | kRefer | (abi >= 3 ? kTruncate : 0),
                                     .scopes = abi >= 6 ? kOwnSocketsAndSignals : 0};
  const long ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  bool complete = ruleset >= 0;
  for (const auto& path : readable) complete = complete && Allow(ruleset, path, kReading);
  for (const auto& path : writable) complete = complete && Allow(ruleset, path, handled.files);
  return complete && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}

bool RestrictSystemCalls() {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (filter == nullptr) return false;
  bool complete = true;
  const auto answer = [&](int error, int call, const std::vector<scmp_arg_cmp>& where = {}) {
    complete = complete && seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), call, where.size(),
                                                  where.data()) == 0;
  };
  for (const int call : {SCMP_SYS(connect), SCMP_SYS(io_uring_setup), SCMP_SYS(ptrace),
                         SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev),
                         SCMP_SYS(pidfd_getfd), SCMP_SYS(keyctl), SCMP_SYS(request_key)}) {
    answer(EPERM, call);
  }
  // The CUDA driver listens on a local socket. Datagrams could be sent without connect().
  constexpr uint64_t kTypeBits = 0xf;
  for (const int call : {SCMP_SYS(socket), SCMP_SYS(socketpair)}) {
    answer(EPERM, call, {{0, SCMP_CMP_NE, AF_UNIX, 0}});
    answer(EPERM, call, {{1, SCMP_CMP_MASKED_EQ, kTypeBits, SOCK_DGRAM}});
    answer(EPERM, call, {{1, SCMP_CMP_MASKED_EQ, kTypeBits, SOCK_RAW}});
  }
  // These do nothing and report success, since ninja gives up if it cannot make a group.
  answer(0, SCMP_SYS(setpgid));
  answer(0, SCMP_SYS(setsid));
  complete = complete && seccomp_load(filter) == 0;
  seccomp_release(filter);
  return complete;
}

}  // namespace sce::runner

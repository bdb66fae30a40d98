#include "base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace sce {
namespace {

std::string LastError() { return std::generic_category().message(errno); }

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

std::string ReadFile(const std::filesystem::path& path, int64_t max_bytes) {
  const auto refusal = [&](std::string_view cause) {
    return InputError(fmt::format("{}: {}", path.string(), cause));
  };
  const auto too_large = [&] {
    return refusal(fmt::format("larger than the limit of {} KiB for this kind of file",
                               (max_bytes + 1023) / 1024));
  };
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) {
    throw refusal(LastError() + "; check the path and its permissions");
  }
  if (S_ISDIR(status.st_mode)) throw refusal("is a folder; give the path of a file");
  if (status.st_size > max_bytes) throw too_large();

  // Pipes and files below /proc report no size, so the limit is also checked while reading.
  std::string content;
  content.reserve(status.st_size);
  std::array<char, 1 << 16> block;
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) throw refusal(LastError());
    if (count > 0) content.append(block.data(), count);
    if (std::ssize(content) > max_bytes) throw too_large();
  }
  return content;
}

std::string ReadText(const std::filesystem::path& path, int64_t max_bytes) {
  const std::string bytes = ReadFile(path, max_bytes);
  if (bytes.find('\0') != std::string::npos) {
    throw InputError(fmt::format("{}: is binary, or UTF-16 or UTF-32; give a text file in UTF-8",
                                 path.string()));
  }
  if (const size_t bad = FindInvalidUtf8(bytes); bad != std::string::npos) {
    const auto line = 1 + std::ranges::count(std::string_view(bytes).substr(0, bad), '\n');
    throw InputError(fmt::format("{}:{}: is not UTF-8; save it as UTF-8", path.string(), line));
  }
  return PlainText(bytes);
}

void CreateDirectories(const std::filesystem::path& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (error) {
    throw EnvironmentError(fmt::format("cannot create the folder {}: {}; choose a writable place",
                                       path.string(), error.message()));
  }
}

void WriteFileAtomically(const std::filesystem::path& path, std::string_view content) {
  // A rename would replace a link, a pipe or a device itself.
  std::error_code error;
  if (std::filesystem::is_other(path, error)) {
    const Descriptor stream(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (stream.is_open() && WriteAll(stream.get(), content)) return;
    throw EnvironmentError(fmt::format("cannot write {}: {}", path.string(), LastError()));
  }
  std::filesystem::path target = path;
  if (std::filesystem::is_symlink(path, error) && std::filesystem::exists(path, error)) {
    target = std::filesystem::canonical(path);
  }
  CreateDirectories(target.parent_path());
  // Random, since machines that share a file system do not share process ids.
  std::random_device random;
  const std::filesystem::path temporary =
      target.parent_path() / fmt::format(".sce-{:08x}{:08x}.tmp", random(), random());
  const Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  // A network file system may report a full disk only when a descriptor is closed.
  if (!file.is_open() || !WriteAll(file.get(), content) || ::close(::dup(file.get())) != 0 ||
      ::rename(temporary.c_str(), target.c_str()) != 0) {
    const std::string cause = LastError();
    if (file.is_open()) ::unlink(temporary.c_str());
    throw EnvironmentError(
        fmt::format("cannot write {}: {}; check permissions and free space", path.string(), cause));
  }
}

void ThrowIfOutOfSpace(std::string_view message) {
  // The last is what Python says when it can write to none of the usual temporary folders.
  for (const std::string_view cause :
       {"No space left on device", "Disk quota exceeded", "File too large",
        "File size limit exceeded", "No usable temporary directory"}) {
    for (const std::string_view line : Split(message, '\n')) {
      if (line.find(cause) == std::string_view::npos) continue;
      throw EnvironmentError(
          fmt::format("out of disk space: {}; make room in the run's folder, the cache and TMPDIR",
                      Trim(line)));
    }
  }
}

TempDir::TempDir(std::string_view prefix) {
  std::error_code error;
  std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  if (error) parent = "/tmp";
  std::string name = (parent / fmt::format("{}-XXXXXX", prefix)).string();
  if (::mkdtemp(name.data()) == nullptr) {
    throw EnvironmentError(
        fmt::format("cannot create a folder in {}: {}; set TMPDIR", parent.string(), LastError()));
  }
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace sce
